import uuid
from pathlib import Path

import pytest

from tests.support.api import MockApi

TOOLS = """
export async function listPets({ kind = "any" }) {
  return await (await fetch(`API/pets?kind=${kind}`)).json();
}
listPets.description = "List the pets.";
listPets.parameters = { type: "object", properties: { kind: { type: "string" } } };

export async function addPet({ name }) {
  const response = await fetch("API/pets", { method: "POST", body: JSON.stringify({ name }) });
  return { added: response.ok };
}
addPet.description = "Add a pet.";
addPet.parameters = {
  type: "object",
  properties: { name: { $ref: "#/$defs/name" } },
  required: ["name"],
  $defs: { name: { type: "string" } },
};

export async function total({ path }) {
  const rows = (await Deno.readTextFile(path)).trim().split(/\\r?\\n/).slice(1);
  const sum = rows.reduce((sum, row) => sum + Number(row.split(",")[1]), 0);
  await Deno.writeTextFile("data/report.md", `Total: ${sum}`);
  return sum;
}
"""
TESTS = """
import assert from "node:assert";
import { addPet, listPets } from "./tools.js";
Deno.test("lists", async () => assert.deepEqual(await listPets({}), ["Rex"]));
Deno.test("adds", async () => assert.deepEqual(await addPet({ name: "Tom" }), { added: true }));
"""


@pytest.fixture(scope="session")
def released_shop(server):
    with MockApi() as api:
        api.route("GET", "/pets", json=["Rex"]).route("POST", "/pets", json={}, status=201)
        files = {"tools.js": TOOLS.replace("API", api.url), "tools.test.js": TESTS}
        shop = server.workspace({**files, "SystemPrompt.md": "Be kind to pets."}, allow=[api.host])
        shop.post("/test")
        shop.freeze()
        shop.api = api
        yield shop


@pytest.fixture
def shop(released_shop):
    """A frozen workspace with a tool that reads, one that asks to write, and an untested one."""
    released_shop.api.requests.clear()
    released_shop.model.requests.clear()
    released_shop.model.queue.clear()
    return released_shop


@pytest.fixture
def new_caller(server, shop):
    """Gives the token of someone new who may use the shop."""

    def new_caller():
        body = {"name": f"user-{uuid.uuid4().hex[:8]}", "role": "caller", "workspaces": [shop.id]}
        return server.http.post("/tokens", json=body).raise_for_status().json()["token"]

    return new_caller


@pytest.fixture(scope="session")
def installed():
    """The path of a program's file under .tools, or a skip that says how to get it."""

    def installed(path, command):
        if not (found := Path(__file__).resolve().parents[2] / ".tools" / path).exists():
            pytest.skip(f"Run: {command}")
        return found

    return installed
