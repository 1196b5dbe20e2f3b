"""Adding a spec: nothing vanishes, and nothing is destroyed."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.openapi.samples import api as spec_of
from tests.openapi.samples import returning, save
from tinsmith.errors import Invalid

GET = {"get": returning({})}
ORDER = "#/components/schemas/Order"
SPLIT = {
    "openapi.json": spec_of({"/orders": {"$ref": "paths/orders.json"}, "/gone": {"$ref": "gone.json"}}),
    "paths/orders.json": {"get": returning({"$ref": "../common.json#/components/schemas/Order"})},
    "common.json": spec_of({}, components={"schemas": {"Order": {"properties": {"weight": {}}}}}),
}


def described(title, *paths, host=None):
    servers = [{"url": f"https://{host or title.lower()}.test"}]
    return spec_of(dict.fromkeys(paths, GET), info={"title": title}, servers=servers)


def add(workspace, content, file="openapi.json", **query):
    content = content if isinstance(content, bytes) else json.dumps(content)
    route = f"{workspace.path}/specs"
    answer = workspace.server.http.post(route, params={"file": file, **query}, content=content).json()
    return answer.get("name") or answer["error"]["code"]


def versions(workspace, path):
    return [change for change in workspace.get("/history") if change["path"] == path]


def counts(workspace):
    return {spec["name"]: spec["operations"] for spec in workspace.get("/specs")}


def test_different_apis_with_one_file_name_are_all_kept(workspace):
    assert add(workspace, described("Shop", "/orders")) == "shop"
    assert add(workspace, described("Mail", "/letters"), replace=True) == "mail"
    framework = [described("FastAPI", "/health", f"/{name}", host=name) for name in "abc"]
    with ThreadPoolExecutor() as pool:
        names = set(pool.map(lambda each: add(workspace, each), framework))

    assert names == {"fastapi", "fastapi-2", "fastapi-3"}
    assert len(counts(workspace)) == 5


@pytest.mark.parametrize(
    ("file", "title", "name"),
    [
        ("swagger.v1.json", "Gitea API", "gitea"),
        ("api-docs.json", "Swagger Petstore - OpenAPI 3.0", "petstore"),
        ("openapi.json", "REST API", "openapi"),
        ("billing-api.json", "Invoices", "billing-api"),
    ],
)
def test_a_file_whose_name_says_nothing_is_named_after_its_title(workspace, file, title, name):
    assert [add(workspace, described(title, "/a", host="a"), file) for _ in range(2)] == [name, name]


def test_a_new_version_replaces_only_when_told_to_and_the_old_one_can_be_restored(workspace):
    old, new = described("Shop", "/orders"), described("Shop v2", "/orders", "/carts", host="shop")
    assert [add(workspace, old, "shop.json") for _ in range(2)] == ["shop", "shop"]

    assert add(workspace, new, "shop (1).json") == "spec_exists"
    assert add(workspace, described("Mail", "/letters"), name="shop") == "spec_exists"
    assert add(workspace, new, name="next") == "next"
    assert counts(workspace) == {"next": 2, "shop": 1}

    assert add(workspace, new, "shop.json", replace=True) == "shop"
    assert counts(workspace) == {"next": 2, "shop": 2}
    workspace.post(f"/history/{versions(workspace, 'specs/shop.json')[-1]['number']}/restore")
    assert json.loads(workspace.read("specs/shop.json")) == old


def test_a_frozen_workspace_takes_a_new_version_for_drift_and_no_other_api(server, api):
    old = described("Shop", "/orders", "/carts") | {"servers": [{"url": api.url}]}
    tools = f'export const orders = () => fetch("{api.url}/orders");'
    workspace = server.workspace({"shop.yaml": old, "tools.js": tools}, allow=[api.host])
    workspace.freeze()
    new = old | {"paths": {"/carts": GET}}

    assert add(workspace, described("Mail", "/letters")) == "frozen"
    assert add(workspace, new, "shop (1).json") == "spec_exists"
    assert add(workspace, new, "shop (1).json", replace=True) == "shop"

    assert counts(workspace) == {"shop": 2}
    assert [(each["tool"], each["breaking"]) for each in workspace.get("/drift")] == [("orders", True)]
    removed, kept = versions(workspace, "shop.yaml")
    assert removed["digest"] is None
    assert json.loads(workspace.get(f"/history/{kept['number']}")["content"]) == old


@pytest.mark.parametrize("by_url", [False, True])
def test_a_split_spec_brings_its_parts_and_says_what_is_missing(server, workspace, api, tmp_path, by_url):
    for path, content in SPLIT.items():
        save(tmp_path / path, content)
        api.route("GET", f"/docs/{path}", json=content)

    done = server.cli(
        "spec", "add", workspace.id, f"{f'{api.url}/docs' if by_url else tmp_path}/openapi.json"
    )

    assert done.stdout == "Added test: 1 operation.\n"
    assert "warning: /gone: cannot follow $ref gone.json" in done.stderr
    assert "{weight" in workspace.get("/operations", q="orders")[0]["card"]


def test_a_spec_with_no_operations_is_refused_and_a_zip_from_windows_is_read(workspace):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("openapi.json", json.dumps(SPLIT["openapi.json"]))
        archive.writestr("paths\\orders.json", json.dumps(GET))

    assert add(workspace, SPLIT["openapi.json"]) == "no_operations"
    assert add(workspace, packed.getvalue(), "shop.zip") == "shop"
    assert counts(workspace) == {"shop": 1}


def test_yaml_that_was_cut_between_two_entries_does_not_replace_the_whole(workspace):
    paths = "".join(f"  /{path}: {json.dumps({'get': returning({'$ref': ORDER})})}\n" for path in "ab")
    whole = f"openapi: 3.0.0\npaths:\n{paths}components: {{schemas: {{Order: {{}}}}}}\n".encode()

    assert add(workspace, whole, "shop.yaml") == "shop"
    assert (
        add(workspace, whole.partition(b"  /b")[0], "shop.yaml", name="shop", replace=True) == "invalid_spec"
    )
    assert counts(workspace) == {"shop": 2}


def test_operations_in_odd_places_are_read_or_warned_of(spec_from):
    paths = {"/a": {**GET, "x-amazon-apigateway-any-method": returning({}), "/indented": GET}}
    spec = spec_from(spec_of(paths, webhooks={"made": GET}, **{"x-ms-paths": {"/a?x": GET}, "/outside": GET}))

    assert list(spec.operations) == ["GET /a", "GET /a?x"]
    assert [warning.partition(" holds 1 operation")[0] for warning in spec.warnings] == [
        "/a: x-amazon-apigateway-any-method",
        "/a: /indented",
        "/outside",
    ]


def test_a_path_that_is_listed_twice_is_warned_of(spec_from):
    spec = spec_from(
        "openapi: 3.0.0\npaths:\n  /a:\n    get: {}\n  /a:\n    put: {}\n",
        "api.yaml",
        base_url="https://a.test",
    )
    assert spec.warnings == ["/a is listed more than once, and only the last is read"]


@pytest.mark.parametrize(
    ("file", "text", "hint"),
    [
        ("api.yaml", "openapi:\xa03.0.0\npaths:\n  /a: {}\n", "Line 1 has a no-break space"),
        ("api.yaml", "```yaml\nopenapi: 3.0.0\n```\n", "Remove the ```"),
        ("api.json", '// ours\n{\n"openapi": "3.0.0"}', "is a // comment"),
    ],
)
def test_a_pasted_spec_is_refused_with_the_cause(spec_from, file, text, hint):
    with pytest.raises(Invalid) as refused:
        spec_from(text, file)
    assert hint in refused.value.hint


def test_find_says_when_nothing_matches_well(workspace):
    add(workspace, described("Shop", "/orders", "/carts"))
    for query, notes in (("list orders", []), ("forecast the weather for orders in Oslo", ["weak_match"])):
        found = workspace.call("find", query=query, path="@api")
        assert found["result"] and [note["code"] for note in found["notes"]] == notes
