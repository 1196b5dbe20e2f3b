"""From a file's bytes to its text: as its byte-order mark says, or else UTF-8. Nothing is guessed."""

import codecs
import mimetypes
import re
from collections.abc import Iterator
from itertools import chain

from tinsmith.errors import Invalid

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32le",
    codecs.BOM_UTF32_BE: "utf-32be",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}
_TEXT_TYPE = re.compile(r"text/.*|.*(json|[/+]xml|yaml|toml|javascript|graphql|urlencoded)")
_INSIDE_A_CHARACTER = bytes(range(0x80, 0xC0))


def marked_encoding(start: bytes) -> str | None:
    """The encoding, other than UTF-8, that a byte-order mark declares."""
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def decode(path: str, data: bytes, errors: str = "strict") -> str:
    encoding = marked_encoding(data) or "utf-8"
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: this is not {encoding.upper()} text."
        raise Invalid("not_utf8", message, "Save the file as UTF-8.", file=path, line=line) from None


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A file's pieces, converted if it starts with another encoding's mark."""
    first = next(chunks, b"")
    pieces = chain([first] if first else [], chunks)
    if encoding := marked_encoding(first):
        return (text.encode() for text in codecs.iterdecode(pieces, encoding, "replace"))
    return pieces


def is_utf8(piece: bytes, *, first: bool = True, last: bool = True) -> bool:
    """Whether a piece of a text is UTF-8. Unless first or last, it may begin or end inside a character."""
    try:
        whole = piece if first else piece[:3].lstrip(_INSIDE_A_CHARACTER) + piece[3:]
        codecs.getincrementaldecoder("utf-8")().decode(whole, last)
    except UnicodeDecodeError:
        return False
    return True


def is_text_type(media_type: str) -> bool:
    return bool(_TEXT_TYPE.fullmatch(media_type))


def not_utf8(what: str, encoding: str | None = None, helps: str = "") -> str:
    """The note for whoever may take such bytes for UTF-8. `helps` says what reads a declared encoding."""
    if encoding:
        return f"{what} is {encoding}, not UTF-8. {helps} if TextDecoder knows that name; streams do not."
    return (
        f"{what} is not UTF-8 and names no other encoding, so some characters read as \ufffd. "
        'If you know its encoding, decode its bytes, as in new TextDecoder("windows-1252").'
    )


def note_on_piece(path: str, piece: bytes, *, first: bool, last: bool) -> str | None:
    """A note if a file that code reads is text but not UTF-8. Its name says whether it is text."""
    kind, compressed = mimetypes.guess_type(path)
    if first and (encoding := marked_encoding(piece)) and (not kind or is_text_type(kind)):
        return not_utf8(path, encoding, "Deno.readTextFile decodes it")
    is_text = not compressed and (is_text_type(kind) if kind else first and b"\0" not in piece)
    is_marked = not first and b"\0" in piece  # its first piece had the note
    return not_utf8(path) if is_text and not (is_marked or is_utf8(piece, first=first, last=last)) else None
