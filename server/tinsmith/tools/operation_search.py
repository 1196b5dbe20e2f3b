"""The operations that answer `find`'s questions, with their signatures. Code can ask too."""

import re
from typing import Any

from tinsmith.files.paths import matches
from tinsmith.workspace.catalog import Catalog, Hit

RESULTS = 8
MAX_QUESTIONS = 8
_RESULTS_OF_EACH = 4
"""How many results each question gets, where there are several questions."""
_SIGNED = 3
"""How many of each question's results get a signature first. Other close ones get one while there is room."""
_SIGNATURES_ROOM = 9000
WEAK_MATCH = "Nothing matches well{}. Try other words; the API may not offer this."


def questions_in(query: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, re.split(r"[;\n]", query)))))[:MAX_QUESTIONS]


def search_each(
    catalog: Catalog, questions: list[str], spec: str | None = None, pattern: str | None = None
) -> dict[str, list[Hit]]:
    """Search the specs for each question. `pattern` is a glob that a card's path must match."""
    most = RESULTS if len(questions) == 1 else _RESULTS_OF_EACH

    def search(question: str) -> list[Hit]:
        hits = catalog.search(question, most * (10 if pattern else 1), spec)
        return [hit for hit in hits if not pattern or matches(hit.spec.card_path(hit.operation), pattern)]

    return {question: search(question)[:most] for question in questions}


def unanswered(found: dict[str, list[Hit]]) -> list[str]:
    """A note for each question that no operation comes close to."""
    weak = [question for question, hits in found.items() if not any(hit.is_close for hit in hits)]
    return [WEAK_MATCH.format(f" for {question[:80]!r}" * (len(found) > 1)) for question in weak]


def described(catalog: Catalog, found: dict[str, list[Hit]]) -> list[dict[str, Any]]:
    """The operations as `find` shows them, question by question, with no operation twice."""
    best = [hit for hits in found.values() for hit in hits[:_SIGNED]]
    close = [hit for hits in found.values() for hit in hits[_SIGNED:] if hit.is_close]
    write, room, signatures = catalog.signature_writer(" ".join(found)), _SIGNATURES_ROOM, {}
    for hit in (*best, *close):
        if room > 0 and hit.operation not in signatures:
            signatures[hit.operation] = write(hit)
            room -= len(signatures[hit.operation])
    return [
        {
            "path": hit.spec.card_path(operation),
            "operation": f"{operation.method} {operation.path}",
            "summary": operation.summary,
            "signature": signatures.get(operation) or f"{hit.spec.call_name(operation)}(…)",
        }
        for operation, hit in {hit.operation: hit for hits in found.values() for hit in hits}.items()
    ]
