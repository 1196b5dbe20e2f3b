"""Joins a provider's chunks into one reply, however loosely the server follows OpenAI's format."""

import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from tinsmith.models import failures, history
from tinsmith.models.catalog import ModelFacts
from tinsmith.models.shapes import Json, ModelRequest, Reply, ToolCall, encode, is_json_object

# What a provider yields when the server has said that the reply is whole.
END: Json = {"choices": []}
_BYTES_PER_TOKEN = 4
# A picture costs about a thousand tokens, however large its file.
_INLINE_FILE = re.compile(rb'(;base64,[^"]{4000})[^"]+')
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_BLOCK_FIELDS = ("thinking_blocks", "reasoning_details", "reasoning_items")
_SIGNATURE_FIELDS = ("provider_specific_fields", "extra_content")


@dataclass
class _PartialToolCall:
    id: str
    name: str
    repeats_previous: bool
    pieces: list[str] = field(default_factory=list)
    signatures: Json = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Whether a fragment with this id and name begins another call.

        Some servers give every call one index or id, and others repeat the name in every fragment.
        """
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id):
            return True
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and is_json_object("".join(self.pieces))


class Assembler:
    def __init__(self, request: ModelRequest) -> None:
        self.reported_model = ""
        self._request = request
        self._order: list[list[Any]] = []
        """Each block's field, with its index there or, for text, the span of its pieces."""
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._blocks: defaultdict[str, list[Json]] = defaultdict(list)
        self._calls: list[_PartialToolCall] = []
        self._open_calls: dict[int | str, _PartialToolCall] = {}
        self._usage: Json = {}
        self._finish_reason = ""
        self._answered = self._ended = False

    def add(self, chunk: Json) -> str:
        """Takes a stream chunk or a whole completion, and returns the text that it adds."""
        try:
            return self._add(chunk)
        except (AttributeError, LookupError, TypeError):
            raise failures.garbled(str(chunk)) from None

    def reply(self, facts: ModelFacts) -> Reply:
        if not (self._answered and (self._finish_reason or self._ended)):
            raise failures.cut_short()
        reason, calls = self._finish_reason or "stop", self._tool_calls()
        message = self._message(calls)
        spent, text = self._spent(message, facts), message["content"] or ""
        refused: list[Json] = []
        if reason == "content_filter":
            # The model may have been stopped half-way through a call, or because of it.
            message, refused, calls = {"role": "assistant", "content": text}, calls, []
        return Reply(
            model=self._request.model,
            message=history.signed(message, self._request),
            text=text,
            tool_calls=[ToolCall(id=call["id"], **call["function"]) for call in calls],
            refused_calls=[call["function"]["name"] for call in refused],
            finish_reason="tool_calls" if calls and reason == "stop" else reason,
            **spent,
        )

    def spent_so_far(self) -> Reply:
        """An empty reply, with the tokens and cost of one that was broken off here."""
        pieces = [*self._texts.values(), *(call.pieces for call in self._calls)]
        written = {"content": "".join(map("".join, pieces))}
        return Reply(model=self._request.model, message={}, **self._spent(written, self._request.facts))

    def _message(self, calls: list[Json]) -> Json:
        message: Json = {"role": "assistant", **{key: "".join(parts) for key, parts in self._texts.items()}}
        message.setdefault("content", None if calls else "")
        message |= self._blocks | ({"tool_calls": calls} if calls else {})
        fields = [field for field, _ in self._order]
        interleaved = set(fields[-len(calls) :]) != {"tool_calls"}
        if calls and interleaved and "thinking_blocks" in message and len(calls) == len(self._calls):
            texts = self._texts.get("content", [])
            message[history.ORDER] = [
                [field, "".join(texts[slice(*which)]) if field == "content" else which]
                for field, which in self._order
            ]
        return message

    def _add(self, chunk: Json) -> str:
        if error := chunk.get("error"):
            raise failures.from_error_field(self._request.model, error)
        self.reported_model = str(chunk.get("model") or self.reported_model)
        if usage := chunk.get("usage"):
            self._usage |= {key: value for key, value in usage.items() if value or key not in self._usage}
        if not (choices := chunk.get("choices")):
            self._ended |= chunk is END
            return ""
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            self._finish_reason = str(reason)
        if reason == "error":
            raise failures.cut_short(str(choice.get("error", "")))
        self._answered = True
        return self._add_delta((choice["delta"] if "delta" in choice else choice.get("message")) or {})

    def _add_delta(self, delta: Json) -> str:
        text = "".join(_text_of(delta[key]) for key in ("content", "refusal") if delta.get(key))
        for key in _REASONING_TEXTS:
            # Even an empty one is kept, since DeepSeek wants the field back.
            if delta.get(key) or (key == "reasoning_content" and delta.get(key) == ""):
                self._texts[key].append(_text_of(delta[key]))
        for key in _BLOCK_FIELDS:
            for fragment in delta.get(key) or ():
                if _add_block(self._blocks[key], fragment) and key == "thinking_blocks":
                    self._order.append([key, len(self._blocks[key]) - 1])
        if text:
            self._add_text(text)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        return text

    def _add_text(self, text: str) -> None:
        pieces = self._texts["content"]
        if not self._order or self._order[-1][0] != "content":
            self._order.append(["content", [len(pieces), 0]])
        pieces.append(text)
        self._order[-1][1][1] = len(pieces)

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call = self._call_for(
            fragment.get("index"), str(fragment.get("id") or ""), function.get("name") or ""
        )
        if (arguments := function.get("arguments")) not in (None, ""):
            call.pieces.append(arguments if isinstance(arguments, str) else encode(arguments).decode())
        call.signatures |= {key: fragment[key] for key in _SIGNATURE_FIELDS if fragment.get(key)}

    def _call_for(self, index: int | None, call_id: str, name: str) -> _PartialToolCall:
        key = call_id if index is None else index
        call = self._open_calls.get(key)
        if self._calls and (key == "" or (call is None and not name and (index is None or not call_id))):
            call = self._calls[-1]
        if call is None or call.is_followed_by(call_id, name):
            repeats = call is not None and name == call.name and call_id in ("", call.id)
            call = _PartialToolCall(call_id, "", repeats)
            self._order.append(["tool_calls", len(self._calls)])
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or _text_of(name)
        self._open_calls[key] = call
        return call

    def _tool_calls(self) -> list[Json]:
        """The whole tool calls.

        Results and approvals find them by id, so each id is new to the conversation.
        """
        taken = history.call_ids(self._request.messages) if self._calls else set()
        calls = []
        for call in self._calls:
            if not call.pieces and (call.repeats_previous or not call.name):
                continue
            if not call.name:
                raise failures.garbled("a tool call without a name")
            call_id = call.id if call.id and call.id not in taken else f"call_{secrets.token_hex(8)}"
            taken.add(call_id)
            # A call that the output limit cut off must not pass for one that takes no arguments.
            arguments = "".join(call.pieces) or ("" if self._finish_reason == "length" else "{}")
            function = {"name": call.name, "arguments": arguments}
            calls.append({"id": call_id, "type": "function", "function": function, **call.signatures})
        return calls

    def _spent(self, message: Json, facts: ModelFacts) -> Json:
        usage, request = self._usage, self._request
        counted = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
        read = counted[0] or _estimate(request.body())
        written = counted[1] or _estimate(message)
        cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
        stored = _count(usage, "cache_creation_input_tokens")
        price = facts.price(read)
        cost = price.cost(read, written, cached, stored) if price else None
        if facts.own.input_price is None and (charged := _charged(usage)) is not None:
            cost = charged
        return {
            "input_tokens": read,
            "output_tokens": written,
            "cached_tokens": cached,
            "estimated": not all(counted),
            "cost": cost,
        }


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    raise TypeError(content)


