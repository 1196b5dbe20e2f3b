"""Takes secrets' values out of bytes, in the encodings that servers echo them in."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

MIN_SECRET_LENGTH = 8
"""A shorter value turns up in honest data, which scrubbing would corrupt."""
PLACEHOLDER = re.compile(r"secret\.([A-Za-z0-9_]{1,200})\.hidden")


def placeholder(name: str) -> str:
    """The same on every machine, and made only of characters that no URL or form encoder changes."""
    return f"secret.{name}.hidden"


def raw(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def text_spellings(value: str) -> set[bytes]:
    data = raw(value)
    in_urls = {quote(data, safe=safe) for safe in ("", "/", "!*'()")} | {quote_plus(data)}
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
    """Inside longer text a value starts at one of three offsets, and shares its edges with its neighbours."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data)
        for offset in range(3):
            yield encode(bytes(offset) + data)[-(-offset * 8 // 6) : (offset + len(data)) * 8 // 6]


class Scrubber:
    def __init__(self, names: Mapping[bytes, str]) -> None:
        """`names` gives the secret that each spelling belongs to."""
        self.names = names
        self.longest = max(map(len, names), default=1)
        self._spans_lines = any(b"\n" in spelling for spelling in names)

    @classmethod
    def of(cls, secrets: Iterable[tuple[str, str]]) -> "Scrubber":
        long_enough = [(name, value) for name, value in secrets if len(value) >= MIN_SECRET_LENGTH]
        return cls({spelling: name for name, value in long_enough for spelling in spellings(value)})

    def scrub(self, data: bytes, found: set[str]) -> bytes:
        """Adds to `found` the name of each secret that it took out."""
        return self.scrub_start(data, len(data), found)[0]

    def scrub_text(self, text: str) -> str:
        return self.scrub(raw(text), set()).decode(errors="surrogatepass") if self.names else text

    def first_in(self, data: bytes) -> str | None:
        """The name of a secret that this holds."""
        return next((name for spelling, name in self.names.items() if spelling in data), None)

    def scrub_start(self, data: bytes, end: int, found: set[str]) -> tuple[bytes, bytes]:
        """Scrubs what begins before `end`, and also returns the rest."""
        present = list(filter(data.__contains__, self.names))
        if not present:
            return data[:end], data[end:]
        pieces, at = [], 0
        for match in re.finditer(b"|".join(map(re.escape, sorted(present, key=len, reverse=True))), data):
            if match.start() >= end:
                break
            name = self.names[match[0]]
            found.add(name)
            stand_in = placeholder(name).encode("utf-16-le" if b"\0" in match[0] else "ascii")
            pieces += [data[at : match.start()], stand_in.removesuffix(b"\0")]
            at = match.end()
        end = max(at, end)
        return b"".join([*pieces, data[at:end]]), data[end:]

    def settled(self, data: bytes) -> int:
        """How much of this cannot be the start of a secret that the next chunk completes."""
        # Whole lines go at once, so that a stream of events is not held up.
        line_end = 0 if self._spans_lines else data.rfind(b"\n") + 1
        return max(len(data) - self.longest + 1, line_end)


class StreamScrubber:
    """Gives the same bytes however the stream is cut into chunks."""

    def __init__(self, scrubber: Scrubber) -> None:
        self.found: set[str] = set()
        self.altered = False
        self._scrubber = scrubber
        self._held = b""

    def feed(self, chunk: bytes, *, last: bool) -> bytes:
        data = self._held + chunk
        end = len(data) if last else self._scrubber.settled(data)
        found: set[str] = set()
        clean, self._held = self._scrubber.scrub_start(data, end, found)
        self.found |= found
        self.altered |= bool(found)
        return clean
