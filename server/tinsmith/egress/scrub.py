"""Takes secrets' values out of bytes, in the encodings that servers echo them in."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MIN_SECRET_LENGTH = 8
"""A shorter value turns up in honest data, which scrubbing would corrupt."""
PLACEHOLDER = re.compile(r"secret\.([A-Za-z0-9_]{1,200})\.hidden")
KEPT_IN_PATH = ":@=+,"
"""What a secret in a path keeps unescaped. Some APIs compare the path as it arrives."""
_WORD = re.compile(r"[0-9]{1,20}|[A-Za-z]{1,15}")
_AFTER_ESCAPE, _LONGEST_ESCAPE = rb"(?<=%..)|(?<=%25..)|(?<=\\.)|(?<=\\u....)", 6
_STRING_OR_BARE = re.compile(rb'"(?:[^"\\]|\\.)*+"|(-?secret\.\w+\.hidden)')


def placeholder(name: str) -> str:
    """What code sees for a secret. It is the same on every machine, and no URL or form encoder changes it."""
    return f"secret.{name}.hidden"


def raw(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def text_spellings(value: str) -> set[bytes]:
    data = raw(value)
    in_urls = {quote(data, safe=safe) for safe in ("", "/", "!*'()", KEPT_IN_PATH)} | {quote_plus(data)}
    in_urls |= {re.sub("%..", lambda escape: escape[0].lower(), text) for text in in_urls}
    in_urls |= {quote(text, safe="") for text in in_urls}
    in_json = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    for text in list(in_json):
        in_json.add(text.replace("/", "\\/"))
        for unsafe in ("<>&", "<>&='"):  # as Go and Gson write them
            in_json.add(text.translate({ord(character): f"\\u{ord(character):04x}" for character in unsafe}))
        in_json.add(re.sub("[<>&'+]", lambda found: f"\\u{ord(found[0]):04X}", text))  # and .NET
    in_html = {html.escape(value), html.escape(value, quote=False)}
    return {raw(text) for text in (value, *in_urls, *in_json, *in_html)}


def spellings(value: str) -> set[bytes]:
    data = raw(value)
    wide = value.encode("utf-16-le", "surrogatepass").removesuffix(b"\0")  # found in either byte order
    return {*text_spellings(value), *_in_base64(data), data.hex().encode(), data.hex().upper().encode(), wide}


def _in_base64(data: bytes) -> Iterator[bytes]:
    """The ways in which a value appears in base64.

    Inside longer text it starts at one of three offsets, and shares its edges with its neighbours.
    """
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data)
        for offset in range(3):
            yield encode(bytes(offset) + data)[-(-offset * 8 // 6) : (offset + len(data)) * 8 // 6]


def _pattern_of(spelling: bytes, *, is_word: bool) -> bytes:
    """The pattern that finds one spelling of a secret.

    A word or a number is not the secret inside a longer one, but it is after an escape such as `%2F`.
    """
    if not is_word:
        return re.escape(spelling)
    if spelling.isdigit():
        return rb"(?:(?<![0-9])(?<![0-9]\.)|%b)%b(?!\.?[0-9])" % (_AFTER_ESCAPE, spelling)
    return rb"(?:(?<![A-Za-z])|%b)%b(?![A-Za-z])" % (_AFTER_ESCAPE, spelling)


class Scrubber:
    """Replaces every spelling of some secrets with their placeholders."""

    def __init__(self, names: Mapping[bytes, str], words: frozenset[bytes] = frozenset()) -> None:
        """`names` gives the secret that each spelling belongs to. `words` are those that data may contain."""
        self.names = names
        self.longest = max(map(len, names), default=1)
        self._words = words
        self._spans_lines = any(b"\n" in spelling for spelling in names)

    @classmethod
    def of(
        cls, secrets: Iterable[tuple[str, str]], spell: Callable[[str], set[bytes]] = spellings
    ) -> "Scrubber":
        long_enough = [(name, value) for name, value in secrets if len(value) >= MIN_SECRET_LENGTH]
        return cls(
            {spelling: name for name, value in long_enough for spelling in spell(value)},
            frozenset(raw(value) for _, value in long_enough if _WORD.fullmatch(value)),
        )

    def __or__(self, other: "Scrubber") -> "Scrubber":
        return Scrubber({**self.names, **other.names}, self._words | other._words) if other.names else self

    def scrub(self, data: bytes, found: set[str]) -> bytes:
        """The data without secrets. The name of each that was taken out is added to `found`."""
        return self.scrub_part(data, 0, len(data), found)[0]

    def scrub_text(self, text: str) -> str:
        return self.scrub(raw(text), set()).decode(errors="surrogatepass") if self.names else text

    def scrub_data(self, value: Any) -> Any:
        """Scrub a JSON value.

        Scrubbing its text instead could put a bare placeholder where a number stood.
        """
        if not self.names or not self.first_in(raw(json.dumps(value, ensure_ascii=False, default=str))):
            return value
        return self._scrub_value(value)

    def _scrub_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._scrub_value(key): self._scrub_value(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._scrub_value(item) for item in value]
        if isinstance(value, int) and (name := self.names.get(b"%d" % value)):
            return placeholder(name)
        return self.scrub_text(value) if isinstance(value, str) else value

    def first_in(self, data: bytes) -> str | None:
        """The name of a secret that this holds."""
        return next((self.names[match[0]] for match in self._matches(data, 0)), None)

    def scrub_part(self, data: bytes, start: int, end: int, found: set[str]) -> tuple[bytes, int]:
        """Scrubs what begins between `start` and `end`, and also returns where it got to."""
        pieces, at = [], start
        for match in self._matches(data, start):
            if match.start() >= end:
                break
            name = self.names[match[0]]
            found.add(name)
            stand_in = placeholder(name).encode("utf-16-le" if b"\0" in match[0] else "ascii")
            pieces += [data[at : match.start()], stand_in.removesuffix(b"\0")]
            at = match.end()
        end = max(at, end)
        return b"".join([*pieces, data[at:end]]), end

    def _matches(self, data: bytes, start: int) -> Iterator[re.Match[bytes]]:
        if present := sorted(filter(data.__contains__, self.names), key=len, reverse=True):
            patterns = (_pattern_of(each, is_word=each in self._words) for each in present)
            yield from re.compile(b"|".join(patterns)).finditer(data, start)

    def settled(self, data: bytes) -> int:
        """How much of this cannot be the start of a secret that the next chunk completes."""
        # Whole lines go at once, so that a stream of events is not held up.
        line_end = 0 if self._spans_lines else data.rfind(b"\n") + 1
        return max(len(data) - self.longest + 1, line_end)


class StreamScrubber:
    """Scrubs a stream. It gives the same bytes however the stream is cut into chunks."""

    def __init__(self, scrubber: Scrubber) -> None:
        self.found: set[str] = set()
        self.altered = False
        self._scrubber = scrubber
        self._held = b""
        self._passed = 0
        """How much of what is held has been given out, and only shows what the rest follows."""

    def feed(self, chunk: bytes, *, last: bool) -> bytes:
        data = self._held + chunk
        end = len(data) if last else self._scrubber.settled(data)
        found: set[str] = set()
        clean, end = self._scrubber.scrub_part(data, self._passed, end, found)
        self._passed = min(end, _LONGEST_ESCAPE)
        self._held = data[end - self._passed :]
        self.found |= found
        self.altered |= bool(found)
        return clean


def quote_bare_placeholders(document: bytes) -> bytes:
    """Mends scrubbed JSON in which a secret of digits stood as a number."""
    return _STRING_OR_BARE.sub(lambda found: b'"%b"' % found[1] if found[1] else found[0], document)
