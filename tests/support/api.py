"""A remote API that answers as a test tells it to, and remembers what it was sent.

with MockApi() as api:
    api.route("GET", "/pets/{id}", json={"name": "Rex"})
    ...
    assert api.writes == []
"""

import json as jsonlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from tests.support.loopback import LoopbackServer

READS = {"GET", "HEAD", "OPTIONS", "QUERY"}
_NOT_GIVEN = object()


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    query: dict[str, str]
    headers: Mapping[str, str]  # names match in any case
    body: bytes
    target: str  # path and query as they were on the wire

    @property
    def json(self):
        try:
            return jsonlib.loads(self.body)
        except ValueError:
            return None


class MockApi(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests: list[Received] = []
        self._routes = []

    @property
    def writes(self) -> list[Received]:
        return [request for request in self.requests if request.method not in READS]

    def route(self, method, path, *, json=_NOT_GIVEN, status=200, headers=None, body=None, handler=None):
        """The latest matching route answers. `{name}` in a path is one segment; "*" is any method."""

        async def fixed(_request):
            if json is not _NOT_GIVEN:
                typed = {"content-type": "application/json"}
                typed |= {name.lower(): value for name, value in dict(headers or {}).items()}
                return web.Response(body=jsonlib.dumps(json).encode(), status=status, headers=typed)
            return web.Response(body=body, status=status, headers=headers)

        pattern = re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path)))
        self._routes.insert(0, (method.upper(), pattern, handler or fixed))
        return self

    async def handle(self, request):
        body = await request.read()
        self.requests.append(
            Received(
                request.method, request.path, dict(request.query), request.headers, body, request.raw_path
            )
        )
        for method, pattern, handler in self._routes:
            if method in (request.method, "*") and (found := pattern.fullmatch(request.path)):
                request.match_info.update(found.groupdict())
                return await handler(request)
        return web.json_response({"message": "Not Found"}, status=404)
