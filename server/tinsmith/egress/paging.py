"""Sees whether code went on to fetch the next page that a response told of."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson

from tinsmith.sources.paging.pages import Pointer
from tinsmith.sources.paging.styles import STYLES, word

# Wider than the table: code may know of a parameter that we do not.
_PAGE_PARAMETER = re.compile("page|cursor|after|before|offset|start|token|marker|continue|since|skip", re.I)


def turns_pages(parameter: str) -> bool:
    return word(parameter) in STYLES.turning or bool(_PAGE_PARAMETER.search(parameter))


@dataclass(frozen=True)
class FetchedPage:
    """A request that succeeded."""

    url: str
    body: bytes

    @cached_property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path).rstrip("/")

    @cached_property
    def parameters(self) -> frozenset[tuple[str, str]]:
        return frozenset(parse_qsl(urlsplit(self.url).query))

    @property
    def fields(self) -> dict[str, Any]:
        """The parameters in its body, if that is a JSON object."""
        with suppress(orjson.JSONDecodeError):
            if isinstance(document := orjson.loads(self.body), dict):
                return document
        return {}


@dataclass(frozen=True)
class NextPage:
    after: FetchedPage
    pointer: Pointer

    @property
    def cursor(self) -> str | None:
        """The value that the request for this page will hold, if that can be known."""
        value, step = self.pointer.value, self.pointer.step
        return str(value) if type(value) in (str, int) and not (step and step.headers) else None

    def is_fetched_by(self, fetched: FetchedPage) -> bool:
        if fetched == self.after:  # a cursor in a header does not show
            return bool(self.pointer.step and self.pointer.step.headers)
        if self._link is not None:
            # Links often spell the path another way, and add parameters that were left to their defaults.
            turned = self._link.parameters - self.after.parameters
            if fetched.path == self._link.path and fetched.parameters >= self._link.parameters:
                return True
            return self._continues(fetched) and bool(turned & fetched.parameters)
        if self.cursor is None:
            return self._continues(fetched)
        if any(value == self.cursor for _, value in fetched.parameters - self.after.parameters):
            return self._continues(fetched)
        in_body = fetched.body != self.after.body and self.cursor.encode() in fetched.body
        return in_body and fetched.path.startswith(self.after.path)

    @cached_property
    def _link(self) -> FetchedPage | None:
        step = self.pointer.step
        return FetchedPage(step.url, b"") if step and step.url else None

    def _continues(self, fetched: FetchedPage) -> bool:
        """Whether a request is for the same listing: only the parameters that turn its pages have changed."""
        changed = {name for name, _ in self.after.parameters - fetched.parameters}
        return fetched.path == self.after.path and all(map(turns_pages, changed))
