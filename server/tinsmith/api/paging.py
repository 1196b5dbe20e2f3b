"""Paging for a list that is made whole, and not read from the database a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request, Response

from tinsmith.api.routing import Limit, Offset, link_next

T = TypeVar("T")


@dataclass(frozen=True)
class _Page:
    request: Request
    response: Response
    limit: int
    offset: int

    def of(self, items: Sequence[T]) -> list[T]:
        end = self.offset + self.limit
        page = list(items[self.offset : end])
        if end < len(items):
            link_next(self.request, self.response, page, self.limit, offset=end)
        return page


async def _asked_for(request: Request, response: Response, limit: Limit = 1000, offset: Offset = 0) -> _Page:
    return _Page(request, response, limit, offset)


Page = Annotated[_Page, Depends(_asked_for)]
