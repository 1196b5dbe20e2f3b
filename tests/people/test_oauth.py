import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.people.providers import CLIENT_SECRET, come_back
from tests.people.staff import Person, code_of, released
from tests.support.postgres import postgres_database
from tests.support.server import Server, eventually

HIDDEN = "secret.NL_TOKEN.hidden"


def release_for(server, provider, **oauth):
    oauth = {"flow": "authorization_code", "client_id": "app", "scopes": ["read", "write"], **oauth}
    secrets = {"NL_TOKEN": {"hosts": [provider.host], "oauth": oauth}}
    return released(server, {"api.json": provider.spec}, allow=[provider.host], secrets=secrets)


def signed_in(server, release, provider, user="ann", *, expired=False):
    person = Person(server, release)
    provider.lifetime = 0.001 if expired else 3600
    come_back(server, provider.consent(person.sign_in_link(), user)).raise_for_status()
    provider.lifetime = 3600
    return person


def who(person, provider):
    answer = person.ask(f"{provider.url}/me")
    return answer["result"]["body"].removesuffix(f" {HIDDEN}") if answer["ok"] else answer["error"]["code"]


@pytest.fixture
def release(server, provider):
    return release_for(server, provider)


def test_each_caller_signs_in_and_code_sees_a_placeholder(server, release, provider):
    ann, bob = signed_in(server, release, provider), signed_in(server, release, provider, "bob")
    stranger = Person(server, release)

    assert [who(person, provider) for person in (ann, bob, stranger)] == ["ann", "bob", "sign_in_required"]
    assert ann.ask(f"{provider.url}/me")["result"]["saw"] == HIDDEN
    assert (ann.state(), stranger.state()) == ("signed_in", "missing")
    assert provider.grants("refresh_token") == []
    stored = b"".join(path.read_bytes() for path in (server.home / ".tinsmith").glob("*.db*"))
    assert not any(token.encode() in stored for token in [*provider.access, *provider.refresh])


def test_the_callback_says_whose_sign_in_it_is_and_works_once(server, release, provider):
    ann, browser = Person(server, release, "gateway"), server.client()
    ann.http.headers["X-Tinsmith-User"] = "<b>ann"
    link = ann.sign_in_link()
    query = provider.consent(link, "ann")

    assert httpx.URL(link).params["scope"] == "read write"
    assert f"Are you gateway:{ann.name}:&lt;b&gt;ann?" in browser.get("/oauth/callback", params=query).text
    assert browser.post("/oauth/callback", data=query).status_code == 403
    assert browser.get("/oauth/callback", params={**query, "state": "guess"}).status_code == 422
    assert "access_denied" in browser.get(f"/oauth/callback?state={query['state']}&error=access_denied").text
    assert ann.state() == "missing"

    assert come_back(server, query).status_code == 200
    again = provider.consent(link, "mallory")
    assert browser.post("/oauth/callback", data=again, headers={"Origin": server.url}).status_code == 422
    assert who(ann, provider) == "ann"


def test_a_token_is_refreshed_only_by_a_request_that_names_it(server, release, provider):
    ann = signed_in(server, release, provider, expired=True)

    ann.add().raise_for_status()
    assert not ann.ask(f"{provider.url}/me", secret="NL_ABSENT")["ok"]
    assert provider.grants("refresh_token") == []

    assert [who(ann, provider), who(ann, provider)] == ["ann", "ann"]
    assert len(provider.grants("refresh_token")) == 1


def test_an_outage_keeps_the_sign_in_and_a_refusal_ends_it(server, release, provider):
    ann = signed_in(server, release, provider, expired=True)

    provider.down = True
    assert (who(ann, provider), ann.state()) == ("oauth_failed", "signed_in")
    provider.down = False
    assert who(ann, provider) == "ann"

    provider.access.clear()
    provider.refresh.clear()
    assert ann.ask(f"{provider.url}/me")["result"]["status"] == 401
    assert [who(ann, provider), who(ann, provider), ann.state()] == ["sign_in_again"] * 3
    assert len(provider.grants("refresh_token")) == 3

    come_back(server, provider.consent(ann.sign_in_link(), "ann"))
    assert who(ann, provider) == "ann"


def test_a_refresh_token_never_goes_to_another_endpoint(server, release, provider, api):
    ann = signed_in(server, release, provider, expired=True)
    oauth = {"flow": "authorization_code", "client_id": "app", "token_url": f"{api.url}/token"}
    secrets = {"NL_TOKEN": {"hosts": [provider.host], "oauth": oauth}}
    release.configure(allow=[provider.host, api.host], secrets=secrets)

    assert (who(ann, provider), ann.state(), api.requests) == ("sign_in_again", "sign_in_again", [])


