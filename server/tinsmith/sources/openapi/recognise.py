"""Tells specs from other files, by name and by a quick look that parses nothing."""

import re

from tinsmith.sources.openapi.nodes import mapping

_TEXT_SUFFIX = re.compile(r"\.(json|ya?ml)(\.gz)?$", re.IGNORECASE)
_ANY_SUFFIX = re.compile(r"\.(mcp\.json|json|ya?ml|graphqls?|gql)(\.gz)?$", re.IGNORECASE)
_ARCHIVE_SUFFIX = re.compile(r"\.(tar\.gz|tgz|zip)$", re.IGNORECASE)
# Each starts with a literal, which the regular expression engine finds at the speed of memory.
_VERSION_MARKS = [
    re.compile(word + rb"""["']?\s{0,99}:\s{0,99}["']?\d""") for word in (b"openapi", b"swagger")
]
_VERSION_LINE = re.compile(rb"""^["']?(openapi|swagger)["']?[ \t]*:""", re.MULTILINE)
# A spec whose keys are sorted may be cut short before its version.
_BODY_MARKS = [
    re.compile(rb"""paths["']?\s{0,99}:[\s{]{1,99}["']?/"""),
    re.compile(rb"""#/(components/schemas|definitions)/"""),
]


def is_text_name(path: str) -> bool:
    return bool(_TEXT_SUFFIX.search(path))


def is_archive_name(path: str) -> bool:
    return bool(_ARCHIVE_SUFFIX.search(path))


def spec_name(path: str) -> str:
    """The file's name, less the suffixes."""
    return _ANY_SUFFIX.sub("", _ARCHIVE_SUFFIX.sub("", path.rpartition("/")[2]))


def mentions_version(source: bytes) -> bool:
    return any(mark.search(source) for mark in _VERSION_MARKS)


def declares_version(source: bytes) -> bool:
    """Whether it has a version field. Stricter than a mention, for a file not named as JSON or YAML."""
    is_object = source[:1000].lstrip().startswith(b"{")
    return mentions_version(source) and (is_object or bool(_VERSION_LINE.search(source)))


def may_be_spec(source: bytes) -> bool:
    return mentions_version(source) or any(mark.search(source) for mark in _BODY_MARKS)


def is_meant_as_spec(data: object) -> bool:
    """Whether parsed data is a spec, or the remains of one."""
    root = mapping(data)
    return (
        any(type(root.get(key)) in (str, int, float) for key in ("openapi", "swagger", "swaggerVersion"))
        or any(path.startswith("/") for path in mapping(root.get("paths")))
        or "schemas" in mapping(root.get("components"))
    )
