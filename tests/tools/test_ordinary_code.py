"""A test runs apart from its tools. Code that is written with no thought of that still works."""

import pytest

from tests.tools.petshop import error_of, evidence, open_shop, run, suite_of

TOOLS = """
export const LIMIT = 2;
export class ShopError extends Error {}
export const first = (count = LIMIT) => shop("GET", "/pets").then((pets) => pets.slice(0, count));
export const lost = () => shop("GET", "/lost");
export const named = async (name) => (await first()).find((pet) => pet.name === name);
export function half(n) {
  if (n < 0) throw new RangeError("negative");
  if (n % 2) throw Object.assign(new ShopError("odd"), { status: 422 });
  return n / 2;
}
"""
TESTS = {
    "constants": "assert.equal((await tools.listPets()).length, tools.LIMIT)",
    "contracts": "assert.equal(tools.listPets.parameters.type, 'object')",
    "defaults": "assert.equal((await tools.first()).length + (await tools.first(undefined)).length, 4)",
    "promises": "assert.equal(await tools.first(1).then(([pet]) => pet.id), 1)",
    "rejections": "await assert.rejects(tools.lost(), /404/)",
    "nothing": "assert.equal(await tools.named('Kit'), undefined)",
    "blocking": "assert.equal(tools.half(4), 2)",
    "builtin errors": "assert.throws(() => tools.half(-2), RangeError)",
    "own errors": "assert.throws(() => tools.half(1), tools.ShopError)",
    "fields of errors": "assert.throws(() => tools.half(1), { message: 'odd', status: 422 })",
}
SET_UP = suite_of(counts="assert.equal(pets.length, 2)", names="assert.equal(pets[0].name, 'Rex')").replace(
    "Deno.test", "const pets = await tools.listPets({});\nDeno.test", 1
)


def test_a_call_looks_to_the_test_as_it_would_in_one_process(server, api):
    report = run(open_shop(server, api, TOOLS), **TESTS)

    assert {test["name"]: test["error"] for test in report["tests"]} == dict.fromkeys(TESTS)
    assert {tool["name"] for tool in report["tools"] if tool["tested"]} == {
        "listPets",
        "first",
        "named",
        "half",
    }
    assert "ShopError" not in {tool["name"] for tool in report["tools"]}


def test_a_frozen_agents_code_gets_a_plain_functions_defaults(server, api):
    workspace = open_shop(server, api, TOOLS)
    workspace.freeze()

    assert workspace.value("[(await first()).length, (await first(undefined)).length]") == [2, 2]


def test_set_up_at_the_top_of_the_file_is_recorded_and_replays(server, api):
    workspace = open_shop(server, api)
    workspace.write({"tools.test.js": SET_UP})

    release = workspace.freeze()
    api.requests.clear()
    workspace.post("/unfreeze")
    replayed = run(workspace)

    assert evidence(release, "listPets")["tested"]
    assert (replayed["passed"], replayed["failed"], api.requests) == (2, 0, [])


@pytest.mark.parametrize("place", ["test", "module", "tool"])
def test_a_stand_in_for_fetch_answers_and_proves_nothing(server, api, place):
    mock = {place: "globalThis.fetch = async () => Response.json(['made up']);"}
    tool = f"export async function all() {{ {mock.get('tool', '')} return shop('GET', '/pets'); }}"
    workspace = open_shop(server, api, mock.get("module", "") + tool)

    report = run(workspace, all=mock.get("test", "") + "assert.deepEqual(await tools.all(), ['made up'])")

    assert (report["passed"], api.requests) == (1, [])
    assert "replaces fetch" in evidence(report, "all")["reason"]


def test_a_fixture_under_data_is_explained(server, api):
    workspace = open_shop(server, api, "export const read = () => Deno.readTextFile('data/a.csv');")
    workspace.write({"data/a.csv": "a"})

    assert "do not see data/" in error_of(run(workspace, reads="await tools.read()"))["hint"]
