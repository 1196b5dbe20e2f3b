"""Every other provider, through LiteLLM. Importing it takes seconds, so that is done on another thread."""

import logging
import os
import threading
import warnings
from collections.abc import AsyncGenerator, Mapping
from concurrent.futures import Future
from functools import cache
from typing import Any

import orjson

from tinsmith.models import catalog, failures, litellm_changes
from tinsmith.models.assembler import END
from tinsmith.models.failures import Failure
from tinsmith.models.shapes import Json, ModelRequest, encode

_CACHE_MARKS = ({"location": "message", "role": "system"}, {"location": "message", "index": -1})
_UNWATCHED_SECONDS = 600
# LiteLLM translates these for each provider. Its other arguments could send the server's keys elsewhere, so
# any other name in `params` only ever goes into the request's body.
_TRANSLATED = frozenset(
    {"max_completion_tokens", "max_tokens", "reasoning_effort", "thinking", "verbosity", "service_tier"}
    | {"frequency_penalty", "presence_penalty", "seed", "stop", "temperature", "top_k", "top_p"}
)


@cache
def start_import() -> Future[Any]:
    # Otherwise the import downloads price tables and tokenizers, and loads any .env file that it finds.
    os.environ.update(
        LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION"
    )
    # It is about LiteLLM's own types, and would be printed in the server's log.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier")
    imported: Future[Any] = Future()
    imported.set_running_or_notify_cancel()  # One caller that gives up must not cancel it for the rest.
    threading.Thread(target=_import, args=(imported,), name="import-litellm", daemon=True).start()
    return imported


def _import(imported: Future[Any]) -> None:
    try:
        import litellm

        litellm.suppress_debug_info = True
        logging.getLogger("LiteLLM").setLevel(logging.ERROR)  # its warnings advise on its own options
        # Much of LiteLLM loads on the first call. This one sends nothing.
        list(
            litellm.completion(
                "anthropic/warm-up", [{"role": "user", "content": "."}], mock_response=".", stream=True
            )
        )
        imported.set_result(litellm)
    except Exception as error:
        imported.set_exception(error)


class LiteLLMProvider:
    def __init__(self, litellm: Any, environ: Mapping[str, str], quiet_seconds: float) -> None:
        self._litellm = litellm
        self._environ = environ
        self._quiet_seconds = quiet_seconds
        litellm_changes.use_our_transport(litellm, environ)
        litellm_changes.keep_block_order_on_bedrock(litellm)

    async def chunks(self, request: ModelRequest) -> AsyncGenerator[Json, None]:
        arguments = self._arguments(request)
        try:
            response = await self._litellm.acompletion(**arguments)
            if not request.watched:
                yield _as_json(response, request)
                yield END
                return
            try:
                async for chunk in response:
                    yield _as_json(chunk, request)
            finally:
                await response.aclose()
            if request.model.startswith("openrouter/"):
                # The usage that LiteLLM passes on lacks the provider's bill for a user's own key.
                for usage in filter(None, (getattr(each, "usage", None) for each in response.chunks)):
                    yield {"usage": usage.model_dump(include={"is_byok", "cost_details"}, warnings=False)}
        except Exception as error:
            raise self._failure(request.model, error, arguments["timeout"]) from None
        # LiteLLM makes up a finish reason for some providers' streams when they end early.
        if not (response.received_finish_reason or response.intermittent_finish_reason):
            raise failures.cut_short()

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()

    def _arguments(self, request: ModelRequest) -> Json:
        # A copy, because LiteLLM edits what it is given.
        arguments: Json = orjson.loads(encode(request.body()))
        arguments |= {"model": _route(request), "max_retries": 0, "timeout": _UNWATCHED_SECONDS}
        arguments |= _parameters(request)
        if not request.facts.listed.get("supports_response_schema"):
            arguments.pop("response_format", None)
        if request.watched:  # A chunk costs LiteLLM about 0.3 ms of CPU.
            arguments |= {
                "stream": True,
                "stream_options": {"include_usage": True},
                "timeout": self._quiet_seconds,
            }
        provider = catalog.provider_of(request.model).replace("ollama_chat", "ollama")
        # Writing to the cache costs extra, and a lone question is never read back.
        if (provider == "anthropic" or "claude" in request.model) and (request.tools or request.messages[1:]):
            arguments["cache_control_injection_points"] = [dict(mark) for mark in _CACHE_MARKS]
        for argument, suffix in (("api_key", "API_KEY"), ("api_base", "BASE_URL"), ("api_base", "API_BASE")):
            if value := self._environ.get(f"{provider.upper()}_{suffix}", "").strip():
                arguments[argument] = value
        return arguments

    def _failure(self, model: str, error: Exception, timeout: float) -> Failure:
        error = getattr(error, "original_exception", None) or error
        said = str(getattr(error, "message", error)).partition("Traceback (most recent call last)")[0]
        if isinstance(error, self._litellm.Timeout):
            return failures.silent(timeout)
        if isinstance(error, self._litellm.APIConnectionError) and not failures.NO_CREDENTIALS.search(said):
            return failures.unavailable("could not be reached, or broke off", said)
        if isinstance(error, self._litellm.ContextWindowExceededError):
            said = f"context window exceeded: {said}"
        headers = getattr(error, "litellm_response_headers", None) or {}
        status = getattr(error, "status_code", None)
        status = status if isinstance(status, int) and status >= 400 else 500
        return failures.from_status(model, status, said, {name.lower(): headers[name] for name in headers})


def _route(request: ModelRequest) -> str:
    provider, _, model = request.model.partition("/")
    if provider == "ollama":  # that route only imitates tool calls, in the prompt
        return f"ollama_chat/{model}"
    return f"{provider}/responses/{model}" if request.responses_api else request.model


def _parameters(request: ModelRequest) -> Json:
    """The settings' `params`, over what a provider needs to be told so as not to cut anything short."""
    facts, provider = request.facts, catalog.provider_of(request.model)
    params: Json = orjson.loads(encode(facts.own.params))
    arguments = {name: params.pop(name) for name in _TRANSLATED & params.keys()}
    if provider in ("ollama", "ollama_chat"):
        # By default Ollama keeps about 4,000 tokens, and drops the rest without a word.
        arguments["num_ctx"], params["truncate"] = facts.context, False
    limited = arguments.keys() & {"max_tokens", "max_completion_tokens"}
    if provider.startswith("bedrock") and not limited and (most := facts.listed.get("max_output_tokens")):
        # Bedrock's default is 4,096. A model with one limit for both prompt and reply needs room for each.
        arguments["max_tokens"] = min(most, facts.context // 2)
    return {**arguments, "extra_body": params} if params else arguments


def _as_json(response: Any, request: ModelRequest) -> Json:
    answer: Json = response.model_dump(warnings=False)
    if request.watched:  # a chunk's own `model` is the name that was asked for
        answer["model"] = response.hidden_params.get("provider_response_model")
    if answer.get("usage") and not request.model.startswith("openrouter/"):
        answer["usage"].pop("cost", None)  # LiteLLM's own sum, which knows nothing of the settings
    return answer
