"""Reads a listing to its end for `.all()`: which pages to ask for, and whether they add up to the whole."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson

from tinsmith.errors import Invalid, Unavailable
from tinsmith.sources.endpoint import PagingFacts
from tinsmith.sources.paging.pages import Page, PageRequest, size_parameter
from tinsmith.sources.paging.styles import STYLES, spelled, word

PAGES_AT_ONCE = 8
USUAL_SIZE = 100
"""Asked for where the largest is not stated. An API with a lower limit caps it, or refuses it."""
_BY_HAND = "Call the operation without .all, and turn its pages yourself."


class Listing:
    """Pages through one listing.

    Fetch the `steps()`, hand each response to `read` in that order, and repeat until there are none.

    A step holds all that differs from the call's own request. In a replay, pages cannot be told apart,
    since a recording drops the fields that nothing read: `compares_pages` is then false.
    """

    def __init__(self, facts: PagingFacts, *, compares_pages: bool = True) -> None:
        self._facts = facts
        self._compares_pages = compares_pages
        self._size_name = size_parameter(facts.declared) or ""
        self._size: dict[str, Any] = {}
        if self._size_name and self._size_name not in facts.given:
            default = facts.defaults.get(self._size_name)
            usual = max(USUAL_SIZE, default) if type(default) is int else USUAL_SIZE
            self._size = {self._size_name: facts.largest_size or usual}
        self._ahead: Iterator[PageRequest] = iter([PageRequest(parameters=self._size)])
        self._asked: deque[PageRequest] = deque()
        self._last: tuple[PageRequest, Page] | None = None
        self._digests: set[bytes] = set()
        self._count = 0
        self._was_pointed = False

    def steps(self) -> list[PageRequest]:
        """The requests to send next. Raises if the pages have ended and the list has not."""
        self._asked.extend(islice(self._ahead, PAGES_AT_ONCE))
        if not self._asked and self._last:
            step, page = self._last
            # An API that has pointed to every page so far ends its list by pointing to none.
            has_ended = page.more is None and self._was_pointed
            if page.next and not has_ended and not self._ignores_paging(page):
                self._asked.append(_after(step, page.next))
            else:
                self._require_whole(page)
        return list(self._asked)

    def retry(self, status: int) -> bool:
        """Whether to start again, because the API may have refused the size that we chose."""
        if self._last or not self._size or status not in (400, 422):
            return False
        self._size, self._ahead = {}, iter([PageRequest()])
        self._asked.clear()
        return True

    def read(self, url: str, headers: Iterable[tuple[str, str]], document: Any) -> Page:
        step, facts = self._asked.popleft(), self._facts
        first = spelled(STYLES.positions[0].parameters, facts.defaults) if not self._last else None
        sent = {**({first: facts.defaults[first]} if first else {}), **facts.given, **step.parameters}
        page = Page(
            url, headers, document, sent=None if step.url else sent, declared=facts.declared, seen=self._count
        )
        if page.items is None and document is not None and not self._is_empty_page(page, document):
            message = "The response holds no list, or several, so .all cannot tell what the items are."
            raise Invalid("not_a_list", message, _BY_HAND)
        self._require_new(page)
        self._count += len(page.items or ())
        self._was_pointed |= page.pointer is not None
        if not self._last:
            self._ahead = (_after(step, later) for later in page.rest() or ())
        self._last = step, page
        return page

    def _is_empty_page(self, page: Page, document: Any) -> bool:
        """Whether a response with no list is an empty page, as Google sends, and not an error in a 200."""
        if page.has_lists or not isinstance(document, dict):
            return False
        failed = document.get("ok") is False or document.get("success") is False
        failed = failed or bool(document.get("error") or document.get("errors"))
        return not failed and (not document or self._last is not None or page.pointer is not None)

    def _require_new(self, page: Page) -> None:
        if page.items and self._compares_pages:
            digest = hashlib.sha256(orjson.dumps(page.items)).digest()
            if digest in self._digests:
                raise self._cut_short("the API sent a page again when it was asked for the next")
            self._digests.add(digest)

    @property
    def _asked_size(self) -> int | None:
        size = {**self._facts.defaults, **self._facts.given, **self._size}.get(self._size_name)
        return int(str(size)) if str(size).isdecimal() else None

    def _ignores_paging(self, page: Page) -> bool:
        """Whether the API has sent more than a page at once, and says nothing of more."""
        size = self._size.get(self._size_name)
        return page.more is None and size is not None and len(page.items or ()) == self._count > size

    def _require_whole(self, page: Page) -> None:
        if page.total is not None and self._count < page.total:
            raise self._cut_short(f"the API counts {page.total:,}, and gives no more")
        if page.more:
            raise self._cut_short("the API says that there are more, and not how to ask for them")
        if page.more is None and page.items and not self._was_pointed and self._may_hide_more(page):
            raise self._cut_short("the API does not say whether there are more, or how to ask for them")

    def _may_hide_more(self, page: Page) -> bool:
        """Whether a response that says nothing of paging may still be only a part of the list."""
        turners = [name for name in self._facts.declared if word(name) in STYLES.turning]
        if self._ignores_paging(page) or (page.items_path and spelled(STYLES.cursor_parameters, turners)):
            return False  # a response with room for a cursor leaves it out at the end
        if self._asked_size is not None and self._count == self._asked_size:
            return True
        # Short of the size that we asked for, it may still be at a limit that the spec does not state.
        return bool(turners and self._size_name) and self._facts.largest_size is None

    def _cut_short(self, cause: str) -> Unavailable:
        message = f".all got {self._count:,} items, which may not be the whole list: {cause}."
        return Unavailable("incomplete_list", message, f"Narrow the query. Or: {_BY_HAND}")


def _after(step: PageRequest, following: PageRequest) -> PageRequest:
    """The request after `step`.

    A link is complete in itself, and parameters add to those of the page before.
    """
    if following.url:
        return replace(following, headers=step.headers)
    parameters = step.parameters | following.parameters
    return PageRequest(step.url, parameters, step.headers | following.headers)
