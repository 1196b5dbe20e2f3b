"""Tells which format a file is in, and converts it or refuses it by name."""

import re
from collections.abc import Callable

from tinsmith.errors import Invalid
from tinsmith.sources.converted.curl import COMMAND, from_curl
from tinsmith.sources.converted.discovery import from_discovery
from tinsmith.sources.converted.har import from_har
from tinsmith.sources.converted.inferring import Converted, filled
from tinsmith.sources.converted.postman import from_postman
from tinsmith.sources.kinds import suffix_of
from tinsmith.sources.openapi.nodes import as_file, mapping
from tinsmith.sources.openapi.parsing import MAX_BYTES, decode, parse_json, too_large, unpack, unreadable
from tinsmith.sources.openapi.recognise import is_archive_name, mentions_version, spec_name
from tinsmith.sources.openapi.spec import WARNINGS
from tinsmith.sources.unsupported import convertible_kind, refusal

_ENDING = re.compile(r"(?i)\.(postman_collection|har|sh|curl|txt|md)(\.gz)?$")


def is_convertible(file: str, data: bytes) -> bool:
    return not is_archive_name(file) and _converter(file, unpack(file, data)) is not None


def as_description(file: str, data: bytes) -> tuple[str, bytes]:
    """The name and content to save. What needs no converting comes back as it is."""
    source = b"" if is_archive_name(file) else unpack(file, data)
    if convert := _converter(file, source):
        try:
            return _ENDING.sub("", spec_name(file)) + ".json", written(file, convert())
        except RecursionError:
            raise unreadable(file, "it is nested too deeply") from None
    if (refused := refusal(file, source)) and not suffix_of(file, source):
        raise refused
    return file, data


def written(file: str, converted: Converted) -> bytes:
    if not converted.document.get("paths"):
        hint = "A HAR file needs API calls that succeeded, and a curl command needs a URL."
        raise Invalid("no_operations", f"{file} has no requests to an API, so it was not added.", hint)
    document = filled({WARNINGS: converted.warnings}) | converted.document
    content = as_file(document)
    if len(content) > MAX_BYTES:
        raise too_large(file)
    return content


def _converter(file: str, source: bytes) -> Callable[[], Converted] | None:
    if not source[:1000].lstrip().startswith(b"{"):
        is_other = suffix_of(file, source) or mentions_version(source) or refusal(file, source)
        has_commands = not is_other and re.search(
            COMMAND.encode(), source.replace(b"\r", b"\n").replace(b"\xc2\xa0", b" ")
        )
        if has_commands:
            return lambda: from_curl(file, decode(file, source))
        if is_other:
            return None
    root = mapping(parse_json(file, source)) if convertible_kind(source) else {}
    collection = mapping(root.get("collection")) or root  # Postman's own API wraps it
    if "item" in collection:
        return lambda: from_postman(collection)
    if "entries" in (log := mapping(root.get("log"))):
        return lambda: from_har(log)
    return (lambda: from_discovery(root)) if root.get("kind") == "discovery#restDescription" else None
