"""A run's model calls. Every one is checked against the budget first, and recorded after."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import orjson

from tinsmith.agent.budget import Budget, Guess, reached
from tinsmith.agent.events import ModelFailed, ModelReplied
from tinsmith.errors import TinsmithError
from tinsmith.home import Home
from tinsmith.models import Reply, history
from tinsmith.models.structured import ask
from tinsmith.people.limits import require_funds, require_prices, spend
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Note, Problem
from tinsmith.tools.context import workspace_of
from tinsmith.workspace.settings import Settings

Json = dict[str, Any]
QUESTIONS_AT_ONCE = 16
_CUT_SHORT = Problem(code="cancelled", message="The call was ended before the model had answered.")


class ModelCaller:
    """Makes a run's model calls. Create one each time the run is driven, since its clock starts then."""

    def __init__(self, home: Home, log: RunLog) -> None:
        self._home = home
        self._log = log
        self._budget = Budget(log)
        self._under_way: dict[asyncio.Event, Guess] = {}

    async def turn(self, messages: list[Json], tools: list[Json]) -> ModelReplied:
        """The agent's own next step, streamed to those who watch."""
        return await self._call(messages, {}, tools=tools, on_text=self._log.say)

    async def ask(self, prompt: str, schema: Json | None = None, *, call: str) -> Any:
        """One question, outside the conversation: text, or JSON that fits the schema."""

        async def reply(messages: list[Json]) -> Reply:
            question = {"call": call, "messages": messages, "answer_schema": schema}
            async with self._affordable(messages):
                return (await self._call(messages, question, schema=schema)).reply

        async with self._at_once:
            return await ask(reply, prompt, schema)

    async def llm(self, call: Call, prompt: str, schema: Json | None) -> Any:
        """Answer `llm()` for sandboxed code.

        The end of the budget halts the call, so the code cannot catch it.
        """
        try:
            return await self.ask(prompt, schema, call=call.id)
        except Stopped as ceiling:
            raise Halted(ceiling) from None

    @asynccontextmanager
    async def in_time(self, settings: Settings | None = None) -> AsyncIterator[None]:
        """Cut the work short when the run's time is up. A write under way is still seen to its end."""
        ceiling = (settings or await self.settings()).limits.run_seconds
        left = ceiling - self._budget.clock
        if left <= 0:
            raise reached("time_limit", "run_seconds", ceiling)
        try:
            async with asyncio.timeout(left) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise reached("time_limit", "run_seconds", ceiling) from None

    async def settings(self) -> Settings:
        return (await workspace_of(self._home, self._log.run)).settings

    @cached_property
    def _at_once(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(QUESTIONS_AT_ONCE)

    @asynccontextmanager
    async def _affordable(self, messages: list[Json]) -> AsyncIterator[None]:
        """Hold a question back while those that are under way could use up the budget."""
        models, settings = self._home.models, await self.settings()
        while self._under_way and self._budget.could_run_out(settings.limits, self._under_way.values()):
            await next(iter(self._under_way)).wait()
        price, ended = models.price(models.names(settings)[0], settings), asyncio.Event()
        self._under_way[ended] = Guess.of(len(orjson.dumps(messages)), price)
        try:
            yield
        finally:
            del self._under_way[ended]
            ended.set()

    async def _call(self, messages: list[Json], question: Json, **options: Any) -> ModelReplied:
        home, log, settings = self._home, self._log, await self.settings()
        names = home.models.names(settings)
        await require_funds(home, log.run.caller, names, settings)
        if "cost" in home.workspaces.settings(log.run.workspace).limits.model_fields_set:
            require_prices(home, names, settings, "limits.cost")
        self._budget.require(settings.limits, turn=not question)
        async with self._step(names[0], question) as listeners, self.in_time(settings):
            reply = await home.models.reply(names, messages, settings=settings, **listeners, **options)
        self._budget.spend(reply)
        log.note(*_notes_on(reply))
        log.save()
        event = log.record(ModelReplied(reply=reply, clock=self._budget.clock, **question))
        await spend(home, log.run.caller, reply.cost)
        return event

    @asynccontextmanager
    async def _step(self, model: str, question: Json) -> AsyncIterator[Json]:
        """Count a step before the call, so that concurrent calls cannot share the last one.

        A failure gives the step back, and is recorded.
        """
        usage, began = self._log.run.usage, time.monotonic()
        waits: list[float] = []
        broken_off: list[Reply] = []
        usage.steps += 1
        try:
            yield {"on_throttled": waits.append, "on_cancelled": broken_off.append}
        except (TinsmithError, asyncio.CancelledError) as error:
            usage.steps -= 1
            problem = Problem.of(error) if isinstance(error, TinsmithError) else _CUT_SHORT
            used: Json = {"seconds": time.monotonic() - began, "throttled_seconds": sum(waits)}
            for part in broken_off:  # the provider bills for it all the same
                self._budget.spend(part)
                used |= {"tokens": part.input_tokens + part.output_tokens, "cost": part.cost}
            said = "" if question else "".join(self._log.draft)
            self._log.record(
                ModelFailed(
                    model=model, error=problem, said=said, clock=self._budget.clock, **used, **question
                )
            )
            await spend(self._home, self._log.run.caller, used.get("cost"))
            raise
        finally:
            usage.throttled_seconds += sum(waits)


def _notes_on(reply: Reply) -> Iterator[Note]:
    if reply.refused_calls:
        calls = ", ".join(reply.refused_calls)
        message = f"{reply.model} ended its turn with a refusal, so its calls were not made: {calls}."
        yield Note(code="refusal", message=message)
    if "media" in reply.message.get(history.WITHOUT, ()):
        message = f"{reply.model} refused an image or PDF, so it answered without those shown so far."
        yield Note(code="not_shown", message=message)
