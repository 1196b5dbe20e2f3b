"""Reads a response as a page of a listing: its items, whether there are more, and how to ask for them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from tinsmith.sources.paging.envelope import Envelope, EnvelopePart
from tinsmith.sources.paging.styles import STYLES, Position, Sign, spelled

_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?\brel="?(?:[\w-]+ )*next\b', re.IGNORECASE)
_ADDRESS = ("http://", "https://", "/", "?")
_MAX_LINK_HEADER = 8192
# An order has items and a total too, so a vague count needs one of these near it.
_OF_A_LISTING = ["results", "records", "data", "values", "page", "per_page", "page_size", "limit", "offset"]
_OF_A_LISTING += ["skip", "start_at", "meta", "paging", "total_items"]


@dataclass(frozen=True, slots=True)
class PageRequest:
    """How the request for another page differs: in its whole address, or in some parameters or headers."""

    url: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """Each goes where the operation takes it: in the query, or in the body."""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Pointer:
    """A response's own word that there is a next page."""

    source: str
    """The header or field that says so."""
    value: Any = None
    """The address, cursor or number of that page."""
    step: PageRequest | None = None


def size_parameter(declared: Iterable[str]) -> str | None:
    return spelled(STYLES.sizes, declared)


class Page:
    """One response of a listing.

    To read a whole listing, take `next` until it is None. If `more` is then true, it was cut short.

    `sent` is the request's parameters beyond those in its URL. `declared` is the JSON type of each parameter
    that the operation takes, if a spec says. `seen` counts the items of the pages before this one.
    """

    def __init__(
        self,
        url: str,
        headers: Iterable[tuple[str, str]],
        document: Any,
        *,
        sent: Mapping[str, Any] | None = None,
        declared: Mapping[str, str] | None = None,
        seen: int = 0,
    ) -> None:
        self._url = url
        self._envelope = Envelope(headers, document)
        self._sent = {**dict(parse_qsl(urlsplit(url).query)), **(sent or {})}
        self._declared = declared or {}
        self._seen = seen
        found = self._envelope.items()
        self.items: list[Any] | None = found.value if found else None
        self.items_path = found.path if found else None

    @property
    def has_lists(self) -> bool:
        return bool(self._envelope.lists)

    @property
    def paths_read(self) -> list[tuple[str | int, ...]]:
        """The fields that told how to go on from this page."""
        paths: list[tuple[str | int, ...]] = [
            found.path
            for found in self._envelope.named(STYLES.telling & self._envelope.fields.keys())
            if not isinstance(found.value, list) and found.path != (self.items_path or ())[: len(found.path)]
        ]
        if self.items and self.next and self.next == self._after_last_item():
            paths.append((*(self.items_path or ()), len(self.items) - 1, "id"))
        return paths

    @cached_property
    def total(self) -> int | None:
        return next((count for _, _, count in self._counts(STYLES.totals)), None)

    @cached_property
    def pointer(self) -> Pointer | None:
        if self._flags and not any(more for _, more in self._flags):
            return None
        flagged = (Pointer(found.source) for found, more in self._flags if more)
        return (
            next(self._links(), None) or next(self._cursors(), None) or self._counted() or next(flagged, None)
        )

    @cached_property
    def more(self) -> bool | None:
        """Whether there are more items. None if the response does not say."""
        if self.pointer or self._flags:
            return bool(self.pointer)
        if self.total is not None and self.items is not None:
            return self._items_before + len(self.items) < self.total
        return False if self._numbering or self._has_ended() else None

    @cached_property
    def next(self) -> PageRequest | None:
        """The request for the next page.

        If the response does not say, it is guessed, until a page is empty.
        """
        if self.more is False or (self._numbering and not self.pointer):
            return None
        if self.pointer and self.pointer.value is not None:
            return self.pointer.step
        return (self._by_position(1) or self._after_last_item()) if self.items else None

    def rest(self) -> Iterator[PageRequest] | None:
        """All the later pages, if they can be asked for at once. Ask it of the first page."""
        step, following = self._by_position(1), self.next
        if not (self.more and self.items and step and following):
            return None
        asked = dict(parse_qsl(urlsplit(following.url).query)) if following.url else following.parameters
        if any(str(asked.get(name)) != str(value) for name, value in step.parameters.items()):
            return None  # it goes by a cursor
        if self._numbering:
            _, current, last = self._numbering
            count = last - current
        elif self.total is not None:
            count = math.ceil((self.total - self._items_before) / len(self.items)) - 1
        else:
            return None
        return filter(None, map(self._by_position, range(1, count + 1)))

    @cached_property
    def _flags(self) -> list[tuple[EnvelopePart, bool]]:
        """Each field that says yes or no, and whether it means that there is more."""
        more = [(found, found.value) for found in self._envelope.named(STYLES.more)]
        more += [(found, not found.value) for found in self._envelope.named(STYLES.last)]
        return [pair for pair in more if isinstance(pair[0].value, bool)] if self._envelope.lists else []

    def _signs(self, signs: list[Sign]) -> Iterator[tuple[Sign, EnvelopePart]]:
        for sign, found in self._envelope.showing(signs):
            if found.value and (self._envelope.lists or not sign.vague):
                yield sign, found

    def _has_ended(self) -> bool:
        """Whether the place for the next page's address or cursor is there, and has none."""
        signs = self._envelope.showing(STYLES.links + STYLES.cursors)
        return any(
            not (sign.repeats or sign.opaque) and (sign.header or not found.value) for sign, found in signs
        )

    def _links(self) -> Iterator[Pointer]:
        for sign, found in self._signs(STYLES.links):
            address = found.value
            if sign.header:
                address = (link := _NEXT_LINK.search(address[:_MAX_LINK_HEADER])) and link[1]
            if not isinstance(address, str) or (sign.vague and not address.startswith(_ADDRESS)):
                continue
            start = found.beside(sign.under) if sign.under and address.startswith("/") else None
            if isinstance(start, str) and not address.startswith(start):
                address = start + address
            try:
                url = urljoin(self._url, address)
            except ValueError:
                yield Pointer(found.source)
            else:
                yield Pointer(found.source, url, PageRequest(url))

    def _cursors(self) -> Iterator[Pointer]:
        raised = [found.siblings for found, more in self._flags if more]
        for sign, found in self._signs(STYLES.cursors):
            value = found.value
            if not _is_cursor(sign, value) or (sign.flagged and not any(found.siblings is s for s in raised)):
                continue
            if sign.spread:
                yield Pointer(found.source, value, PageRequest(parameters=value))
            elif not sign.parameters:
                yield Pointer(found.source, value, PageRequest(headers={sign.header: value}))
            else:
                name = spelled(sign.parameters, [*self._sent, *self._declared]) or sign.parameters[0]
                if str(self._sent.get(name)) != str(value):
                    yield Pointer(found.source, value, PageRequest(parameters={name: value}))
                elif not sign.repeats:  # asking again would only give this page
                    yield Pointer(found.source, value)

    def _counts(self, signs: list[Sign]) -> Iterator[tuple[Sign, EnvelopePart, int]]:
        envelope = self._envelope
        is_listing = bool(envelope.named(_OF_A_LISTING)) or envelope.fields.keys() == {"items", "total"}
        for sign, found in envelope.showing(signs) if envelope.lists else ():
            count = (
                _number(found.value) if sign.header or not sign.vague or type(found.value) is int else None
            )
            if count is not None and (is_listing or not sign.vague):
                yield sign, found, count

    @cached_property
    def _numbering(self) -> tuple[str, int, int] | None:
        """What counts the pages, the number of this one, and that of the last."""
        for sign, found, count in self._counts(STYLES.page_counts):
            sent = self._sent.get(spelled(STYLES.positions[0].parameters, self._sent) or "", sign.first)
            current = _number(found.beside(sign.current) if sign.current else sent)
            if current is not None:
                return found.source, current, count - 1 + min(sign.first, current)
        return None

    def _counted(self) -> Pointer | None:
        if not self._numbering or self.items == []:
            return None
        source, current, last = self._numbering
        return Pointer(source, current + 1, self._by_position(1)) if current < last else None

    @cached_property
    def _position(self) -> tuple[Position, str, int] | None:
        """The parameter that says where this page is, and its value."""
        # A response often repeats the parameters that the request left to their defaults.
        echoed = {each[0].path[-1]: each[0].value for each in self._envelope.fields.values()}
        echoed = {name: value for name, value in echoed.items() if type(value) is int}
        rows = STYLES.positions[:1] if self._numbering else STYLES.positions
        counted = self._flags or self.total is not None
        # A later page that was not asked for by position was reached by a cursor.
        for names in [self._sent] if self._seen else [self._sent, self._declared, echoed if counted else {}]:
            for row in rows:
                if (name := spelled(row.parameters, names)) and self._is_numeric(row, name):
                    default = echoed.get(name, row.first) if row.counts == "pages" else row.first
                    at = self._numbering[1] if self._numbering else _number(self._sent.get(name, default))
                    return None if at is None else (row, name, at)
        return (rows[0], rows[0].parameters[0], self._numbering[1]) if self._numbering else None

    def _is_numeric(self, row: Position, name: str) -> bool:
        """Whether a parameter counts pages or items.

        Some specs call every parameter a string. But an `offset` that is one may be a cursor.
        """
        if row.vague or (
            row.counts == "items" and name not in self._sent and self.total is None and not self._flags
        ):
            return self._declared.get(name) in ("integer", "number")
        return True

    @property
    def _items_before(self) -> int:
        """How many items come before this page, with those that the first request's offset skipped."""
        for row in STYLES.positions:
            at = _number(self._sent.get(spelled(row.parameters, self._sent) or ""))
            if at is not None and row.counts == "items" and not row.vague:
                return at - row.first
        return self._seen

    def _by_position(self, pages_on: int) -> PageRequest | None:
        if not self._position:
            return None
        row, name, at = self._position
        stride = 1 if row.counts == "pages" else len(self.items or ())
        return PageRequest(parameters={name: at + pages_on * stride})

    def _after_last_item(self) -> PageRequest | None:
        name = spelled(STYLES.after_item, [*self._sent, *self._declared]) if self.more else None
        last = self.items[-1] if self.items else None
        return (
            PageRequest(parameters={name: last["id"]})
            if name and isinstance(last, dict) and "id" in last
            else None
        )


def _is_cursor(sign: Sign, value: Any) -> bool:
    if sign.opaque:
        return isinstance(value, str) and _number(value) is None
    if sign.spread:
        return isinstance(value, dict)
    return type(value) in (str, int) or (isinstance(value, dict) and not sign.vague)


def _number(value: Any) -> int | None:
    return int(value) if type(value) in (str, int) and re.fullmatch("[0-9]{1,15}", str(value)) else None
