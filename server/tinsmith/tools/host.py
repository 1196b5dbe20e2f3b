"""What the host does for sandboxed code. Each answer goes on the call's tape, so that it can resume."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import orjson

from tinsmith.digests import digest_of
from tinsmith.errors import Forbidden
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.files.paths import clean
from tinsmith.people.values import fetch_as_caller
from tinsmith.runs.consent import look_ahead_stopped
from tinsmith.runs.shapes import Question
from tinsmith.runs.tape import Answer
from tinsmith.tools import packages
from tinsmith.tools.api_client import ApiClient
from tinsmith.tools.catchable import catchable
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import check_arguments
from tinsmith.tools.file_host import FileHost
from tinsmith.tools.library_pins import library_module
from tinsmith.tools.read_order import ReadOrder
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import Tool
from tinsmith_sandbox import Request, Response

CallTool = Callable[[str, list[Any]], Awaitable[Any]]
RunTests = Callable[[Context, dict[str, Any]], Awaitable[Any]]
_LIBRARY = "@library/"


class CodeHost(FileHost):
    """Answers all that sandboxed code can ask for: modules, files, `fetch`, `api`, `llm()` and tools."""

    def __init__(
        self,
        context: Context,
        call_tool: CallTool | None = None,
        *,
        secrets: bool = True,
        run_tests: RunTests | None = None,
    ) -> None:
        super().__init__(context)
        self._call_tool = call_tool
        self._run_tests = run_tests
        self._read_order = ReadOrder()
        self._catalog: Catalog | None = None
        self._api = ApiClient(context, self._specs)
        self.env: Mapping[str, str] = context.home.gate.env(context.scope(), context.call) if secrets else {}
        self.clock, self.seed = self._tape.start(context.call.tool)
        self.sources: dict[str, str] = {}
        """The modules that the code loaded."""

    @catchable
    async def module(self, path: str) -> str:
        context = self._context
        shared = await load_module(context, path) if path.startswith(_LIBRARY) else None
        source = self._tape.constant(f"module {path}", lambda: shared or module_source(context, path))
        self.sources[path] = source
        return source

    @catchable
    async def package(self, specifier: str) -> str:
        return await packages.resolve(self._context, code_files(self._context), specifier)

    @catchable
    async def fetch(self, request: Request) -> Response:
        return await self.send(request)

    async def send(self, request: Request) -> Response:
        context = self._context
        if context.offline:
            raise Forbidden("no_network", "This code cannot use fetch.", context.offline)
        is_ordered = self._tape.clock_stopped and request.method == "GET"
        async with self._read_order.in_turn() if is_ordered else nullcontext():
            scope = context.scope(await self.catalog())
            response = await fetch_as_caller(context.home, context.workspace, request, scope, context.call)
        return replace(response, time=0) if self._tape.clock_stopped else response

    @catchable
    async def api(self, question: dict[str, Any], content: bytes) -> tuple[Any, bytes]:
        if self._context.offline:
            raise Forbidden("no_network", "This code cannot use api.", self._context.offline)
        return await self._api.answer(question, content)

    async def catalog(self) -> Catalog | None:
        """The specs that the gate should use."""
        return await self._specs()

    async def _specs(self) -> Catalog:
        """The specs as they were at the call's first request."""
        self._catalog = self._catalog or await self._context.catalog()
        return self._catalog

    @catchable
    async def llm(self, prompt: str, schema: dict[str, Any] | None) -> Any:
        async def ask() -> Answer:
            return Answer({"prompt": prompt, "schema": schema, "value": await self.ask_model(prompt, schema)})

        return (await self._tape.answer(llm_key(prompt, schema), ask)).data["value"]

    async def ask_model(self, prompt: str, schema: dict[str, Any] | None) -> Any:
        if self._context.llm is None:
            raise Forbidden("no_model", "llm() cannot be used here.")
        if ahead := self._context.look_ahead:
            ahead.require_real("llm()", prompt)
        return await self._context.llm(self._context.call, prompt, schema)

    async def generated(self, kind: str, fresh: list[Any]) -> Any:
        key = f"generated {kind}"
        return (self._tape.recall(key) or self._tape.add(key, Answer({"key": fresh})).answer).data["key"]

    @catchable
    async def confirm(self, reason: str) -> bool:
        # Where no write is sent there is nothing to consent to, and often nobody to ask.
        if self._context.writes == "send":
            question = Question(kind="confirm", reason=reason)
            await self._context.call.confirm(f"confirm {reason}", question)
        return True

    @catchable
    async def test(self, options: dict[str, Any]) -> Any:
        async def run() -> Answer:
            if self._run_tests is None:
                hint = "It works in a draft's execute_code."
                raise Forbidden("no_tests", "tinsmith.test() cannot be used here.", hint)
            if self._context.look_ahead:
                raise look_ahead_stopped("Next, the code runs the tests.")
            return Answer({"report": await self._run_tests(self._context, options)})

        return (await self._tape.answer("test", run)).data["report"]

    @catchable
    async def tool(self, name: str, arguments: list[Any]) -> Any:
        if self._call_tool is None:
            raise Forbidden("no_tools", "Tools cannot be called through the host here.")
        return await self._call_tool(name, arguments)

    @catchable
    async def check(self, name: str, parameters: dict[str, Any], arguments: list[Any]) -> None:
        check_arguments(Tool(name=name, parameters=parameters), arguments)


def llm_key(prompt: str, schema: dict[str, Any] | None) -> str:
    return f"llm {digest_of(orjson.dumps([prompt, schema]))}"


async def load_module(context: Context, path: str) -> str:
    if clean(path).startswith(_LIBRARY):
        return await library_module(context, clean(path))
    return module_source(context, path)


def code_files(context: Context) -> Files:
    """The files that modules are loaded from. In a release, these are its own, with no layer over them."""
    files = context.workspace.files
    while context.workspace.release and isinstance(files, Layer):
        files = files.base
    return files


def module_source(context: Context, path: str) -> str:
    path = clean(path)
    context.access.require_readable(path)
    return context.home.gate.file_scrubber(context.scope()).scrub_text(code_files(context).text(path))
