"""What `api` needs of an operation, whatever kind of description it comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Upload:
    """Bytes among a call's arguments: a Blob, a File or a typed array."""

    content: bytes
    name: str = ""
    media_type: str = ""


@dataclass(frozen=True, slots=True)
class CredentialPlace:
    """Where an API takes a credential."""

    place: str = "header"
    """header, query or cookie."""
    name: str = "Authorization"
    scheme: str = ""
    """The word that goes before it, such as Bearer."""

    @property
    def is_authorization(self) -> bool:
        return (self.place, self.name.lower()) == ("header", "authorization")


BEARER = CredentialPlace(scheme="Bearer")


@dataclass(frozen=True, slots=True)
class ApiRequest:
    """A request with no credential yet. Its path and query are encoded, and its header names lower-case."""

    method: str
    server: str
    path: str
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    expects_json: bool = False
    """The answer is taken for JSON if it looks so, whatever its Content-Type."""
    doubts: Sequence[str] = ()
    """What looks wrong in the arguments. It is sent all the same, since descriptions are often incomplete."""
    enveloped: bool = False
    """The value, or an error, is somewhere inside the answer: `Endpoint.unwrap` says where."""

    @property
    def url(self) -> str:
        return f"{self.server}{self.path}{'?' if self.query else ''}{self.query}"


@dataclass(frozen=True, slots=True)
class PagingFacts:
    """What one call has to turn its pages with."""

    declared: Mapping[str, str]
    """The JSON type of each parameter that the operation takes."""
    given: Mapping[str, Any]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    largest_size: int | None = None


@dataclass(frozen=True, slots=True)
class Unwrapped:
    """What an answer holds for code."""

    path: tuple[str | int, ...] = ()
    """Where the value is. With a failure, it is what came all the same."""
    each: str = ""
    """The field that each item of the list gives, if it is only wrapped around that."""
    failure: str | None = None


class Endpoint(Protocol):
    """One operation, as code calls it. `arguments` are those of that call, and bad ones raise `Invalid`."""

    @property
    def id(self) -> str:
        """The operation's name in the audit and in recordings."""

    @property
    def name(self) -> str:
        """The operation's name in code, such as `api.gitea.repoGet`."""

    @property
    def server_advice(self) -> str:
        """What to do if its requests name no host."""

    @property
    def credential_places(self) -> Sequence[Sequence[CredentialPlace]]:
        """The ways to sign in, the likeliest first. A way may take several credentials."""

    def request(self, arguments: Sequence[Any], paging: Mapping[str, Any]) -> ApiRequest:
        """The request for a call.

        `paging` holds the parameters that choose a page, and wins over the arguments.
        """

    def listing(self) -> "Endpoint":
        """The operation as `.all()` calls it."""

    def paging_facts(self, arguments: Sequence[Any]) -> PagingFacts: ...

    def unwrap(self, arguments: Sequence[Any], document: Any) -> Unwrapped:
        """Where the value, or an error, is in `document`: the parsed body of an answer with a good status."""

    def advise(self, request: ApiRequest, status: int) -> list[str]:
        """What the description says of a request that failed. It never quotes a value."""
