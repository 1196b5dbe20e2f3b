"""Whether a passing test proves anything: does an assertion fail when a tool's result is altered?"""

import json
import re
import string
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice
from typing import Any

from tinsmith.checks import judge
from tinsmith.errors import TinsmithError
from tinsmith.runs.call import Halted
from tinsmith.runs.shapes import Problem
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.tested_calls import TestedCall

_FIELDS_TRIED = 40
# Lengthening copies an item, so at every depth it would double the result.
_DEEPEST_LENGTHENED = 3
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR_MONTH_AND_DAY = timedelta(days=400)
_RUNS = string.ascii_lowercase, string.ascii_uppercase, string.digits
_NEXT = str.maketrans("".join(_RUNS), "".join(run[1:] + run[0] for run in _RUNS))


def alter(value: Any, field: str | None = None, depth: int = 0) -> Any:
    """Other values in the same shape, so that a check of types or of presence still passes.

    With a `field`, only what is under that name is altered.
    """
    if isinstance(value, dict):
        altered = {key: alter(inner, None if key == field else field, depth) for key, inner in value.items()}
        return altered if altered or field else {"altered": True}
    if isinstance(value, list):
        items = [alter(item, field, depth + 1) for item in value]
        return items if field or depth >= _DEEPEST_LENGTHENED else [*items, *(items[-1:] or ["altered"])]
    return value if field else _alter_scalar(value)


def _alter_scalar(value: str | float | None) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return _alter_text(value)
    if value is None:
        return "altered"
    # Away from zero, so that it keeps its sign; halved, where JavaScript could not tell it from the next.
    return value / 2 if abs(value) >= 2**53 else value + (1 if value >= 0 else -1)


def _alter_text(text: str) -> str:
    """Other text in the same form. A date or JSON stays one, so that a test gets as far as its assertion."""
    with suppress(ValueError, OverflowError):
        if _DATE.match(text):
            return f"{date.fromisoformat(text[:10]) + _YEAR_MONTH_AND_DAY}{text[10:]}"
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            return json.dumps(alter(json.loads(text)), ensure_ascii=False)
    other = text.translate(_NEXT)
    return other if other != text else "x" * (len(text) + 1)


async def checks_result(passed: TestExecution, tool: str) -> bool:
    """Whether the test notices other values from this tool."""
    results = [call.value for call in passed.calls_of(tool) if not call.error]
    execution = await _again(passed, altered=tool)
    # A test that picks an item by one field and asserts on another only crashes when both are altered.
    fields = islice(dict.fromkeys(_fields(results)), _FIELDS_TRIED if execution.error else 0)
    while not _was_rejected(execution):
        if (field := next(fields, None)) is None:
            return False
        execution = await _again(passed, altered=tool, field=field)
    return await _is_repeatable(passed)


async def checks_refusal(passed: TestExecution, tool: str) -> bool:
    """Whether the test notices this tool returning where it threw."""
    return _was_rejected(await _again(passed, silenced=tool)) and await _is_repeatable(passed)


async def _is_repeatable(passed: TestExecution) -> bool:
    """Whether the test passes again unaltered. If not, its failure on altered results proves nothing."""
    return (await _again(passed)).error is None


async def _again(
    passed: TestExecution, *, altered: str = "", field: str | None = None, silenced: str = ""
) -> TestExecution:
    """Run the test again on the results that it had, with one tool's altered or its error silenced.

    The tools run again too if the first run wrote files, since the test may read those.
    """
    execution = TestExecution(passed.suite, passed.index, passed.recording)
    earlier: dict[str, deque[TestedCall]] = defaultdict(deque)
    for call in passed.calls:
        earlier[call.tool].append(call)

    async def call_tool(name: str, arguments: list[Any]) -> Any:
        if not earlier[name]:
            raise Halted(TinsmithError("diverged", f"{name} was called once more than before."))
        call = earlier[name].popleft()
        if call.error and name == silenced:
            return {"promised": call.ending.get("promised")}
        if call.error:
            return call.answer
        answer = await execution.call_tool(name, arguments) if passed.wrote_files else call.answer
        return answer | {"value": alter(answer.get("value"), field)} if name == altered else answer

    await execution.run(call_tool)
    if execution.error and any(
        call.error and call.error.message == execution.error.message for call in passed.calls
    ):
        execution.error = TinsmithError("diverged", "A tool's own error ended the test.")
    return execution


def _was_rejected(execution: TestExecution) -> bool:
    error = Problem.of(execution.error) if execution.error else None
    return judge(execution.recording.test, None, error).verdict == "rejected"


def _fields(value: Any) -> Iterator[str]:
    """The names of all the fields in a value, the shallowest first."""
    queue = deque([value])
    while queue:
        value = queue.popleft()
        if isinstance(value, dict):
            yield from value
            queue.extend(value.values())
        elif isinstance(value, list):
            queue.extend(value)
