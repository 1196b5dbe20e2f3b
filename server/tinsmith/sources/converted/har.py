"""Reads the API calls among the requests that a browser or a proxy saved as a HAR file."""

import base64
import re
from collections import Counter
from contextlib import suppress
from urllib.parse import unquote_plus

from tinsmith.sources.converted.examples import FILE, Example, Payload
from tinsmith.sources.converted.inferring import Converted, infer
from tinsmith.sources.openapi.nodes import Node, clip, mapping, sequence, text

_PART_OF_A_PAGE = re.compile(r"html|css|script|image/|font|video/|audio/|wasm|manifest")
_FILE_OF_A_PAGE = re.compile(r"\.(m?js|css|map|woff2?|ttf|ico|png|gif|jpe?g|svg)$")


def from_har(log: Node) -> Converted:
    """Convert the calls to one host, the busiest of the page's own site. A page also calls trackers."""
    entries = [(entry, _example(entry)) for entry in map(mapping, sequence(log.get("entries")))]
    calls = [example for entry, example in entries if _is_api_call(entry, example)]
    site = _site(entries[0][1].origin) if entries else ""
    counts = Counter(each.origin for each in calls)
    origins = sorted(counts, key=lambda origin: (_site(origin) != site, -counts[origin]))
    converted = infer("", [each for each in calls if each.origin == origins[0]])
    others = (origin if _site(origin) == site else _site(origin) for origin in origins[1:])
    if named := clip(", ".join(dict.fromkeys(others)), 300):
        converted.warnings.append(f"Calls to {named} were left out. To add one, save a HAR of it alone.")
    return converted


def _site(origin: str) -> str:
    """Roughly the site that a host belongs to, such as example.com or example.co.uk."""
    found = re.search(r"[^./]+\.(\w{2,3}\.\w\w|\w+)(?=(:\d+)?$)", origin[-100:])
    return found[0] if found else origin


def _is_api_call(entry: Node, example: Example) -> bool:
    if (
        not (example.answers and example.origin and example.url.startswith("http"))
        or example.method == "OPTIONS"
    ):
        return False
    media_type = text(mapping(mapping(entry.get("response")).get("content")).get("mimeType"))
    is_for_the_page = _PART_OF_A_PAGE.search(media_type) or _FILE_OF_A_PAGE.search(example.segments[-1])
    by_code = entry.get("_resourceType") in ("xhr", "fetch") or example.method != "GET"
    return not is_for_the_page and (by_code or bool(re.search("json|xml|csv", media_type)))


def _example(entry: Node) -> Example:
    request, response = mapping(entry.get("request")), mapping(entry.get("response"))
    headers = {
        text(each.get("name")): text(each.get("value"))
        for each in map(mapping, sequence(request.get("headers")))
    }
    status, answer = response.get("status"), _payload(mapping(response.get("content")))
    status = 200 if status == 304 else status
    answers = (
        [(status, None if status == 204 else answer)]
        if isinstance(status, int) and 200 <= status < 300
        else []
    )
    body = _payload(mapping(request.get("postData")))
    return Example(text(request.get("method")), text(request.get("url")), headers, body, answers)


def _payload(content: Node) -> Payload | None:
    media_type, written = text(content.get("mimeType")), text(content.get("text"))
    if content.get("encoding") == "base64":
        with suppress(ValueError):
            written = base64.b64decode(written).decode()
    payload = Payload.of(media_type, written)
    if not written and (fields := list(map(mapping, sequence(content.get("params"))))):
        named = [
            (unquote_plus(text(f.get("name"))), FILE if f.get("fileName") else f.get("value")) for f in fields
        ]
        return Payload.of_form(payload.media_type, named)
    return payload if media_type or written else None
