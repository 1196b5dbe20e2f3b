"""A trace's spans, in the words of OpenTelemetry's conventions for generative AI and for HTTP."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind

from tinsmith.agent.events import ModelFailed, ModelReplied
from tinsmith.agent.trace import Span
from tinsmith.agent.transcript import Message, Transcript, text_of
from tinsmith.models.catalog import provider_of
from tinsmith.models.shapes import encode
from tinsmith.runs.events import Event

Attributes = dict[str, Any]
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
_OPERATIONS = {"chat": "invoke_agent", "workflow": "invoke_workflow"}


def describe(span: Span) -> tuple[str, SpanKind, Attributes]:
    """A span's name, kind and attributes, with no message, argument, result or URL in them."""
    match span.kind:
        case "run":
            return _run(span)
        case "model_call":
            return _model_call(span)
        case "tool_call":
            tool = {"name": span.name, "call.id": span.detail["call"], "type": "function"}
            attributes = {"gen_ai.operation.name": "execute_tool", **_under("gen_ai.tool", tool)}
            return f"execute_tool {span.name}", SpanKind.INTERNAL, attributes
        case "request":
            return _request(span)
    return span.kind, SpanKind.INTERNAL, {}


def content(span: Span) -> Attributes:
    if span.kind == "request":
        return {"url.full": span.detail["url"]}
    if span.kind == "tool_call":
        return _under(
            "gen_ai.tool.call", {name: _json(span.detail.get(name)) for name in ("arguments", "result")}
        )
    return {}


def messages_by_call(events: Sequence[Event]) -> dict[int, Attributes]:
    """Each turn has the messages that are new since the last one: whole prompts would grow as the square."""
    transcript, sent, found = Transcript(), 0, {}
    for event in events:
        if isinstance(event, ModelReplied | ModelFailed):
            new = event.messages or [entry.whole for entry in transcript.entries[sent:]]
            attributes = found[event.seq] = {"gen_ai.input.messages": _json([_message(each) for each in new])}
            if event.call is None and not sent and transcript.briefing.system:
                attributes["gen_ai.system_instructions"] = _json([_text(transcript.briefing.system)])
            if isinstance(event, ModelReplied):
                answer = _message(event.reply.message) | {"finish_reason": event.reply.finish_reason}
                attributes["gen_ai.output.messages"] = _json([answer])
                sent = sent if event.call or event.is_empty else len(transcript.entries) + 1
        transcript.add(*(() if event.type == "context_shortened" else (event,)))
    return found


def _run(span: Span) -> tuple[str, SpanKind, Attributes]:
    detail, operation = span.detail, _OPERATIONS.get(span.name)
    ours = {name: detail[name] for name in ("workspace", "release", "caller", "verdict")}
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": operation and detail["workspace"],
        "gen_ai.conversation.id": detail["conversation"],
        **_under("tinsmith", {"run.id": span.run, "run.kind": span.name, **ours}),
    }
    return f"{operation or span.name} {detail['workspace']}", SpanKind.INTERNAL, attributes


def _model_call(span: Span) -> tuple[str, SpanKind, Attributes]:
    detail, provider = span.detail, provider_of(span.name)
    model = span.name.removeprefix(f"{provider}/")
    attributes = {
        "operation.name": "chat",
        "provider.name": _PROVIDERS.get(provider, provider),
        "request.model": model,
        "response.finish_reasons": [detail["finish_reason"]] if detail else None,
        "usage.input_tokens": detail.get("input_tokens"),
        "usage.output_tokens": detail.get("output_tokens"),
        "usage.cache_read.input_tokens": detail.get("cached_tokens"),
    }
    return f"chat {model}", SpanKind.CLIENT, _under("gen_ai", attributes)


def _request(span: Span) -> tuple[str, SpanKind, Attributes]:
    detail = span.detail
    attributes = {
        "http.request.method": detail["method"],
        "http.response.status_code": detail["status"],
        "error.type": str(detail["status"]) if (detail["status"] or 0) >= 400 else None,
        "tinsmith.operation": detail["operation"],
    }
    with suppress(ValueError):  # A request may have been refused for having no proper address.
        address = urlsplit(f"//{detail['host']}")
        attributes |= {"server.address": address.hostname, "server.port": address.port}
    return detail["method"], SpanKind.CLIENT, attributes


def _message(message: Message) -> Attributes:
    text = text_of(message)
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}]
    else:
        calls = message.get("tool_calls") or ()
        parts = [_text(text)] if text else []
        parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in calls]
    return {"role": message["role"], "parts": parts}


def _text(text: str) -> Attributes:
    return {"type": "text", "content": text}


def _under(prefix: str, attributes: Attributes) -> Attributes:
    return {f"{prefix}.{name}": value for name, value in attributes.items()}


def _json(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()
