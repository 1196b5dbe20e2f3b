"""A secret reaches only the host and place that it is bound to, and never code or the database."""

import base64
import gzip
import json
from urllib.parse import parse_qs, quote

import pytest
from aiohttp import web

from tests.egress.way_out import whole
from tinsmith.egress import incoming
from tinsmith.workspace.settings import parse_settings
from tinsmith_sandbox import HostError

VALUE = 'tok/en+"9f3a&c1 d77e'
HIDDEN = "secret.NL_TOKEN.hidden"
BEARER = {"Authorization": f"Bearer {HIDDEN}"}


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.fixture
async def way(way_out, api, other):
    settings = f"""
        allow = ["* {api.host}", "* {other.host}"]
        [secrets]
        NL_TOKEN = {{ hosts = ["{api.host}"], header = "X-Api-Key", query = "key" }}
        NL_REGION = "plain"
    """
    environ = {"NL_TOKEN": f"{VALUE}\n", "NL_REGION": "europe-west", "NL_LOOSE": "unbound-value", "HOME": "/"}
    return await way_out(settings, environ)


@pytest.fixture
def stored(way, tmp_path):
    async def stored():
        await way.resume()
        return b"".join(path.read_bytes() for path in tmp_path.glob("tinsmith.db*"))

    return stored


async def test_code_sees_placeholders_and_plain_values(way):
    assert way.env == {"NL_LOOSE": "secret.NL_LOOSE.hidden", "NL_REGION": "europe-west", "NL_TOKEN": HIDDEN}


async def test_the_value_goes_in_each_bound_place_and_is_never_stored(way, api, stored):
    await way.fetch(f"{api.url}/ok", headers=BEARER)
    await way.fetch(f"{api.url}/ok", headers={"Authorization": basic(f"me:{HIDDEN}")})
    await way.fetch(f"{api.url}/ok?a=1&key={HIDDEN}", "POST", {"x-api-key": HIDDEN})

    bearer, login, keyed = api.requests
    assert bearer.headers["authorization"] == f"Bearer {VALUE}"
    assert login.headers["authorization"] == basic(f"me:{VALUE}")
    assert (keyed.query, keyed.headers["x-api-key"]) == ({"a": "1", "key": VALUE}, VALUE)
    assert HIDDEN.encode() in await stored() and b"9f3a" + b"%26" not in await stored()
    assert b"9f3a&" not in await stored()


async def test_any_other_use_asks_and_shows_host_and_place(way, api, other):
    for host, place, path, options in [
        (other, "the authorization header", "/ok", {"headers": BEARER}),
        (other, "the authorization header", "/basic", {"headers": {"authorization": basic(f"{HIDDEN}:")}}),
        (api, "the x-note header", "/ok", {"headers": {"X-Note": HIDDEN}}),
        (api, "the query parameter q", f"/ok?q={HIDDEN}", {}),
        (api, "the path", f"/{HIDDEN}", {}),
        (api, "the body", "/ok", {"method": "POST", "json": {"text": HIDDEN}}),
        (api, "the body", "/found", {"method": "POST", "body": VALUE.encode()}),
    ]:
        approval = await way.question(host.url + path, **options)
        assert f"NL_TOKEN to {host.host} in {place}" in approval.reason
        assert (approval.plain, approval.rule) == ([], None)
        assert HIDDEN in approval.model_dump_json() and "9f3a&" not in approval.model_dump_json()
    assert api.requests == other.requests == []


async def test_an_approved_use_is_encoded_for_its_place(way, api):
    await way.resume(await way.question(f"{api.url}/ok", "POST", json={"text": HIDDEN}))
    await way.fetch(f"{api.url}/ok", "POST", json={"text": HIDDEN})

    assert api.requests[0].json == {"text": VALUE}


async def test_marking_a_variable_plain_does_not_derail_the_call_that_asked(way, api):
    approval = await way.question(f"{api.url}/ok?org={way.env['NL_LOOSE']}")
    way.scope.settings = parse_settings(f'allow = ["{api.host}"]\nsecrets.NL_LOOSE = "plain"')
    await way.resume(approval, "always")

    await way.fetch(f"{api.url}/ok?org={way.env['NL_LOOSE']}")
    await way.new_call()

    assert api.requests[0].query["org"] == way.env["NL_LOOSE"] == "unbound-value"


async def test_a_callers_own_value_replaces_the_servers_with_no_fallback(way, api):
    way.scope.values = {"NL_TOKEN": "alices-own-token"}
    await way.fetch(f"{api.url}/ok", headers=BEARER)
    way.scope.values = {"NL_TOKEN": None}

    assert way.env["NL_TOKEN"] == "secret.NL_TOKEN.hidden"
    assert (await way.error(f"{api.url}/ok", headers=BEARER)).code == "secret_missing"
    assert [request.headers["authorization"] for request in api.requests] == ["Bearer alices-own-token"]


