"""What a person is shown of a call whose operation is named in its body."""

import json
import re

import pytest

from tests.sources import test_graphql, test_mcp
from tests.sources.test_descriptions import spec_of
from tinsmith.sources.graphql.requests import arguments_of, queries_in
from tinsmith.sources.kinds import source_of
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.signatures import SignatureWriter


def test_a_mutation_is_shown_by_its_name_and_arguments(server, catalog):
    workspace = test_graphql.connected(server, catalog)
    approval = workspace.execute("""
      await api.catalog.version();
      const { id } = await api.catalog.addService({ input: { name: "new" } }, "id");
      await api.catalog.retireService({ id });
    """)["approval"]

    shown = server.cli("approvals", approval["id"]).stdout
    assert f"POST {catalog.url}#addService  \n       input.name: new\n       (selection): id\n" in shown
    assert re.search(r"#retireService  \n +id: ⟨[\w.]*id, known after step 1⟩\n", shown), shown
    assert "mutation(" not in shown
    audit = server.http.get("/audit", params={"run": approval["run"]}).json()
    assert {row["url"] for row in audit} == {f"{catalog.url}#version", f"{catalog.url}#addService"}
    assert server.decide(approval, "plan")["status"] == "succeeded"


def test_a_tool_is_shown_by_its_name_and_arguments(server, tracker):
    workspace = test_mcp.connected(server, tracker)
    approval = workspace.execute("await api.tracker.get_issue({ id: 1 })")["approval"]

    assert (approval["url"], approval["plan"][0]["arguments"]) == (f"{tracker.url}#get_issue", '{"id": 1}')
    said = server.cli("approve", approval["id"], "--read").stderr
    assert f"Added to `reads` in the settings: POST {tracker.host}/mcp#get_issue" in said
    audit = server.http.get("/audit", params={"run": approval["run"], "q": "#get_issue"}).json()
    assert [row["status"] for row in audit if row["status"]] == [200]


def test_a_signature_is_enough_to_write_the_call(catalog):
    tools = [{"name": "find", "inputSchema": {"properties": {"cursor": {}}}}, {"name": "get"}]
    files = {"a.graphql": str(catalog.schemas[0]), "a.mcp.json": json.dumps({"tools": tools})}
    specs = [spec_of(*pair) for pair in files.items()]
    written = {
        name: source_of(spec).signature(operation, SignatureWriter())
        for spec in specs
        for name, operation in spec.operations.items()
    }

    assert re.search(r'"\w+ owner \{ \w+ \}" /\* the fields to return \*/', written["services"])
    assert "owner: Owner { name, email }" in written["services"]
    assert '"BRONZE"' in written["services"].partition("->")[2]
    assert "find[.all](" in written["find"] and "[.all]" not in written["get"]


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("mutation($n: ID) { pet(id: $n, kind: CAT) }", {"id": 1, "kind": "CAT"}),
        ("mutation { admin { removeAll } }", {"(selection)": "removeAll"}),
        ("mutation { pet(id: 1) other: pet(id: 2) }", None),
        ("mutation A { pet(id: 1) } mutation B { pet(id: 2) }", None),
        ("mutation($n: ID) { admin { remove(id: $n) } }", None),
        ("mutation($m: ID = 9) { pet(id: $m) }", None),
        ("mutation { ...F } fragment F on Mutation { pet(id: 1) }", None),
        ("mutation { pet(id: 1) @force }", None),
    ],
)
def test_arguments_stand_for_a_query_only_if_they_tell_all_of_it(query, shown):
    body = json.dumps({"query": query, "variables": {"n": 1}}).encode()

    assert arguments_of(queries_in(Message("POST", "https://api.test/", body))) == shown
