"""The API that `generate.js` can describe for its task. Each trial gets a server of its own, on loopback."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

import orjson
from aiohttp import web
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from tinsmith.net.loopback import serve_on_loopback

_ADDRESS = re.compile(r"\{\{\s*api\s*\}\}")


class CannedResponse(BaseModel, extra="forbid"):
    status: int = Field(200, ge=200, le=599)
    headers: dict[str, str] = {}
    body: Any = Field("", description="Text is sent as it is, and anything else as JSON")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Route = Annotated[str, StringConstraints(pattern=r"^([A-Z]+ )?/\S*$")]
Answers = Annotated[list[CannedResponse], BeforeValidator(_listed), Field(min_length=1)]
"""A route's responses, which are given in turn. The last one repeats."""


def with_address(text: str, url: str | None) -> str:
    return _ADDRESS.sub(url, text) if url else text


class _Api:
    def __init__(self, routes: Mapping[str, list[CannedResponse]]) -> None:
        self._routes = routes
        self.url = ""
        self._asked: Counter[str] = Counter()
        self._by_path: dict[tuple[str, str], list[tuple[set[tuple[str, str]], str]]] = {}
        for route in routes:
            method, _, target = route.rpartition(" ")
            parts = urlsplit(target)
            alike = self._by_path.setdefault((method or "GET", parts.path), [])
            alike.append((set(parse_qsl(parts.query)), route))

    async def answer(self, request: web.BaseRequest) -> web.Response:
        """Answer from the route that fits best. As real APIs do, it ignores unknown parameters."""
        given = set(request.query.items())
        alike = self._by_path.get((request.method, request.rel_url.raw_path), [])
        fitting = [(len(query), route) for query, route in alike if query <= given]
        if not fitting:
            return web.json_response({"message": "Not Found"}, status=404)
        route = max(fitting)[1]
        answers = self._routes[route]
        canned = answers[min(self._asked[route], len(answers) - 1)]
        self._asked[route] += 1
        is_text = isinstance(canned.body, str)
        body = canned.body if is_text else orjson.dumps(canned.body).decode()
        headers = {"content-type": "text/plain; charset=utf-8" if is_text else "application/json"}
        headers |= {name.lower(): with_address(value, self.url) for name, value in canned.headers.items()}
        return web.Response(status=canned.status, headers=headers, body=with_address(body, self.url).encode())


@asynccontextmanager
async def serving(routes: Mapping[str, list[CannedResponse]], before: str | None) -> AsyncIterator[str]:
    """Serve the routes, and give the URL. A trial that resumes gets the URL that it was told `before`."""
    api = _Api(routes)
    async with serve_on_loopback(api.answer, urlsplit(before or "").port or 0, shutdown_seconds=1) as url:
        api.url = url
        yield url
