"""Keeping of a JSON response only the fields that were read, and the shape of the rest.

A *path* is the names that lead to a field; a list adds none. In memory, a dropped field holds a filler of
its type, so that code and drift find the same keys and types as in the real response. In a file, the
dropped fields are left out, and each kind of object is described once, under `shapes`.
"""

import json
import re
from collections.abc import Collection
from typing import Any

Path = tuple[str, ...]
Reads = dict[str, "Reads"] | bool
"""The fields that were read, each with what was read of it in turn. True is all of it, and False none."""

MAX_UNFOLDED_VALUES = 5_000_000
# Any other key of an object that nothing read may itself be data, such as an e-mail address.
_FIELD_NAME = re.compile(r"[@$#]?[\w.:/-]*")
_FILLERS = {str: "", bool: True, int: 0, float: 0}


def merged(one: Reads, other: Reads) -> Reads:
    if isinstance(one, dict) and isinstance(other, dict):
        return {name: merged(one.get(name, False), other.get(name, False)) for name in one | other}
    return True if one is True or other is True else other if one is False else one


def pruned(value: Any, reads: Reads, dropped: set[Path], path: Path = ()) -> Any:
    """The value with fillers for what was not read. Their paths are added to `dropped`."""
    if reads is False:
        dropped.add(path)
        return _filler(value)
    if reads is True or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [pruned(item, reads, dropped, path) for item in value]
    return {
        name: pruned(inner, reads.get(name, False), dropped, (*path, name)) for name, inner in value.items()
    }


def _filler(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _filler(inner) for name, inner in value.items() if _FIELD_NAME.fullmatch(name)}
    if isinstance(value, list):  # one item of each shape
        return list({json.dumps(item): item for item in map(_filler, value)}.values())
    return _FILLERS.get(type(value))


def was_read(path: Path, reads: Reads) -> bool:
    for name in path:
        if isinstance(reads, dict):
            reads = reads.get(name, False)
    return reads is not False


def kept(value: Any, dropped: Collection[Path], path: Path = ()) -> Any:
    """The value without its dropped fields."""
    if isinstance(value, list):
        return [kept(item, dropped, path) for item in value]
    if isinstance(value, dict):
        names = (name for name in value if (*path, name) not in dropped)
        return {name: kept(value[name], dropped, (*path, name)) for name in names}
    return value


class Shapes:
    """One recording's kinds of object, each named after the field where it first appears.

    A shape is a filler; a list of its items' shapes, or of one that they share; or the name of an object's.
    """

    def __init__(self, objects: dict[str, dict[str, Any]] | None = None) -> None:
        self.objects = objects or {}
        self._names: dict[str, str] = {}
        self._last_number: dict[str, int] = {}
        self._sizes: dict[str, int] = {}
        self._room = MAX_UNFOLDED_VALUES

    def of(self, value: Any, field: str = "response") -> Any:
        if isinstance(value, list):
            items = [self.of(item, field) for item in value]
            return items[:1] if all(item == items[0] for item in items) else items
        if not isinstance(value, dict):
            return _FILLERS.get(type(value))
        fields = {name: self.of(inner, name) for name, inner in value.items()}
        if (key := json.dumps(fields)) not in self._names:
            number = self._last_number[field] = self._last_number.get(field, 0) + 1
            self._names[key] = f"{field}#{number}"
            self.objects[self._names[key]] = fields
        return self._names[key]

    def unfolded(self, value: Any, shape: Any, dropped: set[Path], path: Path = ()) -> Any:
        """The reverse of `kept`. The paths that it fills in are added to `dropped`."""
        if isinstance(value, list) and isinstance(shape, list) and shape:
            shapes = shape if len(shape) == len(value) else shape[:1] * len(value)
            return [self.unfolded(*pair, dropped, path) for pair in zip(value, shapes, strict=True)]
        if not (isinstance(value, dict) and isinstance(shape, str) and shape):
            return value
        whole = {}
        for name, inner in self._fields(shape).items():
            if name in value:
                whole[name] = self.unfolded(value[name], inner, dropped, (*path, name))
            else:
                whole[name] = self.filled(inner)
                dropped.add((*path, name))
        return value | whole if value.keys() - whole.keys() else whole  # a person may have added a field

    def filled(self, shape: Any) -> Any:
        self._room -= self._size(shape)
        if self._room < 0:
            raise ValueError(f"its shapes stand for more than {MAX_UNFOLDED_VALUES:,} values")
        return self._filled(shape)

    def _filled(self, shape: Any) -> Any:
        if isinstance(shape, list):
            return [self._filled(item) for item in shape]
        if isinstance(shape, str) and shape:
            return {name: self._filled(inner) for name, inner in self._fields(shape).items()}
        return shape

    def _size(self, shape: Any) -> int:
        """How many values a shape stands for. Shapes name each other, so a short file could mean billions."""
        if isinstance(shape, list):
            return 1 + sum(map(self._size, shape))
        if isinstance(shape, str) and shape and shape not in self._sizes:
            self._sizes[shape] = 1 + sum(map(self._size, self._fields(shape).values()))
        return self._sizes.get(shape, 1) if isinstance(shape, str) else 1

    def _fields(self, name: str) -> dict[str, Any]:
        if name not in self.objects:
            raise ValueError(f"there is no shape {name[:100]!r}")
        return self.objects[name]
