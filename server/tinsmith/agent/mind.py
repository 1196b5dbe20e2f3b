"""A run's model calls. Every one is checked against the budget first, and recorded after."""

from typing import Any

from tinsmith.agent.events import ModelReplied
from tinsmith.home import Home
from tinsmith.models import Reply
from tinsmith.models.structured import ask
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Stopped
from tinsmith.runs.shapes import Note
from tinsmith.tools.context import workspace_of
from tinsmith.workspace.settings import Limits


class Mind:
    def __init__(self, home: Home, log: RunLog) -> None:
        self._home = home
        self._log = log

    async def turn(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> ModelReplied:
        """The agent's own next step, streamed to those who watch."""
        return self._record(
            ModelReplied(reply=await self._reply(messages, tools=tools, on_text=self._log.say))
        )

    async def ask(self, prompt: str, schema: dict[str, Any] | None = None, *, call: str) -> Any:
        """One question, outside the conversation: text, or JSON that fits the schema."""

        async def reply(messages: list[dict[str, Any]]) -> Reply:
            answer = await self._reply(messages, schema=schema)
            return self._record(ModelReplied(reply=answer, call=call, messages=list(messages))).reply

        return await ask(reply, prompt, schema)

    async def llm(self, call: Call, prompt: str, schema: dict[str, Any] | None) -> Any:
        """`llm()` in the sandbox, where code must not be able to catch the end of the budget."""
        try:
            return await self.ask(prompt, schema, call=call.id)
        except Stopped as ceiling:
            raise Halted(ceiling) from None

    async def _reply(self, messages: list[dict[str, Any]], **options: Any) -> Reply:
        settings = (await workspace_of(self._home, self._log.run)).settings
        names = self._home.models.names(settings)
        self._require_budget(settings.limits)
        # Counted first, so that concurrent calls cannot all take the last step.
        self._log.run.usage.steps += 1
        return await self._home.models.reply(names, messages, settings=settings, **options)

    def _require_budget(self, limits: Limits) -> None:
        usage = self._log.run.usage
        for code, name, spent in (
            ("step_limit", "steps", usage.steps),
            ("token_limit", "tokens", usage.tokens),
            ("cost_limit", "cost", usage.cost or 0),
        ):
            if spent >= (ceiling := getattr(limits, name)):
                hint = f"Raise limits.{name} in tinsmith.toml, or send another message to go on."
                raise Stopped(code, f"The run reached its ceiling on {name}: {ceiling:,}.", hint)

    def _record(self, event: ModelReplied) -> ModelReplied:
        usage, reply = self._log.run.usage, event.reply
        usage.tokens += reply.input_tokens + reply.output_tokens
        usage.throttled_seconds += reply.throttled_seconds
        usage.cost = None if usage.cost is None or reply.cost is None else usage.cost + reply.cost
        if reply.cost is None:
            self._log.note(
                Note(code="unknown_price", message=f"{reply.model} has no known price. See docs/models.md.")
            )
        self._log.save()
        return self._log.record(event)
