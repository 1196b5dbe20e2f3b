"""Finding out by experiment whether a tool depends on a field: its tests replay with that field disturbed."""

import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, get_args

from tinsmith.egress.exchange import Exchange
from tinsmith.releases.fields import Holder
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.proof import alter
from tinsmith.testing.recordings import RecordedBody, sound_recordings
from tinsmith.testing.runner import list_tests
from tinsmith.testing.suite import Suite
from tinsmith.tools.context import Context
from tinsmith.tools.host import code_files
from tinsmith.tools.own import own_tools

Reliance = Literal["unknown", "ignores", "passes_on", "reads"]
"""How much a tool depends on a field, from least to most."""
FindHolders = Callable[[Exchange, Any], Iterable[Holder]]
"""Given a recorded exchange and its response as data, the objects in it that the field belongs to."""

_MOVED = "field-moved-by-tinsmith"


@dataclass(frozen=True)
class Probe:
    """A workspace's recorded tests, ready to be replayed with a field disturbed."""

    suite: Suite
    passed: list[TestExecution]
    """The recorded tests that pass as they are."""
    failed: list[TestExecution]

    def exchanges(self, tool: str) -> list[Exchange]:
        calls = (call for execution in self.passed for call in execution.calls_of(tool))
        return [exchange for call in calls for exchange in call.exchanges]

    async def reliance(self, tool: str, name: str, find: FindHolders) -> Reliance:
        """How far a tool depends on a response's field.

        It is "unknown" if no recorded response has the field.
        """
        found = [await self._reliance_in(execution, tool, name, find) for execution in self.passed]
        return max(found, key=get_args(Reliance).index, default="unknown")

    async def _reliance_in(self, before: TestExecution, tool: str, name: str, find: FindHolders) -> Reliance:
        moved = await self._disturbed(before, tool, name, find, _move)
        if moved is None:
            return "unknown"
        if moved.error or _results(moved, tool).replace(_MOVED, json.dumps(name)[1:-1]) != _results(
            before, tool
        ):
            return "reads"
        # A field that is false or null does the same as one that is missing, so it gets another value too.
        passes_on = _MOVED in _results(moved, tool)
        other = await self._disturbed(before, tool, name, find, _give_other_value)
        assert other
        ignored = name if passes_on else None
        if _results(other, tool, ignored) != _results(before, tool, ignored):
            # A tool that returns the response as text differs in any case.
            as_text = passes_on and f'"{_MOVED}":' not in _results(moved, tool)
            return "passes_on" if as_text else "reads"
        return "passes_on" if passes_on else "ignores"

    async def _disturbed(
        self,
        before: TestExecution,
        tool: str,
        name: str,
        find: FindHolders,
        disturb: Callable[[Holder, str], None],
    ) -> TestExecution | None:
        if not any(call.tool == tool for call in before.recording.calls):
            return None
        recording, touched = before.recording.model_copy(deep=True), False
        for request in (
            request for call in recording.calls if call.tool == tool for request in call.requests
        ):
            data = json_of(request.exchange.body)
            holders = {id(each): each for each in find(request.exchange, data) if name in each}
            for holder in holders.values():
                disturb(holder, name)
                request.response, touched = RecordedBody(data=data), True
        return await TestExecution(self.suite, before.index, recording).run() if touched else None


@asynccontextmanager
async def open_probe(context: Context) -> AsyncIterator[Probe]:
    """Replay the recorded tests as they are, and give a probe on them. Raises if the code does not load."""
    files = code_files(context)
    recordings = {recording.test: recording for recording in sound_recordings(files).values()}
    tools = {tool.name: tool for tool in await own_tools(context)}
    with Suite(context, tools).in_new_processes() as suite:
        tests = await list_tests(suite)
        executions = [
            await TestExecution(suite, index, recordings[name]).run()
            for name, index in tests.items()
            if index is not None and name in recordings
        ]
        yield Probe(
            suite,
            [each for each in executions if not each.error],
            [each for each in executions if each.error],
        )


def json_of(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _move(holder: Holder, name: str) -> None:
    """Rename a field where it stands, so that a tool which only passes it on differs only in that name."""
    fields = [(_MOVED if key == name else key, value) for key, value in holder.items()]
    holder.clear()
    holder.update(fields)


def _give_other_value(holder: Holder, name: str) -> None:
    holder[name] = alter(holder[name])


def _results(execution: TestExecution, tool: str, ignored: str | None = None) -> str:
    """All that the tool did: what it returned, threw and asked for."""
    calls = execution.calls_of(tool)
    done = [
        (_without(ignored, c.value), c.error and c.error.code, [e.key for e in c.exchanges]) for c in calls
    ]
    return json.dumps(done)


def _without(name: str | None, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(name, inner) for key, inner in value.items() if key != name}
    return [_without(name, item) for item in value] if isinstance(value, list) else value
