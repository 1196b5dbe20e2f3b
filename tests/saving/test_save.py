from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from tests.support.model import call, say
from tests.support.server import Server, eventually
from tests.tools.petshop import PETS, SPEC, error_of, evidence

NAMES = """
import { basename } from "node:path";
import { inspect } from "node:util";
type Kind = "cat" | "dog";
const unused = 1;
const nameOf = (pet: { name: string }): string => basename(pet.name);

/** List the names of the pets of one kind. */
export async function petNames({ kind, limit = 10 }: { /** Which animal */ kind: Kind; limit?: number }) {
  const pets = await api.pets.listPets({});
  return pets.filter((pet: any) => pet.kind === kind).map(nameOf).slice(0, limit);
}
const pets = await petNames({ kind: "cat" });
pets.push("and more"); pets
"""
SAVED = """\
import { basename } from "node:path";

const nameOf = (pet) => basename(pet.name);

/** List the names of the pets of one kind. */
export async function petNames({ kind, limit = 10 }) {
  const pets = await api.pets.listPets({});
  return pets.filter((pet) => pet.kind === kind).map(nameOf).slice(0, limit);
}
petNames.description = "List the names of the pets of one kind.";
petNames.parameters = {
  type: "object",
  properties: {
    kind: { type: "string", enum: ["cat", "dog"], description: "Which animal" },
    limit: { type: "number", default: 10 },
  },
  required: ["kind"],
};
"""
TESTED = """\
import assert from "node:assert/strict";
import * as tools from "./tools.js";

// From a real call.
Deno.test("petNames({ kind: 'cat' })", async () => {
  const result = await tools.petNames({ kind: "cat" });
  assert.deepEqual(result, ["Tom"]);
});
"""
ADOPT = """
export const adopt = async ({ names }) => {
  const added = [];
  for (const name of names) {
    const body = { name, chip: crypto.randomUUID(), at: new Date().toISOString() };
    added.push({ ...body, id: (await api.pets.addPet({ body })).id });
  }
  return { added, now: (await api.pets.listPets({})).length };
};
Math.random();
const before = (await api.pets.listPets({})).length;
({ before, ...await adopt({ names: ["Kit", "Bo"] }) })
"""


def open_shop(server, api, files=None, pets=PETS, **settings):
    pets = list(pets)

    async def listing(_request):
        return web.json_response(pets)

    async def adding(request):
        pets.append({"id": len(pets) + 1, **await request.json()})
        return web.json_response(pets[-1], status=201)

    api.route("GET", "/pets", handler=listing).route("POST", "/pets", handler=adding)
    files = {"pets.json": SPEC | {"servers": [{"url": api.url}]}, **(files or {})}
    return server.workspace(files, allow=[api.host], secrets={"NL_TOKEN": [api.host]}, **settings)


def save(workspace, code):
    return workspace.call("execute_code", code=code, save=True)


def notes(answer):
    assert answer["ok"], answer
    return {note["code"]: note["message"] for note in answer["notes"]}


def names_tested(workspace):
    return {tool["name"] for tool in workspace.get("/tools") if tool["tested"]}


def test_one_call_writes_runs_saves_and_tests_a_tool(server, api):
    workspace = open_shop(server, api)
    answer = save(workspace, NAMES)
    checked = "Its test replays this call offline, and expects the same result."
    assert notes(answer) == {"saved": f"Saved and tested: petNames({{ kind, limit }}). {checked}"}
    assert answer["result"] == ["Tom", "and more"]
    assert workspace.read("tools.js") == SAVED
    assert workspace.read("tools.test.js") == TESTED
    assert names_tested(workspace) == {"petNames"}
    [test] = workspace.post("/test")["tests"]
    assert (test["ok"], test["recorded"], test["real_call"]) == (True, False, answer["run"])
    assert len(api.requests) == 1
    workspace.freeze()
    assert f"{test['name']}  (from a real call)" in server.cli("release", "show", workspace.id).stdout
    assert "(from a real call)" in server.http.get(f"/ui/w/{workspace.id}/releases/1").text
    assert workspace.call("petNames", kind="dog")["result"] == ["Rex"]
    assert save(workspace, NAMES)["error"]["code"] == "frozen"


def test_a_tool_whose_write_never_ran_is_not_called_tested(server, api):
    code = """export async function ensure({ name }) {
      const pets = await api.pets.listPets({});
      return (pets.find((pet) => pet.name === name) ?? await api.pets.addPet({ body: { name } })).id;
    }
    await ensure({ name: "Tom" });"""

    [(kind, message)] = notes(save(open_shop(server, api), code)).items()

    assert (kind, "No call came to its POST /pets." in message) == ("saved_partly_tested", True)


