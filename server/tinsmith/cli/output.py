"""Printing. Text from models, APIs and files stays text: it cannot move the cursor or pose as markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.errors import TinsmithError
from tinsmith.wording import counted as counted

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WorkspaceId = Annotated[str, typer.Argument(metavar="ID", help="A workspace; ID@3 and ID@live are releases.")]
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def say(text: object = "", *, aside: bool = False, newline: bool = True, **style: Any) -> None:
    """An aside goes to standard error, so that standard output can be piped."""
    typer.secho(inert(text), err=aside, nl=newline, **style)


def show_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def write_output(path: Path | None, content: bytes, hint: str | None = None) -> None:
    """To a file, or with none to standard output."""
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content) if path else sys.stdout.buffer.write(content)
    except OSError as error:
        raise TinsmithError("cannot_write", f"Cannot write {path}: {error.strerror}.", hint) from None


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "None.") -> None:
    """A column that is empty in every row is left out. In a pipe no row is folded, so `grep` finds it."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["" if cell is None else inert(cell) for cell in row] for row in rows]
    used = [column for column in range(len(headings)) if any(row[column] for row in cells)]
    table = Table(box=None, pad_edge=False)
    for column in used:
        table.add_column(headings[column], overflow="fold")
    for row in cells:
        table.add_row(*(Text(row[column]) for column in used))
    if table.row_count:
        Console(width=None if sys.stdout.isatty() else 100_000).print(table)
    else:
        say(empty)


def note_if_cut(found: Sized, limit: int) -> None:
    """Say that a list stopped at its limit, so that nobody takes a part for the whole."""
    if len(found) >= limit:
        say(
            f"note: These are the newest {limit:,}. Raise --limit to see older ones.", aside=True, fg="yellow"
        )


def show_error(error: TinsmithError, *, as_json: bool = False) -> None:
    if as_json:
        show_json({"error": error.as_dict()})
        return
    place = ":".join(
        str(error.details[part]) for part in ("file", "line", "column") if error.details.get(part)
    )
    say(
        f"error: {error.message}" + (f" ({place})" if place and place not in error.message else ""),
        aside=True,
        fg="red",
    )
    if error.hint:
        say(f"hint: {error.hint}", aside=True)


def show_notes(notes: Iterable[dict[str, str]]) -> None:
    for note in notes:
        say(f"note: {note['message']}", aside=True, fg="yellow")


def show_diff(unified: str) -> None:
    for line in unified.removesuffix("\n").split("\n"):
        say(line, fg=_DIFF_COLOURS.get(line[:1]))
