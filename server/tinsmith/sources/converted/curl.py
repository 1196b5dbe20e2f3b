"""Reads the curl commands in a script, a terminal's text or notes, each with any JSON that follows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from tinsmith.sources.converted.examples import FILE, Example, Payload, content_type, expanded
from tinsmith.sources.converted.inferring import Converted, infer
from tinsmith.sources.converted.shell import UnclosedQuote, from_windows, read_words
from tinsmith.sources.openapi.model import FORM, MULTIPART
from tinsmith.sources.openapi.parsing import unreadable

COMMAND = r"(?m)(?:^[ \t]*+(?:[$%>#] )?(?:sudo |time )?|\$\(|[`|] ?|&& )curl(?:\.exe)?(?=[ \t])"

_ASSIGNMENT = re.compile(r"""(?m)^(?:\$ )?(?:export )?(\w+)=["']?([^\s"']+)""")
_ANSWER = re.compile(r"[^\n]*+\n(?:\s|```\w*)*+(?=[{\[])")
_URL = re.compile(
    r"https?://|\{\{|localhost\b|[\w-]++(\.[\w-]++)*+(:\d+|(?<=\w)/)|([\w-]++\.)++[a-z]++$", re.I
)
_TYPESET_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_SHORT = {
    "X": "request",
    "H": "header",
    "d": "data",
    "F": "form",
    "u": "user",
    "T": "upload-file",
    "G": "get",
    "I": "head",
}
_SHORT_WITH_VALUE = "XHdFuTAbcCDeEKmoPQrtUwxyYz"
_WITH_VALUE = re.compile(
    r"request|header|data.*|json|form(-string)?|user|upload-file|url(-query)?|oauth2-bearer|user-agent|referer"
    r"|cookie(-jar)?|output(-dir)?|dump-header|write-out|config|range|proxy(-user|-header)?|noproxy|resolve"
    r"|connect-.*|max-.*|retry(-delay|-max-time)?|ca(cert|path)|(cert|key)(-type)?|pass|aws-sigv4|unix-socket"
    r"|interface|limit-rate|netrc-file|ciphers|proto|trace(-ascii)?|stderr|variable"
)


def from_curl(file: str, text: str) -> Converted:
    text = from_windows(text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))
    text = text.translate(_TYPESET_QUOTES) if re.search(r" [\u201c\u2018](http|[\w-]+:)", text) else text
    variables = {
        name: re.sub(r"\$\{?(\w+)\}?", r"{{\1}}", value) for name, value in _ASSIGNMENT.findall(text)
    }
    command, examples, secret, warnings = re.compile(COMMAND), [], [], []
    found, line, counted = command.search(text), 1, 0
    while found:
        line, counted = line + text.count("\n", counted, found.end()), found.end()
        try:
            words, end = read_words(text, found.end())
        except UnclosedQuote:
            raise unreadable(
                file, "a quote in this curl command is never closed", line, "Close it."
            ) from None
        found = command.search(text, end)
        options = list(_options(words))
        secret += [value.partition(":")[2] for name, value in options if name == "user"]
        if url := next((value for name, value in options if name == "url" and _URL.match(value)), None):
            examples.append(_example(expanded(url, variables), options))
            examples[-1].answers = _answers(text[end : found.start() if found else None])
        elif any("/" in word for word in words):
            warnings.append(f"The command on line {line} was left out, since it has no whole URL.")
    converted = infer("", examples, secret)
    converted.warnings += warnings
    return converted


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """A command's options by their long names, with their values. What is not an option is a `url`."""
    rest = iter(words)
    for word in rest:
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            yield name, value if has_value or not _WITH_VALUE.fullmatch(name) else next(rest, "")
        elif word.startswith("-"):
            for position, letter in enumerate(word[1:], 2):
                if letter in _SHORT_WITH_VALUE:
                    yield _SHORT.get(letter, letter), word[position:] or next(rest, "")
                    break
                yield _SHORT.get(letter, letter), ""
        else:
            yield "url", word


def _example(url: str, options: list[tuple[str, str]]) -> Example:
    given = dict(options)
    lines = (value.partition(":") for name, value in options if name == "header")
    headers = {name.strip(): value.strip() for name, colon, value in lines if colon}
    if "user" in given or "oauth2-bearer" in given:
        headers["Authorization"] = "Digest" if "digest" in given else "Basic" if "user" in given else "Bearer"
    data = [_encoded(name, value) for name, value in options if name.startswith("data") or name == "json"]
    query = [_encoded(name, value) for name, value in options if name == "url-query"]
    if "get" in given:
        query, data = query + data, []
    parts = [value.partition("=") for name, value in options if name in ("form", "form-string")]
    media_type = content_type(headers)
    body = None
    if parts:
        body = Payload.of_form(MULTIPART, [(name, FILE if v.startswith("@") else v) for name, _, v in parts])
    elif data:
        body = Payload.of(media_type or ("application/json" if "json" in given else FORM), "&".join(data))
    elif "upload-file" in given:
        body = Payload.of(media_type, "")
    implied = "HEAD" if "head" in given else "PUT" if "upload-file" in given else "POST" if body else "GET"
    scheme = "" if url.lower().startswith(("http://", "https://", "{{")) else "http://"  # as curl assumes
    url += ("&" if "?" in url else "?") + "&".join(query)
    return Example(given.get("request", implied).upper(), scheme + url, headers, body)


def _encoded(option: str, value: str) -> str:
    if option not in ("data-urlencode", "url-query"):
        return value
    named = re.match(r"([^=@]+)[=@](.*)", value, re.DOTALL)
    return f"{named[1]}={quote(named[2], safe='')}" if named else ""


def _answers(after: str) -> list[tuple[int, Payload | None]]:
    """The JSON that was pasted after a command, unless a pipe may have changed what the API sent."""
    with suppress(ValueError, RecursionError):
        is_changed = re.match(r"\s*\|(?! *(jq( \.| '\.')?|python3? -m json.tool) *\n)", after)
        if not is_changed and (start := _ANSWER.match(after)):
            return [(200, Payload("application/json", json.JSONDecoder().raw_decode(after, start.end())[0]))]
    return []
