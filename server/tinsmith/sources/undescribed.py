"""What a request runs where no description covers its URL. Only GraphQL can be read from the body alone."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tinsmith.sources.graphql import requests
from tinsmith.sources.messages import Invoked, Message

_USUAL_PATH = re.compile(r"(?i)/(graphql|gql)(\.json)?/?$")
_DOCUMENT_START = re.compile(r"[\s,\ufeff]*(#|\{|(query|mutation|subscription|fragment)\b)")


def read(message: Message) -> Invoked:
    """What a request runs, at a URL that the settings say takes queries."""
    return requests.invoked_by(requests.queries_in(message))


def guess(message: Message) -> Invoked | None:
    """What a request to any other URL runs. None unless it looks like a query, or is a GET that may write."""
    may_write = message.method == "POST" or "mutation" in message.query
    return read(message) if may_write and _looks_like_graphql(message) else None


def _looks_like_graphql(request: Message) -> bool:
    """Whether its path, media type, document or persisted query suggests GraphQL."""
    if _USUAL_PATH.search(urlsplit(request.url).path) or request.media_type == "application/graphql":
        return bool(request.body or request.query)
    calls: list[Any] = [dict(parse_qsl(request.query))] if "query=" in request.query else []
    if b"query" in request.body or b"persistedQuery" in request.body:
        try:
            parsed = json.loads(request.body)
        except (ValueError, RecursionError):
            parsed = dict(parse_qsl(request.body.decode("latin-1")))
        calls += parsed if isinstance(parsed, list) else [parsed]
    return any(isinstance(call, dict) and _is_call(call) for call in calls)


def _is_call(call: dict[str, Any]) -> bool:
    query, extensions = call.get("query"), call.get("extensions")
    if isinstance(query, str) and _DOCUMENT_START.match(query):
        from graphql import GraphQLError, language

        with suppress(GraphQLError, RecursionError):
            return bool(language.parse(query, no_location=True, max_tokens=requests.MAX_TOKENS))
    return isinstance(extensions, dict) and "persistedQuery" in extensions