async def test_a_value_too_short_to_scrub_is_not_sent(way, api):
    way.scope.values = {"NL_TOKEN": "1234"}

    assert (await way.error(f"{api.url}/ok", headers=BEARER)).code == "secret_too_short"
    assert api.requests == []


async def test_an_echo_is_scrubbed_from_headers_and_compressed_bodies(way, api):
    echo = json.dumps({"raw": VALUE, "url": quote(VALUE, safe=""), "region": "europe-west"})
    headers = {"content-type": "application/json", "content-encoding": "gzip", "x-echo": VALUE}
    api.route("GET", "/echo", body=gzip.compress(echo.encode()), headers=headers)

    response = await way.fetch(f"{api.url}/echo")

    assert json.loads(response.body) == {"raw": HIDDEN, "url": HIDDEN, "region": "europe-west"}
    assert dict(response.headers)["x-echo"] == HIDDEN
    assert not dict(response.headers).keys() & {"content-encoding", "content-length"}
    assert way.notes() == ["secret_scrubbed"]
    assert way.gate.scrub(way.scope, f"mine is {VALUE}.") == f"mine is {HIDDEN}."


async def test_a_binary_or_unsearchable_response_that_may_hold_a_secret_is_refused(way, api):
    image = {"content-type": "image/png"}
    api.route("*", "/leak", body=b"\x89PNG" + VALUE.encode(), headers=image)
    api.route("GET", "/clean", body=bytes(range(256)), headers=image)
    api.route("GET", "/twice", body=gzip.compress(b"x"), headers={"content-encoding": "compress"})

    assert (await way.error(f"{api.url}/leak")).code == "secret_in_response"
    assert (await way.error(f"{api.url}/leak", "POST")).message.startswith("The write was sent")
    assert (await way.error(f"{api.url}/twice")).code == "response_unreadable"
    assert (await way.fetch(f"{api.url}/clean")).body == bytes(range(256))


async def test_a_secret_late_in_a_long_body_is_caught(way, api, monkeypatch):
    monkeypatch.setattr(incoming, "MAX_WHOLE_BYTES", 1000)
    padding = b"." * 3_000_000
    for path, kind in (("/text", "text/plain"), ("/binary", "application/zip")):
        api.route("GET", path, body=padding + VALUE.encode() + b"!", headers={"content-type": kind})

    text, binary = await way.fetch(f"{api.url}/text"), await way.fetch(f"{api.url}/binary")

    assert text.rest and await whole(text) == padding + HIDDEN.encode() + b"!"
    assert way.notes() == ["secret_scrubbed"]
    with pytest.raises(HostError, match="NL_TOKEN"):
        await whole(binary)


async def test_credentials_follow_a_redirect_only_within_their_origin(way, api, other):
    api.route("GET", "/near", status=302, headers={"location": "/far"})
    api.route("GET", "/far", status=302, headers={"location": f"{other.url}/ok"})
    api.route("GET", "/echo", status=302, headers={"location": f"{other.url}/ok?key={quote(VALUE, safe='')}"})
    headers = {**BEARER, "x-api-key": HIDDEN, "cookie": "a=b", "accept": "text/csv"}

    response = await way.fetch(f"{api.url}/near", headers=headers)
    await way.question(f"{api.url}/echo")

    [arrived] = other.requests
    assert (response.url, response.redirected) == (f"{other.url}/ok", True)
    assert api.requests[1].headers["authorization"] == f"Bearer {VALUE}"
    assert not any(name in arrived.headers for name in ("authorization", "x-api-key", "cookie"))
    assert arrived.headers["accept"] == "text/csv"


async def test_a_cookie_is_a_placeholder_for_one_host_and_one_conversation(way, api, other, stored):
    session = "c00kie-5f0e2b7a9d4c4e11"
    cookie = {"set-cookie": f"sessionid={session}; Path=/; HttpOnly"}
    api.route("POST", "/login", json={"session": session}, headers=cookie)

    response = await way.fetch(f"{api.url}/login", "POST")
    pair, attributes = dict(response.headers)["set-cookie"].split(";", 1)
    await way.fetch(f"{api.url}/ok", headers={"cookie": pair})
    await way.fetch(f"{api.url}/ok")
    await way.question(f"{other.url}/ok", headers={"cookie": pair})
    way.scope.session = "second"

    assert (await way.error(f"{api.url}/ok", headers={"cookie": pair})).code == "credential_gone"
    assert [request.headers.get("cookie") for request in api.requests] == [None, f"sessionid={session}", None]
    assert attributes == " Path=/; HttpOnly"
    assert session.encode() not in response.body + await stored()


