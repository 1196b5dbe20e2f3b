"""Sees when a listing states its total, and the call has fetched fewer items than that."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tinsmith.egress.paging import FetchedPage, turns_pages
from tinsmith.sources.paging.pages import Page, size_parameter


@dataclass(slots=True)
class _CountedListing:
    url: str
    total: int
    pages: dict[FetchedPage, int] = field(default_factory=dict)
    """How many items each held."""


class Totals:
    def __init__(self) -> None:
        self._listings: dict[object, _CountedListing] = {}

    def saw(self, fetched: FetchedPage, page: Page) -> None:
        if page.items is None:
            return
        key = _listing_of(fetched)
        if page.total is not None:
            self._listings.setdefault(key, _CountedListing(fetched.url, page.total))
        if listing := self._listings.get(key):
            listing.pages[fetched] = len(page.items)

    def unfinished(self, noted: list[FetchedPage]) -> Iterator[tuple[str, str]]:
        """The URL of each listing that was fetched only in part, and how much of it was.

        `noted` are pages whose listings have a note already.
        """
        skipped = set(map(_listing_of, noted))
        for key, listing in self._listings.items():
            counts = listing.pages.values()
            # An empty page is the end, whatever the total says.
            if key not in skipped and all(counts) and sum(counts) < listing.total:
                yield listing.url[:300], f"has {listing.total} items, of which {sum(counts)} were fetched."


def _listing_of(fetched: FetchedPage) -> object:
    filters = (pair for pair in fetched.parameters if not (turns_pages(pair[0]) or size_parameter(pair[:1])))
    return fetched.url.partition("?")[0], frozenset(filters)
