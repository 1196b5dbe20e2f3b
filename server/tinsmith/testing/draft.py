"""Testing a workspace for someone who asked: the agent's code, a command, or a request."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tinsmith.errors import Invalid
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.testing.gaps import untested_writes
from tinsmith.testing.registration import register
from tinsmith.testing.report import TestReport, TestResult
from tinsmith.testing.runner import run_tests
from tinsmith.tools.context import Context
from tinsmith.tools.library_pins import pin_imports

_ERROR_CHARS = 1500
_REHEARSED, _TAKEN = "rehearsed, not sent", "replayed from an earlier real write, not sent again"
_UNTESTED_WRITES = (
    "No test makes these writes, which were made here: {}. If a saved tool makes one, a release of it will "
    "ask a person each time. To cover it, add a test that expects what the real call returned when it wrote."
)


class TestOptions(RunInput, frozen=True, extra="forbid"):
    rerecord: bool | list[str] = Field(False, description="Record every test again, or those named")
    send_writes: bool = Field(False, description="The tests being recorded send their writes")


TEST = Kind("test", TestOptions, TestReport)


class _OptionsFromCode(BaseModel, extra="forbid"):
    rerecord: bool | list[str] | str = False


async def test_workspace(
    context: Context, *, rerecord: bool | Collection[str] = False, live_writes: bool = False
) -> TestReport:
    """Run every test, after recording again all or those named. A draft's tested tools enter the library."""
    if context.workspace.release:
        return await run_tests(context, mode="replay")
    await pin_imports(context)
    report = await run_tests(
        context,
        mode="rerecord" if rerecord else "record",
        rerecord_only=None if isinstance(rerecord, bool) else rerecord,
        live_writes=live_writes,
    )
    await register(context, report)
    report.untested_writes = await untested_writes(context, report)
    return report


async def test_from_code(context: Context, options: dict[str, Any]) -> dict[str, Any]:
    """`tinsmith.test()`. It never sends a write, and its answer is short, for a model to read."""
    try:
        rerecord = _OptionsFromCode.model_validate(options).rerecord
    except ValidationError:
        hint = 'Call tinsmith.test(), or pass { rerecord: true } or { rerecord: "a test\'s name" }.'
        raise Invalid("bad_arguments", "tinsmith.test() does not take these options.", hint) from None
    nested = replace(context, depth=context.depth + 1)
    report = await test_workspace(nested, rerecord=[rerecord] if isinstance(rerecord, str) else rerecord)
    if report.untested_writes:
        context.call.note("untested_writes", _UNTESTED_WRITES.format(", ".join(report.untested_writes)))
    listed = [tool.name for tool in report.tools if tool.tested and not tool.not_in_library]
    return {
        "passed": report.passed,
        "failed": report.failed,
        "tests": [_gist(test) for test in sorted(report.tests, key=lambda test: test.ok)],
        "tools": [
            tool.model_dump(include={"name", "tested", "reason", "not_in_library"}, exclude_none=True)
            for tool in report.tools
        ],
        "in_library": [] if context.workspace.layers else listed,
    }


def _gist(test: TestResult) -> dict[str, Any]:
    """What a model is shown of one test's result."""
    gist = test.model_dump(include={"name", "ok", "logs"}, exclude_defaults=True)
    if test.error:
        gist["error"] = test.error.model_dump(exclude={"stack"}, exclude_none=True)
        gist["error"]["message"] = test.error.message[:_ERROR_CHARS]
    if test.writes:
        gist["writes"] = [f"{use.rule} ({_REHEARSED if use.rehearsed else _TAKEN})" for use in test.writes]
    return gist
