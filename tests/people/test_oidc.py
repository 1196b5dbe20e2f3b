import base64
import json
import time

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey, RSAKey

from tests.people.staff import code_of
from tinsmith.app import new_home
from tinsmith.config import Config
from tinsmith.errors import Invalid, Unauthorized, Unavailable
from tinsmith.people import oidc
from tinsmith.people.tokens import Allowance


def me(office, token):
    return office.client(token).get("/me")


def test_claims_become_roles(office, issuer):
    def rights(*roles, **claims):
        answer = me(office, issuer.token(*roles, **claims)).json()
        return answer["name"], answer["role"], answer["workspaces"], answer["per_minute"]

    assert rights("support", "sales", "chess") == ("oidc:u1", "caller", ["billing", "crm"], 600)
    assert rights("support", "sre") == ("oidc:u1", "approver", ["billing"], 600)
    assert rights("platform", "support") == ("oidc:u1", "admin", ["*"], None)
    assert rights("support", sub="admin", header={"typ": "at+jwt"})[:2] == (
        "oidc:admin",
        "caller",
    )
    assert code_of(me(office, issuer.token("chess", "admin"))) == (403, "no_role")
    metadata = office.client().get("/.well-known/oauth-protected-resource").json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (
        "https://tinsmith.example",
        [issuer.url],
    )


def test_the_servers_own_url_is_an_audience_and_an_endpoints_only_there(office, issuer):
    def status(audience, path="/me", **headers):
        return office.client(issuer.token("platform", aud=audience)).post(path, headers=headers).status_code

    endpoint = "https://tinsmith.example/workspaces/absent/mcp"
    assert status("https://tinsmith.example", "/workspaces/absent/mcp") == 404
    assert status(endpoint, "/workspaces/absent/mcp") == 404
    assert status(endpoint, "/workspaces/other/mcp") == status(endpoint, "/tokens") == 401
    assert status("http://10.1.2.3", "/tokens", Host="10.1.2.3") == 401


@pytest.mark.parametrize(
    "claims",
    [
        {"iss": "https://other.example"},
        {"iss": None},
        {"aud": "other"},
        {"aud": "tinsmith-staging"},
        {"aud": None},
        {"exp": 1},
        {"exp": None},
        {"exp": "never"},
        {"nbf": 2**40},
        {"sub": None},
        {"sub": "a\nb"},
    ],
)
def test_a_token_for_another_place_or_time_is_refused(office, issuer, claims):
    assert code_of(me(office, issuer.token("platform", **claims))) == (401, "unauthorized")


def test_a_token_that_the_issuer_did_not_sign_is_refused(office, issuer):
    key = issuer.keys[0]
    header, _, signature = issuer.token("support").split(".")
    payload = issuer.token("platform").split(".")[1]
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))

    def unsigned(value):
        forged = base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")
        return f"{forged}.{payload}.{signature}"

    for forged in (
        f"{header}.{payload}.{signature}",
        issuer.token("platform", key=RSAKey.generate_key(2048, {"kid": key.kid})),
        jwt.encode({"alg": "HS256", "kid": key.kid}, claims, OctKey.import_key(key.as_dict()["n"])),
        unsigned({"alg": "none"}).rpartition(".")[0] + ".",
        *map(unsigned, ({"alg": "ES256"}, {"alg": []}, {"alg": "RS256", "crit": 1}, [], "alg", None)),
        "..",
    ):
        assert code_of(me(office, forged)) == (401, "unauthorized"), forged


def trusting(url, **more):
    settings = oidc.OidcSettings(issuer=url, audience="tinsmith", roles='{"*": "caller *"}', **more)
    return oidc.Issuer(settings, Allowance(), {})


async def test_keys_rotate_and_unknown_ones_do_not_flood_the_issuer(issuer, monkeypatch):
    ours, new = trusting(issuer.url), ECKey.generate_key(auto_kid=True)
    monkeypatch.setattr(oidc, "REFETCH_SECONDS", 3600)
    await ours.identify(issuer.token())
    old, asked = issuer.token(sub="u2"), len(issuer.requests)
    monkeypatch.setattr(issuer, "keys", [new])

    with pytest.raises(Unauthorized):
        await ours.identify(issuer.token())
    assert len(issuer.requests) == asked

    monkeypatch.setattr(oidc, "REFETCH_SECONDS", 0)
    assert (await ours.identify(issuer.token())).name == "oidc:u1"
    with pytest.raises(Unauthorized):
        await ours.identify(old)


async def test_a_remembered_token_still_expires(issuer, monkeypatch):
    ours, token = trusting(issuer.url), issuer.token(exp=int(time.time()) - 5)
    await ours.identify(token)
    monkeypatch.setattr(oidc, "CLOCK_SKEW_SECONDS", 0)
    with pytest.raises(Unauthorized):
        await ours.identify(token)


async def test_an_address_names_someone_only_if_it_is_verified(issuer):
    ours = trusting(issuer.url, name_claim="email")
    assert (await ours.identify(issuer.token(email="a@example.com"))).name == "oidc:a@example.com"
    with pytest.raises(Unauthorized):
        await ours.identify(issuer.token(email="a@example.com", email_verified=False))


async def test_an_issuer_with_no_keys_is_an_outage_and_not_a_wrong_token(issuer, api):
    with pytest.raises(Unavailable):
        await trusting(api.url).identify(issuer.token())


@pytest.mark.parametrize(
    ("environ", "named"),
    [
        ({"TINSMITH_OIDC_ISSUER": "https://login.example"}, "TINSMITH_OIDC_AUDIENCE"),
        ({"TINSMITH_OIDC_ISSUER": "http://login.example"}, "TINSMITH_OIDC_ISSUER"),
        ({"TINSMITH_CALLER_DAILY_COSTS": "5"}, "TINSMITH_CALLER_DAILY_COSTS"),
        ({"TINSMITH_SECRET_KEY": "password"}, "TINSMITH_SECRET_KEY"),
    ],
)
def test_a_server_does_not_start_on_a_variable_that_would_not_protect_it(tmp_path, environ, named):
    with pytest.raises(Invalid, match=named):
        new_home(Config(tmp_path, environ), serving=False)
