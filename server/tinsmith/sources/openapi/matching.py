"""Finds the spec and operation that a request is for."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import parse_qsl

from tinsmith.sources.messages import Invoked
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.routes import path_values
from tinsmith.sources.openapi.spec import Spec

_URL = re.compile(r"(?:(\w+)://(?:[^/?#@]*@)?([^/?#]*))?([^?#]*)\??([^#]*)")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    path: str
    query: str

    @classmethod
    def parse(cls, url: str) -> "Url":
        found = _URL.match(url)
        assert found, "every part of the pattern is optional"
        scheme = (found[1] or "").lower()
        return cls(
            scheme, (found[2] or "").lower().removesuffix(_DEFAULT_PORTS.get(scheme, "")), found[3], found[4]
        )

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"


@dataclass(frozen=True, slots=True)
class Match:
    spec: Spec
    operation: Operation
    url_template: str
    segments: list[str]
    invoked: Invoked | None = None
    """What the body runs, where the method and the path do not say."""

    @property
    def names(self) -> frozenset[str]:
        """What a rule for this request names after its `#`."""
        return frozenset(self.invoked.names if self.invoked else ())

    @property
    def path_values(self) -> dict[str, str]:
        return path_values(self.operation, self.segments)


@dataclass(frozen=True, slots=True)
class Mount:
    """A spec's operations, under one of its servers."""

    spec: Spec
    server: str
    path: str


class Matcher:
    def __init__(self, specs: Iterable[Spec]) -> None:
        self._mounts: dict[str, list[Mount]] = {}
        for spec in specs:
            for server in spec.all_servers:
                url = Url.parse(server)
                self._mounts.setdefault(url.host, []).append(Mount(spec, server, url.path))

    def mounts(self, url: Url) -> list[Mount]:
        """What is served from the URL's host. A host that no spec names may be that of a spec with none."""
        hostless = self._mounts.get("", [])
        return self._mounts.get(url.host) or [
            m for m in hostless if m.path and url.path.startswith(f"{m.path}/")
        ]

    def candidates(self, url: Url) -> Iterator[Match]:
        """Every operation on the URL's path, whatever its method."""
        for mount in self.mounts(url):
            if f"{url.path}/".startswith(f"{mount.path}/"):
                for operation, segments in mount.spec.api.routes.find(url.path[len(mount.path) :]):
                    if mount.server in mount.spec.servers(operation):
                        path = operation.path.partition("#")[0].partition("?")[0]
                        yield Match(mount.spec, operation, url.origin + mount.path + path, segments)

    def match(self, method: str, address: str) -> Match | None:
        url, method = Url.parse(address), method.upper()
        best: Match | None = None
        for match in self.candidates(url):
            if best and match.url_template != best.url_template:
                break
            if match.operation.method != method:
                continue
            if not (url.query and match.spec.api.has_queries_in_paths):
                if "?" not in match.operation.path:
                    return match
            elif _has_fixed_query(match.operation, url):
                return match
            if best is None or "?" in best.operation.path:
                best = match
        return best


def _has_fixed_query(operation: Operation, url: Url) -> bool:
    """Whether the URL has the query that is written into the operation's path, as in `/files?beta=true`."""
    fixed = set(parse_qsl(operation.path.partition("?")[2], keep_blank_values=True))
    return bool(fixed) and fixed <= set(parse_qsl(url.query, keep_blank_values=True))
