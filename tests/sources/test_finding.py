"""Adding a spec by the URL of a page or an API, updating it, and saving recorded requests as one."""

import json

import pytest
from aiohttp import web

from tests.support.api import MockApi
from tests.support.model import call, say


def shop(*fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    answers = {"200": {"description": "", "content": {"application/json": {"schema": schema}}}}
    paths = {"/order": {"get": {"operationId": "getOrder", "responses": answers}}}
    return {"openapi": "3.0.3", "info": {"title": "Shop", "version": "1"}, "paths": paths}


def add(workspace, url):
    return workspace.server.http.post(f"{workspace.path}/apis", json={"url": url, "name": "shop"})


def with_tool(workspace, expression):
    code = f"""/** The order's state. */
    export async function state() {{ return ({expression}).state; }}
    await state()"""
    workspace.model.script(call("execute_code", code=code, save=True), say("Done."))
    assert workspace.chat("What is the order's state?")["status"] == "succeeded"


@pytest.mark.parametrize(
    "pages",
    [
        {"/ui/": '<html><script>SwaggerUIBundle({url: "../s/shop"})</script>'},
        {"/ui/": "<!DOCTYPE html><redoc spec-url='/s/shop?format=json&amp;a=b'></redoc>"},
        {"/ui/": f'<html><script>const __redoc_state = {{"spec":{{"data":{json.dumps(shop())}}}}};</script>'},
        {
            "/ui/": '<!-- static --><html><script src="./swagger-initializer.js"></script>',
            "/ui/swagger-initializer.js": 'SwaggerUIBundle({url: "", "configUrl" : "/s/config"})',
            "/s/config": '{"urls": [{"url": "/s/shop"}]}',
        },
        {"/ui/v3/api-docs": json.dumps(shop())},
        {"/ui/": "Welcome", "/openapi.json": json.dumps(shop())},
    ],
)
def test_a_page_or_a_root_leads_to_the_spec(workspace, api, pages):
    api.route("GET", "/s/shop", json=shop()).route("GET", "/ui", status=302, headers={"location": "/ui/"})
    for path, page in pages.items():
        api.route("GET", path, body=page)

    added = add(workspace, f"http://{api.host}/ui").json()

    assert (added.get("operations"), added.get("hosts")) == (1, [api.host]), added
    assert added["source"] == f"http://{api.host}/ui"


def test_no_other_host_is_searched_or_given_the_header(server, workspace, api):
    with MockApi() as other:
        other.route("GET", "/shop.json", json=shop())
        api.route("GET", "/docs", body=f'<html><redoc spec-url="http://{other.host}/shop.json">')
        api.route("GET", "/moved", status=302, headers={"location": f"http://{other.host}/shop.json"})

        assert (
            f"another host: http://{other.host}/shop.json" in add(workspace, f"http://{api.host}/docs").text
        )
        assert not add(workspace, f"http://{api.host}/moved").is_success
        assert other.requests == []
        moved = server.cli("spec", "add", workspace.id, f"http://{api.host}/moved", "--header", "X-Key: k")
        assert moved.returncode == 0 and ["x-key" in each.headers for each in other.requests] == [False]


def test_a_protected_spec_is_updated_with_the_diff_and_the_drift(server, workspace, api):
    versions, header = [shop("state")], ("--header", "X-Key: open-sesame")

    async def protected(request):
        return web.json_response(
            versions[-1], status=200 if request.headers.get("x-key") == "open-sesame" else 401
        )

    api.route("GET", "/openapi.json", handler=protected).route("GET", "/order", json={"state": "paid"})
    assert "answered 401" in add(workspace, f"http://{api.host}").text
    added = server.cli(
        "spec", "add", workspace.id, f"http://{api.host}/?t=open-sesame", "--name=shop", *header
    )
    assert added.returncode == 0, added.stderr
    with_tool(workspace, "await api.shop.getOrder()")
    workspace.freeze()
    versions.append(shop("status"))

    updated = server.cli("spec", "update", workspace.id, *header)

    assert updated.returncode == 1, updated.stderr
    assert "BREAKING getOrder: " in updated.stdout and "The tool state BREAKS" in updated.stdout
    assert not [
        path for path in server.home.rglob("*") if path.is_file() and b"open-sesame" in path.read_bytes()
    ]


def test_an_update_does_not_discard_edits(server, workspace, api):
    url, update = f"{api.url}/openapi.json", f"{workspace.path}/specs/shop/update"
    api.route("GET", "/openapi.json", json=shop("state"))
    add(workspace, url)
    edited = workspace.read("specs/shop.json").replace("getOrder", "readOrder")
    workspace.write({"specs/shop.json": edited})
    api.route("GET", "/openapi.json", json=shop("status"))

    assert server.http.post(update).json()["error"]["code"] == "spec_edited"
    assert workspace.read("specs/shop.json") == edited
    workspace.post("/apis", {"url": url, "name": "shop", "replace": True})
    api.route("GET", "/openapi.json", json=shop("stage"))
    assert server.http.post(update).json()["replaced"]


def test_drift_fetches_a_spec_again_or_says_that_it_used_the_saved_copy(server, workspace, api):
    def rows():
        return [(each["checked"], each["breaking"], each["why"]) for each in workspace.get("/drift")]

    api.route("GET", "/openapi.json", json=shop("state")).route("GET", "/order", json={"state": "paid"})
    add(workspace, f"{api.url}/openapi.json")
    with_tool(workspace, "await api.shop.getOrder()")
    workspace.freeze()
    saved = workspace.read("specs/shop.json")

    api.route("GET", "/openapi.json", json=shop())
    assert rows() == [(True, True, "It reads that field.")]
    assert workspace.read("specs/shop.json") == saved

    api.route("GET", "/openapi.json", status=401)
    locked = server.cli("drift", workspace.id)
    assert locked.returncode == 0
    assert "shop was not fetched again, so its saved copy was used." in locked.stdout
    assert "answered 401" in locked.stdout

    workspace.write({"specs/shop.json": shop()})
    edited = (False, False, "It has been edited since it was fetched.")
    assert rows() == [(True, True, "It reads that field."), edited]

    with MockApi() as unlisted:
        unlisted.route("GET", "/shop.json", json=shop("state"))
        server.cli("spec", "add", workspace.id, f"{unlisted.url}/shop.json", "--name=shop", "--replace")
        [(checked, _, why)] = rows()
        assert (checked, unlisted.host in why, len(unlisted.requests)) == (False, True, 1)


def test_recorded_requests_become_a_spec_and_so_get_drift(server, workspace, api):
    api.route("GET", "/orders/{id}", json={"state": "paid", "buyer": "Ann"})
    assert server.http.post(f"{workspace.path}/recorded-spec").status_code == 422
    with_tool(workspace, f"await (await fetch('http://{api.host}/orders/1234')).json()")

    assert server.cli("spec", "save", workspace.id).stdout == "Added recorded: 1 operation.\n"
    saved = workspace.read("specs/recorded.json")
    assert "buyer" in saved and "paid" not in saved and "1234" not in saved
    assert workspace.post("/specs/recorded/update")["report"] == "recorded is up to date."
    [tool] = workspace.freeze()["tools"]
    assert [(use["spec"], use["path"]) for use in tool["operations"]] == [("recorded", "/orders/{orderId}")]

    commands = f'curl http://{api.host}/orders/77\n{{"status": "paid", "buyer": "Bo"}}'
    query = {"file": "new.sh", "name": "recorded", "replace": True}
    assert (
        server.http.post(f"{workspace.path}/specs", params=query, content=commands).json()["source"] is None
    )
    assert [(each["tool"], each["field"]) for each in workspace.get("/drift") if each["breaking"]] == [
        ("state", "state")
    ]
    assert "recorded has no URL to fetch it from" in server.cli("drift", workspace.id).stderr
