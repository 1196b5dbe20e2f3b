"""Running `tools.test.js`."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tinsmith.errors import Busy, Invalid, NotFound, TinsmithError, did_you_mean
from tinsmith.library.extract import Extractor
from tinsmith.runs.shapes import Problem
from tinsmith.testing.evidence import evidence_for, uses
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.recorder import mask_again, record
from tinsmith.testing.recordings import (
    FOLDER,
    RECORD_AGAIN,
    Recording,
    parse_recording,
    recording_path,
    sound_recordings,
)
from tinsmith.testing.report import TestReport, TestResult, ToolEvidence
from tinsmith.testing.suite import Suite
from tinsmith.tools.access import TESTS_FILE, TOOLS_FILE
from tinsmith.tools.changes import require_thawed
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import check_contract
from tinsmith.tools.host import code_files
from tinsmith.tools.own import own_tools
from tinsmith.workspace.release import Tool

Mode = Literal["record", "rerecord", "replay"]
MAX_TESTS = 2000
_LOG_LINES, _LOG_CHARS = 20, 500


class _Listed(BaseModel):
    name: str
    ignored: bool


_LISTING: TypeAdapter[list[_Listed]] = TypeAdapter(Annotated[list[_Listed], Field(max_length=MAX_TESTS)])


async def run_tests(
    context: Context,
    *,
    mode: Mode = "record",
    live_writes: bool = False,
    rerecord_only: Collection[str] | None = None,
) -> TestReport:
    """Run the tests.

    - `record` records those that have no recording, and `rerecord` all, or `rerecord_only`. With
      `live_writes`, the tests being recorded send their writes, under the usual rules.
    - `replay` sends and writes nothing, so it needs no run, settings, secret, model or network.
    """
    try:
        tools = {tool.name: tool for tool in await own_tools(context)}
    except TinsmithError as error:
        return _unloadable(TOOLS_FILE, error, {})
    with Suite(context, tools).in_new_processes() as suite:
        try:
            tests = await list_tests(suite, mode)
        except TinsmithError as error:
            return _unloadable(TESTS_FILE, error, tools)
        for name in set(rerecord_only or ()) - tests.keys():
            raise Invalid("unknown_test", f"There is no test {name[:200]!r}.", did_you_mean(name, tests))
        again = (tests if rerecord_only is None else rerecord_only) if mode == "rerecord" else ()
        run = _TestRun(suite, mode, live_writes, again)
        for name, index in tests.items():
            await run.add(name, index)
        if again is tests:
            await run.remove_recordings_but(tests)
        return await run.finish()


@dataclass
class _TestRun:
    """One pass over all the tests, which gathers the report."""

    suite: Suite
    mode: Mode
    live_writes: bool
    again: Collection[str]

    def __post_init__(self) -> None:
        self._records = self.mode != "replay"
        self._files = code_files(self.suite.context)
        self._report = TestReport(contracts=self.suite.tools)
        self._executions: dict[str, list[TestExecution]] = defaultdict(list)

    async def add(self, name: str, index: int | None) -> None:
        if index is None:
            self._report.ignored += 1
            return
        path = recording_path(name)
        try:
            old = self._read(path)
        except Invalid as error:
            if name not in self.again:
                self._report.tests.append(TestResult(name=name, ok=False, error=Problem.of(error)))
                return
            old = None
        execution = await self._replay(name, index, old)
        execution = execution or await record(self.suite, index, name, old, send=self.live_writes)
        # A failing test leaves no recording, which would hold it to the answers that it failed on.
        if recorded := self._records and execution.error is None and execution.recording != old:
            await self._save(path, execution.recording)
        result = self._result(name, execution)
        result.recording, result.recorded = path if old or recorded else None, recorded
        self._report.tests.append(result)
        for tool in result.tools:
            self._executions[tool].append(execution)

    async def finish(self) -> TestReport:
        """Complete the report with each tool's evidence. A broken contract counts as a failed test."""
        report = self._report
        for tool in self.suite.tools.values():
            try:
                check_contract(tool)
            except Invalid as error:
                report.tests.append(TestResult(name=tool.name, ok=False, error=Problem.of(error)))
        report.tools = [await evidence_for(name, self._executions[name]) for name in self.suite.tools]
        report.passed = sum(test.ok for test in report.tests)
        report.failed = len(report.tests) - report.passed
        report.sources |= self.suite.sources
        return report

    async def remove_recordings_but(self, tests: Collection[str]) -> None:
        kept = set(map(recording_path, tests))
        await require_thawed(self.suite.context)
        for entry in self._files.entries(FOLDER):
            if entry.name.endswith(".json") and entry.path not in kept and tests:
                self._files.remove(entry.path)

    async def _replay(self, name: str, index: int, recording: Recording | None) -> TestExecution | None:
        """Replay a test on its recording. None if it is to be recorded instead."""
        if name in self.again or (self._records and not recording):
            return None
        execution = await TestExecution(
            self.suite, index, recording or Recording.blank(name, time.time(), {})
        ).run()
        if execution.error and not recording:
            message = f"It has no recording, and fails without one: {execution.error.message}"
            execution.error = NotFound("not_recorded", message, "Record it with `tinsmith test ID`.")
        elif execution.error and (variables := self._unrecorded_variables(execution)):
            execution.error.hint = (
                f"Its recording is from before the code used {', '.join(variables)}. {RECORD_AGAIN}"
            )
        if self._records and not execution.error:
            return await mask_again(execution)
        # A recording of nothing is not worth keeping, once the test has outgrown it.
        return None if self._records and recording and recording.is_empty else execution

    def _unrecorded_variables(self, execution: TestExecution) -> list[str]:
        """The `NL_*` variables that the code names and that are set, but that the recording lacks."""
        context, sources = self.suite.context, self.suite.sources
        code = [sources.get(TESTS_FILE, ""), *map(Extractor(sources).logic, execution.tools)]
        named = set(re.findall(r"NL_\w+", "\n".join(code)))
        return sorted(named & context.home.gate.env(context.scope()).keys() - execution.recording.env.keys())

    def _read(self, path: str) -> Recording | None:
        if not self._files.stat(path):
            return None
        self._report.sources[path] = text = self._files.text(path)
        return parse_recording(path, text)

    async def _save(self, path: str, recording: Recording) -> None:
        await require_thawed(self.suite.context)
        self._report.sources[path] = text = recording.text()
        self._files.write(path, text.encode())

    def _result(self, name: str, execution: TestExecution) -> TestResult:
        return TestResult(
            name=name,
            ok=execution.error is None,
            error=execution.error and self._problem(execution.error),
            tools=execution.tools,
            real_call=next((call.origin.run for call in execution.calls if call.origin), None),
            writes=[use for use in uses(execution.calls) if use.write],
            logs=[line[:_LOG_CHARS] for line in execution.logs[-_LOG_LINES:]] if execution.error else [],
        )

    def _problem(self, error: TinsmithError) -> Problem:
        problem = Problem.of(error)
        name = error.about if error.code == "exception" else None
        if name in self.suite.tools:
            problem.hint = f'Import it: import {{ {name} }} from "./tools.js";'
        elif name in ("assert", "assertEquals", "expect"):
            problem.hint = 'Use assert.equal and assert.deepEqual: import assert from "node:assert/strict";'
        elif error.code == "not_found" and error.about.startswith("data/"):
            problem.hint = "Tests do not see data/, as a release will not. Write the file in the test first."
        return problem


