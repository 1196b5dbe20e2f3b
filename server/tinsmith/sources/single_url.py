"""What GraphQL and MCP share: all operations are POSTs to one URL, and the body names the one to run."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinsmith.errors import Invalid, did_you_mean
from tinsmith.sources.endpoint import BEARER, ApiRequest
from tinsmith.sources.messages import Invoked, Message
from tinsmith.sources.openapi.document import Document
from tinsmith.sources.openapi.model import Contract, Operation
from tinsmith.sources.openapi.nodes import Node, clip, prose
from tinsmith.sources.openapi.spec import Api, Spec
from tinsmith.sources.openapi.styles import as_text
from tinsmith.sources.source import Source

NO_CONTRACT = Contract([], None, [], None, [])


class SingleUrlApi(Api, ABC):
    """An API whose operations share one URL.

    That is always a setting, since no such description holds one.
    """

    @abstractmethod
    def source(self, spec: Spec) -> Source: ...

    @abstractmethod
    def read(self, message: Message) -> tuple[Operation | None, Invoked] | None:
        """The operation that a request to the URL is for, if it is a known one, and all that it runs.

        None if the request is no message of this protocol.
        """

    @abstractmethod
    def arguments(self, message: Message) -> Node | None:
        """What a request gives to the one operation that it runs. None if that would not tell all of it."""

    def advise(self, message: Message) -> list[str]:
        """What the description says of a request that failed."""
        return []


def described(info: Node, source: bytes, digest: str) -> Document:
    return Document({"": {"openapi": "3.1.0", "info": info}}, digest=digest, size=len(source))


def named_operation(
    name: str, description: str, topic: str, inputs: Iterable[str], contract: Contract = NO_CONTRACT
) -> Operation:
    """An operation that is known only by its name. `inputs` are more names for search to find it by."""
    return Operation(
        id=name,
        method="POST",
        path=f"#{name}",
        summary=prose(description, 120).partition(". ")[0],
        description=description,
        tags=[topic] if topic else [],
        deprecated=False,
        servers=[""],
        node={"parameters": [{"name": each} for each in inputs]},
        read_contract=lambda: contract,
    )


class SingleUrlEndpoint:
    """The part of an `Endpoint` that does not depend on what the body says."""

    credential_places = ((BEARER,),)

    def __init__(self, spec: Spec, operation: Operation) -> None:
        self._spec = spec
        self.id = operation.id
        self.name = spec.call_name(operation)
        self.server_advice = spec.base_url_advice

    def _post(self, body: Node, headers: Mapping[str, str], doubts: Sequence[str]) -> ApiRequest:
        try:
            content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
        except TypeError:
            message = f"{self.name} takes only what JSON can hold, and so no bytes or files."
            raise Invalid("bad_arguments", message, "Send them as text, such as base64.") from None
        server, _, query = (self._spec.given_url or "").partition("?")
        headers = {"accept": "application/json", "content-type": "application/json", **headers}
        return ApiRequest("POST", server, "", query, headers, content, True, doubts, True)

    def _named(self, given: Any, example: Iterable[str]) -> dict[str, Any]:
        if not isinstance(given, dict | None):
            message = f"{self.name} takes its arguments by name, in one object."
            raise Invalid("bad_arguments", message, f"Call it as {self.name}({{ {', '.join(example)} }}).")
        return given or {}

    def _headers(self, rest: Sequence[Any]) -> dict[str, str]:
        match [each for each in rest if each not in (None, {})]:
            case []:
                return {}
            case [{"headers": dict(headers), **others}] if not others:
                return {name.lower(): as_text(value) for name, value in headers.items() if value is not None}
        raise Invalid("bad_arguments", f"The last argument of {self.name} takes only `headers`, an object.")

    def _doubt(self, name: str, known: Sequence[str]) -> str:
        nearest = did_you_mean(name, known) or f"It takes {clip(', '.join(known), 300) or 'none'}."
        return f"{self.name} has no argument {clip(name, 60)!r}, which is sent all the same. {nearest}"
