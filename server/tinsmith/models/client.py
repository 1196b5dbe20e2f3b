"""`Models`: one reply from the first model in a chain that can give one."""

import asyncio
import logging
import random
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tinsmith.errors import Invalid
from tinsmith.models import failures, history, via_litellm
from tinsmith.models.assembler import Assembler
from tinsmith.models.catalog import ModelFacts, Price
from tinsmith.models.failures import Failure
from tinsmith.models.shapes import Extra, Json, ModelRequest, Provider, Reply
from tinsmith.models.watcher import TextRelay
from tinsmith.net.pacing import Pacer, Paused
from tinsmith.workspace.settings import Settings

if TYPE_CHECKING:
    from tinsmith.models.direct import DirectProvider

log = logging.getLogger(__name__)
# Their newer models take tools only on the Responses API, which LiteLLM speaks.
_OPENAIS_OWN = re.compile(
    r"https?://([\w.-]+\.)?(openai\.com|(openai|ai|cognitiveservices)\.azure\.(com|us))(?![\w.-])", re.I
)


@dataclass(frozen=True)
class Patience:
    """How long to wait for a model, in seconds."""

    quiet: float = 300  # without a byte from the model
    reply: float = 1800  # for one whole attempt
    backoff: float = 0.5  # before the first retry; doubled for each further one
    waiting: float = 300  # between attempts, in all, for the last model in a chain
    waiting_with_fallback: float = 10


@dataclass
class _ReplyAttempts:
    """What one `reply` carries from attempt to attempt and from model to model."""

    messages: list[Json]
    settings: Settings
    watcher: TextRelay | None
    on_throttled: Callable[[float], None] | None
    on_cancelled: Callable[[Reply], None] | None
    attempts: int = 0
    throttled_seconds: float = 0.0

    async def throttle(self, wait: Awaitable[float]) -> None:
        """Count a wait that gives its own length, also when it is cancelled."""
        began, seconds = time.monotonic(), None
        try:
            seconds = await wait
        finally:
            seconds = time.monotonic() - began if seconds is None else seconds
            self.throttled_seconds += seconds
            if self.on_throttled:
                self.on_throttled(seconds)


