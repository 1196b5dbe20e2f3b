"""A planned write as a person reads it: field by field, before and after, with encoded text decoded."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from tinsmith.files.text_diff import diff_files
from tinsmith.runs.shapes import Approval, PlannedWrite
from tinsmith.sources.messages import unique_keys
from tinsmith.sources.openapi.model import FORM, essence

_BASE64 = re.compile(r"(?:data:[^,]{0,100};base64,)?([A-Za-z0-9+/_\r\n-]{2,}+={0,2})\s*")
_MAX_DEPTH = 4
_GIST_CHARS = 160
_NOTHING: Any = object()


@dataclass(frozen=True, slots=True)
class FieldChange:
    name: str
    """Empty for a body that has no fields."""
    before: str | None = None
    after: str | None = None
    diff: str | None = None
    """In the place of both, for text of several lines."""
    decoded: bool = False

    @property
    def is_same(self) -> bool:
        return self.diff is None and self.before == self.after

    @property
    def label(self) -> str:
        return (self.name or "body") + (" (decoded from base64)" if self.decoded else "")

    def __str__(self) -> str:
        if self.diff is not None:
            marks = Counter(line[:1] for line in self.diff.split("\n")[2:])
            return f"{self.label}: +{marks['+']} -{marks['-']} lines"
        if self.before is None or self.is_same:
            return f"{self.label}: {self.after}"
        return f"{self.label}: {self.before}" + (" (removed)" if self.after is None else f" → {self.after}")


@dataclass(frozen=True, slots=True)
class Group:
    """The writes of one operation, each with its index in the plan."""

    origin: str
    writes: list[tuple[int, PlannedWrite]]


def groups_of(plan: list[PlannedWrite]) -> list[Group]:
    groups: dict[tuple[object, ...], Group] = {}
    for index, write in enumerate(plan):
        origin = "/".join(write.url.split("/")[:3])
        key = write.title, write.method, origin, write.granted, write.warning
        groups.setdefault(key, Group(origin, [])).writes.append((index, write))
    return list(groups.values())


def gist_of(write: PlannedWrite) -> str:
    """A write's changes, in one line."""
    gist = ", ".join(str(change)[:_GIST_CHARS] for change in changes_of(write) if not change.is_same)
    return " ".join(gist.split())[:_GIST_CHARS]


def decision_for_one(approval: Approval) -> str:
    """How to allow a lone write. As a plan, it is sent only if its record is still as it was shown.

    That is not tried twice, since a record that never stops changing could then never be written.
    """
    is_shown = any(write.before is not None for write in approval.plan)
    return "plan" if is_shown and not approval.changed else "once"


def fields_of(body: str, media_type: str) -> dict[str, Any] | None:
    """A body's fields. None if it is neither a JSON object nor a form, or if it names a field twice."""
    value = _parsed(body, media_type)
    return value if isinstance(value, dict) else None


def changes_of(write: PlannedWrite) -> list[FieldChange]:
    """The fields that a write changes. For a DELETE, what it removes comes first."""
    if write.arguments is not None:
        return list(_compared("", _NOTHING, json.loads(write.arguments) or _NOTHING))
    media_type = essence(dict(write.headers).get("content-type", ""))
    before = _NOTHING if write.before is None else write.before
    after = _parsed(write.body, media_type) if write.body else _NOTHING
    if write.method == "DELETE":
        return [*_compared("", before, _NOTHING), *_compared("", _NOTHING, after)]
    return list(_compared("", before, after))


def _parsed(body: str, media_type: str) -> Any:
    """A JSON or form body as data. If parsing would lose a part of it, it stays text."""
    try:
        if media_type == FORM:
            return unique_keys(parse_qsl(body, keep_blank_values=True, strict_parsing=True))
        return json.loads(body, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError):
        return body


def _compared(name: str, before: Any, after: Any, depth: int = 0) -> Iterator[FieldChange]:
    sides = [side for side in (before, after) if side is not _NOTHING]
    if not sides:
        return
    if depth < _MAX_DEPTH and all(side and isinstance(side, dict) for side in sides):
        old = {} if before is _NOTHING else before
        new = {} if after is _NOTHING else after
        for key in new or old:
            inner = f"{name}.{key}" if name else key
            yield from _compared(inner, old.get(key, _NOTHING), new.get(key, _NOTHING), depth + 1)
    elif depth < _MAX_DEPTH and len(sides) == 1 and _is_records(sides[0]):
        for at, item in enumerate(sides[0]):
            pair = (_NOTHING, item) if before is _NOTHING else (item, _NOTHING)
            yield from _compared(f"{name}[{at}]", *pair, depth + 1)
    else:
        yield _change(name, before, after)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _change(name: str, before: Any, after: Any) -> FieldChange:
    sides = [side for side in (before, after) if side is not _NOTHING]
    filled = [side for side in sides if side]
    decoded = bool(filled) and all(isinstance(side, str) and _decoded(side) is not None for side in filled)
    # Without quotes, 1 and "1" would look the same.
    quoted = len({isinstance(side, str) for side in sides}) > 1

    def text(side: Any) -> str | None:
        if side is _NOTHING:
            return None
        if isinstance(side, str) and side and not quoted:
            return _decoded(side) if decoded else side
        return json.dumps(side, ensure_ascii=False)

    old, new = text(before), text(after)
    if old == new or not any("\n" in side for side in (old, new) if side):
        return FieldChange(name, old, new, decoded=decoded)
    files = [{} if side is None else {"text": side.encode(errors="replace")} for side in (old, new)]
    diffs = diff_files(files[0], files[1])
    return FieldChange(name, diff="".join(each.diff for each in diffs), decoded=decoded)


def _decoded(text: str) -> str | None:
    """The text that this is the base64 of. An id or a word decodes to bytes that are not text."""
    if not (found := _BASE64.fullmatch(text)):
        return None
    try:
        plain = base64.b64decode("".join(found[1].split()) + "==", altchars=b"-_").decode()
    except ValueError:
        return None
    is_likely = len(text) >= 16 or "=" in text or (len(text) % 4 == 0 and "\n" in plain)
    return plain if is_likely and "".join(plain.split()).isprintable() else None