async def test_a_cookie_that_is_no_credential_leaves_data_alone(way, api):
    zone = "America/Los_Angeles"
    api.route("GET", "/me", json={"zone": zone}, headers={"set-cookie": f"tz={zone}"})

    assert json.loads((await way.fetch(f"{api.url}/me")).body) == {"zone": zone}


@pytest.mark.parametrize("as_form", [False, True])
async def test_issued_tokens_are_placeholders_that_work_only_where_they_should(
    way, api, other, stored, as_form
):
    access, refresh = "access/7c1d90aa55", "refresh/e3b0c44298"

    async def issue(_request):
        if as_form:
            body = f"access_token={quote(access, safe='')}&refresh_token={quote(refresh, safe='')}"
            return web.Response(text=body, content_type="application/x-www-form-urlencoded")
        body = json.dumps({"access_token": access, "refresh_token": refresh}).replace("/", "\\/")
        return web.Response(text=body, content_type="application/json")

    api.route("POST", "/token", handler=issue).route("GET", "/me", json={"token": access})
    text = (await way.fetch(f"{api.url}/token", "POST", BEARER)).body.decode()
    tokens = {name: values[0] for name, values in parse_qs(text).items()} if as_form else json.loads(text)
    bearer = {"authorization": f"Bearer {tokens['access_token']}"}

    me = await way.fetch(f"{api.url}/me", headers=bearer)
    await way.fetch(f"{api.url}/token", "POST", json={"refresh_token": tokens["refresh_token"]})
    await way.question(f"{api.url}/comments", "POST", json={"text": tokens["refresh_token"]})
    await way.question(f"{other.url}/ok", headers=bearer)

    assert json.loads(me.body) == {"token": tokens["access_token"]}
    assert api.requests[1].headers["authorization"] == f"Bearer {access}"
    assert api.requests[2].json == {"refresh_token": refresh}
    assert way.notes() == ["secret_scrubbed"]
    assert b"7c1d90aa55" not in await stored() and b"e3b0c44298" not in await stored()


async def test_no_error_quotes_a_value(way, api):
    api.stop()

    error = await way.error(f"{api.url}/ok?key={HIDDEN}", "POST")

    assert error.code == "connection_failed" and "9f3a" not in repr(error.as_dict())
    assert error.__cause__ is None


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("NL_ENV", "production", False),
        ("NL_ORG", "acme-corp", False),
        ("NL_CHAT", "-100123456789", False),
        ("NL_PROJECT_KEY", "PLATFORM", False),
        ("NL_TOKEN_URL", "https://login.example.com", False),
        ("NL_TOKENIZER", "sentencepiece", False),
        ("NL_TENANT", "0b2f6c1e-58a7-4c3d-9e10-7f4a2d8c6b35", False),
        ("NL_REPO", "Acme/Pets2#main", False),
        ("NL_DB", "postgres://app:tulip@db.internal/shop", True),
        ("NL_LEDGER", "Tr0ub4dor!3", True),
        ("NL_LDAP_PW", "correct-horse", True),
        ("NL_DB_PASSWORD", "correct-horse", True),
        ("NL_MAPS_KEY", "k3y-7781-abc", True),
        ("NL_FORGE", "fp_9aB3xK27mQpL0vT5wZ8rYc41", True),
    ],
)
async def test_an_unbound_value_is_scrubbed_only_if_it_seems_a_secret(way, api, name, value, is_secret):
    way.scope.values = {name: value}
    api.route("GET", "/echo", json=[value])

    response = await way.fetch(f"{api.url}/echo")

    assert json.loads(response.body) == [f"secret.{name}.hidden" if is_secret else value]


async def test_json_stays_valid_where_a_secret_of_digits_stood_as_a_number(way, api):
    way.scope.values = {"NL_TOKEN": "12345678"}
    api.route("GET", "/pin", json={"pin": 12345678, "text": 'a "pin":12345678,'})

    assert json.loads((await way.fetch(f"{api.url}/pin")).body) == {
        "pin": HIDDEN,
        "text": f'a "pin":{HIDDEN},',
    }


@pytest.mark.parametrize(
    ("value", "data"), [("12345678", [912345678, 123456789, 0.12345678]), ("production", ["reproduction"])]
)
async def test_a_secret_is_not_found_inside_a_longer_number_or_word(way, api, value, data):
    way.scope.values = {"NL_TOKEN": value}
    api.route("*", f"/{data[0]}", json={"data": data, "echo": [f"a\n{value}", f"a%20{value}"]})

    response = await way.fetch(f"{api.url}/{data[0]}", "POST", json=data)

    assert api.requests[0].json == data
    assert json.loads(response.body) == {"data": data, "echo": [f"a\n{HIDDEN}", f"a%20{HIDDEN}"]}
    assert way.gate.scrubber(way.scope).scrub_data({"id": data, "pin": value}) == {"id": data, "pin": HIDDEN}
