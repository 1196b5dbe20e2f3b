"""Running a snippet, saving its exported functions, and testing them with the calls that it made."""

import asyncio
from typing import Any

from tinsmith.egress.allowances import counted_as_reads
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.library.statements import Script
from tinsmith.runs.runner import Stopped
from tinsmith.saving.editing import edit_file, text_in, with_tools_file
from tinsmith.saving.merging import merged
from tinsmith.saving.saved_tests import SavedTests
from tinsmith.saving.snippet import Savable, read_snippet
from tinsmith.testing import TestReport, ToolEvidence, run_tests
from tinsmith.testing.code_writes import mentions_by_tool
from tinsmith.testing.registration import register
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.execute import SnippetResult, run_in_draft
from tinsmith.tools.finding import signature
from tinsmith.tools.own import check_module
from tinsmith.workspace.release import Tool

_REASON_CHARS = 400
_NOTHING = "Nothing was saved, since the code exports no function. Write `export async function name({ … })`."
_WHAT_IS_TESTED = "Its test replays this call offline, and expects the same result."
_NOT_CALLED = "The code did not call it, or it threw."
_POSITIONAL = "It has no `parameters`, so clients cannot call it: let it take one object, as `{ a, b }`."


async def run_and_save(context: Context, code: str) -> Any:
    """Run a snippet, save its functions, and give its value.

    Once it has run, a failure to save is only a note, since it may have sent writes.
    """
    if context.look_ahead:
        return (await run_in_draft(context, code, watched=True)).value
    savable = await read_snippet(context, code)
    if savable.script.tools and not context.call.tape.effects_ahead:
        merged(text_in(context, TOOLS_FILE), await savable.as_module())
    ran = await run_in_draft(context, code, watched=True)
    await context.call.settle()
    if not savable.script.tools:
        context.call.note("not_saved", _NOTHING)
    elif not context.call.tape.effects_ahead:  # else the call ends as diverged
        async with context.home.lock("save", context.workspace.id, *context.workspace.layers):
            await _save(context, savable, ran)
    return ran.value


async def _save(context: Context, savable: Savable, ran: SnippetResult) -> None:
    names, call = savable.script.tools, context.call
    before = text_in(context, TOOLS_FILE)

    async def with_tools(text: str) -> str:
        new = merged(text, await savable.as_module(ran.calls))
        await _require_loading(context, new)
        return new

    tests, failure = SavedTests(context, names), ("not_saved", "The code ran, but nothing was saved.")
    try:
        await edit_file(context, TOOLS_FILE, with_tools)
        failure = "saved_untested", f"Saved, untested: {', '.join(names)}."
        await tests.add(ran)
        report = await tests.replay_all()
        await register(context, report)
        broken = await _broken(context, report, names, before)
        unmade = await _unmade_writes(context, report, names)
    except Stopped:
        raise
    except TinsmithError as error:
        call.note(failure[0], f"{failure[1]} {error.message[:_REASON_CHARS]} {error.hint or ''}".strip())
        return
    for evidence in report.tools:
        if evidence.name in names:
            call.note(
                *_verdict(report.contracts[evidence.name], evidence, tests, unmade.get(evidence.name, []))
            )
    if tests.outdated:
        call.note("tests_removed", f"True only of the earlier version: {', '.join(tests.outdated)}.")
    for name, why in broken.items():
        call.note("broke_tool", f"This broke {name}: {why}")
    if callers := _untested_callers(report, names, before):
        call.note("may_break", f"These use what was replaced, and have no test: {', '.join(callers)}.")


async def _unmade_writes(context: Context, report: TestReport, names: list[str]) -> dict[str, list[str]]:
    """For each of these tools that is tested, the writes in its code that no test makes."""
    made = {tool.name: tool.requests for tool in report.tools if tool.tested and tool.name in names}
    mentions = await asyncio.to_thread(mentions_by_tool, report.sources, made)
    catalog = await context.catalog()
    reads = counted_as_reads(context.home.gate.policy(context.workspace.settings))
    return {name: mentions[name].unmade_writes(catalog, made[name], reads) for name in made}


def _verdict(tool: Tool, evidence: ToolEvidence, tests: SavedTests, unmade: list[str]) -> tuple[str, str]:
    """The code and message of a saved tool's note."""
    failure = "" if any(test.tool == tool.name for test in tests.added) else tests.failures.get(tool.name)
    reasons = [f"This call could not be replayed as a test: {failure[:_REASON_CHARS]}"] if failure else []
    if not (evidence.tested or failure):
        reasons.append(evidence.reason if evidence.tests and evidence.reason else _NOT_CALLED)
    if "properties" not in tool.parameters:
        reasons.append(_POSITIONAL)
    code, start = ("saved", "Saved and tested") if evidence.tested else ("saved_untested", "Saved, untested")
    if unmade:
        code, start = "saved_partly_tested", "Saved, partly tested"
        reasons.append(
            f"No call came to its {', '.join(unmade)}. Tell the user, and send no write to test it."
        )
    if code == "saved" and any(test.tool == tool.name for test in tests.added):
        reasons.insert(0, _WHAT_IS_TESTED)
    return code, " ".join([f"{start}: {signature(tool)}.", *reasons])


def _untested_callers(report: TestReport, names: list[str], before: str) -> list[str]:
    old = Script(before)
    untested = (tool.name for tool in report.tools if not tool.tests and tool.name not in names)
    return [name for name in untested if old.needed_by([name]) & set(names)]


async def _require_loading(context: Context, tools: str) -> None:
    """Raise unless this text loads as `tools.js`. It is tried on a layer, so the saved tools stay usable."""
    async with with_tools_file(context, tools) as trying:
        try:
            await check_module(trying, TOOLS_FILE)
        except TinsmithError as error:
            raise Invalid(
                "cannot_save", f"{TOOLS_FILE} would not load: {error.message}", error.hint
            ) from None


async def _broken(context: Context, report: TestReport, names: list[str], before: str) -> dict[str, str]:
    """The other tools that have a test which passed before, and fails now."""
    failed = [test for test in report.tests if not test.ok and set(test.tools) - set(names)]
    if not failed:
        return {}
    async with with_tools_file(context, before) as earlier:
        passed = {test.name for test in (await run_tests(earlier, mode="replay")).tests if test.ok}
    return {
        tool: f"its test {test.name!r} fails. {test.error.message[:_REASON_CHARS]}"
        for test in failed
        if test.error and test.name in passed
        for tool in test.tools
        if tool not in names
    }