@pytest.mark.parametrize(("decision", "approvals"), [("once", 2), ("plan", 1)])
def test_writes_that_waited_are_sent_once_and_become_the_test(server, api, decision, approvals):
    workspace = open_shop(server, api)
    run = save(workspace, ADOPT)
    for _ in range(approvals):
        assert not (workspace.folder / "tools.js").exists()
        run = server.decide(run["approval"], decision)
    assert run["status"] == "succeeded"
    sent = len(api.requests)
    report = workspace.post("/test")
    assert evidence(report, "adopt")["tested"], report
    assert [use["rehearsed"] for use in report["tests"][0]["writes"]] == [False]
    assert "now: 4" in workspace.read("tools.test.js")
    assert (len(api.writes), len(api.requests)) == (2, sent)


@pytest.mark.stress
def test_a_call_that_waits_through_a_restart_is_saved_and_tested(tmp_path, api):
    with Server(tmp_path / "home", NL_TOKEN="the-shops-own-token") as server:
        workspace = open_shop(server, api)
        run = server.decide(save(workspace, ADOPT)["approval"])
        server.kill()
        server.start()
        assert server.decide(run["approval"])["status"] == "succeeded"
        assert (names_tested(workspace), len(api.writes)) == ({"adopt"}, 2)


def test_masked_fields_are_in_neither_the_test_nor_its_recording(server, api):
    pets = [{"name": "Rex", "email": "ann@example.com"}, {"name": "Tom", "email": "bob@example.com"}]
    workspace = open_shop(server, api, pets=pets, mask=["email"])
    code = """
    export async function petOf({ owner }) {
      return (await api.pets.listPets({})).find((pet) => pet.email === owner);
    }
    await petOf({ owner: "bob@example.com" })"""
    answer = save(workspace, code)
    assert (list(notes(answer)), answer["result"]) == (["saved"], pets[1])
    kept = [workspace.folder / "tools.test.js", *(workspace.folder / "recordings").iterdir()]
    assert len(kept) == 2
    assert not any("example.com" in path.read_text() for path in kept)
    assert 'name: "Tom"' in workspace.read("tools.test.js")


def test_saving_again_replaces_the_function_and_names_the_tool_that_it_breaks(server, api):
    by_hand = "// Mine.\nexport const   shout = ({ n }) => `${double({ n })}!`\n"
    workspace = open_shop(server, api)
    save(workspace, "export function double({ n }) { return n * 2 }\ndouble({ n: 4 })")
    by_hand_test = 'Deno.test("shouts", () => assert.equal(tools.shout({ n: 1 }), "2!"));\n'
    workspace.write({"tools.js": workspace.read("tools.js") + by_hand})
    workspace.write({"tools.test.js": workspace.read("tools.test.js") + by_hand_test})
    said = notes(save(workspace, "export function double({ n }) { return n * 3 }\ndouble({ n: 5 })"))
    assert said.keys() == {"saved", "broke_tool", "tests_removed"}
    assert said["broke_tool"].startswith("This broke shout: its test 'shouts' fails.")
    assert workspace.read("tools.js").endswith(by_hand)
    assert "n * 2" not in workspace.read("tools.js")
    assert by_hand_test in workspace.read("tools.test.js")
    assert names_tested(workspace) == {"double"}


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("export const f = ({}) => 1;", "did not call it"),
        ("export function f({}) {}\nf({})", "returns nothing"),
        ("const seen = [];\nexport const f = ({}) => seen.length;\nseen.push(1); f({})", "something else"),
        ("export const f = ({}) => 'x'.repeat(2 ** 20);\nf({}).length", "over 1 MB"),
    ],
)
def test_a_tool_that_cannot_be_tested_is_saved_with_the_reason(server, code, reason):
    workspace = server.workspace()
    assert reason in notes(save(workspace, code))["saved_untested"]
    assert workspace.call("f")["ok"]
    assert names_tested(workspace) == set()


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("export function f() { throw new Error('no') }\nf()", "exception"),
        ("const all = await api.pets.listPets({});\nexport const f = () => all;\nf()", "cannot_save"),
        ("export const cat = () => api.pets.listPets({});\ncat()", "bad_contract"),
        ("export function f( {", "syntax_error"),
    ],
)
def test_code_that_fails_or_cannot_be_saved_changes_nothing(server, api, code, error):
    workspace = open_shop(server, api)
    assert save(workspace, code)["error"]["code"] == error
    assert not (workspace.folder / "tools.js").exists()
    assert api.requests == []


def test_a_long_result_gets_a_short_test(server):
    workspace = server.workspace()
    code = "export const rows = ({ n }) => ({ id: 2n ** 60n, all: Array(n).fill({ n }) });"
    assert list(notes(save(workspace, code + "rows({ n: 3000, id: 2n ** 61n }).all.length"))) == ["saved"]
    assert "assert.equal(result.all.length, 3000);" in workspace.read("tools.test.js")
    assert len(workspace.read("tools.test.js")) < 600


