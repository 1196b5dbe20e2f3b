"""An OpenAPI spec behind the protocol of every source."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property, partial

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

    def subject_of(self, change: OperationChange) -> Hashable:
        return change.operation

    def affects(self, change: OperationChange, operation: str | None, message: Message) -> bool:
        return change.operation == operation

    def seems_used(self, change: OperationChange, code: str) -> bool:
        if (operation := self._spec.operations.get(change.operation)) is None:
            return False
        if any(names_word(code, name) for name in self._names[operation]) and mentions_api(code):
            return True
        pieces = re.split(r"\{[^{}]*\}", operation.path)
        if not all(piece in code for piece in pieces):  # far cheaper than compiling a pattern for each path
            return False
        variable = r"""(?:[^/\s"'`]{1,100}|["'`]\s*\+[^/\n]{1,100})"""
        path = variable.join(map(re.escape, pieces))
        methods = set(re.findall(r"""["'`](GET|POST|PUT|PATCH|DELETE)["'`]""", code.upper())) or {"GET"}
        return operation.method in methods and bool(re.search(rf"""{path}(?:["'`?),](?!\s*\+))""", code))

    @cached_property
    def _names(self) -> dict[Operation, list[str]]:
        """Every name by which code may call each operation."""
        names = defaultdict(list)
        for name, operation in self._spec.api.operations_by_name.items():
            names[operation].append(name)
        return names
