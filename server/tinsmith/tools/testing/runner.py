"""Running `tools.test.js`."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from tinsmith.errors import Invalid, TinsmithError, did_you_mean
from tinsmith.runs.shapes import Problem
from tinsmith.tools.access import TESTS_FILE, TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.host import code_files
from tinsmith.tools.own import own_tools
from tinsmith.tools.testing.evidence import evidence_for, uses
from tinsmith.tools.testing.recorder import record
from tinsmith.tools.testing.recordings import FOLDER, Recording, parse_recording, recording_path
from tinsmith.tools.testing.report import TestReport, TestResult, ToolEvidence
from tinsmith.tools.testing.suite import Suite
from tinsmith.tools.testing.trial import Trial

Mode = Literal["record", "replay", "rerecord"]
MAX_TESTS = 2000
_LOG_LINES = 20


async def run_tests(
    context: Context, *, mode: Mode = "record", live_writes: bool = False, only: Collection[str] = ()
) -> TestReport:
    """`record` records the tests that have no recording, and `rerecord` all, or `only` those named.

    `replay` sends nothing and writes nothing, so it needs no run, settings, secret, model or network.
    With `live_writes`, the tests being recorded send their writes, under the usual rules.
    """
    try:
        tools = {tool.name: tool for tool in await own_tools(context)}
    except TinsmithError as error:
        return _unloadable(TOOLS_FILE, error, ())
    with Suite(context, tools).in_new_processes() as suite:
        try:
            tests = await _list_tests(suite)
        except TinsmithError as error:
            return _unloadable(TESTS_FILE, error, tools)
        for name in set(only) - tests.keys():
            raise Invalid("unknown_test", f"There is no test {name[:200]!r}.", did_you_mean(name, tests))
        run = _TestRun(suite, mode, live_writes, only)
        for name, index in tests.items():
            await run.add(name, index)
        if mode == "rerecord" and not only:
            await run.remove_recordings_but(tests)
        return await run.finish()


class _TestRun:
    def __init__(self, suite: Suite, mode: Mode, live_writes: bool, only: Collection[str]) -> None:
        self._suite = suite
        self._mode = mode
        self._live_writes = live_writes
        self._only = only
        self._files = code_files(suite.context)
        self._report = TestReport()
        self._trials: dict[str, list[Trial]] = defaultdict(list)

    async def add(self, name: str, index: int | None) -> None:
        if index is None:
            self._report.ignored += 1
            return
        path = recording_path(name)
        try:
            trial, recorded = await self._run(name, index, path)
        except Invalid as error:
            self._report.tests.append(
                TestResult(name=name, ok=False, error=Problem.of(error), recording=path)
            )
            return
        called = list(dict.fromkeys(call.tool for call in trial.calls[1:]))
        for tool in called:
            self._trials[tool].append(trial)
        result = TestResult(
            name=name,
            ok=trial.error is None,
            error=trial.error and self._problem(trial.error),
            tools=called,
            recording=path if self._files.stat(path) else None,
            recorded=recorded,
            writes=[use for use in uses(trial.calls) if use.write],
            logs=[line[:500] for line in trial.logs[-_LOG_LINES:]] if trial.error else [],
        )
        self._report.tests.append(result)

    async def finish(self) -> TestReport:
        report = self._report
        report.tools = [await evidence_for(name, self._trials[name]) for name in self._suite.tools]
        report.passed = sum(test.ok for test in report.tests)
        report.failed = len(report.tests) - report.passed
        report.sources |= self._suite.sources
        return report

    async def remove_recordings_but(self, tests: Collection[str]) -> None:
        kept = set(map(recording_path, tests))
        await self._require_draft()
        for entry in self._files.entries(FOLDER):
            if entry.name.endswith(".json") and entry.path not in kept:
                self._files.remove(entry.path)

    async def _run(self, name: str, index: int, path: str) -> tuple[Trial, bool]:
        """The test's trial, and whether its recording was written. A failing test writes none."""
        again = self._mode == "rerecord" and (name in self._only or not self._only)
        old = self._read(path, unless_broken=again)
        if self._mode == "replay" or (old and not again):
            trial = await Trial(self._suite, index, old or Recording.blank(name, time.time(), {})).run()
            # A recording of nothing is not worth keeping, once the test has outgrown it.
            if not (trial.error and self._mode != "replay" and old and old.is_empty):
                return trial, False
        trial = await record(self._suite, index, name, old, send=self._live_writes)
        if trial.error or trial.recording == old:
            return trial, False
        await self._require_draft()
        self._report.sources[path] = text = trial.recording.text()
        self._files.write(path, text.encode())
        return trial, True

    def _read(self, path: str, *, unless_broken: bool) -> Recording | None:
        if not self._files.stat(path):
            return None
        self._report.sources[path] = text = self._files.text(path)
        try:
            return parse_recording(path, text)
        except Invalid:
            if unless_broken:
                return None
            raise

    def _problem(self, error: TinsmithError) -> Problem:
        problem = Problem.of(error)
        name = error.message.removeprefix("ReferenceError: ").removesuffix(" is not defined")
        if name in self._suite.tools:
            problem.hint = f'Import it: import {{ {name} }} from "./tools.js";'
        elif name == "assert":
            problem.hint = 'Import it: import assert from "node:assert/strict";'
        return problem

    async def _require_draft(self) -> None:
        context = self._suite.context
        if not context.workspace.layers:
            await context.home.workspaces.require_draft(context.workspace.id)


async def _list_tests(suite: Suite) -> dict[str, int | None]:
    """Each test's index, or None if it is ignored."""
    context = suite.context
    if not code_files(context).stat(TESTS_FILE):
        return {}
    env = dict(context.home.gate.env(context.scope()))
    listing = await Trial(suite, None, Recording.blank("", time.time(), env)).run()
    if listing.error:
        raise listing.error
    if len(listing.value) > MAX_TESTS:
        raise Invalid("too_many_tests", f"{TESTS_FILE} may hold at most {MAX_TESTS} tests.")
    tests: dict[str, int | None] = {}
    for index, test in enumerate(listing.value):
        if test["name"] in tests:
            hint = "Rename one: a recording is found by its test's name."
            raise Invalid("duplicate_test", f"Two tests are named {test['name'][:200]!r}.", hint)
        tests[test["name"]] = None if test["ignored"] else index
    return tests


def _unloadable(path: str, error: TinsmithError, tools: Collection[str]) -> TestReport:
    return TestReport(
        failed=1,
        tests=[TestResult(name=path, ok=False, error=Problem.of(error))],
        tools=[ToolEvidence(name=name, reason=f"{path} does not load.") for name in tools],
    )