def test_saves_at_once_all_stay(server):
    workspace = server.workspace()
    codes = [f"const k = {n};\nexport const f{n} = ({{ a }}) => a + k;\nf{n}({{ a: 1 }})" for n in range(3)]
    with ThreadPoolExecutor() as threads:
        assert [list(notes(each)) for each in threads.map(lambda c: save(workspace, c), codes)] == [
            ["saved"]
        ] * 3
    assert [workspace.call(f"f{n}", a=10)["result"] for n in range(3)] == [10, 11, 12]
    assert names_tested(workspace) == {"f0", "f1", "f2"}


def test_the_agent_reads_a_repeated_log_line_once(server):
    workspace = server.workspace()
    code = "for (let i = 0; i < 200; i++) console.log('Still waiting'); console.log('a'); console.log('a'); 1"
    workspace.model.script(call("execute_code", code=code), say("Done."))
    workspace.chat("Wait.")
    shown = workspace.model.requests[-1]["messages"][-1]["content"]
    assert shown == "1\n[logs]\nStill waiting\n[200 times in a row]\na\na"


def test_a_test_that_lacks_a_newly_used_variable_says_to_record_again(server, api):
    workspace = open_shop(server, api)
    save(workspace, NAMES)
    workspace.configure(secrets={"NL_TOKEN": [api.host], "NL_REGION": "plain"})
    uses = "if (!Deno.env.get('NL_REGION')) throw new Error('unset');\nconst pets"
    workspace.write({"tools.js": SAVED.replace("const pets", uses)})
    assert "before the code used NL_REGION. Record again" in error_of(workspace.post("/test"))["hint"]
    assert workspace.post("/test", {"rerecord": True})["failed"] == 0


def test_a_test_that_wrote_is_kept_when_the_next_call_finds_the_work_done(server, api):
    workspace = open_shop(server, api)
    code = """
    async function has(name) { return (await api.pets.listPets({})).some((pet) => pet.name === name); }
    export async function ensure({ name }) {
      if (await has(name)) return "there";
      await api.pets.addPet({ body: { name } });
      return "added";
    }
    await ensure({ name: "Kit" })"""
    server.decide(save(workspace, code)["approval"])
    assert save(workspace, code)["result"] == "there"
    report = workspace.post("/test")
    assert (report["passed"], evidence(report, "ensure")["writes"]) == (2, [f"POST {api.host}/pets"])


def test_calls_at_once_and_from_other_tools_become_tests(server, api):
    workspace = open_shop(server, api)
    code = """
    export async function count({ kind }) {
      return (await api.pets.listPets.all({})).filter((pet) => pet.kind === kind).length;
    }
    export async function census({ kinds }) {
      const counts = await Promise.all(kinds.map((kind) => count({ kind })));
      await Deno.writeTextFile("data/census.json", JSON.stringify(counts));
      return counts;
    }
    await census({ kinds: ["cat", "fish", "dog", "bird"] })"""
    assert save(workspace, code)["result"] == [1, 0, 1, 0]
    assert names_tested(workspace) == {"count", "census"}
    assert workspace.post("/test")["passed"] == 3


def test_a_caller_with_no_test_is_named_and_a_test_that_cannot_pass_is_not_left(server, api):
    tests = f'await fetch("{api.url}/pets");\n'
    tools = "export const f = ({}) => 1;\nexport const g = () => f({});\n"
    workspace = open_shop(server, api, {"tools.js": tools, "tools.test.js": tests})
    said = notes(save(workspace, "export const f = ({}) => 2;\nf({})"))
    assert (said.keys(), said["may_break"][-3:]) == ({"saved_untested", "may_break"}, " g.")
    assert "Deno.test" not in workspace.read("tools.test.js")


@pytest.mark.stress
@pytest.mark.parametrize("written", ["tools.js", "recordings", "tools.test.js"])
def test_a_save_that_is_killed_between_its_files_is_finished_and_sends_nothing_again(tmp_path, api, written):
    with Server(tmp_path / "home", NL_TOKEN="the-shops-own-token") as server:
        workspace = open_shop(server, api)
        approval = save(workspace, ADOPT)["approval"]
        server.http.post(f"/approvals/{approval['id']}", json={"decision": "plan"}).raise_for_status()
        eventually((workspace.folder / written).exists)
        server.kill()
        server.start()

        run = server.settled(approval["run"])
        assert (run["status"], len(api.writes), names_tested(workspace)) == ("succeeded", 2, {"adopt"})
        assert (
            workspace.read("tools.js").count("export ")
            == workspace.read("tools.test.js").count("Deno.test(")
            == 1
        )
        assert workspace.post("/test")["failed"] == 0