async def list_tests(suite: Suite, mode: Mode = "replay") -> dict[str, int | None]:
    """Each test's index, or None if it is ignored."""
    if not code_files(suite.context).stat(TESTS_FILE):
        return {}
    listing = await _load(suite, mode)
    if listing.error:
        raise listing.error
    try:
        listed = _LISTING.validate_python(listing.value)
    except ValidationError:
        raise Invalid(
            "bad_tests", f"{TESTS_FILE} must run to its end, and hold at most {MAX_TESTS} tests."
        ) from None
    tests: dict[str, int | None] = {}
    for index, test in enumerate(listed):
        if test.name in tests:
            hint = "Rename one: a recording is found by its test's name."
            raise Invalid("duplicate_test", f"Two tests are named {test.name[:200]!r}.", hint)
        tests[test.name] = None if test.ignored else index
    return tests


async def _load(suite: Suite, mode: Mode) -> TestExecution:
    """Run the test file only to list its tests.

    Code at its top may send requests. It runs before each test too, so any test's recording can answer them.
    """
    context = suite.context

    def recordings() -> Iterator[Recording]:
        yield Recording.blank("", time.time(), dict(context.home.gate.env(context.scope())))
        if mode != "rerecord":
            yield from sound_recordings(code_files(context)).values()

    for recording in recordings():
        execution = await TestExecution(suite, None, recording).run()
        if not (execution.error and execution.error.code == "not_recorded"):
            return execution
    return await record(suite, None, "", None, send=False) if mode != "replay" else execution


def _unloadable(path: str, error: TinsmithError, tools: dict[str, Tool]) -> TestReport:
    if isinstance(error, Busy):
        raise error
    return TestReport(
        failed=1,
        tests=[TestResult(name=path, ok=False, error=Problem.of(error))],
        tools=[ToolEvidence(name=name, reason=f"{path} does not load.") for name in tools],
        contracts=tools,
    )
