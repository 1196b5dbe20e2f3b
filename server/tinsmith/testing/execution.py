"""One execution of one test. The test has a process of its own, so every tool call passes through here."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.egress.exchange import Exchange, key_for
from tinsmith.errors import NotFound, TinsmithError
from tinsmith.files.paths import clean
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.runner import Stopped
from tinsmith.testing.masking import masked_key, with_masked_requests
from tinsmith.testing.pruning import Reads, merged
from tinsmith.testing.recordings import RECORD_AGAIN, CallOrigin, RecordedCall, Recording, recording_path
from tinsmith.testing.suite import TEST, TOOLS, Suite
from tinsmith.testing.tested_calls import AnswerSource, CallRecorder, TestedCall, Turn
from tinsmith.tools.access import TESTS_FILE
from tinsmith.tools.catchable import catchable
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import check_arguments
from tinsmith.tools.host import CallTool, CodeHost
from tinsmith.tools.own import stand_ins
from tinsmith.tools.sandbox import run_job, script_error
from tinsmith.workspace.catalog import Catalog
from tinsmith_sandbox import Invoke, Outcome, Request, Response, Tests


@dataclass
class TestExecution:
    """One run of one test.

    Unless it is `live`, every answer comes from the recording, and nothing is sent.
    """

    suite: Suite
    index: int | None
    recording: Recording
    live: bool = False
    sources: Mapping[Turn, AnswerSource] = field(default_factory=dict)
    calls: list[TestedCall] = field(default_factory=list)
    """The test file's own run, and then each tool call that it made."""
    value: Any = None
    error: TinsmithError | None = None
    logs: list[str] = field(default_factory=list)
    replaced_fetch: bool = False
    wrote_files: bool = False
    reads: dict[str, Reads] = field(default_factory=dict)
    """What the test and its tools read of the responses, by URL."""

    def __post_init__(self) -> None:
        self._id = f"{self.suite.context.call.id}/{recording_path(self.recording.test)}"
        self._files = self.suite.scratch(self.suite.context.session)
        self._turns: Counter[str] = Counter()
        self._recorded = with_masked_requests(self.recording).tape()
        self._recorded_calls: dict[str, list[RecordedCall]] = {}
        for call in self.recording.calls:
            self._recorded_calls.setdefault(call.tool, []).append(call)
        self._effects: list[Call] = []

    @property
    def tools(self) -> list[str]:
        """The tools that the test called, including any that it ran itself on a mocked `fetch`."""
        beside = self.value if isinstance(self.value, list) else []
        called = [*(call.tool for call in self.calls[1:]), *map(str, beside)]
        return [name for name in dict.fromkeys(called) if name in self.suite.tools]

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for call in self.calls for exchange in call.exchanges]

    def calls_of(self, tool: str) -> list[TestedCall]:
        return [call for call in self.calls if call.tool == tool]

    async def run(self, call_tool: CallTool | None = None) -> "TestExecution":
        """Run the test, and keep its result here.

        A `call_tool` gets the test's tool calls in place of ours.
        """
        try:
            await self._run_test(call_tool or self.call_tool)
        except Halted as halt:
            if isinstance(halt.error, Stopped):
                raise
            self.error = halt.error
        finally:
            self.wrote_files = self._files.touched
            if self.wrote_files:
                self._files.discard()
        # Code may have caught this, and passed on an answer that no API gave.
        if missed := next((call.tape.missed for call in self.calls if call.tape.missed), self._lacking()):
            self.error = NotFound(missed.code, missed.message, RECORD_AGAIN)
        return self

    async def call_tool(self, name: str, arguments: list[Any]) -> dict[str, Any]:
        if name not in self.suite.tools:
            raise NotFound("unknown_tool", f"There is no tool {name[:100]!r} here.")
        call, context, host = await self._begin(name)
        call.arguments = arguments
        try:
            checked = check_arguments(self.suite.tools[name], arguments)
            job = Invoke(self.suite.entry_of(name), name, checked, relayed=True)
            outcome = await run_job(context, job, host, purpose=TOOLS)
        except TinsmithError as error:
            call.error = error
            return call.answer
        self._take_in(outcome)
        call.ending = outcome.value if isinstance(outcome.value, dict) else {}
        call.error = script_error(outcome.error) if outcome.error else None
        return call.answer

    async def _run_test(self, call_tool: CallTool) -> None:
        _, context, host = await self._begin(TESTS_FILE, call_tool)
        job = Tests(
            TESTS_FILE, self.index, stand_ins(self.suite.tools.values()) if self.suite.tools else None
        )
        try:
            outcome = await run_job(context, job, host, purpose=TEST)
        finally:
            await self._settle()
        self.value = outcome.value
        self._take_in(outcome)
        if outcome.error:
            # A tool's error reaches the test without its place in tools.js.
            thrown = (call.error for call in self.calls if call.error)
            message = outcome.error.message
            self.error = next((e for e in thrown if e.message == message), script_error(outcome.error))

    def _take_in(self, outcome: Outcome) -> None:
        self.logs += outcome.logs
        self.replaced_fetch |= outcome.replaced_fetch
        for url, reads in outcome.reads.items():
            self.reads[url] = merged(self.reads.get(url, False), reads)

    def _lacking(self) -> TinsmithError | None:
        """The error to fail with if the code read a field that the recording had dropped."""
        for request, path in () if self.live else self.recording.lacking(self.reads):
            what = f"`{'.'.join(path)[:200]}` in the response" if path else "The response"
            cause = "was not recorded, since nothing read it then"
            return NotFound("not_recorded", f"{what} to {request.method} {request.url[:300]} {cause}.")
        return None

    async def _settle(self) -> None:
        """Wait for every write that was begun, whatever became of the others."""
        halts = []
        for call in self._effects:
            try:
                await call.settle()
            except Halted as halt:
                halts.append(halt)
        if halts:
            raise halts[0]

    async def _begin(
        self, tool: str, call_tool: CallTool | None = None
    ) -> tuple[TestedCall, Context, CodeHost]:
        base, turn = self.suite.context, (tool, self._turns[tool])
        self._turns[tool] += 1
        call_id, log = f"{self._id}/{tool}/{turn[1]}", base.call.log
        source = self.sources.get(turn) or self._recorded_source(turn)
        resumed = (
            await base.home.run_store.tapes.load(log.run.id, call_id) if self.live and log.resumed else None
        )
        tape = CallRecorder(
            resumed.slots if resumed else [],
            source,
            self._beginning(turn, source.origin),
            sealed=not self.live,
        )
        context = replace(
            base,
            workspace=replace(base.workspace, files=self._files, layers=(base.session,)),
            call=Call(log, call_id, tool, tape, base.call.approval_hours),
            # A tool reads no more than it will in a release, so it cannot look its answers up.
            access=replace(base.access, frozen=tool != TESTS_FILE),
            depth=base.depth + (tool != TESTS_FILE),
        )
        call = TestedCall(turn, tape, source.origin)
        self.calls.append(call)
        self._effects.append(context.call)
        return call, context, _TestHost(context, call_tool, self, call)

    def _beginning(self, turn: Turn, origin: CallOrigin | None) -> tuple[float, str]:
        """The clock and seed of a call. The seed follows from the clock, so a recording needs only that."""
        if origin:
            return origin.clock, origin.seed
        clock = self.recording.clock.timestamp()
        return clock, digest_of(repr((self.recording.test, clock, turn)).encode())[:32]

    def _recorded_source(self, turn: Turn) -> AnswerSource:
        with suppress(LookupError):
            call = self._recorded_calls[turn[0]][turn[1]]
            return AnswerSource(self._recorded, call.origin, call.order)
        return AnswerSource(self._recorded)


