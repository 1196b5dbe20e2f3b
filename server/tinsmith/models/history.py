"""Stored messages, made fit for the model that is about to read them."""

from typing import Any

from tinsmith.models.shapes import Json, encode, is_json_object

# Set on an assistant message that holds fields which only its author understands.
AUTHOR = "written_by"
_PORTABLE = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
_PORTABLE_IN_CALL = frozenset({"id", "type", "function"})
_GEMINI_SIGNATURE = "__thought__"


def signed(message: Json, model: str) -> Json:
    calls = message.get("tool_calls", ())
    portable = message.keys() <= _PORTABLE and all(call.keys() <= _PORTABLE_IN_CALL for call in calls)
    return message if portable else {**message, AUTHOR: model}


def call_ids(messages: list[Json]) -> set[str]:
    return {call["id"] for message in messages for call in message.get("tool_calls") or ()}


def prepare(messages: list[Json], model: str) -> list[Json]:
    """Reasoning and signatures go back only to the model that wrote them; others refuse or misread them."""
    ids: dict[str, str] = {}
    prepared = []
    for stored in messages:
        own = stored.get(AUTHOR) == model
        message = {key: value for key, value in stored.items() if key in _PORTABLE or (own and key != AUTHOR)}
        if isinstance(content := message.get("content"), list):
            message["content"] = [_inline_only(part) for part in content]
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [_parsable(call if own else _portable(call, ids)) for call in calls]
        if message.get("tool_call_id") in ids:
            message["tool_call_id"] = ids[message["tool_call_id"]]
        prepared.append(message)
    return prepared


def _portable(call: Json, ids: dict[str, str]) -> Json:
    # LiteLLM appends Gemini's signature to the id, which makes it too long for OpenAI.
    ids[call["id"]] = call["id"].partition(_GEMINI_SIGNATURE)[0]
    return {"id": ids[call["id"]], "type": "function", "function": call["function"]}


def _parsable(call: Json) -> Json:
    # Servers parse the arguments of past calls, so one slip would otherwise fail every later turn.
    function = call["function"]
    if is_json_object(function["arguments"]):
        return call
    arguments = encode({"malformed_arguments": function["arguments"]}).decode()
    return {**call, "function": {**function, "arguments": arguments}}


def _inline_only(part: Any) -> Json:
    """LiteLLM and model servers download what a part links to, outside the workspace's policy."""
    match part:
        case {"type": "text", "text": str(text)} | str(text):
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)}} if _is_inline_image(url):
            return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text", "text": "[An attachment was left out: only text and inline images are sent.]"}


def _is_inline_image(url: str) -> bool:
    # Some of LiteLLM's providers take any string that contains a scheme for a link.
    return url.startswith("data:image/") and "://" not in url
