"""A header or a URL that reaches a protected description, and is kept nowhere."""

import pytest

from tests.sources.servers import Tracker
from tests.sources.test_finding import shop
from tests.support.api import MockApi
from tests.support.server import Server
from tinsmith.sources.urls import storable

KEY = "given-only-for-this-fetch"
TOKEN = "3f9c1b7e-52aa-4c0d-9e61-7d20b8a4f5c3"


def test_it_reaches_a_protected_server_and_no_file_holds_it(tmp_path, api):
    with Server(tmp_path / "home") as server, Tracker() as tracker:
        tracker.token = KEY
        workspace = server.workspace(allow=[tracker.host, api.host])

        def add(header):
            return server.http.post(f"{workspace.path}/apis", json={"url": tracker.url, "header": header})

        assert add("").json()["error"]["code"] == "needs_credentials"
        assert KEY not in (refused := add(KEY)).text and refused.is_client_error
        assert add(f"Authorization: Bearer {KEY}").json()["operations"] == 4
        assert add(None).json()["error"]["code"] == "needs_credentials"
        updated = workspace.post("/specs/tracker/update", {"header": f"Authorization: Bearer {KEY}"})
        assert updated["report"] == "tracker is up to date."

        for place in (f"{api.host}/s/{TOKEN}/mcp", f"{api.host}/a.json?k={TOKEN}", f"{TOKEN}@{api.host}/"):
            refused = server.http.post(f"{workspace.path}/apis", json={"url": f"http://{place}"})
            assert refused.json()["error"]["code"] == "secret_in_url" and TOKEN not in refused.text
        assert api.requests == []

        api.route("GET", f"/{TOKEN}.json", json=shop())
        url, header = f"{api.url}/{TOKEN}.json", f"X-Key: {KEY}"
        made = server.cli("new", "shop", "--spec", url, "--header", header)
        assert (made.returncode, api.requests[0].headers.get("x-key")) == (0, KEY), made.stderr
        [added] = server.http.get("/workspaces/shop/specs").json()
        assert added["source"] is None
        assert server.cli("spec", "remove", "shop", added["name"]).returncode == 0
        assert server.http.get("/workspaces/shop/specs").json() == []

    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"spec add" in kept  # the audit's rows
    assert KEY.encode() not in kept and TOKEN.encode() not in kept


@pytest.mark.parametrize(
    "path",
    ["api.github.com.2022-11-28.json", f"acme/web/{'3f9c1b7e52' * 4}/openapi.yaml", "openapi-v1.104.2.json"],
)
def test_a_date_a_version_or_a_commit_is_no_token(path):
    assert storable(url := f"https://example.com/{path}") == url


def test_it_does_not_follow_a_redirect_to_another_host(server, api):
    with MockApi() as other:
        api.route("GET", "/openapi.json", status=302, headers={"location": f"{other.url}/openapi.json"})
        other.route("GET", "/openapi.json", json=shop())
        workspace = server.workspace(allow=[api.host, other.host])
        wanted = {"url": f"{api.url}/openapi.json", "header": f"X-Key: {KEY}"}

        assert server.http.post(f"{workspace.path}/apis", json=wanted).status_code == 201
        assert [each.headers.get("x-key") for each in (*api.requests, *other.requests)] == [KEY, None]
