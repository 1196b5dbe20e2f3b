"""The one protocol for a source of operations: an OpenAPI spec, a GraphQL schema or an MCP server.

Each lists its operations as a `Spec`, which is all that search needs. A `Source` is what differs among them.
"""

from collections.abc import Callable, Hashable
from typing import Protocol

from tinsmith.sources.endpoint import Endpoint
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi.diff import OperationChange
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import Spec


class Source(Protocol):
    def signature(self, operation: Operation, writer: SignatureWriter) -> str:
        """How code calls it, in a line. `writer` knows the question, and the signatures before this one."""

    def card(self, operation: Operation, *, full: bool = False) -> str: ...

    def type_pages(self) -> dict[str, Callable[[], str]]:
        """What writes the page of each named type that cards mention."""

    def endpoint(self, operation: Operation) -> Endpoint: ...

    def rehearse(self, operation: Operation, message: Message) -> WholeResponse:
        """A made-up answer, always the same for one request."""

    def changes(self, new: Spec) -> list[OperationChange]:
        """What changed from this version to the new one, with the breaking changes first."""

    def subject_of(self, change: OperationChange) -> Hashable:
        """What has changed. `affects` and `seems_used` answer alike for all changes with one subject."""

    def affects(self, change: OperationChange, operation: str | None, message: Message) -> bool:
        """Whether a request for `operation` uses what has changed."""

    def seems_used(self, change: OperationChange, code: str) -> bool:
        """Whether code uses what has changed, guessed from its text where no recording shows it at work."""
