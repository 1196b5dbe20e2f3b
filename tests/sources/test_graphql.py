"""A GraphQL API as a source, against a real Strawberry app."""

import json

import pytest

from tests.sources.servers import TOKEN
from tests.support.model import call, say
from tests.support.server import run_cli
from tinsmith.egress.scrub import placeholder

OWNERS = """
/** The owners' addresses of the services whose names start so. */
export async function ownerMails({ prefix }: { prefix: string }) {
  const services = await api.catalog.services.all({ prefix }, "name owner { email }");
  return { count: services.length, first: services[0].owner.email };
}
/** The tier of a service. */
export async function tierOf({ name }: { name: string }) {
  return (await api.catalog.service({ name }, "tier")).tier;
}
[await ownerMails({ prefix: "svc" }), await tierOf({ name: "svc-1" })]
"""


def connected(server, catalog, **settings):
    usual = {"allow": [catalog.host], "secrets": {"NL_TOKEN": [catalog.host]}}
    usual["apis"] = {"catalog": {"base_url": catalog.url}}
    return server.workspace({"catalog.graphql": str(catalog.schemas[0])}, **usual | settings)


@pytest.fixture
def workspace(server, catalog):
    return connected(server, catalog)


def caught(workspace, call):
    handler = "({ message, hint, status, body, data }) => ({ message, hint, status, body, data })"
    return workspace.value(f"await {call}.then(() => null, {handler})")


def test_a_query_takes_arguments_and_a_selection_and_never_asks(workspace, catalog):
    found = workspace.value("""[
      await api.catalog.services({ first: 1 }, "name owner { email }"),
      await api.catalog.service({ name: 'svc-2' }),
      await api.catalog.service({ name: '") { id } }' }, "{ name }"),
      await api.catalog.services({ first: 1 }, "edges { node { name } }"),
      await api.catalog.version(),
    ]""")

    assert found == [
        [{"name": "svc-0", "owner": {"email": "ann0@example.com"}}],
        {"id": "U2VydmljZToy", "name": "svc-2", "tier": "BRONZE"},
        None,
        {"edges": [{"node": {"name": "svc-0"}}]},
        "1",
    ]
    assert catalog.bodies[2]["query"] == "query($name:String!){service(name:$name){name}}"


def test_one_page_of_a_connection_does_not_pass_for_the_whole(workspace):
    notes = workspace.execute("await api.catalog.services({ first: 3 })")["notes"]

    assert [note["code"] for note in notes] == ["more_pages"]


@pytest.mark.parametrize(
    ("call", "count", "requests"),
    [
        ("services.all({}, 'name')", 230, 3),
        ("services.all({ first: 5, prefix: 'svc-22' })", 11, 3),
        ("services.all({}, 'edges { node { name } }')", 230, 3),
        (
            "team.all({ name: 'a', p: 'svc-1' }, 'own: services(prefix: $p) { edges { node { name } } }')",
            111,
            2,
        ),
    ],
)
def test_all_follows_a_connection(workspace, catalog, call, count, requests):
    answer = workspace.execute(f"(await api.catalog.{call}).map((each) => each.name)")

    assert (len(answer["result"]), len(set(answer["result"])), len(catalog.bodies)) == (
        count,
        count,
        requests,
    )
    assert answer["notes"] == []


def test_errors_in_a_200_throw_with_the_partial_data(workspace):
    one = caught(workspace, """api.catalog.service({ name: "svc-1" }, 'name cost(currency: "EUR")')""")
    paged = caught(workspace, """api.catalog.services.all({}, 'cost(currency: "EUR")')""")

    assert one["message"].endswith("answered 200: Costs in EUR are private")
    assert (one["status"], one["data"]) == (200, {"name": "svc-1", "cost": None})
    assert one["body"]["errors"][0]["path"] == ["service", "cost"]
    assert paged["message"].endswith("and 97 more")


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("service({ name: 'a' }, 'owner { emial }')", "Did you mean 'email'?"),
        ("service({ nmae: 'a' })", "Did you mean name?"),
        (
            "addService({ input: { name: 'a', teir: 'GOLD' } })",
            "NewService has no field 'teir'. Did you mean tier?",
        ),
        ("addService({ name: 'a' })", "It takes input, input.name, input.tier."),
        ("service({ name: 'a' }, 'id } mutation { retireService(id: 1)')", "Give only fields"),
        ("servises()", "Did you mean services"),
    ],
)
def test_a_failure_names_the_nearest_field(server, catalog, call, hint):
    workspace = connected(server, catalog, allow=[f"* {catalog.host}"])

    assert hint in caught(workspace, f"api.catalog.{call}")["hint"]
    assert catalog.added == []


def test_the_schema_never_blocks_what_the_api_accepts(workspace, catalog):
    catalog.version = 1

    assert workspace.value("await api.catalog.service({ name: 'svc-1' }, 'retired')") == {"retired": False}


def test_a_mutation_asks_and_always_grants_that_one_alone(server, workspace, catalog):
    approval = workspace.execute("await api.catalog.addService({ input: { name: 'a' } })")["approval"]
    assert (approval["rule"], approval["read_rule"]) == (f"POST {catalog.host}/graphql#addService", None)
    assert server.decide(approval, "always")["output"]["name"] == "a"

    workspace.value("await api.catalog.addService({ input: { name: 'b' } })")
    query = "mutation { addService(input: {name: 'c'}) { id } retireService(id: 1) }".replace("'", '"')
    options = {
        "method": "POST",
        "headers": {"content-type": "application/json"},
        "body": json.dumps({"query": query}),
    }
    assert workspace.execute(f"await fetch('{catalog.url}', {json.dumps(options)})")["approval"]
    assert catalog.added == ["a", "b"]


