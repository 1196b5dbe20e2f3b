"""What the host saw of one call's requests, so that page one or a failure never passes for the whole."""

from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import orjson

from tinsmith.egress.charsets import charset_note, utf8_body
from tinsmith.egress.exchange import Exchange
from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.paging import FetchedPage, NextPage
from tinsmith.egress.totals import Totals
from tinsmith.runs.call import MAX_NOTES, Call
from tinsmith.sources.error_bodies import tells_of_error
from tinsmith.sources.paging.pages import Page
from tinsmith.sources.paging.styles import STYLES

if TYPE_CHECKING:
    from tinsmith.workspace.catalog import Catalog

MAX_ADVISED = 3
_MAX_KEPT_BODY_BYTES = 16_384
_MALFORMED = (400, 401, 404, 405, 406, 415, 422)


class Observer:
    def __init__(self) -> None:
        self._fetched: list[FetchedPage] = []
        self._next_pages: list[tuple[int, NextPage]] = []
        self._totals = Totals()
        self._failures: dict[str, str] = {}
        self._advice: dict[str, list[str]] = {}

    def failed(self, key: str, what: str, how: str) -> None:
        if len(self._failures) < 1000:
            self._failures[key] = f"{what} {how}"

    def saw(self, request: Outgoing, exchange: Exchange, call: Call, catalog: "Catalog | None") -> None:
        what = f"{exchange.method} {request.target.url[:300]}"
        note_scrubbed(call, exchange.scrubbed)
        if note := charset_note(exchange):
            call.note("not_utf8", note)
        if exchange.rehearsed:
            call.note("rehearsed", f"{what} was rehearsed: it was not sent, and its answer is made up.")
        elif exchange.status >= 400:
            self.failed(exchange.key, what, f"answered {exchange.status}.")
            if catalog and exchange.status in _MALFORMED:
                self._advise(request, exchange, catalog)
        else:
            self._failures.pop(exchange.key, None)
            self._advice.pop(exchange.key, None)
            document = _envelope(exchange)
            if tells_of_error(document):
                self.failed(exchange.key, what, f"answered {exchange.status}, with an error in its body.")
                match = catalog and catalog.match(request.method, exchange.url, request.body)
                if catalog and match and match.invoked:  # such an API refuses a bad request with a 200
                    self._advise(request, exchange, catalog)
            self._read(exchange, document)

    def _advise(self, request: Outgoing, exchange: Exchange, catalog: "Catalog") -> None:
        if len(self._advice) < MAX_ADVISED:
            self._advice[exchange.key] = catalog.advise(
                request.method, exchange.url, request.headers, request.body
            )

    def finish(self, call: Call) -> None:
        for message in islice(self._failures.values(), MAX_NOTES):
            call.note("request_failed", message)
        for message in chain.from_iterable(self._advice.values()):
            call.note("spec_advice", message)
        unfetched = (page for at, page in self._next_pages if not self._was_fetched(page, at))
        pages = list(islice(unfetched, MAX_NOTES))
        for url, fetched in islice(self._totals.unfinished([page.after for page in pages]), MAX_NOTES):
            call.note("more_pages", f"{url} {fetched}", url)
        for page in pages:
            url, source = page.after.url[:300], page.pointer.source[:100]
            call.note("more_pages", f"{url} has a next page (see its {source}) that was not fetched.", url)

    def _read(self, exchange: Exchange, document: Any) -> None:
        if not exchange.write or exchange.method == "POST":  # a search that the settings do not name
            fetched = FetchedPage(exchange.url, exchange.request_body[-_MAX_KEPT_BODY_BYTES:])
            self._fetched.append(fetched)
            page = Page(fetched.url, exchange.headers, document, sent=fetched.fields)
            self._totals.saw(fetched, page)
            if page.pointer:
                self._next_pages.append((len(self._fetched), NextPage(fetched, page.pointer)))

    def _was_fetched(self, page: NextPage, at: int) -> bool:
        # The next request is the likeliest. Pages fetched at once can come in any order, if they are named.
        order = chain(range(at, len(self._fetched)), range(at - 2, -1, -1) if page.cursor else ())
        return any(page.is_fetched_by(self._fetched[index]) for index in order)


def note_scrubbed(call: Call, names: list[str] | set[str]) -> None:
    for name in names:
        if name.startswith("NL_"):
            message = f"A response held the value of {name}, which was replaced by its placeholder."
            call.note("secret_scrubbed", f'{message} If it is no secret, a person can mark it "plain".')
        else:
            message = "A token that the API issued was replaced by a placeholder, which works in its place."
            call.note("secret_scrubbed", message)


def _envelope(exchange: Exchange) -> Any:
    """The body, if it may tell of something. A bare list can only be counted against a header."""
    body = utf8_body(exchange) if b"{" in exchange.body[:64] else exchange.body
    start = body[:64].lstrip()
    if start.startswith(b"{") or any(name in STYLES.headers for name, _ in exchange.headers):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(body)
    return None


def has_error_in_body(exchange: Exchange) -> bool:
    """Whether an API says that a request failed, whatever the status, as Slack's and GraphQL's do."""
    return tells_of_error(_envelope(exchange))
