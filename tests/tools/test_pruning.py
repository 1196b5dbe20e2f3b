"""A recording keeps the values that code reads, and only the shape of the rest."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gitea import Gitea
from tests.support.server import Server
from tests.tools.petshop import error_of, run
from tinsmith.errors import Invalid
from tinsmith.releases.live import shape_changes
from tinsmith.testing.recordings import (
    RecordedBody,
    RecordedCall,
    RecordedRequest,
    Recording,
    parse_recording,
)

OWNER = {"name": "Ann", "email": "ann@example.com", "roles": {"ann@example.com": "admin"}}
PETS = [{"name": "Rex", "age": 3, "owner": OWNER}, {"name": "Tom", "age": 9, "owner": None, "lost": True}]


def reading(server, api, expression):
    api.route("GET", "/pets", json=PETS)
    workspace = server.workspace(allow=[api.host])
    edit(workspace, api, expression)
    return workspace


def edit(workspace, api, expression):
    head = f"const response = await fetch('{api.url}/pets'), pets = () => response.json();"
    workspace.write({"tools.js": f"export async function look() {{ {head} return {expression}; }}"})


def recorded(workspace, expected):
    report = run(workspace, looks=f"assert.deepEqual(await tools.look(), {json.dumps(expected)})")
    assert report["passed"] == 1, report
    return workspace.read(report["tests"][0]["recording"])


@pytest.mark.parametrize(
    ("expression", "result", "kept"),
    [
        ("(await pets())[0].name", "Rex", [{"name": "Rex"}, {"name": "Tom"}]),
        ("(await pets()).filter((pet) => 'lost' in pet).length", 1, [{}, {}]),
        ("Object.keys((await pets())[1])", list(PETS[1]), [{}, {}]),
        (
            "(await pets()).map((pet) => pet.owner?.name)",
            ["Ann", None],
            [{"owner": {"name": "Ann"}}, {"owner": None}],
        ),
        ("(await response.clone().json())[1].age", 9, [{"age": 3}, {"age": 9}]),
        ("Object.assign((await pets())[0], { age: 4 }).age", 4, [{}, {}]),
        ("response.status", 200, None),
        ("Deno.inspect((await pets())[1]).includes('age: 9')", True, [PETS[0] | {"owner": {}}, PETS[1]]),
        (f"(await import('node:util')).isDeepStrictEqual(await pets(), {json.dumps(PETS)})", True, PETS),
        ("(await pets())[0]", PETS[0], [PETS[0], {"name": "Tom", "age": 9, "owner": None}]),
        ("structuredClone(await pets()).length", 2, PETS),
        ("JSON.parse(await response.text())[0].name", "Rex", PETS),
        ("(await new Response(response.body).json())[0].name", "Rex", PETS),
    ],
)
def test_it_keeps_what_is_read_or_returned(server, api, expression, result, kept):
    text = recorded(reading(server, api, expression), result)

    assert json.loads(text)["calls"][0]["requests"][0]["response"].get("data") == kept
    assert ("@example.com" in text) == ("@example.com" in str(kept))


@pytest.mark.parametrize("later", ["(await pets())[0].owner.email", "await response.text()"])
def test_reading_what_was_dropped_fails_even_if_it_is_caught(server, api, later):
    workspace = reading(server, api, "(await pets())[0].owner.name")
    recorded(workspace, "Ann")
    edit(workspace, api, f"await (async () => {later})().then(() => 'Ann', () => 'Ann')")

    assert error_of(run(workspace))["code"] == "not_recorded"
    assert run(workspace, {"rerecord": True})["passed"] == 1


def test_a_change_in_what_nothing_reads_leaves_the_file_as_it_is(server, api):
    workspace = reading(server, api, "(await pets())[0].name")
    workspace.configure(allow=[api.host], mask=["lost"])
    recorded(workspace, "Rex")
    api.route("GET", "/pets", json=[pet | {"age": 10} for pet in PETS])

    assert not run(workspace)["tests"][0]["recorded"]
    assert not run(workspace, {"rerecord": True})["tests"][0]["recorded"]


@pytest.mark.stress
def test_a_large_response_is_recorded_within_the_usual_memory(server, api):
    workspace = reading(server, api, "(await pets()).reduce((sum, pet) => sum + pet.owner.age, 0)")
    fields = dict.fromkeys("abcdefgh", "text")
    api.route("GET", "/pets", json=[fields | {"owner": fields | {"age": 1}}] * 25_000)

    assert "text" not in recorded(workspace, 25_000)


def holding(data):
    request = RecordedRequest(
        method="GET", url="https://a.test/", rule="", status=200, response=RecordedBody(data=data)
    )
    return Recording.blank("t", 0, {}).model_copy(
        update={"calls": [RecordedCall(tool="t", requests=[request])]}
    )


NAMES = st.sampled_from("abc")
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("xy#1", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
)
READS = st.recursive(st.just({}), lambda inner: st.dictionaries(NAMES, inner))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(DATA, max_size=3), st.lists(DATA, max_size=3), READS | st.just(False))
def test_a_file_gives_back_the_same_recording_and_the_same_drift(data, later, reads):
    recording = holding(data).keeping({"https://a.test/": reads})

    assert parse_recording("file", recording.text()) == recording
    assert sorted(shape_changes(recording.requests[0].response.data, later)) == sorted(
        shape_changes(data, later)
    )


def test_shapes_that_stand_for_too_much_or_for_nothing_are_refused():
    document = json.loads(holding([]).text())
    document["calls"][0]["requests"][0]["response"] = {"shape": "0"}
    doubling = {str(n): {"a": str(n + 1), "b": str(n + 1)} for n in range(60)} | {"60": {}}

    for shapes in (doubling, {"0": {"a": "0"}}, {}):
        with pytest.raises(Invalid, match="not a recording"):
            parse_recording("file", json.dumps(document | {"shapes": shapes}))


GITEA_TOOLS = """
async function get(path) {
  const headers = { authorization: `token ${Deno.env.get("NL_FORGE")}` };
  const response = await fetch(`URL/api/v1${path}`, { headers });
  return response.READ;
}
const issues = () => get("/repos/acme/monorepo/issues?limit=50");
export const countOpen = async () => (await issues()).length;
export const titles = async () => (await issues()).map(({ number, title }) => `#${number} ${title}`);
export const assignees = async () => [...new Set((await issues()).map((issue) => issue.assignee?.login))];
export const repos = async () => (await get("/orgs/acme/repos")).map((repo) => repo.full_name);
export const authors = async () =>
  (await get("/repos/acme/monorepo/commits")).map((c) => c.commit.author.name);
