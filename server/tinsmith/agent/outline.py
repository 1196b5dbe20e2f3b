"""A trace as lines of text. It takes the trace's JSON and imports little, so that a command can use it."""

import json
from collections.abc import Iterator
from typing import Any

from tinsmith.wording import dollars, duration, shown_status

Shape = dict[str, Any]
_GIST_CHARS = 70
_CONTENTS = {
    "run": ["input", "output", "notes"],
    "model_call": ["text"],
    "tool_call": ["arguments", "result", "logs", "notes"],
    "request": [],
}


def outline(span: Shape, *, full: bool = False) -> Iterator[str]:
    """A span and all below it, one line each.

    With `full`, what was said, sent and returned follows each line.
    """
    children = [child for child in span["children"] if full or not _is_briefing(child)]
    yield "  ".join(filter(None, [_title(span), *_figures(span), "" if full else _gist(span)]))
    for label, text in _contents(span) if full else ():
        for line in f"{label}: {text}".splitlines():
            yield ("│  " if children else "   ") + line
    for position, child in enumerate(children, 1):
        branch, trunk = ("└─ ", "   ") if position == len(children) else ("├─ ", "│  ")
        for number, line in enumerate(outline(child, full=full)):
            yield (trunk if number else branch) + line


def _is_briefing(span: Shape) -> bool:
    return (span["kind"], span["name"]) == ("event", "prompt")


def _title(span: Shape) -> str:
    name = _one_line(span["name"], 200)
    match span["kind"]:
        case "run":
            return f"{name} {span['run']}"
        case "model_call":
            return f"model #{span['seq']} {name}"
        case "approval":
            return f"approval: {name}"
    return name


def _figures(span: Shape) -> Iterator[str]:
    if span["status"] not in (None, "ok", "error"):
        yield shown_status(span["status"], span["detail"].get("verdict"))
    if span["kind"] == "request" and span["detail"]["status"]:
        yield str(span["detail"]["status"])
    if span["error"]:
        yield f"[{span['error']['code']}]"
    if span["seconds"] is not None:
        yield duration(span["seconds"])
    if span["throttled_seconds"]:
        yield f"(throttled {duration(span['throttled_seconds'])})"
    if span["tokens"]:
        yield f"{span['tokens']:,} tokens"
        yield dollars(span["cost"])


def _contents(span: Shape) -> list[tuple[str, str]]:
    names = _CONTENTS.get(span["kind"], list(span["detail"]))
    values = [
        ("error", span["error"] and span["error"]["message"]),
        *((name, span["detail"].get(name)) for name in names),
    ]
    return [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in values
        if value not in (None, "", [], {})
    ]


def _gist(span: Shape) -> str:
    contents = _contents(span)
    if span["kind"] == "event":
        contents = [pair for pair in contents if pair[0] in ("text", "message")] or [
            ("", " ".join(f"{name}={text[:_GIST_CHARS]}" for name, text in contents if name != "call"))
        ]
    elif span["kind"] in ("run", "request", "approval"):
        return _one_line(span["error"]["message"], 200) if span["kind"] == "run" and span["error"] else ""
    return _one_line(contents[0][1], _GIST_CHARS) if contents else ""


def _one_line(text: str, width: int) -> str:
    line = " ".join(text[: 10 * width].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."
