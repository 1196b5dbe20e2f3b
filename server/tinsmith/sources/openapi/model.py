"""One model of an operation, whichever version of OpenAPI described it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tinsmith.sources.openapi.schema import Schema

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


def essence(media_type: str) -> str:
    """A media type in lower case, without parameters such as its charset."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


@dataclass(frozen=True, slots=True)
class Style:
    """How an array or object is written in a URL, header or form. `name` is as in OpenAPI 3."""

    name: str = "form"
    explode: bool = True
    media_type: str | None = None
    """Set when the value is a document of this type instead."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    place: str
    """path, query, header, cookie, or querystring for the whole of the query."""
    required: bool
    schema: Schema
    style: Style
    description: str = ""
    deprecated: bool = False
    takes_slashes: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.place, self.name.lower() if self.place == "header" else self.name

    @property
    def constant(self) -> Any:
        """The value of a required parameter that leaves no choice, or of a required header with a default."""
        if self.required and len(self.schema.enum) == 1:
            return self.schema.enum[0]
        return self.schema.keywords.get("default") if self.required and self.place == "header" else None


@dataclass(frozen=True, slots=True)
class Content:
    media_type: str
    schema: Schema
    examples: list[Any] = field(default_factory=list)
    styles: dict[str, Style] = field(default_factory=dict)
    """For the fields of a form."""
    streamed: bool = False
    """The schema describes each item of a stream."""


@dataclass(frozen=True, slots=True)
class Body:
    contents: list[Content]
    """The handiest first. Never empty."""
    required: bool
    description: str = ""


@dataclass(frozen=True, slots=True)
class Response:
    status: str
    description: str
    contents: list[Content]
    headers: list[str]


@dataclass(frozen=True, slots=True)
class OAuthFlow:
    authorization_url: str | None
    token_url: str | None
    refresh_url: str | None
    scopes: dict[str, str]


@dataclass(frozen=True, slots=True)
class SecurityScheme:
    type: str
    """As in OpenAPI 3: http, apiKey, oauth2, openIdConnect or mutualTLS."""
    scheme: str | None = None
    """For http, in lower case: basic, bearer…"""
    place: str | None = None
    """For apiKey: header, query or cookie."""
    name: str | None = None
    flows: dict[str, OAuthFlow] = field(default_factory=dict)
    """By OpenAPI 3's names: clientCredentials, authorizationCode, implicit, password…"""
    openid_connect_url: str | None = None
    description: str = ""


@dataclass(frozen=True)
class Contract:
    """What an operation takes and gives."""

    parameters: list[Parameter]
    body: Body | None
    responses: list[Response]
    security: list[dict[str, list[str]]] | None
    """Alternatives, each of which names schemes and their scopes. None if the spec does not say."""
    warnings: list[str]

    @cached_property
    def arguments(self) -> dict[str, Parameter]:
        """The parameters, by their names in code. One whose name is taken gets a prefix: `query_id`."""
        named: dict[str, Parameter] = {}
        for parameter in self.parameters:
            name = parameter.name.strip("+*") if parameter.place == "path" else parameter.name
            is_taken = name in named or (name == "body" and self.body is not None)
            named[f"{parameter.place}_{name}" if is_taken else name] = parameter
        return named

    @property
    def successes(self) -> list[Response]:
        """The responses that mean success, the likeliest first."""
        for prefix in ("2", "3", "1", "default"):
            if found := [response for response in self.responses if response.status.startswith(prefix)]:
                return sorted(found, key=lambda response: response.status)
        return []


@dataclass(eq=False)
class Operation:
    id: str
    """The operationId; "METHOD /path" where that is missing or taken."""
    method: str
    path: str
    summary: str
    description: str
    tags: list[str]
    deprecated: bool
    servers: list[str]
    """With no trailing slash, and never empty. One that names no host is a path, or ""."""
    node: dict[str, Any] = field(repr=False)
    read_contract: Callable[[], Contract] = field(repr=False)
    action: str = ""
    """list or get, for one that only reads though its method does not say so."""

    @cached_property
    def contract(self) -> Contract:
        """What it takes and gives.

        This is read on first use: most operations of a large spec are never used.
        """
        return self.read_contract()
