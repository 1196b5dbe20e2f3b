"""Every list is paged and filtered in the same way."""

import pytest

SPEC = {"openapi": "3.0.0", "info": {"title": "Empty", "version": "1"}, "paths": {}}


def test_every_list_takes_a_limit(server):
    unpaged = [
        path
        for path, item in server.http.get("/openapi.json").json()["paths"].items()
        if (answer := item.get("get", {}).get("responses", {}).get("200"))
        and answer.get("content", {}).get("application/json", {}).get("schema", {}).get("type") == "array"
        and "limit" not in [parameter["name"] for parameter in item["get"].get("parameters", [])]
    ]
    assert unpaged == []


@pytest.mark.parametrize("name", ["specs", "tools", "files"])
def test_links_lead_through_a_whole_list_and_end_with_it(server, workspace, name):
    workspace.write({f"api{number}.json": SPEC for number in range(4)})
    pages, url = [], f"{workspace.path}/{name}?limit=2"
    while url:
        response = server.http.get(url).raise_for_status()
        pages.append(response.json())
        url = response.links.get("next", {}).get("url")

    assert len(pages) > 1 and all(1 <= len(page) <= 2 for page in pages)
    assert [item for page in pages for item in page] == workspace.get(f"/{name}")


def test_an_empty_filter_is_none_and_a_release_names_its_workspace(server, shop):
    waiting = shop.call("addPet", name="Filtered")
    run = waiting["run"]

    def first(path):
        return server.http.get(path).raise_for_status().json()[0]

    assert first(f"/audit?run={run}&workspace=&host=")["run"] == run
    assert first(f"/audit?run=&workspace={shop.id}@live&host={shop.api.host}")["run"] == run
    assert first(f"/runs?workspace={shop.id}@1&conversation=")["id"] == run
    assert first(f"/approvals?workspace={shop.id}@live&run=")["run"] == run
    server.decide(waiting["approval"], "deny")
