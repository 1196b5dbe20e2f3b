"""Workspaces, their files and their specs, over HTTP."""

import uuid
from importlib.resources import files

import pytest

FORGE = files("tinsmith.demo").joinpath("forge.yaml").read_bytes()


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_workspace_is_created_once(server):
    name = f"new-{uuid.uuid4().hex[:6]}"

    created = server.http.post("/workspaces", json={"id": name})

    assert (created.status_code, created.json()) == (201, {"id": name, "frozen": False, "release": None})
    assert created.json() in server.http.get("/workspaces").json()
    assert error_of(server.http.post("/workspaces", json={"id": name.upper()})) == (409, "already_exists")


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "a@1", ".hidden", "a b", "a\n", "x" * 65])
def test_an_id_that_is_not_a_plain_name_is_refused(server, name):
    assert error_of(server.http.post("/workspaces", json={"id": name})) == (422, "bad_id")


def test_a_bad_rule_creates_nothing(server):
    assert server.http.post("/workspaces", json={"id": "half", "allow": ["a b c"]}).status_code == 422
    assert server.http.get("/workspaces/half").status_code == 404


def test_lists_are_paged(server):
    made = {server.workspace().id for _ in range(3)}
    seen, url = [], "/workspaces?limit=2"
    while url:
        response = server.http.get(url)
        seen += [state["id"] for state in response.json()]
        url = response.links.get("next", {}).get("url")

    assert made <= set(seen)
    assert seen == sorted(set(seen))


def test_files_are_raw_bytes_and_never_active_content(server, workspace):
    path, content = f"{workspace.path}/files/data/a b/page.html", b"<script>\xff\0</script>"

    server.http.put(path, content=content).raise_for_status()
    response = server.http.get(path)

    assert response.content == content
    assert response.headers["content-type"] == "application/octet-stream"
    assert server.http.delete(path).status_code == 204
    assert error_of(server.http.get(path)) == (404, "not_found")


def test_a_save_does_not_overwrite_a_newer_change(server, workspace):
    path = f"{workspace.path}/files/notes.md"
    workspace.write({"notes.md": "one"})
    etag = server.http.get(path).headers["etag"]
    workspace.write({"notes.md": "theirs"})

    assert error_of(server.http.put(path, content="mine", headers={"If-Match": etag})) == (412, "stale_file")
    assert workspace.read("notes.md") == "theirs"


@pytest.mark.parametrize("path", ["%2E%2E/x", "a/%2E%2E/%2E%2E/x", "%2Fetc/x", "out/x", "a%00b", "a%5Cb"])
def test_no_path_leaves_the_workspace(server, workspace, tmp_path, path):
    (tmp_path / "x").write_text("outside")
    (workspace.folder / "out").symlink_to(tmp_path)

    for method in ("GET", "PUT", "DELETE"):
        assert (
            server.http.request(method, f"{workspace.path}/files/{path}").json()["error"]["code"]
            == "bad_path"
        )
    assert (tmp_path / "x").read_text() == "outside"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("allow = [", "not valid TOML"),
        ("alow = []", "alow: there is no such setting"),
        ("[limits]\nsteps = 0", "limits.steps"),
        (
            '[secrets]\nTOKEN = ["a.example"]',
            "secrets.TOKEN: code sees only variables whose names start with NL_",
        ),
        ('allow = ["GET a b"]', "GET a b"),
    ],
)
def test_bad_settings_are_not_saved(server, workspace, text, cause):
    before = workspace.read("tinsmith.toml")

    response = server.http.put(f"{workspace.path}/files/tinsmith.toml", content=text)

    assert cause in response.json()["error"]["message"]
    assert workspace.read("tinsmith.toml") == before


def test_settings_broken_on_disk_are_reported_and_can_be_mended(server, workspace):
    workspace.write({"tinsmith.toml": "allow = ["})

    refused = server.http.post(f"{workspace.path}/tools/tree")
    server.http.put(
        f"{workspace.path}/files/tinsmith.toml", content=b"\xef\xbb\xbfallow = []\r\n"
    ).raise_for_status()

    assert error_of(refused) == (422, "bad_settings")
    assert workspace.call("tree")["ok"]


def test_the_drafts_data_can_still_be_read_after_a_freeze_that_left_it_out(server, workspace):
    workspace.write({"tools.js": "export const one = () => 1;", "data/inventory.json": "[]"})
    workspace.freeze()

    assert [entry["path"] for entry in workspace.get("/files")] == ["tools.js", "data/inventory.json"]
    assert workspace.get("/files/data/inventory.json") == []
    assert [entry["path"] for entry in workspace.get("@1/files")] == ["tools.js"]
    assert server.http.get(f"{workspace.path}@1/files/data/inventory.json").status_code == 404


def test_no_request_changes_a_frozen_workspace_but_its_settings(server, workspace):
    workspace.write({"tools.js": "export const one = () => 1;"})
    workspace.freeze()

    for ref in (workspace.id, f"{workspace.id}@1", f"{workspace.id}@live"):
        for method, path in (
            ("PUT", "files/tools.js"),
            ("DELETE", "files/tools.js"),
            ("POST", "specs?file=a.yaml"),
        ):
            assert error_of(server.http.request(method, f"/workspaces/{ref}/{path}", content=FORGE)) == (
                409,
                "frozen",
            )
    assert server.http.put(f"{workspace.path}/files/tinsmith.toml", content="allow = []").is_success
    assert workspace.post("/unfreeze") == {"id": workspace.id, "frozen": False, "release": 1}
    assert server.http.put(f"{workspace.path}/files/tools.js", content="").is_success
    assert server.http.post(f"{workspace.path}@live/tools/one").json()["result"] == 1


@pytest.mark.parametrize(
    ("file", "name", "count", "words", "wanted"),
    [
        ("github.json.gz", "github", 1234, "create a pull request", "pulls/create"),
        ("forgejo.json", "forgejo", 457, "list an organization's teams", "orgListTeams"),
        ("petstore.yaml", "petstore", 19, "delete a pet", "deletePet"),
    ],
)
def test_a_dropped_spec_can_be_searched_at_once(workspace, real_specs, file, name, count, words, wanted):
    workspace.write({file: (real_specs / file).read_bytes()})

    assert [(spec["name"], spec["operations"]) for spec in workspace.get("/specs")] == [(name, count)]
    found = {each["id"]: each for each in workspace.get(f"/specs/{name}/operations", q=words, limit=5)}
    assert workspace.call("cat", path=found[wanted]["card_path"])["result"] == found[wanted]["card"]


def test_a_spec_that_cannot_be_read_does_not_replace_one_that_can(server, workspace):
    add = f"{workspace.path}/specs?file=forge.yaml"
    server.http.post(add, content=FORGE).raise_for_status()

    refused = server.http.post(add, content=b"openapi: 3.0.0\npaths: {\n")

    assert refused.status_code == 422
    assert "forge.yaml" in refused.json()["error"]["message"]
    assert workspace.get("/specs")[0]["operations"] == 6


def test_adding_a_spec_again_replaces_it_and_grants_nothing(server, api):
    workspace = server.workspace({"forge.yml": FORGE})

    server.http.post(
        f"{workspace.path}/specs",
        params={"file": "forge.yaml", "url": f"{api.url}/forge.yaml"},
        content=FORGE,
    )

    [spec] = workspace.get("/specs")
    assert spec["hosts"] == [api.host]
    assert not workspace.execute(f"await fetch('{api.url}/api/v1/orgs/acme/teams')")["ok"]
    assert api.requests == []
