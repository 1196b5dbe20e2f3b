"""Forgiving access to parsed JSON. Real specs hold any type anywhere, and a flaw must stay local."""

import json
import re
from collections.abc import Iterable
from typing import Any

Node = dict[str, Any]
JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}

_MARKUP = re.compile(
    r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)|</?(?:p|br|a|b|i|em|strong|code|div|span)\b[^<>]{0,300}>|\*\*"
)


def mapping(value: object) -> Node:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str:
    """A scalar as text: unquoted YAML turns names such as 404 into numbers."""
    return str(value) if type(value) in (str, int, float) else ""


def texts(value: object) -> list[str]:
    return [word for item in (value if isinstance(value, list) else [value]) if (word := text(item))]


def flag(value: object) -> bool:
    return value is True or value == "true"


def clip(line: str, limit: int) -> str:
    return line if len(line) <= limit else line[: limit - 1] + "…"


def prose(description: str, limit: int) -> str:
    """A description on one line, without links or markup, ending at a sentence where it can."""
    line = " ".join(_MARKUP.sub(lambda found: found[1] or "", description[: limit * 4]).split())
    if len(line) <= limit:
        return line
    end = line.rfind(". ", 0, limit + 1)
    return line[: end + 1] if end > limit // 4 else line[:limit].rsplit(" ", 1)[0] + "…"


def literal(value: object, limit: int = 80) -> str:
    try:
        return clip(json.dumps(value, ensure_ascii=False, separators=(",", ":")), limit)
    except RecursionError:
        return "…"


def as_file(document: Node) -> bytes:
    """A description as it is saved: JSON that a person can read and compare."""
    return json.dumps(document, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"


def file_names(names: Iterable[str]) -> list[str]:
    """A distinct, safe file name for each name. One that is safe already keeps its spelling."""
    names = list(names)
    stems = [re.sub(r"[^\w.-]+", "_", name)[:150].strip("._") or "unnamed" for name in names]
    reserved = {stem for stem, name in zip(stems, names, strict=True) if stem == name}
    repeats: dict[str, int] = {}
    given: dict[str, None] = {}
    for stem, name in zip(stems, names, strict=True):
        choice = stem
        while choice in given or (choice != name and choice in reserved):
            repeats[stem] = repeats.get(stem, 1) + 1
            choice = f"{stem}_{repeats[stem]}"
        given[choice] = None
    return list(given)
