"""Ends a made-up listing at its first page. Otherwise code that pages through it would never stop."""

import json
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.paging.envelope import Envelope, EnvelopePart
from tinsmith.sources.paging.pages import Page
from tinsmith.sources.paging.styles import STYLES


def as_last_page(answer: WholeResponse, message: Message) -> WholeResponse:
    """The answer, with no sign of a next page. If a later page was asked for, it has no items either."""
    envelope = Envelope((), _parsed(answer[2]))
    if not envelope.lists:
        return answer
    page = Page("", (), envelope.document)
    more, total = page.more, page.total
    changes: list[tuple[EnvelopePart, Any]] = [
        (found, None)
        for sign, found in envelope.showing(STYLES.links + STYLES.cursors)
        if found.value and not sign.flagged and (more or not sign.vague)
    ]
    for names, at_the_end in (STYLES.more, False), (STYLES.last, True):
        changes += [(found, at_the_end) for found in envelope.named(names) if isinstance(found.value, bool)]
    counts = [(found, 1) for _, found in envelope.showing(STYLES.page_counts)]
    if total is not None and page.items is not None:
        counts += [(found, len(page.items)) for _, found in envelope.showing(STYLES.totals)]
    changes += [(found, count) for found, count in counts if type(found.value) is int]
    for found, value in changes:
        found.siblings[found.path[-1]] = value
    if page.items and _asks_for_a_later_page(message):
        page.items.clear()
    return *answer[:2], json.dumps(envelope.document).encode()


def _asks_for_a_later_page(message: Message) -> bool:
    sent = Envelope(
        (), {"query": dict(parse_qsl(urlsplit(message.url).query)), "body": _parsed(message.body)}
    )
    return any(
        str(found.value).isdecimal() and float(found.value) > position.first
        for position in STYLES.positions
        if not position.vague
        for found in sent.named(position.parameters)
    )


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