class _TestHost(CodeHost):
    def __init__(
        self, context: Context, call_tool: CallTool | None, execution: TestExecution, call: TestedCall
    ) -> None:
        super().__init__(context, call_tool, secrets=False)
        self._suite, self._recording, self._call = execution.suite, execution.recording, call
        self.env = execution.recording.env
        self._api.recorded = None if execution.live else execution.recording.requests

    @catchable
    async def module(self, path: str) -> str:
        self._context.access.require_readable(clean(path))
        return await self._suite.module(path, self._call.tool)

    @catchable
    async def fetch(self, request: Request) -> Response:
        if self._recording.masked:
            asked = request.method, request.url, request.body
            self._call.tape.masked_keys[key_for(*asked)] = masked_key(self._recording, *asked)
        try:
            response = await self.send(request)
        except TinsmithError as error:
            if error.code == "not_recorded":
                self._call.tape.missed = error
            raise
        return response if self._call.origin else replace(response, time=0)

    async def catalog(self) -> Catalog | None:
        """The specs, or None in a replay, where the gate does not need them."""
        return None if self._tape.sealed else await super().catalog()

    async def ask_model(self, prompt: str, schema: dict[str, Any] | None) -> Any:
        if self._tape.sealed:
            self._call.tape.missed = NotFound("not_recorded", f"llm({prompt[:100]!r}) was never recorded.")
            raise self._call.tape.missed
        return await super().ask_model(prompt, schema)
