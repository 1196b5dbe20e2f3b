"""Making a test of a call that a snippet made. All its answers come from the tape, so nothing is sent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tinsmith.egress.exchange import from_answer
from tinsmith.errors import TinsmithError
from tinsmith.runs.deliveries import order_on
from tinsmith.runs.runner import Stopped
from tinsmith.runs.tape import Slot
from tinsmith.saving.formatting import formatted
from tinsmith.saving.tests_file import TestsFile, name_for
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.masking import masked
from tinsmith.testing.private import without_private
from tinsmith.testing.recorder import replayable
from tinsmith.testing.recordings import CallOrigin, RecordedAnswer, RecordedCall, RecordedRequest, Recording
from tinsmith.testing.suite import Suite
from tinsmith.tools.access import TESTS_FILE
from tinsmith.tools.context import Context
from tinsmith_sandbox import WatchedCall

_DIFFERS = (
    "On the same answers, the saved function returns something else. "
    "It may rest on a variable that the rest of the code had changed."
)
_NEEDS_PRIVATE = (
    "It fails once private data is masked. The user can allow that data with `unmask` in the settings."
)


@dataclass(frozen=True)
class SavedTest:
    """A test that was made of a real call: its code and its recording."""

    tool: str
    code: str
    recording: Recording

    @property
    def name(self) -> str:
        return self.recording.test

    @property
    def rules(self) -> set[str]:
        return {request.rule for request in self.recording.requests}


def recording_from(context: Context, call: WatchedCall, clock: float, seed: str) -> Recording:
    """A recording of all that the snippet heard once the call had begun.

    `clock` and `seed` are the snippet's.
    """
    slots = context.call.tape.slots
    heard = sorted(
        (slot for slot in slots if _number(slot, call, seed) > 0), key=lambda s: _number(s, call, seed)
    )
    recorded = _recorded(call.name, heard)
    recorded.origin = CallOrigin(run=context.run.id, clock=clock + call.elapsed / 1000, seed=call.seed)
    recorded.order = [(name, at - call.elapsed) for name, at in order_on(slots, seed) if at >= call.elapsed]
    recording = Recording.blank(call.name, clock, dict(context.home.gate.env(context.scope())))
    return recording.model_copy(update={"calls": [recorded]})


async def test_of(
    suite: Suite,
    file: TestsFile,
    call: WatchedCall,
    heard: Recording,
    is_free: Callable[[str, Recording], bool],
) -> SavedTest:
    """Make a test of a call. Raises, with the reason, unless the saved tool does again what the call did."""
    context = suite.context
    real = await _replay(suite, call.name, call.arguments, heard)
    if call.value != real.calls[1].value:
        raise TinsmithError("not_replayable", _DIFFERS)
    used = _recorded(call.name, real.calls[1].tape.heard)
    used.origin, used.order = heard.calls[0].origin, heard.calls[0].order
    recording, arguments = await _masked(suite, heard.model_copy(update={"calls": [used]}), call.arguments)
    if recording.calls != [used] or arguments != call.arguments:
        real = await _replay(suite, call.name, arguments, recording)
    read = await asyncio.to_thread(recording.keeping, real.reads)
    unmask = context.workspace.settings.unmask
    hidden = await asyncio.to_thread(without_private, read, unmask, suite.code, arguments)
    if hidden != (read, arguments):
        recording, arguments = hidden
        try:
            real = await _replay(suite, call.name, arguments, recording)
        except Stopped:
            raise
        except TinsmithError as error:
            raise TinsmithError("not_replayable", f"{_NEEDS_PRIVATE} {error.message}") from None
    name = name_for(call.name, arguments)
    while not is_free(name, recording):
        name += " again"
    recording.test = name
    expected = _scrubbed(context, real.calls[1].value)
    passed = await _replay(suite, call.name, arguments, recording, expected)
    kept = await replayable(passed.suite, passed)
    if kept.error:
        raise kept.error
    code = await formatted(file.test(name, call.name, arguments, expected))
    return SavedTest(call.name, code.strip(), kept.recording)


async def _replay(
    suite: Suite, tool: str, arguments: list[Any], recording: Recording, expected: Any = None
) -> TestExecution:
    """Run one call as a test, in a test file that holds nothing else. Raises if it fails."""
    alone = TestsFile("")
    code = alone.edited({tool: alone.test(tool, tool, arguments, expected)})
    execution = await TestExecution(
        replace(suite, sources=suite.sources | {TESTS_FILE: code}), 0, recording
    ).run()
    suite.sources.update({path: text for path, text in execution.suite.sources.items() if path != TESTS_FILE})
    if execution.error:
        raise execution.error
    return execution


async def _masked(suite: Suite, recording: Recording, arguments: list[Any]) -> tuple[Recording, list[Any]]:
    """Mask a recording and a call's arguments together, so that a value gets the same stand-in in both."""
    arguments = _scrubbed(suite.context, arguments)
    if not (fields := suite.context.workspace.settings.mask):
        return recording, arguments
    recording = recording.model_copy(deep=True)
    recording.calls[0].llm.append(RecordedAnswer(prompt="", answer=arguments))
    recording = await asyncio.to_thread(masked, recording, fields, suite.code)
    return recording, recording.calls[0].llm.pop().answer


def _scrubbed(context: Context, value: Any) -> Any:
    gate, scope = context.home.gate, context.scope()
    return (gate.scrubber(scope) | gate.issued(scope).sent_scrubber).scrub_data(value)


def _number(slot: Slot, call: WatchedCall, seed: str) -> int:
    """Which of the snippet's requests of its kind the slot answers, counting from the call's start."""
    job, _, request = (slot.place or "").partition(" ")
    kind, _, number = request.partition(" ")
    return int(number) - call.requests_before.get(kind, 0) if job == seed else 0


def _recorded(tool: str, slots: list[Slot]) -> RecordedCall:
    exchanges = [each for slot in slots if (each := from_answer(slot.answer)) and not each.streamed]
    answers = [RecordedAnswer.of(slot.answer) for slot in slots if slot.is_model_answer]
    return RecordedCall(
        tool=tool,
        requests=[RecordedRequest.of(each, exact=True) for each in exchanges],
        llm=answers,
    )
