"""Writes a request's body: JSON, a form, a multipart form, text or bytes."""

from collections.abc import Iterator
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid
from tinsmith.sources.endpoint import Upload
from tinsmith.sources.openapi.model import FORM, MULTIPART, Content, Style, essence, is_json
from tinsmith.sources.openapi.styles import as_json, as_text, in_pairs, joined

JSON = "application/json"
BYTES = "application/octet-stream"
_BOUNDARY = "tinsmith-form-boundary"
Part = tuple[str, tuple[str | None, bytes, str | None]]
"""A field's name, and its file name, content and type."""


def encode_body(value: Any, offered: list[Content], wanted: str) -> tuple[str, bytes]:
    """The Content-Type and the bytes. `wanted` is the type that code chose, if it did."""
    fitting = [each for each in offered if not wanted or essence(each.media_type) == essence(wanted)]
    content = min(fitting, key=lambda each: _misfit(each, value), default=None)
    media_type = wanted or (content.media_type if content and "*" not in content.media_type else "")
    if isinstance(value, Upload):
        named = media_type if wanted or (len(offered) == 1 and not is_json(media_type)) else ""
        return named or value.media_type or media_type or BYTES, value.content
    if isinstance(value, str):
        # Where the spec wants no string, the code has encoded the body itself.
        quoted = is_json(media_type) and content is not None and content.schema.types == ["string"]
        return media_type or "text/plain; charset=utf-8", (as_json(value) if quoted else value).encode()
    media_type = media_type or (MULTIPART if _has_upload(value) else JSON)
    if isinstance(value, dict) and essence(media_type) == FORM:
        # Unlike a query, a form may hold no bare comma.
        return media_type, form_text(value, content).replace(",", "%2C").encode()
    if isinstance(value, dict) and essence(media_type).startswith("multipart/"):
        return _multipart(essence(media_type), list(_parts(value, content)))
    if "xml" in essence(media_type).partition("/")[2] and not is_json(media_type):
        raise Invalid("bad_arguments", f"This operation takes {media_type}.", "Give `body` as a string.")
    return media_type, as_json(value).encode()


def form_text(fields: dict[str, Any], content: Content | None) -> str:
    styles = content.styles if content else {}
    # With no style, an object's fields would lose their parent's name, which no server expects.
    unstyled = {name: Style("deepObject" if _is_nested(value) else "form") for name, value in fields.items()}
    return joined(
        [pair for name in fields for pair in in_pairs(name, fields[name], (unstyled | styles)[name])]
    )


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))


def _has_upload(value: Any) -> bool:
    fields = value.values() if isinstance(value, dict) else ()
    return any(isinstance(item, Upload) for field in fields for item in _items(field))


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _misfit(content: Content, value: Any) -> bool:
    """Whether another of the operation's media types would suit the value better."""
    media_type = essence(content.media_type)
    if isinstance(value, Upload | str):
        return is_json(media_type) or media_type in (FORM, MULTIPART)
    if _has_upload(value):
        return media_type != MULTIPART
    return media_type == "application/json-patch+json" and not isinstance(value, list)


def _parts(fields: dict[str, Any], content: Content | None) -> Iterator[Part]:
    for name, value in fields.items():
        style = content.styles.get(name, Style()) if content else Style()
        schema = content.schema.properties.get(name) if content else None
        is_file = schema is not None and (schema.items or schema).is_file
        named_type = (style.media_type or "").partition(",")[0].strip()
        named_type = "" if "*" in named_type else named_type
        styled = style.name != "form" or not style.explode
        if styled and not is_file and not named_type and not _has_upload({name: value}):
            yield from ((key, (None, text.encode(), None)) for key, text in in_pairs(name, value, style, str))
            continue
        for item in [value] if is_json(named_type) and not is_file else _items(value):
            if isinstance(item, Upload):
                yield name, (item.name or name, item.content, item.media_type or named_type or BYTES)
            elif item is not None:
                media_type = named_type or (JSON if isinstance(item, dict | list) else None)
                yield name, (name if is_file else None, as_text(item).encode(), media_type)


def _multipart(media_type: str, parts: list[Part]) -> tuple[str, bytes]:
    """A multipart body and its type.

    The boundary is not random, so that a recording finds the request again.
    """
    import httpx

    boundary, contents = _BOUNDARY, [content for _, (_, content, _) in parts]
    if any(boundary.encode() in content for content in contents):
        boundary = digest_of(b"".join(contents))
    headers = {"content-type": f"{MULTIPART}; boundary={boundary}"}
    body = httpx.Request("POST", "/", files=parts, headers=headers).read()
    return f"{media_type}; boundary={boundary}", body or f"--{boundary}--\r\n".encode()
