"""An OpenAPI spec behind the protocol of every source."""

import re
from collections.abc import Callable
from functools import partial

from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.names import mentions_api, names_word
from tinsmith.sources.openapi import cards
from tinsmith.sources.openapi.diff import OperationChange, diff_specs
from tinsmith.sources.openapi.endpoint import OpenApiEndpoint
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.rehearsal import rehearse
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import Spec


class OpenApiSource:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def signature(self, operation: Operation, writer: SignatureWriter) -> str:
        return writer.call(self._spec, operation)

    def card(self, operation: Operation, *, full: bool = False) -> str:
        return (cards.full_card if full else cards.card)(self._spec, operation)

    def type_pages(self) -> dict[str, Callable[[], str]]:
        names = self._spec.api.schema_names
        return {name: partial(cards.schema_page, self._spec, ref) for ref, name in names.items()}

    def endpoint(self, operation: Operation) -> OpenApiEndpoint:
        return OpenApiEndpoint(self._spec, operation)

    def rehearse(self, operation: Operation, message: Message) -> WholeResponse:
        return rehearse(operation, message.body)

    def changes(self, new: Spec) -> list[OperationChange]:
        return diff_specs(self._spec, new)

    def affects(self, change: OperationChange, operation: str | None, message: Message) -> bool:
        return change.operation == operation

    def seems_used(self, change: OperationChange, code: str) -> bool:
        if (operation := self._spec.operations.get(change.operation)) is None:
            return False
        names = (name for name, each in self._spec.api.operations_by_name.items() if each is operation)
        if mentions_api(code) and any(names_word(code, name) for name in names):
            return True
        variable = r"""(?:[^/\s"'`]{1,100}|["'`]\s*\+[^/\n]{1,100})"""
        path = variable.join(map(re.escape, re.split(r"\{[^{}]*\}", operation.path)))
        methods = set(re.findall(r"""["'`](GET|POST|PUT|PATCH|DELETE)["'`]""", code.upper())) or {"GET"}
        return operation.method in methods and bool(re.search(rf"""{path}(?:["'`?),](?!\s*\+))""", code))
