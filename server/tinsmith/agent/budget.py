"""What a run has spent, against its ceilings. It comes from the events, so it outlasts a wait or a crash."""

import time
from collections.abc import Collection
from typing import NamedTuple

from tinsmith.agent.events import ModelCalled, ModelFailed, ModelReplied
from tinsmith.models import Reply
from tinsmith.models.catalog import Price
from tinsmith.runs.events import ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Note
from tinsmith.workspace.settings import Limits

DEFAULT_CALLS = 2000
"""The ceiling on all of a run's model calls, unless `steps` is set. That one's default counts only turns."""
_BYTES_A_TOKEN = 3
_ANSWER_TOKENS = 1000


class Guess(NamedTuple):
    """What a model call may spend. The truth is known only once it ends."""

    tokens: int
    cost: float

    @classmethod
    def of(cls, prompt_bytes: int, price: Price | None) -> "Guess":
        prompt = prompt_bytes // _BYTES_A_TOKEN
        return cls(prompt + _ANSWER_TOKENS, price.cost(prompt, _ANSWER_TOKENS) if price else 0.0)

    def at_least(self, reply: Reply) -> "Guess":
        tokens = reply.tokens
        return Guess(max(self.tokens, tokens), max(self.cost, reply.cost or 0))


class Budget:
    """What one run has spent, in steps, tokens, dollars and time."""

    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._began = time.monotonic() - _seconds_used(log)
        self._turns = self._failed_questions = self._counted = 0
        self._priced = 0.0
        self._largest = Guess(0, 0.0)

    @property
    def clock(self) -> float:
        """Seconds of work. A budget is made anew after every wait, which is how waits are left out."""
        return time.monotonic() - self._began

    def require(self, limits: Limits, *, turn: bool) -> None:
        """Stop the run unless it can afford one more model call."""
        self._count()
        usage, steps_set = self._log.run.usage, "steps" in limits.model_fields_set
        calls = usage.steps + self._failed_questions
        for code, name, spent, ceiling in (
            ("step_limit", "steps", calls, limits.steps if steps_set else DEFAULT_CALLS),
            ("step_limit", "steps", self._turns if turn else 0, limits.steps),
            ("token_limit", "tokens", usage.tokens, limits.tokens),
            ("cost_limit", "cost", self._priced, limits.cost),
            ("time_limit", "run_seconds", self.clock, limits.run_seconds),
        ):
            if spent >= ceiling:
                raise reached(code, name, ceiling)

    def could_run_out(self, limits: Limits, under_way: Collection[Guess]) -> bool:
        """Whether these questions may use up what is left, if each is as large as any that was answered."""
        self._count()
        tokens = sum(max(guess.tokens, self._largest.tokens) for guess in under_way)
        cost = sum(max(guess.cost, self._largest.cost) for guess in under_way)
        return self._log.run.usage.tokens + tokens >= limits.tokens or self._priced + cost >= limits.cost

    def spend(self, reply: Reply) -> None:
        usage = self._log.run.usage
        usage.tokens += reply.tokens
        usage.cost = None if usage.cost is None or reply.cost is None else usage.cost + reply.cost
        if reply.cost is None:
            message = (
                f"{reply.model} has no known price, so a run is limited by its tokens and not by its cost. "
                f'Set input_price and output_price under [models."{reply.model}"] in tinsmith.toml.'
            )
            self._log.note(Note(code="unknown_price", message=message))

    def _count(self) -> None:
        for event in self._log.events[self._counted :]:
            if isinstance(event, ModelReplied):
                self._turns += event.call is None
                self._priced += event.reply.cost or 0
                if event.call is not None:
                    self._largest = self._largest.at_least(event.reply)
            elif isinstance(event, ModelFailed):
                self._priced += event.cost or 0
                # Otherwise code that catches a model's errors could ask without end.
                if event.call is not None:
                    self._failed_questions += event.error.code not in ("model_throttled", "cancelled")
        self._counted = len(self._log.events)


def reached(code: str, name: str, ceiling: float) -> Stopped:
    hint = f"Raise limits.{name} in tinsmith.toml. In a conversation, another message goes on from here."
    return Stopped(code, f"The run reached its ceiling on {name}: {ceiling:,.12g}.", hint)


def _seconds_used(log: RunLog) -> float:
    """The clock at the last model call, and the longest tool call since."""
    tools = 0.0
    for event in reversed(log.events):
        if isinstance(event, ModelCalled):
            return event.clock + tools
        if isinstance(event, ToolReturned):
            tools = max(tools, event.seconds)
    return tools
