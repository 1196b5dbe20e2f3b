"""Each feature on a usual input and on ten times that, through HTTP, MCP and the command line.

A job that grows tenfold may take 12 times as long. One that does not grow may take twice as long, for noise.
"""

import json
import random
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from bench._repeats import Repeats
from bench._stored_runs import copy_chat
from bench.harness import Ratio, medians
from tests.evals.support import an_eval
from tests.loops.support import tick
from tests.support.api import MockApi
from tests.support.model import ModelServer, call, say
from tests.support.server import Server

# The usual sizes.
OPERATIONS, FILES, TOOLS, MESSAGES, RUNS = 200, 200, 6, 10, 2000
GROWS, STAYS = 12, 2
_WORKFLOW = "start: a\nstates: {a: {run: tool1, next: b}, b: {gate: tool2}}"
_ANSWER_IS_DONE = 'export default ({ output }) => output !== "";'
_WORDS = "invoice ticket branch parcel tenant ledger sensor coupon roster permit vendor quota".split()  # noqa: SIM905


class Scene:
    """A home in which everything is `scale` times the usual size. No two runs have the same contents."""

    def __init__(self, server: Server, api: MockApi, scale: int) -> None:
        self.server, self.api, self.scale = server, api, scale
        self.draft, self.frozen, self.borrower = (server.workspace(allow=[api.host]) for _ in range(3))
        notes = {f"notes/{n}.md": _prose(80) for n in range(FILES * scale)}
        self.draft.write({**notes, "api.json": self.spec(), **self.tools()})
        self.draft.write({"workflows/both.yaml": _WORKFLOW, **an_eval(check=_ANSWER_IS_DONE)})
        assert self.draft.post("/test")["passed"] == TOOLS * scale
        copytree(self.draft.folder, self.frozen.folder, dirs_exist_ok=True)
        self.frozen.configure(share=True)
        self.frozen.freeze()
        self.draft.model.respond = self.frozen.model.respond = _one_step
        self.borrower.model.respond = say("Hello.")
        self.card = self.draft.call("find", query="get7", path="@api")["result"][0]["path"]
        self.conversation = None
        for _ in range(MESSAGES * scale):
            self.run = self.draft.chat(_prose(20), conversation=self.conversation)
            self.conversation = self.run["conversation"]
        self.repeats = Repeats(server, scale)
        server.http.get("/runs").raise_for_status()  # stores what is queued
        with closing(sqlite3.connect(server.home / ".tinsmith/tinsmith.db")) as database, database:
            copy_chat(database, self.run["id"], RUNS * scale)
            self.repeats.age(database)

    def spec(self) -> dict:
        def operation(number: int) -> dict:
            fields = {f"{word}{number % 7}": {"type": "string"} for word in random.sample(_WORDS, 8)}
            content = {"application/json": {"schema": {"type": "object", "properties": fields}}}
            answer = {"description": _prose(5), "content": content}
            return {"operationId": f"get{number}", "summary": _prose(8), "responses": {"200": answer}}

        paths = {f"/things{n}": {"get": operation(n)} for n in range(OPERATIONS * self.scale)}
        info = {"title": _prose(2), "version": "1"}
        return {"openapi": "3.0.3", "info": info, "servers": [{"url": self.api.url}], "paths": paths}

    def tools(self) -> dict[str, str]:
        source, tests = "", 'import assert from "node:assert";\nimport * as tools from "./tools.js";\n'
        for n in range(TOOLS * self.scale):
            source += f"""export async function tool{n}() {{
  return (await (await fetch("{self.api.url}/things{n}")).json()).size + {n};
}}
tool{n}.description = "{_prose(8)}";
"""
            tests += f'Deno.test("tool{n}", async () => assert.equal(await tools.tool{n}({{}}), {n + 1}));\n'
        return {"tools.js": source, "tools.test.js": tests}

    def get(self, address: str) -> None:
        self.server.http.get(address).raise_for_status()

    def call(self, tool: str, /, **arguments: str) -> None:
        answer = self.draft.call(tool, **arguments)
        assert answer["ok"], answer

    def chat(self, workspace: str, conversation: str | None = None) -> None:
        run = getattr(self, workspace).chat(_prose(10), conversation=conversation)
        assert run["status"] == "succeeded", run

    def mcp(self, method: str, workspace: str = "frozen", **params: object) -> None:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
        answer = self.server.http.post(f"{getattr(self, workspace).path}/mcp", json=message, headers=headers)
        assert '"result"' in answer.text and '"isError":true' not in answer.text, answer.text

    def cli(self, *arguments: str) -> None:
        done = self.server.cli(*arguments)
        assert done.returncode == 0, done.stderr

    def chat_through_a_workflow(self) -> None:
        self.frozen.model.script(call("both"))
        self.chat("frozen")

    def add_spec(self) -> None:
        address = f"{self.draft.path}/specs?file=other.json&name=other&replace=true"
        self.server.http.post(address, content=json.dumps(self.spec())).raise_for_status()

    def edit_tools(self) -> None:
        self.call("write", path="tools.js", content=f"// {_prose(5)}\n", append=True)
        self.call("tool1")

    def find_drift_in_a_new_spec(self) -> None:
        self.frozen.write({"api.json": self.spec()})
        assert self.frozen.get("/drift")

    def refreeze(self) -> None:
        self.frozen.post("/unfreeze")
        self.frozen.write({"tools.js": self.frozen.read("tools.js") + f"// {_prose(5)}\n"})
        self.frozen.freeze()


