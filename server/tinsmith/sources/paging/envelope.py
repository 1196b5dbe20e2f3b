"""What surrounds the items of a response: its headers, and the fields that are not inside a list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tinsmith.sources.paging.styles import STYLES, Sign, spelled, word

_MAX_DEPTH = 6
_MAX_FIELDS = 50
"""An object with more is a map of records."""


@dataclass(frozen=True, slots=True)
class EnvelopePart:
    """A header, which has no path, or a field."""

    source: str
    value: Any
    path: tuple[str, ...]
    siblings: dict[str, Any]

    def beside(self, name: str) -> Any:
        return self.siblings.get(spelled([name], self.siblings) or "")


class Envelope:
    def __init__(self, headers: Iterable[tuple[str, str]], document: Any) -> None:
        self._headers: defaultdict[str, list[str]] = defaultdict(list)
        for name, value in headers:
            self._headers[name].append(value)
        self.document = document
        self.fields: dict[str, list[EnvelopePart]] = {}
        """By the word for their names."""
        self.lists = [EnvelopePart("the body", document, (), {})] if isinstance(document, list) else []
        for found in _fields(document, ()):
            self.fields.setdefault(word(found.path[-1]), []).append(found)
            if isinstance(found.value, list):
                self.lists.append(found)

    def named(self, names: Iterable[str]) -> list[EnvelopePart]:
        return [found for name in names for found in self.fields.get(word(name), ())]

    def showing(self, signs: list[Sign]) -> list[tuple[Sign, EnvelopePart]]:
        """The signs that it has, in order, except that a field's exact spelling wins over a near one."""
        named = [sign for sign in signs if sign.header in self._headers or sign.words[-1] in self.fields]
        pairs = [(sign, found) for sign in named for found in self._find(sign)]
        exact = {found.path for sign, found in pairs if found.path[-1:] == sign.names[-1:]}
        near = [
            (sign, found)
            for sign, found in pairs
            if found.path in exact and found.path[-1:] != sign.names[-1:]
        ]
        return [pair for pair in pairs if pair not in near] + near

    def items(self) -> EnvelopePart | None:
        """The list of items. None if there is no list, or no telling which of several it is."""
        lists = [each for each in self.lists if not spelled(STYLES.not_items, each.path[-1:])] or self.lists
        if len(lists) > 1 and (name := spelled(STYLES.items, (each.path[-1] for each in lists))):
            lists = [each for each in lists if each.path[-1] == name]
        lists = [each for each in lists if each.value] or lists[:1]
        lists = [each for each in lists if each.value and isinstance(each.value[0], dict)] or lists
        return lists[0] if len(lists) == 1 else None

    def _find(self, sign: Sign) -> Iterator[EnvelopePart]:
        if sign.header in self._headers:
            yield EnvelopePart(f"{sign.header} header", ", ".join(self._headers[sign.header]), (), {})
        for found in self.fields.get(sign.words[-1], ()) if sign.field else ():
            needed = sign.beside or sign.current
            in_place = tuple(map(word, found.path[-len(sign.words) :])) == sign.words
            if in_place and (not needed or spelled([needed], found.siblings)):
                yield found


def _fields(value: Any, path: tuple[str, ...]) -> Iterator[EnvelopePart]:
    if isinstance(value, dict) and len(path) < _MAX_DEPTH and len(value) <= _MAX_FIELDS:
        for name, inner in value.items():
            yield EnvelopePart(f"field {name}", inner, (*path, name), value)
            yield from _fields(inner, (*path, name))
