"""A request that shows how an API is used, whichever format it came in."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from tinsmith.sources.openapi.model import FORM, MULTIPART, essence

VARIABLE = re.compile(r"\{\{\s*\$?([^{}\s]{1,100})\s*\}\}")
VERSION = re.compile(r"v\d{1,3}(\.\d{1,3})?((alpha|beta|p)\d{0,2}){0,2}|\d{1,2}\.\d{1,3}", re.IGNORECASE)
UNKNOWN = object()
"""A value whose type nothing shows."""
FILE = object()

_MAX_URL = 8000
_BARE_VARIABLE = re.compile(rf'("(?:[^"\\]|\\.)*+(?:"|\\?\Z))|//[^\n]*|{VARIABLE.pattern}', re.DOTALL)
_FORM = re.compile(r"[\w.%\[\]-]+=")
_PART = re.compile(r'(?im)^content-disposition: form-data; name="([^"\n]*)"(; filename)?')
_ADDRESS = re.compile(r"(?:(https?)://)?(?:[^/]*@)?([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?", re.IGNORECASE)


@dataclass(frozen=True)
class Payload:
    media_type: str
    data: Any = UNKNOWN

    @classmethod
    def of(cls, media_type: str, content: str) -> "Payload":
        """A body, typed by its content more than by its label, which people often leave out."""
        media_type = essence(media_type) if re.match(r"[\w.+-]+/[\w.+-]+\s*(;|$)", media_type) else ""
        if content.lstrip().startswith(("{", "[")) and (data := _json(content)) is not UNKNOWN:
            return cls(media_type if "json" in media_type else "application/json", data)
        if media_type == MULTIPART:
            return cls(media_type, {name: FILE if file else "" for name, file in _PART.findall(content)})
        if media_type == FORM and _FORM.match(content):
            return cls.of_form(FORM, parse_qsl(content, keep_blank_values=True))
        return cls(media_type or "application/octet-stream")

    @classmethod
    def of_form(cls, media_type: str, fields: list[tuple[str, Any]]) -> "Payload":
        return cls(media_type, typed_fields(fields))


@dataclass
class Example:
    method: str
    url: str
    """It may hold variables, as `{{name}}`."""
    headers: dict[str, str] = field(default_factory=dict)
    body: Payload | None = None
    answers: list[tuple[int, Payload | None]] = field(default_factory=list)
    name: str = ""
    description: str = ""
    folder: str = ""
    notes: dict[str, str] = field(default_factory=dict)
    """What its author says of each parameter."""
    key_name: str = ""
    """The header or parameter that its author says is a credential."""

    @property
    def origin(self) -> str:
        """The scheme and host, or the variable that stands for them. Empty if there is none."""
        scheme, host, _ = self._address
        if variable := VARIABLE.search(host):
            return "{{" + variable[1] + "}}"
        return f"{scheme or 'https'}://{host}".lower() if _HOST.fullmatch(host) else ""

    @property
    def segments(self) -> list[str]:
        return self._address[2].removeprefix("/").split("/")

    @property
    def query(self) -> list[tuple[str, str]]:
        """The query's names and values. A part with no `=` is left out, since it may be a value."""
        parts = self.url.partition("#")[0].partition("?")[2].split("&")
        return parse_qsl("&".join(part for part in parts if "=" in part), keep_blank_values=True)

    @property
    def _address(self) -> tuple[str, ...]:
        found = _ADDRESS.match(re.split(r"[?#]", self.url.strip()[:_MAX_URL])[0])
        assert found
        return found.groups("")


def content_type(headers: Mapping[str, str]) -> str:
    return next((value for name, value in headers.items() if name.lower() == "content-type"), "")


def expanded(url: str, variables: Mapping[str, str]) -> str:
    """The URL with the variables that locate the API filled in. The others are only examples."""

    def value(found: re.Match[str]) -> str:
        given = variables.get(found[1], "")
        in_host = not re.search(r"[/?]", url[: found.start()].replace("://", "", 1))
        is_place = in_host or VERSION.fullmatch(given) or re.fullmatch(r"(?i).*(path|prefix)", found[1])
        return given[:500].rstrip("/") if given and is_place else found[0]

    for _ in range(4):  # one may be made of others
        url = VARIABLE.sub(value, url[:_MAX_URL])
    return url


def typed_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """The fields of a query or a form, typed. One that is repeated, or named as in `match[]`, is a list."""
    values: dict[str, list[Any]] = {}
    for name, value in fields:
        is_literal = isinstance(value, str) and re.fullmatch(r"true|false|0|[1-9]\d{0,8}", value, re.ASCII)
        values.setdefault(name, []).append(json.loads(value) if is_literal else value)
    return {name: each if each[1:] or name.endswith("[]") else each[0] for name, each in values.items()}


def _json(content: str) -> Any:
    """Parse JSON as people write it, with comments and unquoted variables. UNKNOWN if it is not JSON."""

    def plain(found: re.Match[str]) -> str:
        return found[1] or ("NaN" if found[2] else "")

    try:
        return json.loads(_BARE_VARIABLE.sub(plain, content), parse_constant=lambda _: UNKNOWN, strict=False)
    except (ValueError, RecursionError):
        return UNKNOWN
