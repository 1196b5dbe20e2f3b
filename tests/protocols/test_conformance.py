"""MCP's own conformance suite. Every scenario passes, or is in not_applying.md with the reason."""

import json
import re
import subprocess
from pathlib import Path

import aiohttp
from aiohttp import web
from deno import find_deno_bin

from tests.support.loopback import LoopbackServer
from tests.support.server import TOKEN, environment

PACKAGE = "@modelcontextprotocol/conformance"
NOT_APPLYING = Path(__file__).with_name("not_applying.md")
# The tools that the scenarios call by name.
TOOLS = """
export const test_simple_text = () => "Some text";
export function test_error_handling() { throw new Error("It always fails"); }
export const echo = ({ region }) => region;
echo.parameters = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
export function json_schema_2020_12_tool() {}
json_schema_2020_12_tool.parameters = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { $anchor: "addressDef", type: "object" } },
  properties: { address: { $ref: "#/$defs/address" } },
  allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
  if: { required: ["address"] },
  then: { required: ["phone"] },
  else: { required: ["email"] },
  additionalProperties: false,
};
"""


class WithToken(LoopbackServer):
    """The suite cannot send a token. This adds one, and leaves every other header as it is."""

    def __init__(self, server):
        super().__init__()
        self._target = server.url

    async def handle(self, request):
        headers = [*request.headers.items(), ("Authorization", f"Bearer {TOKEN}")]
        options = {"headers": headers, "data": await request.read()}
        async with aiohttp.request(request.method, self._target + request.raw_path, **options) as answer:
            return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())


def checks(suite, url, revision, folder):
    """Each check's scenario, id and status."""
    # On Deno, since the suite needs a later Node.js than many machines have.
    deno = [find_deno_bin(), "run", "-A", "--no-config", "--no-lock", "--node-modules-dir=manual"]
    arguments = ["server", "--url", url, "--requirements", revision, "-o", folder]
    options = {"cwd": suite.parents[2], "env": environment(DENO_NO_UPDATE_CHECK="1"), "capture_output": True}
    done = subprocess.run([*deno, suite / "dist" / "index.js", *arguments], **options)
    found = [
        (
            re.fullmatch(r"server-(.*?)-\d{4}-\d\d-\d\dT.*", report.parent.name)[1],
            check["id"],
            check["status"],
        )
        for report in folder.glob("*/checks.json")
        for check in json.loads(report.read_text())
    ]
    assert ("tools-call-simple-text", "tools-call-simple-text", "SUCCESS") in found, done
    return found


def test_every_scenario_passes_or_is_listed_as_not_applying(server, installed, tmp_path):
    suite = installed(f"node_modules/{PACKAGE}", f"npm install --prefix .tools {PACKAGE}@0.2.0-alpha.12")
    workspace = server.workspace({"tools.js": TOOLS})
    table = NOT_APPLYING.read_text()
    listed = {
        name for cell in re.findall(r"^\|(.*?)\|", table, re.M) for name in re.findall(r"`(.*?)`", cell)
    }

    with WithToken(server) as front:
        url = f"{front.url}{workspace.path}/mcp"
        found = [
            c for each in ("2026-07-28", "2025-11-25") for c in checks(suite, url, each, tmp_path / each)
        ]

    unmet = {(scenario, check) for scenario, check, status in found if status not in ("SUCCESS", "INFO")}
    assert {names for names in unmet if listed.isdisjoint(names)} == set()
    assert listed - {name for names in unmet for name in names} == set()
