"""The one error type that crosses every boundary: to the model, the sandbox, HTTP and the terminal."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class TinsmithError(Exception):
    """Something that a person or a model can put right. `hint` says how."""

    status = 400

    def __init__(self, code: str, message: str, hint: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details

    @property
    def about(self) -> str:
        """The file or the name that it is about, where one is known."""
        return str(self.details.get("about", ""))

    @property
    def with_hint(self) -> str:
        """The message and the hint as one text."""
        return f"{self.message} {self.hint or ''}".strip()

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "hint": self.hint, **self.details}


class Unauthorized(TinsmithError):
    status = 401


class Forbidden(TinsmithError):
    status = 403


class NotFound(TinsmithError):
    status = 404


class Conflict(TinsmithError):
    status = 409


class TooLarge(TinsmithError):
    status = 413


class Invalid(TinsmithError):
    status = 422


class Busy(TinsmithError):
    status = 429


class Unavailable(TinsmithError):
    """The fault is in something that we depend on: a model, an API, the disk or the database."""

    status = 503


FAULT = TinsmithError("internal_error", "Tinsmith failed.", "The server's log has the cause.")
"""What people are told of a bug of ours."""


def restored(code: str, **fields: Any) -> TinsmithError:
    """The error that a run ended with. Where the request was not at fault, its status says so."""
    kinds = {"busy": Busy, "disk_error": Unavailable, "database_unavailable": Unavailable}
    return kinds.get(code, TinsmithError)(code, **fields)


def first_fault(error: "ValidationError") -> str:
    """The first thing that pydantic found wrong, as `place.in.data: what is wrong`."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    nearest = get_close_matches(name[:200], list(known), n=3)
    return f"Did you mean {', '.join(nearest)}?" if nearest else None


def pasting_hint(text: str, line: int | None) -> str | None:
    """A hint for a syntax error caused by text pasted from a web page or a chat, if this is one."""
    lines = text.split("\n", line or 1)
    if lines[0].startswith("```"):
        return "Remove the ``` lines around it."
    # A parser may notice only a line or two later.
    for number in range(min(line or 0, len(lines)), 0, -1)[:3]:
        if "\xa0" in lines[number - 1]:
            return f"Line {number} has a no-break space, which looks like a space. Type a plain one."
        if lines[number - 1].lstrip().startswith("//"):
            return f"Line {number} is a // comment, which this format does not have."
    return None
