"""A run's place in its conversation: what came before it, and the prompt of each of its model calls."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from cachetools import TTLCache
from pydantic import BaseModel, Field

from tinsmith.agent.events import Briefed, ModelFailed, ModelReplied, Recalled, UserSaid
from tinsmith.agent.history_files import HistoryFiles
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.prompt import brief, with_message
from tinsmith.agent.shortening import shorten
from tinsmith.agent.showing import attachments_shown
from tinsmith.agent.transcript import HISTORY, TYPES, Transcript
from tinsmith.errors import NotFound, TinsmithError
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.models import history
from tinsmith.runs.events import Event
from tinsmith.runs.holds import runs_in_conversation
from tinsmith.runs.kinds import Kind, RunInput
from tinsmith.runs.log import RunLog
from tinsmith.runs.run_store import RunStore
from tinsmith.runs.shapes import Note, Run
from tinsmith.store.tables.runs import runs
from tinsmith.tools.context import open_context

OVERFLOW_RETRIES = 5
_REMEMBERED_BYTES = 16 << 20
_REMEMBERED_SECONDS = 180
# Most conversations are short and never go on, and a short one is quickly read again.
_REMEMBERED_FROM_MESSAGES = 20


class ChatInput(RunInput, frozen=True):
    message: str
    continues: bool = False
    """Whether the conversation may have earlier runs."""
    history: list[dict[str, Any]] | None = None
    """The earlier messages, from a client that keeps them itself."""
    attached: tuple[str, ...] = ()
    """The paths of the files that came with the message."""


CHAT = Kind("chat", ChatInput, str)


class Prompt(BaseModel):
    model: str
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] = []
    answer_schema: dict[str, Any] | None = Field(None, description="What the answer had to match")


class TranscriptCache(TTLCache[str, Transcript]):
    """Long conversations, each by its last run, so that a message need not read every event again."""

    def __init__(self) -> None:
        super().__init__(_REMEMBERED_BYTES, _REMEMBERED_SECONDS, getsizeof=lambda kept: kept.held)


class Conversation:
    """A run's view of its conversation: the earlier runs' messages, and its own so far."""

    def __init__(self, home: Home, log: RunLog, earlier: Transcript) -> None:
        self._home = home
        self._log = log
        self._transcript = earlier
        self._added = 0

    @classmethod
    async def open(cls, home: Home, log: RunLog, given: ChatInput) -> "Conversation":
        """Wait for the run's turn, and record its message unless that has been done."""
        run = log.run
        if _continues(run):
            await home.runner.take_turn(log)
        conversation = cls(home, log, await _recall(home, run))
        if not log.of(UserSaid):
            await conversation._begin(given)
        return conversation

    @property
    def transcript(self) -> Transcript:
        self._transcript.add(*self._log.events[self._added :])
        self._added = len(self._log.events)
        return self._transcript

    @property
    def last_step(self) -> ModelReplied | None:
        """The agent's latest turn, unless the user has spoken since."""
        for event in reversed(self._log.events):
            if isinstance(event, UserSaid):
                break
            if isinstance(event, ModelReplied) and event.call is None:
                return event
        return None

    @property
    def mounts(self) -> dict[str, Files]:
        return {HISTORY: HistoryFiles(self.transcript)} if self.transcript.shortened else {}

    async def next_step(self, model_caller: ModelCaller) -> ModelReplied:
        """Ask the model for the agent's next turn.

        Sizes are estimates, so the model may refuse a prompt as too long. It then gets a shorter one.
        """
        await self._fit(model_caller)
        retries = OVERFLOW_RETRIES
        while True:
            try:
                return await model_caller.turn(self.transcript.messages, self.transcript.briefing.tools)
            except TinsmithError as error:
                if not (
                    error.code == "context_overflow"
                    and retries
                    and await self._fit(model_caller, refused=True)
                ):
                    raise
                retries -= 1

    def remember(self) -> None:
        run, transcript = self._log.run, self.transcript
        if not _recalls(run):
            return
        if len(transcript.entries) >= _REMEMBERED_FROM_MESSAGES and transcript.held <= _REMEMBERED_BYTES:
            self._home.remembered[run.id] = transcript

    async def _begin(self, given: ChatInput) -> None:
        """Record the briefing and the user's message.

        Nothing is awaited in between, so a crash keeps all or none.
        """
        log = self._log
        context = await open_context(self._home, log, "prompt", "")
        briefing, shown = await brief(context), await attachments_shown(context, given.attached)
        notes = await with_message(context, given.message, self.transcript)
        if not _same(briefing, self.transcript.briefing):
            log.record(briefing)
        if given.history is not None:
            log.record(Recalled(messages=given.history))
        log.record(UserSaid(text=given.message))
        for event in (*shown, *notes):
            log.record(event)

    async def _fit(self, model_caller: ModelCaller, *, refused: bool = False) -> bool:
        """Shorten the conversation if it does not fit the model's context, and say whether it was."""
        models, settings = self._home.models, await model_caller.settings()
        model = models.facts(models.names(settings)[0], settings)
        change = shorten(self.transcript, model.name, model.context, refused=refused)
        if change and await models.ask_context(model.name, settings):
            return await self._fit(model_caller, refused=refused)
        if change:
            self._log.record(change)
            message = (
                f"Part of the conversation did not fit the model's context, and became files in {HISTORY}/."
            )
            self._log.note(Note(code="context_shortened", message=message))
            if model.guess_warning:
                self._log.note(Note(code="unknown_context", message=model.guess_warning))
        return change is not None


