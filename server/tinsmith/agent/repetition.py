"""Noticing that the agent is going round in circles. It is warned once, and then stopped."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from tinsmith.agent.events import FilesChanged, LoopDetected, ModelReplied, Pattern, Reminded
from tinsmith.agent.prompt import prompt_text
from tinsmith.agent.transcript import as_text
from tinsmith.runs.events import Event, Requested, ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Result
from tinsmith.tools.primitives import PRIMITIVES, changes_files

REPEATS = 3
STALE_STEPS = 5
STALE_STEPS_AFTER_WARNING = 3
_THROTTLED = ("busy", "model_throttled")
_NO_WRITE = ("read", "refused", "asked", "denied")
_READING = ("cat", "grep", "execute_code")
_PATH = re.compile(r"(?<![\w./-])[\w./-]+\.[a-z]{1,6}(?=\\?[\"'`])")


@dataclass
class _SeenCall:
    id: str
    name: str
    arguments: str
    result: Result | None = None
    requests: list[Requested] = field(default_factory=list)
    wrote_files: bool = False
    questions: list[bytes] = field(default_factory=list)

    @property
    def throttled(self) -> bool:
        error = self.result and self.result.error
        return bool(error and error.code in _THROTTLED) or any(sent.status == 429 for sent in self.requests)

    @property
    def changed_something(self) -> bool:
        sent = any(each.decision not in _NO_WRITE and (each.status or 0) < 400 for each in self.requests)
        return sent or self.wrote_files or (changes_files(self.name) and bool(self.result and self.result.ok))

    def inputs(self, saved: Collection[str]) -> Iterator[Hashable]:
        """What the call looked into: URLs, prompts and files.

        A new one is progress, even with an old answer.
        """
        for sent in self.requests:
            if 0 < (sent.status or 0) < 400:
                # A search that is posted has its cursor in the body, which events leave out.
                yield sent.url, sent.method == "POST" and self.arguments
        yield from self.questions
        if self.name in _READING:
            yield from _PATH.findall(self.arguments)
        is_code = self.name == "execute_code"
        if self.name not in PRIMITIVES or (is_code and any(f"{name}(" in self.arguments for name in saved)):
            yield self.name, self.arguments


class Repetition:
    """Watches a run's tool calls for repeats, and for steps that make no progress.

    Progress is a result, an input or a change that the run has not had before. Repeats count only since the
    last progress, so paging, or testing again after an edit, is no loop.
    """

    def __init__(self, log: RunLog, saved_tools: Callable[[], Awaitable[Collection[str]]]) -> None:
        self._log = log
        self._saved_tools = saved_tools
        self._saved: Collection[str] = ()
        self._read = 0
        self._step: dict[str, _SeenCall] = {}
        self._seen: set[int] = set()
        self._repeats: defaultdict[tuple[Pattern, int], list[_SeenCall]] = defaultdict(list)
        self._stale: list[list[_SeenCall]] = []
        self._stale_allowed = STALE_STEPS
        self._warned = False

    async def review(self) -> None:
        """Warn or stop the agent if it is in a loop. Call it after each step's tools have answered."""
        if self._stale or (self._log.resumed and not self._read):
            self._saved = await self._saved_tools()
        for event in self._log.events[self._read :]:
            self._follow(event)
        self._read = len(self._log.events)
        if loop := self._close_step():
            self._log.record(loop)
            if not loop.stopped:
                self._log.record(Reminded(code="loop", text=f"{loop.message} {prompt_text('loop').strip()}"))
        if isinstance(last := self._log.events[-1], LoopDetected) and last.stopped:
            hint = "The agent was warned, and went on. Its trace shows the calls; say what to try instead."
            raise Stopped("loop_detected", last.message, hint, pattern=last.pattern)

    def _follow(self, event: Event) -> None:
        match event:
            case ModelReplied(call=None):
                self._close_step()
                calls = enumerate(event.reply.tool_calls)
                each = (
                    _SeenCall(event.call_id(n), call.name, _canonical(call.arguments)) for n, call in calls
                )
                self._step = {call.id: call for call in each}
            case ModelReplied(call=str(asker)) if asker in self._step:
                self._step[asker].questions.append(orjson.dumps(event.messages))
            case ToolReturned() if event.call in self._step:
                self._step[event.call].result = event.result
            case Requested() if event.call in self._step:
                self._step[event.call].requests.append(event)
            case FilesChanged() if event.call in self._step:
                self._step[event.call].wrote_files = True
            case LoopDetected():
                self._close_step()
                self._warned = True
                if self._stale:
                    self._stale_allowed = len(self._stale) + STALE_STEPS_AFTER_WARNING

    def _close_step(self) -> LoopDetected | None:
        calls = [call for call in self._step.values() if not call.throttled]
        self._step = {}
        results = [(call, call.result) for call in calls if call.result]
        if not results:
            return None
        novelty = [self._novelty(call, result) for call, result in results]
        if "progress" in novelty:
            self._repeats.clear()
        if any(novelty):
            self._stale, self._stale_allowed = [], STALE_STEPS
        else:
            self._stale.append(calls)
        # Calls that are made together could not learn from each other, so they count once.
        distinct = {_sameness(call, result): call for call, result in results}
        for key, call in distinct.items():
            self._repeats[key].append(call)
        return self._pattern(distinct)

    def _pattern(self, latest: Iterable[tuple[Pattern, int]]) -> LoopDetected | None:
        for key in latest:
            if len(same := self._repeats[key]) >= REPEATS:
                return self._found(key[0], _describe(same), same)
        if len(self._stale) >= self._stale_allowed:
            message = f"The last {len(self._stale)} steps found nothing new and changed nothing."
            return self._found("nothing_new", message, [call for step in self._stale for call in step])
        return None

    def _novelty(self, call: _SeenCall, result: Result) -> str | None:
        """What a call brought: "progress", "news" or None.

        A new error is only news, since two errors that take turns are still a loop.
        """
        changed = self._is_new([(call.name, call.arguments)] if call.changed_something else [])
        reached = self._is_new(call.inputs(self._saved))
        told = self._is_new([result.error.message if result.error else as_text(result)])
        if changed or (result.ok and (reached or told)):
            return "progress"
        return "news" if told or reached else None

    def _is_new(self, facts: Iterable[Hashable]) -> bool:
        known = len(self._seen)
        self._seen.update(map(hash, facts))
        return len(self._seen) > known

    def _found(self, pattern: Pattern, message: str, calls: list[_SeenCall]) -> LoopDetected:
        ids = [call.id for call in calls]
        return LoopDetected(pattern=pattern, message=message, calls=ids, stopped=self._warned)


def _sameness(call: _SeenCall, result: Result) -> tuple[Pattern, int]:
    if result.error:
        return "repeated_error", hash((result.error.code, result.error.message))
    return "repeated_call", hash((call.name, call.arguments, as_text(result)))


def _describe(same: list[_SeenCall]) -> str:
    last = same[-1]
    if last.result and last.result.error:
        return f"The same error came {len(same)} times: {last.result.error.message[:200]}"
    return f"{last.name} was called {len(same)} times with the same arguments, and gave the same result."


def _canonical(arguments: str) -> str:
    with suppress(ValueError, TypeError):
        return orjson.dumps(orjson.loads(arguments), option=orjson.OPT_SORT_KEYS).decode()
    return arguments