def _add_block(blocks: list[Json], fragment: Json) -> bool:
    """Add a fragment of reasoning, and say whether it began a block.

    A signature closes a block, and encrypted blocks come whole.
    """
    fragment = {key: value for key, value in fragment.items() if value is not None}
    last = blocks[-1] if blocks else {}
    continues = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
    if not last or not continues or any(last.get(key) for key in ("signature", "data", "encrypted_content")):
        blocks.append(fragment)
        return True
    for key, value in fragment.items():
        last[key] = last.get(key, "") + value if key in ("thinking", "text", "summary") else value
    return False


def _charged(usage: Json) -> float | None:
    """What OpenRouter says that the call cost. With the user's own key, the provider's bill comes on top."""
    cost, details = usage.get("cost"), usage.get("cost_details")
    if not isinstance(cost, int | float) or cost < 0:
        return None
    upstream = (
        details.get("upstream_inference_cost") if usage.get("is_byok") and isinstance(details, dict) else 0
    )
    return cost + (upstream if isinstance(upstream, int | float) else 0)


def _count(usage: Any, key: str) -> int:
    count = usage.get(key) if isinstance(usage, dict) else None
    return max(int(count), 0) if isinstance(count, int | float) else 0


def _estimate(value: Json) -> int:
    return len(_INLINE_FILE.sub(rb"\1", encode(value))) // _BYTES_PER_TOKEN
