"""Tables in JSON whose rows are plain lists, so that only a cell's position says which field it is."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_COLUMN_NAME = re.compile(r"(?!masked\b)[^\W\d][\w .()\[\]/-]{0,80}")
_NAME_KEYS = ("name", "columnname", "column_name", "label", "title", "text", "id")
_HEADER_DEPTH = 3


@dataclass(frozen=True)
class Columns:
    hidden: frozenset[int]
    header: list[Any]


def columns_of(header: Any, is_named: Callable[[str], bool]) -> Columns | None:
    """The columns that a header lists, by name or by description. None unless one is to be masked."""
    cells = cells_of(header) or []
    names = [_name_of(cell) for cell in cells]
    hidden = frozenset(at for at, name in enumerate(names) if name and is_named(name))
    return Columns(hidden, cells) if hidden and None not in names else None


def columns_near(holder: dict[str, Any], is_named: Callable[[str], bool]) -> Columns | None:
    """The columns that an object lists, as in `columns`, or just below it, as in `schema.fields`."""
    return next(filter(None, (columns_of(each, is_named) for each in _lists_in(holder, _HEADER_DEPTH))), None)


def cells_of(row: Any) -> list[Any] | None:
    """The cells of a row. A row is a list, or an object around one, like BigQuery's `{"f": [...]}`."""
    if isinstance(row, dict) and len(row) == 1:
        [row] = row.values()
    return row if isinstance(row, list) else None


def is_pair(items: list[Any], is_named: Callable[[str], bool]) -> bool:
    """Whether it is `["email", "ann@example.com"]`, and no header of two columns."""
    if len(items) != 2 or not isinstance(items[0], str) or not is_named(items[0]):
        return False
    return not (isinstance(items[1], str) and _COLUMN_NAME.fullmatch(items[1]))


def _name_of(cell: Any) -> str | None:
    if isinstance(cell, dict):
        fields = {key.lower(): value for key, value in cell.items()}
        keys = fields if len(fields) == 1 else () if "value" in fields else _NAME_KEYS
        cell = next((fields[key] for key in keys if key in fields), None)
    return cell if isinstance(cell, str) else None


def _lists_in(holder: dict[str, Any], depth: int) -> Iterator[list[Any]]:
    for value in holder.values():
        if isinstance(value, list):
            yield value
        elif isinstance(value, dict) and depth:
            yield from _lists_in(value, depth - 1)
