"""Every snippet of docs/clients.md and docs/http.md, run as a reader would run it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.model import call, say
from tests.support.server import environment

DOCS = Path(__file__).resolve().parents[2] / "docs"
TEXT = (DOCS / "clients.md").read_text() + (DOCS / "http.md").read_text()
RUNNERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"], "js": ["node", "-e"]}
SNIPPETS = re.findall(rf"```({'|'.join(RUNNERS)})\n(.*?)```", TEXT, re.S)
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.parametrize(("language", "code"), SNIPPETS, ids=[language for language, _ in SNIPPETS])
def test_a_snippet_works(server, shop, new_caller, installed, tmp_path, language, code):
    variables = {"TINSMITH_URL": server.url, "TINSMITH_TOKEN": new_caller(), "WORKSPACE": shop.id}
    if language == "js":
        client = installed("node_modules/@ag-ui/client", "npm install --prefix .tools @ag-ui/client")
        variables["NODE_PATH"] = str(client.parents[1])
    attaches = "sales.csv" in code
    shop.model.script(call("total", path="data/sales.csv") if attaches else call("listPets"), say("Rex."))

    command, env = [*RUNNERS[language], code], environment(PATH=PATH, **variables)
    printed = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    written = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    expected = "Total: 2" if attaches else f"{server.url}{shop.path}@live" if "export" in code else "Rex"
    assert expected in printed + written


async def test_the_stdio_settings_work(server, shop):
    settings = json.loads(re.search(r'\{ "mcpServers".*', TEXT)[0])["mcpServers"]["pets"]
    env = environment(
        PATH=PATH, **{name: server.variables[name] for name in (*settings["env"], "TINSMITH_TOKEN")}
    )
    command = StdioServerParameters(
        command=settings["command"], args=[*settings["args"][:-1], shop.id], env=env
    )

    async with Client(command) as client:
        assert client.protocol_version == "2026-07-28"
        assert (await client.call_tool("listPets", {})).structured_content["result"] == ["Rex"]