def _prose(words: int) -> str:
    return " ".join(random.choices(_WORDS, k=words))


def _one_step(request: dict) -> object:
    return (
        say(_prose(40))
        if request["messages"][-1]["role"] == "tool"
        else call("execute_code", code="await tool1({})")
    )


Work = Callable[[Scene], object]
QUICK: dict[str, tuple[int, Work]] = {
    "a draft's tool": (STAYS, lambda s: s.call("tool1")),
    "a frozen tool": (STAYS, lambda s: s.frozen.call("tool1")["result"] + 0),
    "a frozen tool by MCP": (STAYS, lambda s: s.mcp("tools/call", name="tool1", arguments={})),
    "execute_code": (STAYS, lambda s: s.call("execute_code", code=f"{random.random()}")),
    "frozen code that calls a tool": (STAYS, lambda s: s.frozen.value(f"await tool1() + {random.random()}")),
    "code that writes a file": (
        STAYS,
        lambda s: s.call("execute_code", code=f"await Deno.writeTextFile('data/a', '{_prose(9)}')"),
    ),
    "cat": (STAYS, lambda s: s.call("cat", path="notes/0.md")),
    "write": (STAYS, lambda s: s.call("write", path="data/b", content=_prose(9))),
    "an operation's card": (STAYS, lambda s: s.call("cat", path=s.card)),
    "a page of runs": (STAYS, lambda s: s.get("/runs")),
    "a page of the audit": (STAYS, lambda s: s.get("/audit?limit=100")),
    "a page of conversations": (STAYS, lambda s: s.draft.get("/conversations")),
    "the waiting approvals": (STAYS, lambda s: s.get("/approvals")),
    "a run's trace": (STAYS, lambda s: s.get(f"/runs/{s.run['id']}/trace")),
    "the metrics": (STAYS, lambda s: s.get("/metrics")),
    "a chat beside a large library": (STAYS, lambda s: s.chat("borrower")),
    "a draft's tool by MCP": (STAYS, lambda s: s.mcp("tools/call", "draft", name="tool1", arguments={})),
    "execute_code by MCP": (
        STAYS,
        lambda s: s.mcp("tools/call", name="execute_code", arguments={"code": f"{random.random()}"}),
    ),
    "a draft's workflow": (STAYS, lambda s: s.call("both")),
    "a frozen workflow": (STAYS, lambda s: s.frozen.post("/workflows/both", {})["output"]["a"]),
    "a frozen workflow by MCP": (STAYS, lambda s: s.mcp("tools/call", name="both", arguments={})),
    "a page of evals": (STAYS, lambda s: s.get("/evals")),
    "a skipped tick": (STAYS, lambda s: tick(s.repeats.quiet)),
    "a tick with a long queue": (STAYS, lambda s: s.repeats.work_on_an_item()),
    "a loop with a long history": (STAYS, lambda s: s.repeats.quiet.get("/loops/job")),
    "a page of a loop's history": (STAYS, lambda s: s.repeats.quiet.get("/loops/job/history")),
    "a page of a loop's items": (STAYS, lambda s: s.repeats.busy.get("/loops/job/items")),
    "a loop's month": (GROWS, lambda s: s.repeats.quiet.get("/loops/job/days")),
    "listing loops": (GROWS, lambda s: s.get("/loops")),
    "a workflow's journal": (GROWS, lambda s: s.get(f"/runs/{s.repeats.workflow}/journal")),
    "an eval's report as a page": (GROWS, lambda s: s.get(f"/evals/{s.repeats.report['run']}?format=html")),
    "a trial's write-up": (GROWS, lambda s: s.get(f"/runs/{s.repeats.report['trials'][0]['run']}/write-up")),
    "a frozen chat that calls a workflow": (GROWS, Scene.chat_through_a_workflow),
    "the prompt by MCP": (GROWS, lambda s: s.mcp("prompts/get", "draft", name="tinsmith")),
    "find by MCP": (GROWS, lambda s: s.mcp("tools/call", name="find", arguments={"query": _prose(3)})),
    "a draft's chat": (GROWS, lambda s: s.chat("draft")),
    "a frozen chat": (GROWS, lambda s: s.chat("frozen")),
    "a long conversation's next message": (GROWS, lambda s: s.chat("draft", s.conversation)),
    "find": (GROWS, lambda s: s.call("find", query=_prose(3))),
    "grep": (GROWS, lambda s: s.call("grep", pattern=f"absent{random.random()}")),
    "tree": (GROWS, lambda s: s.call("tree")),
    "listing files": (GROWS, lambda s: s.draft.get("/files")),
    "listing tools": (GROWS, lambda s: s.draft.get("/tools")),
    "listing tools by MCP": (GROWS, lambda s: s.mcp("tools/list")),
    "searching the library": (GROWS, lambda s: s.borrower.get("/library", q=_prose(3))),
    "searching operations": (GROWS, lambda s: s.draft.get("/operations", q=_prose(3))),
    "listing releases": (GROWS, lambda s: s.frozen.get("/releases")),
    "a release's report": (GROWS, lambda s: s.frozen.get("/releases/live")),
    "a release's OpenAPI": (GROWS, lambda s: s.frozen.get("/openapi.json")),
}
SLOW: dict[str, tuple[int, Work]] = {
    "tinsmith call": (STAYS, lambda s: s.cli("call", s.frozen.id, "tool1")),
    "tinsmith runs": (STAYS, lambda s: s.cli("runs")),
    "tinsmith workflow run": (STAYS, lambda s: s.cli("workflow", "run", s.frozen.id, "both")),
    "tinsmith loop tick": (STAYS, lambda s: s.cli("loop", "tick", s.repeats.quiet.id, "job")),
    "tinsmith loop history": (STAYS, lambda s: s.cli("loop", "history", s.repeats.quiet.id, "job")),
    "tinsmith chat": (GROWS, lambda s: s.cli("chat", s.frozen.id, _prose(10))),
    "tinsmith spec search": (GROWS, lambda s: s.cli("spec", "search", s.draft.id, _prose(3))),
    "tinsmith release list": (GROWS, lambda s: s.cli("release", "list", s.frozen.id)),
    "tinsmith eval --show": (GROWS, lambda s: s.cli("eval", "--show", s.repeats.report["run"])),
    "a workflow's states": (GROWS, lambda s: s.repeats.count()),
    "a workflow's items": (GROWS, lambda s: s.repeats.label()),
    "an eval's trials": (GROWS, lambda s: s.repeats.evaluate()),
    "an eval of a large draft": (GROWS, lambda s: s.repeats.evaluate(s.draft, trials=2)),
    "a round of improve": (GROWS, lambda s: s.repeats.improve()),
    "an evolve run": (GROWS, lambda s: s.repeats.evolve()),
    "tinsmith library list": (GROWS, lambda s: s.cli("library", "list", s.borrower.id)),
    "editing a tool, then calling it": (GROWS, Scene.edit_tools),
    "the tests": (GROWS, lambda s: s.draft.post("/test")),
    "a freeze": (GROWS, Scene.refreeze),
    "a release's diff": (GROWS, lambda s: s.frozen.get("/releases/live/diff")),
    "a bundle": (GROWS, lambda s: s.get(f"{s.frozen.path}/releases/live/bundle")),
    "drift": (GROWS, lambda s: s.frozen.get("/drift")),
    "drift, when every operation has changed": (GROWS, Scene.find_drift_in_a_new_spec),
    "adding a spec": (GROWS, Scene.add_spec),
}


def _ratio(name: str, at_most: int, work: Work, scenes: list[Scene], rounds: int) -> Ratio:
    usual, large = medians(*(partial(work, scene) for scene in scenes), rounds=rounds)
    detail = f"{large * 1000:.1f} ms against {usual * 1000:.1f} ms"
    return Ratio(f"{name}, at ten times the size", large / usual, detail, at_most=at_most)


def measure() -> Iterator[Ratio]:
    with TemporaryDirectory() as folder, ModelServer() as models, MockApi() as api, ExitStack() as servers:
        api.route("GET", "/{things}", json={"size": 1})
        scenes = [
            Scene(servers.enter_context(Server(Path(folder, f"home{scale}"), models)), api, scale)
            for scale in (1, 10)
        ]
        for table, rounds in ((QUICK, 11), (SLOW, 3)):
            for name, (at_most, work) in table.items():
                yield _ratio(name, at_most, work, scenes, rounds)