def test_a_plan_lists_mutations_that_depend_on_each_other(server, workspace, catalog):
    approval = workspace.execute("""
      const { id, tier } = await api.catalog.addService({ input: { name: "a", tier: "GOLD" } });
      if (tier === "GOLD") await api.catalog.retireService({ id });
    """)["approval"]

    assert approval["summary"] == "catalog: addService; catalog: retireService"
    assert "⟨data.addService.id, known after step 1⟩" in approval["plan"][1]["body"]
    assert server.decide(approval, "plan")["status"] == "succeeded"
    assert catalog.added == ["a", "retired U2VydmljZToxMDAx"]


def test_search_and_cards(workspace):
    found = workspace.get("/operations", q="register a service")[0]
    assert found["id"] == "addService"
    assert "  - tier: Tier! (GOLD, BRONZE) = BRONZE" in found["card"]
    assert workspace.get("/operations", q="list all services")[0]["id"] == "services"
    assert (
        "cost(currency: String!): Float"
        in workspace.call("cat", path="@api/catalog/schemas/Service.md")["result"]
    )
    assert not workspace.call("write", path="catalog.graphql", content="type Query { a: ID }")["ok"]


def test_from_the_first_chat_to_a_verified_release_and_its_drift(server, catalog, tmp_path):
    workspace = server.workspace(allow=[catalog.host], secrets={"NL_TOKEN": [catalog.host]})
    added = server.cli("spec", "add", workspace.id, catalog.url, "--name", "catalog")
    assert added.stdout == "Added catalog: 6 operations.\n", added.stderr
    workspace.model.script(call("execute_code", code=OWNERS, save=True), say("Done."))

    assert workspace.chat("List the services with their owners")["status"] == "succeeded"
    assert "api.catalog.services" in json.dumps(workspace.model.requests[0]["messages"][1:])
    tools = {tool["name"]: tool for tool in workspace.freeze()["tools"]}
    assert [(tool["tested"], tool["writes"]) for tool in tools.values()] == [(True, [])] * 2
    assert [use["operation"] for use in tools["ownerMails"]["operations"]] == ["services"]
    assert workspace.call("ownerMails", prefix="svc-22")["result"]["count"] == 11

    bundle, sent = tmp_path / "catalog.tar.gz", len(catalog.bodies)
    assert server.cli("release", "export", workspace.id, "-o", bundle).returncode == 0
    verified = run_cli(tmp_path / "elsewhere", "verify", bundle)
    assert (verified.returncode, len(catalog.bodies)) == (0, sent), verified.stdout + verified.stderr
    assert workspace.get("/drift") == []

    catalog.version, catalog.token = 1, "another"
    unchecked = server.cli("drift", workspace.id)
    assert unchecked.returncode == 1
    assert unchecked.stdout.count("catalog was not fetched again, so its saved copy was used.") == 1

    catalog.token = TOKEN
    [drift] = workspace.get("/drift")
    assert (drift["tool"], drift["operation"], drift["breaking"]) == ("ownerMails", "services", True)
    assert drift["change"] == "The field `Owner.email` was removed."

    mend = call("search_and_replace", path="tools.js", search="{ email }", replace="{ email: mail }")
    workspace.model.script(mend, say("It selects `mail` now."))
    repair = workspace.post("/repair")
    assert repair["verdict"] == "approved", repair
    server.http.post(f"/proposals/{repair['output']['proposal']}/apply").raise_for_status()
    assert workspace.call("ownerMails", prefix="svc-22")["result"]["first"] == "ann22@example.com"
    assert workspace.get("/drift") == []
    assert workspace.post("/specs/catalog/update")["report"] == "catalog is up to date."


def test_an_address_that_goes_on_to_an_mcp_server_is_masked_in_both_requests(server, catalog, tracker):
    workspace = connected(
        server,
        catalog,
        allow=[catalog.host, f"* {tracker.host}"],
        secrets={"NL_TOKEN": [catalog.host, tracker.host]},
        apis={"catalog": {"base_url": catalog.url}, "tracker": {"mcp": tracker.url}},
    )
    code = """
    export async function remind() {
      const { owner } = await api.catalog.service({ name: "svc-99" }, "owner { email }");
      return (await api.tracker.create_issue({ title: `Upgrade (${owner.email})` })).title;
    }
    await remind()"""

    workspace.call("execute_code", code=code, save=True)

    assert tracker.made == ["Upgrade (ann99@acme.io)"]
    for kept in [workspace.folder / "tools.test.js", *workspace.folder.glob("recordings/*")]:
        assert "Upgrade (masked-" in kept.read_text() and "ann99" not in kept.read_text()
    release = workspace.freeze()
    assert (release["private"], release["untested"]) == ({}, [])


def test_a_query_sent_with_fetch_is_a_read_and_gets_advice(workspace, catalog):
    headers = {"authorization": f"Bearer {placeholder('NL_TOKEN')}", "content-type": "application/json"}
    options = {"method": "POST", "headers": headers, "body": json.dumps({"query": "{ verison }"})}

    notes = workspace.execute(f"(await fetch('{catalog.url}', {json.dumps(options)})).status")["notes"]
    assert "Did you mean 'version'?" in notes[-1]["message"]