def test_client_credentials_give_everyone_one_token(office, provider):
    release = release_for(
        office, provider, flow="client_credentials", client_secret_env="OAUTH_CLIENT_SECRET"
    )
    people = [Person(office, release) for _ in range(3)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda person: who(person, provider), people)) == ["app"] * 3
    assert [grant["scope"] for grant in provider.grants("client_credentials")] == ["read write"]
    rows = office.http.get("/audit", params={"q": provider.url}).json()
    row = next(row for row in rows if row["tool"] == "oauth")
    assert (row["method"], row["operation"], row["status"]) == ("POST", "token for NL_TOKEN", 200)
    assert people[0].state() == "shared"
    assert code_of(people[0].post("/secrets/NL_TOKEN/sign-in")) == (422, "no_sign_in")

    settings = office.home / "workspaces" / release.id / "tinsmith.toml"
    bound = settings.read_text()
    office.http.delete(f"/ui/w/{release.id}/bindings/NL_TOKEN").raise_for_status()
    settings.write_text(bound)
    assert who(people[0], provider) == "app"
    assert len(provider.grants("client_credentials")) == 2, "unbinding a secret drops its token"

    provider.access.clear()
    assert [who(people[0], provider), who(people[1], provider)] == ["None", "app"]


@pytest.mark.parametrize(
    ("oauth", "code"),
    [
        ({"client_secret_env": "OAUTH_ABSENT"}, "secret_missing"),
        ({"client_id": "wrong", "client_auth": "post"}, "oauth_failed"),
        ({"scheme": "absent"}, "bad_settings"),
        ({"token_url": "{api}/token"}, "host_not_allowed"),
    ],
)
def test_a_client_that_is_set_up_wrongly_is_told_why(office, provider, api, oauth, code):
    oauth = {name: value.format(api=api.url) for name, value in oauth.items()}
    usual = {"flow": "client_credentials", "client_secret_env": "OAUTH_CLIENT_SECRET"}

    answer = release_for(office, provider, **usual | oauth).call("ask", url=f"{provider.url}/me")

    assert answer["error"]["code"] == code
    assert CLIENT_SECRET not in json.dumps(answer)
    assert api.requests == []


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    first, second = (tmp_path_factory.mktemp("replica") / "home" for _ in range(2))
    (first / "workspaces").mkdir(parents=True)
    second.mkdir()
    (second / "workspaces").symlink_to(first / "workspaces")
    with postgres_database() as url:
        shared = {"TINSMITH_DATABASE_URL": url, "TINSMITH_SECRET_KEY": "k" * 32}
        with Server(first, **shared) as one, Server(second, **shared) as other:
            yield one, other


def test_fifty_calls_on_an_expired_token_cause_one_refresh(replicas, provider):
    one, other = replicas
    release = release_for(one, provider)
    ann = Person(one, release)
    provider.lifetime = 0.001
    come_back(other, provider.consent(ann.sign_in_link(), "ann")).raise_for_status()
    clients = [replica.client(ann.token) for replica in replicas]
    for client in clients:  # so that both are ready to race
        client.post(f"{release.path}/tools/ask", json={"url": f"{provider.url}/me", "secret": "NL_ABSENT"})
    provider.lifetime, provider.delay = 3600, 0.5

    def ask(number):
        answer = clients[number % 2].post(f"{release.path}/tools/ask", json={"url": f"{provider.url}/me"})
        return answer.json()["result"]["body"]

    with ThreadPoolExecutor(50) as threads:
        assert list(threads.map(ask, range(50))) == [f"ann {HIDDEN}"] * 50
    assert len(provider.grants("refresh_token")) == 1

    # The rotated refresh token was saved, or this second refresh would be refused.
    provider.delay = 0
    provider.access.clear()
    assert [ask(1), ask(1)] == [f"None {HIDDEN}", f"ann {HIDDEN}"]


def test_replicas_share_limits_and_revocation(replicas):
    one, other = replicas
    ann = Person(one, released(one), per_minute=2, daily_cost=1)
    elsewhere, add = other.client(ann.token), f"{ann.workspace.path}/tools/add"

    assert [client.post(add).status_code for client in (ann.http, elsewhere) * 2] == [200, 200, 429, 429]

    one.http.delete(f"/tokens/{ann.name}").raise_for_status()
    eventually(lambda: elsewhere.get("/me").status_code == 401, seconds=20)
