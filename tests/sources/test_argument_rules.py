"""Rules that require the arguments of an MCP tool or a GraphQL mutation."""

import json

import pytest

from tests.sources import test_graphql
from tests.sources.test_mcp import TOOLS, connected
from tinsmith.egress.overlap import common, holds, spelled
from tinsmith.egress.rules import parse_rule
from tinsmith.errors import Invalid


def rule(fields):
    return parse_rule(f"POST example.com/mcp#{fields}")


def test_only_a_call_with_those_values_passes(server, tracker):
    url = f"POST {tracker.host}/mcp"
    allow = [tracker.host, f"{url}#add-comment(text=ok&issue=7)"]
    workspace = connected(server, tracker, allow=allow, reads=[f"{url}#get_issue(id=1)"])

    workspace.value("await api.tracker.addComment({ issue: 7, text: 'ok' })")
    assert workspace.value("(await api.tracker.get_issue({ id: 1 })).title") == "Issue 1"
    for call in (
        "addComment({ issue: 8, text: 'ok' })",
        "addComment({ issue: 7 })",
        "addComment({ issue: 7, text: 'ok', Issue: 8 })",
        "get_issue({ id: 2 })",
    ):
        assert workspace.execute(f"await api.tracker.{call}")["approval"], call
    assert tracker.made == ["7: ok"]


@pytest.mark.parametrize("has_schema", [True, False])
def test_only_a_mutation_with_those_values_passes(server, catalog, has_schema):
    url = f"POST {catalog.host}/graphql"
    allow = [catalog.host, f"{url}#addService(input.name=a),addService(input.tier=GOLD)"]
    described = {} if has_schema else {"apis": {}, "graphql": [url]}
    workspace = test_graphql.connected(server, catalog, allow=allow, **described)

    def asks(fields, query="", **variables):
        declared = '($n: String! = "z")' if "$n" in fields else ""
        body = json.dumps({"query": f"mutation {declared} {{ {fields} }}", "variables": variables})
        headers = {"content-type": "application/json", "authorization": "Bearer secret.NL_TOKEN.hidden"}
        options = json.dumps({"method": "POST", "headers": headers, "body": body})
        return bool(workspace.execute(f"(await fetch('{catalog.url}{query}', {options})).status")["approval"])

    by_variable = "addService(input: {name: $n}) { id }"
    assert not asks(by_variable + ' b: addService(input: {name: "b", tier: GOLD}) { id }', n="a")
    assert asks(by_variable + ' b: addService(input: {name: "b"}) { id }', n="a")
    assert asks(by_variable, n="z") and asks(by_variable)
    assert asks(by_variable, '?variables={"n":"z"}', n="a")
    assert asks('addService(input: {name: "z", name: "a"}) { id }')
    assert catalog.added == ["a", "b"]
    if has_schema:
        assert workspace.value("(await api.catalog.addService({ input: { name: 'a' } })).name") == "a"


def test_a_release_keeps_and_reports_the_narrow_grant(server, tracker):
    narrow = f"POST {tracker.host}/mcp#create_issue(title=Hi)"
    reads = [f"POST {tracker.host}/mcp#get_issue"]
    workspace = connected(server, tracker, allow=[tracker.host, narrow], reads=reads)
    workspace.call("execute_code", code=TOOLS, save=True)

    frozen = server.cli("freeze", workspace.id)

    assert frozen.returncode == 0, frozen.stderr
    assert narrow in server.http.get(f"{workspace.path}/releases/1").text
    assert workspace.call("report", title="Other")["approval"]
    assert workspace.call("report", title="Hi")["result"] == 100 + len(tracker.made)


def test_rules_overlap_where_a_call_can_fit_both():
    assert list(map(spelled, common([rule("a(y=2),b")], [rule("a(x=1)")]))) == [spelled(rule("a(x=1&y=2)"))]
    assert common([rule("a(x=1)")], [rule("a(x=2)")]) == []
    assert holds([rule("a")], rule("a(x=1)")) and holds([rule("a(x=1)")], rule("a(y=2&x=1)"))
    assert not holds([rule("a(x=1)")], rule("a"))


@pytest.mark.parametrize("fields", ["a()", "a(x)", "a(x=1,y=2)", "a(x='1')", "a(x=1&x=2)", "a(x=*)"])
def test_other_spellings_are_refused(fields):
    with pytest.raises(Invalid, match="argument"):
        rule(fields)
