"""A tool as code calls it: from arguments to a `tools/call` message, and from the result to its value."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import orjson

from tinsmith.sources.endpoint import ApiRequest, PagingFacts, Unwrapped
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.nodes import Node, clip, mapping, sequence, text
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.single_url import SingleUrlEndpoint


def rpc(method: str, **params: Any) -> Node:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


class McpEndpoint(SingleUrlEndpoint):
    def __init__(self, spec: Spec, operation: Operation, takes: Schema) -> None:
        super().__init__(spec, operation)
        self._tool = operation.id
        self._takes = takes

    def listing(self) -> Self:
        return self

    def request(self, arguments: Sequence[Any], paging: Mapping[str, Any]) -> ApiRequest:
        given, known = self._given(arguments), self._takes.properties
        is_open = not known or self._takes.keywords.get("additionalProperties")
        doubts = [self._doubt(name, list(known)) for name in given if name not in known and not is_open]
        body = rpc("tools/call", name=self._tool, arguments={**given, **paging})
        return self._post(body, self._headers(arguments[1:]), doubts)

    def paging_facts(self, arguments: Sequence[Any]) -> PagingFacts:
        fields = self._takes.properties
        defaults = {name: each.keywords.get("default") for name, each in fields.items()}
        return PagingFacts(
            {name: next(iter(each.types), "") for name, each in fields.items()},
            self._given(arguments),
            {name: default for name, default in defaults.items() if default is not None},
        )

    def unwrap(self, arguments: Sequence[Any], document: Any) -> Unwrapped:
        """Where a result's value is: its structured content, else its one text, else its list of blocks."""
        result = mapping(document).get("result")
        if not isinstance(result, dict):
            error = mapping(mapping(document).get("error"))
            return Unwrapped(("error", "data"), failure=clip(text(error.get("message")) or "no result", 600))
        blocks = [mapping(each) for each in sequence(result.get("content"))]
        if result.get("isError") is True:
            said = " ".join(text(each.get("text")) for each in blocks).strip() or "the tool failed"
            return Unwrapped(("result", "structuredContent"), failure=clip(said, 600))
        if "structuredContent" in result:
            return Unwrapped(("result", "structuredContent"))
        if len(blocks) == 1 and "text" in blocks[0]:
            return Unwrapped(("result", "content", 0, "text"))
        return Unwrapped(("result", "content"))

    def advise(self, request: ApiRequest, status: int) -> list[str]:
        sent = orjson.loads(request.body)["params"]["arguments"]
        lacking = sorted(self._takes.required - sent.keys())
        return [f"{self.name} needs {', '.join(lacking)}."] if lacking else []

    def _given(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return self._named(arguments[0] if arguments else None, sorted(self._takes.required))
