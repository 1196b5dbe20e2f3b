"""Asks an API to describe itself, as GraphQL and MCP servers do. The caller decides how requests are sent."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from tinsmith.errors import Forbidden, Invalid
from tinsmith.sources.kinds import INTROSPECTION, TOOL_LIST, load_description
from tinsmith.sources.mcp.endpoint import rpc
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi.nodes import Node, as_file, clip, mapping, sequence, text
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.single_url import SingleUrlApi
from tinsmith.sources.urls import require_no_token, shown

Ask = Callable[[Spec, Message], Awaitable[WholeResponse]]
"""Sends a message. The spec has no operations yet, but it knows how to judge and deliver that message."""

_GENERAL_LABELS = {"api", "www", "app", "mcp", "graphql", "gql", "localhost"}


async def ask_for_description(url: str, ask: Ask) -> tuple[str, bytes]:
    """Ask a URL for its GraphQL schema or else its MCP tools. Returns a file's name and content."""
    from graphql import get_introspection_query

    schema = Spec("", load_description("blank.graphql", b"type Query { a: ID }", lambda _: None), url)
    # Older servers refuse what newer ones need to be asked for. All take the plain query.
    query = {"query": get_introspection_query()}
    status, answer = await _answer(ask, schema, query)
    if "__schema" in mapping(answer.get("data")):
        return _name(url, "graphql") + INTROSPECTION, as_file(answer["data"])
    if status in (200, 400) and (errors := sequence(answer.get("errors"))):
        said = clip(text(mapping(errors[0]).get("message")), 300)
        message = f"{shown(url)} answered {status}, and did not give its schema: {said}"
        raise Invalid("no_schema", message, "If it is GraphQL, add its schema as a file.")
    return await _ask_for_tools(url, ask)


def listed_at(spec: Spec) -> str | None:
    """The URL to ask for today's operations, for an API that changes them without notice."""
    return spec.given_url if spec.api.url_setting == "mcp" else None


def describes_itself(spec: Spec, source: str) -> bool:
    """Whether its source is the API itself, so that no answer from there means that calls may fail too."""
    return isinstance(spec.api, SingleUrlApi) and source == spec.given_url


def require_fit_to_release(url: str, spec: Spec | None, *, lists_itself: bool = False) -> None:
    """Refuse an API's URL that holds a credential, which a release would keep.

    Some GraphQL and MCP hosts hand out a URL that is itself the credential, so there a random part is
    refused.
    In any other base URL, such a part is usually an id.
    """
    require_no_token(url, by_looks=lists_itself or bool(spec and isinstance(spec.api, SingleUrlApi)))


async def ask_for_listing(url: str, ask: Ask) -> tuple[str, bytes]:
    """Today's operations at a URL that lists them: the suffix to save them with, and the file."""
    require_no_token(url)
    return TOOL_LIST, (await _ask_for_tools(url, ask))[1]


async def _ask_for_tools(url: str, ask: Ask) -> tuple[str, bytes]:
    server = Spec("", load_description(f"blank{TOOL_LIST}", b'{"tools": []}', lambda _: None), url)
    status, answer = await _answer(ask, server, rpc("tools/list"))
    if "tools" not in (listed := mapping(answer.get("result"))):
        said = clip(text(mapping(answer.get("error")).get("message")), 300) or f"it answered {status}"
        message = f"{shown(url)} did not list any operations: {said.rstrip('.')}."
        raise Invalid("no_description", message, "Give the URL of a GraphQL API, or of a remote MCP server.")
    listed["tools"].sort(key=lambda tool: tool["name"])  # so that their order is no change
    name = _name(url, text(mapping(listed.get("serverInfo")).get("name")) or "mcp")
    return name + TOOL_LIST, as_file(listed)


async def _answer(ask: Ask, spec: Spec, body: Node) -> tuple[int, Node]:
    url = spec.given_url or ""
    status, _, content = await ask(spec, Message("POST", url, json.dumps(body).encode()))
    if status in (401, 403):
        hint = "Allow its host and bind a secret to it, or sign in, and then try again."
        raise Forbidden("needs_credentials", f"{shown(url)} answered {status}.", hint)
    with suppress(ValueError, RecursionError):
        return status, mapping(json.loads(content))
    return status, {}


def _name(url: str, otherwise: str) -> str:
    """A name for the API: the telling part of its host, such as `github` in api.github.com."""
    labels = (urlsplit(url).hostname or "").split(".")[:-1]
    telling = (each for each in labels if each not in _GENERAL_LABELS and each[:1].isalpha())
    return next(telling, otherwise.replace("/", "-"))