class Models:
    def __init__(
        self, environ: Mapping[str, str], pacer: Pacer | None = None, patience: Patience | None = None
    ) -> None:
        self._environ = environ
        self._patience = patience or Patience()
        self._pacer = pacer or Pacer()
        self._reported: dict[str, str] = {}
        """What each model last called itself."""
        self._contexts: dict[str, int] = {}
        """The sizes that an OpenAI-compatible server gave for its models."""
        self._on_responses_api: set[str] = set()
        self._direct: DirectProvider | None = None
        self._litellm: Provider | None = None
        self._opening = asyncio.Lock()

    def names(self, settings: Settings) -> list[str]:
        """The model and its fallbacks, in order."""
        listed = settings.model or self._environ.get("TINSMITH_MODEL", "").split(",")
        if names := [name.strip() for name in listed if name.strip()]:
            return names
        raise _no_model()

    def facts(self, name: str, settings: Settings) -> ModelFacts:
        return ModelFacts.of(name, settings, self._reported.get(name, ""), self._contexts.get(name))

    async def ask_context(self, name: str, settings: Settings) -> bool:
        """Ask the model's server for a context size that would otherwise be a guess. True if it gave one."""
        if self.facts(name, settings).known_context or not self.is_direct(name):
            return False
        with suppress(Failure):  # a wrong base URL or key, which the next call reports
            if size := await (await self._open_direct()).context_of(name):
                self._contexts[name] = size
        return name in self._contexts

    def price(self, name: str, settings: Settings) -> Price | None:
        return self.facts(name, settings).price()

    def has_known_cost(self, name: str, settings: Settings) -> bool:
        """Whether its replies will have a cost. OpenRouter gives one with each."""
        return name.startswith("openrouter/") or self.price(name, settings) is not None

    def warm_up(self, names: Sequence[str]) -> None:
        if not all(map(self.is_direct, names)):
            via_litellm.start_import()

    async def reply(
        self,
        names: Sequence[str],
        messages: list[Json],
        *,
        tools: Sequence[Json] = (),
        settings: Settings,
        schema: Json | None = None,
        on_text: Callable[[str], None] | None = None,
        on_throttled: Callable[[float], None] | None = None,
        on_cancelled: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """One reply, from the first of `names` that gives one.

        `schema` guides providers that can be guided; `structured.ask` is what enforces one.

        If an attempt fails part-way, `on_text` is not given the same text twice. Should the next attempt say
        something else, it gets a blank line and then the new answer whole. `Reply.text` is that answer alone.
        If it is cancelled while a model works, `on_cancelled` gets an estimate of what that has cost.
        """
        if not names:
            raise _no_model()
        began = time.monotonic()
        watcher = TextRelay(on_text) if on_text else None
        call = _ReplyAttempts(messages, settings, watcher, on_throttled, on_cancelled)
        # Providers take only an object at the top of a schema.
        schema = schema if isinstance(schema, dict) and schema.get("type") == "object" else None
        failed: dict[str, Failure] = {}
        for position, name in enumerate(names, 1):
            facts = self.facts(name, settings)
            prepared = history.prepare(messages, name, tools, sees=facts.sees)
            request = ModelRequest(
                facts,
                prepared,
                tools,
                schema,
                watched=bool(on_text),
                responses_api=name in self._on_responses_api,
            )
            try:
                reply = await self._persist(request, call, has_fallback=position < len(names))
            except Failure as failure:
                failed[name] = failure
                continue
            for skipped, reason in failed.items():
                log.warning(
                    "%s %s answered instead.", failures.describe(skipped, reason, self._environ), name
                )
            reply.attempts, reply.throttled_seconds = call.attempts, call.throttled_seconds
            reply.seconds = time.monotonic() - began
            return reply
        raise failures.as_error(
            failed, self._environ, attempts=call.attempts, throttled_seconds=call.throttled_seconds
        )

    async def close(self) -> None:
        for provider in (self._direct, self._litellm):
            if provider:
                await provider.close()
        self._direct = self._litellm = None

    async def _persist(self, request: ModelRequest, call: _ReplyAttempts, *, has_fallback: bool) -> Reply:
        """Ask one model until it replies, or its failure is not worth another try."""
        patience = self._patience.waiting_with_fallback if has_fallback else self._patience.waiting
        retried: Counter[str] = Counter()
        while True:
            await self._wait_turn(request.facts, call, patience)
            try:
                return await self._attempt(request, call)
            except Failure as failure:
                if another := self._asked_another_way(request, failure, call):
                    request = another
                    continue
                wait = self._wait_after(failure, retried[failure.code])
                # A longer pause would outlive a change of key, which is how people get past a spent quota.
                if failure.throttled and failure.retry_after and wait <= self._patience.waiting:
                    await self._pacer.pause(f"model {request.model}", failure.retry_after)
                retried[failure.code] += 1
                if retried[failure.code] > failure.retries or (patience := patience - wait) < 0:
                    raise
                pause = asyncio.sleep(wait, result=wait)
                await (call.throttle(pause) if failure.throttled else pause)

    def _asked_another_way(
        self, request: ModelRequest, refusal: Failure, call: _ReplyAttempts
    ) -> ModelRequest | None:
        """A request that avoids what the model refused, if there is one. Each way is tried once."""
        name = request.model
        if (
            refusal.wants_responses_api
            and not request.responses_api
            and re.match(r"(openai|azure)/(?!responses/)", name)
        ):
            self._on_responses_api.add(name)
            return replace(request, responses_api=True)
        for extra in refusal.objects_to:
            without: frozenset[Extra] = request.without | {extra}
            messages = history.prepare(
                call.messages, name, request.tools, sees=request.facts.sees, without=without
            )
            if messages != request.messages:
                return replace(request, messages=messages, without=without)
        # Each provider takes its own subset of JSON Schema.
        return replace(request, schema=None) if request.schema and refusal.bad_request else None

    async def _wait_turn(self, facts: ModelFacts, call: _ReplyAttempts, patience: float) -> None:
        """Wait for the model's rate limit.

        That belongs to the account, so what one run is told holds for all.
        """
        per_minute, name = facts.own.per_minute, f"model {facts.name}"
        gap = 60 / per_minute if per_minute else None
        try:
            await call.throttle(self._pacer.wait(name, name, gap=gap, patience=patience))
        except Paused as pause:
            raise replace(failures.throttled("is rate limited"), retry_after=pause.seconds) from None

    def _wait_after(self, failure: Failure, retried: int) -> float:
        # The random part keeps runs that failed together from coming back together.
        backoff = min(self._patience.backoff * 2.0**retried, 30) * random.uniform(0.5, 1)
        return backoff if failure.retry_after is None else failure.retry_after + backoff / 4

    async def _attempt(self, request: ModelRequest, call: _ReplyAttempts) -> Reply:
        provider = await self._provider(request.model)
        assembler, watcher = Assembler(request), call.watcher
        call.attempts += 1
        if watcher:
            watcher.restart()
        try:
            async with asyncio.timeout(self._patience.reply), aclosing(provider.chunks(request)) as chunks:
                async for chunk in chunks:
                    if (text := assembler.add(chunk)) and watcher:
                        watcher.show(text)
        except TimeoutError:
            raise failures.unavailable(f"did not finish in {self._patience.reply:g} s", retries=0) from None
        except asyncio.CancelledError:
            if call.on_cancelled:
                call.on_cancelled(assembler.spent_so_far())
            raise
        self._reported[request.model] = assembler.reported_model
        reply = assembler.reply(self.facts(request.model, call.settings))
        if watcher:
            watcher.finish()
        return reply

    def is_direct(self, name: str) -> bool:
        url = self._environ.get("OPENAI_BASE_URL", "").strip()
        on_responses_api = name in self._on_responses_api or name.startswith("openai/responses/")
        return name.startswith("openai/") and bool(url) and not (on_responses_api or _OPENAIS_OWN.match(url))

    async def _provider(self, name: str) -> Provider:
        if self.is_direct(name):
            return self._direct or await self._open_direct()
        if self._litellm is None:
            litellm = await asyncio.wrap_future(via_litellm.start_import())
            self._litellm = via_litellm.LiteLLMProvider(litellm, self._environ, self._patience.quiet)
        return self._litellm

    async def _open_direct(self) -> "DirectProvider":
        def load() -> "DirectProvider":
            from tinsmith.models.direct import DirectProvider

            return DirectProvider(self._environ, self._patience.quiet)

        async with self._opening:
            self._direct = self._direct or await asyncio.to_thread(load)
            return self._direct


def _no_model() -> Invalid:
    return Invalid(
        "no_model",
        "No model is set.",
        "Set TINSMITH_MODEL and the provider's key, such as TINSMITH_MODEL=anthropic/claude-sonnet-5-5 and "
        "ANTHROPIC_API_KEY; or, for an OpenAI-compatible server, TINSMITH_MODEL=openai/NAME and "
        "OPENAI_BASE_URL=http://localhost:8080/v1. `model` in tinsmith.toml sets one for a workspace.",
    )