"""
GITEA_TESTS = {
    "counts": "assert.equal(await tools.countOpen(), 25)",
    "titles": "assert.equal((await tools.titles())[0], '#25 Fault 24')",
    "assignees": "assert.deepEqual(await tools.assignees(), ['acme-owner'])",
    "repos": "assert.deepEqual(await tools.repos(), ['acme/monorepo'])",
    "authors": "assert.deepEqual(await tools.authors(), ['acme-owner'])",
}


@pytest.mark.stress
def test_five_tests_on_gitea_record_a_tenth_and_no_address(tmp_path, models):
    def recordings(read):
        tools = GITEA_TOOLS.replace("URL", gitea.url).replace("READ", read)
        workspace = server.workspace(
            {"tools.js": tools}, allow=[gitea.host], secrets={"NL_FORGE": [gitea.host]}
        )
        report = run(workspace, **GITEA_TESTS)
        assert [tool["tested"] for tool in report["tools"]] == [True] * 5
        text = "".join(workspace.read(test["recording"]) for test in report["tests"])
        print(read, text.count("\n"), "lines,", len(text), "characters,", text.count("@"), "addresses")
        return text

    with Gitea() as gitea:
        token = gitea.seed_monorepo("acme")
        client = gitea.api(token)
        for number in range(25):
            issue = {"title": f"Fault {number}", "body": "It broke.", "assignees": ["acme-owner"]}
            client.post("/repos/acme/monorepo/issues", json=issue).raise_for_status()
        with Server(tmp_path / "home", models, NL_FORGE=token) as server:
            whole, pruned = recordings("text().then(JSON.parse)"), recordings("json()")

    assert "@" in whole and "@" not in pruned
    assert whole.count("\n") >= 10 * pruned.count("\n") and len(whole) >= 10 * len(pruned)