def task_in(events: Iterable[Event]) -> str:
    """The message that the agent of a run was given, of whatever kind the run is. Empty if it had none."""
    return next((event.text for event in events if isinstance(event, UserSaid)), "")


async def prompt_of(run_store: RunStore, run: Run, seq: int) -> Prompt:
    """What the model call with this event number was sent."""
    events = await run_store.events(run.id)
    call = next((event for event in events if event.seq == seq), None)
    if not isinstance(call, ModelReplied | ModelFailed):
        hint = "The run's trace gives each model call's seq."
        raise NotFound("not_found", f"Event {seq} of run {run.id} is not a model call.", hint)
    if call.messages is not None:
        return Prompt(model=call.model, messages=call.messages, answer_schema=call.answer_schema)
    earlier = await run_store.events(_earlier_runs(run), types=TYPES) if _recalls(run) else []
    transcript = Transcript([*earlier, *(event for event in events if event.seq < seq)])
    without = call.reply.message.get(history.WITHOUT, ()) if isinstance(call, ModelReplied) else ()
    messages = history.prepare(transcript.messages, call.model, transcript.briefing.tools, without=without)
    return Prompt(model=call.model, messages=messages, tools=transcript.briefing.tools)


async def _recall(home: Home, run: Run) -> Transcript:
    if not _recalls(run):
        return Transcript()
    earlier = _earlier_runs(run)
    # The database says which run was last: another replica may have answered since.
    for last in await home.database.rows(earlier.order_by(runs.c.id.desc()).limit(1)):
        if remembered := home.remembered.pop(last.id, None):
            return remembered
    return Transcript(await home.run_store.events(earlier, types=TYPES))


def _continues(run: Run) -> bool:
    return bool(run.conversation) and CHAT.includes(run) and CHAT.input_of(run).continues


def _recalls(run: Run) -> bool:
    """Whether the earlier messages are read from earlier runs.

    A client that keeps the history sends it all.
    """
    return _continues(run) and CHAT.input_of(run).history is None


def _earlier_runs(run: Run) -> sa.Select[str]:
    return runs_in_conversation(run).where(runs.c.id < run.id)


def _same(one: Briefed, other: Briefed) -> bool:
    return (one.system, one.tools) == (other.system, other.tools)
