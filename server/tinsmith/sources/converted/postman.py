"""Reads a Postman collection, version 2.0 or 2.1."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from tinsmith.sources.converted.examples import FILE, Example, Payload, content_type, expanded
from tinsmith.sources.converted.inferring import Converted, infer
from tinsmith.sources.converted.values import names_a_credential
from tinsmith.sources.openapi.model import FORM, MULTIPART
from tinsmith.sources.openapi.nodes import Node, mapping, sequence, text, texts

_SCHEMES = {"bearer": "Bearer", "oauth2": "Bearer", "jwt": "Bearer", "basic": "Basic", "digest": "Digest"}
_LANGUAGES = {"json": "application/json", "xml": "application/xml"}


def from_postman(collection: Node) -> Converted:
    examples = list(_examples(collection, _pairs(collection.get("variable")), {}, ""))
    title = text(mapping(collection.get("info")).get("name"))
    return infer(title, examples, _credentials(collection), _samples(collection))


def _samples(node: Node) -> Iterator[str]:
    """What its path variables stand for, which another request's path or a description may repeat."""
    yield from _pairs(mapping(mapping(node.get("request")).get("url")).get("variable")).values()
    for item in sequence(node.get("item")):
        yield from _samples(mapping(item))


def _credentials(node: Node) -> Iterator[str]:
    """The secrets in the variables and the ways of signing in, which a description or a path may repeat."""
    for auth in map(mapping, (node.get("auth"), mapping(node.get("request")).get("auth"))):
        given = auth.get(text(auth.get("type")))
        for name, value in (mapping(given) or _pairs(given)).items():
            if name == "value" or (name != "key" and _is_secret(name)):  # `key` is an API key's header
                yield text(value)
    for each in map(mapping, sequence(node.get("variable"))):
        if each.get("type") == "secret" or _is_secret(text(each.get("key") or each.get("id"))):
            yield text(each.get("value"))
    for item in sequence(node.get("item")):
        yield from _credentials(mapping(item))


def _is_secret(name: str) -> bool:
    return names_a_credential(name) or name.lower().endswith("token")


def _examples(folder: Node, variables: Mapping[str, str], auth: Node, name: str) -> Iterator[Example]:
    """The requests in a folder and below it. A folder hands down its variables and its way of signing in."""
    auth = _own_auth(folder) or auth
    for item in map(mapping, sequence(folder.get("item"))):
        own = _pairs(item.get("variable"))
        known = {**variables, **own} if own else variables
        if "item" in item:
            yield from _examples(item, known, auth, text(item.get("name")))
        elif example := _example(item, known, auth):
            example.folder = name
            yield example


def _example(item: Node, variables: Mapping[str, str], auth: Node) -> Example | None:
    request = mapping(item.get("request")) or {"url": item.get("request")}
    url = mapping(request.get("url"))
    if not (address := _address(url) or text(request.get("url"))):
        return None
    headers, query = _pairs(request.get("header")), _pairs(url.get("query"))
    key_name = _sign_in(_own_auth(request) or auth, headers, query)
    if query:  # the list also has those that are switched off
        fields = (f"{quote(key)}={quote(value)}" for key, value in query.items())
        address = address.partition("?")[0] + "?" + "&".join(fields)
    described = [
        *sequence(url.get("query")),
        *sequence(url.get("variable")),
        *sequence(request.get("header")),
    ]
    return Example(
        text(request.get("method")) or "GET",
        expanded(address, variables),
        headers,
        _body(mapping(request.get("body")), content_type(headers)),
        [_answer(each) for each in map(mapping, sequence(item.get("response")))],
        text(item.get("name")),
        _description(request) or _description(item),
        key_name=key_name,
        notes={text(each.get("key")): _description(each) for each in map(mapping, described)},
    )


def _address(url: Node) -> str:
    if not url.get("host"):
        return text(url.get("raw"))
    scheme, port = text(url.get("protocol")), text(url.get("port"))
    origin = (scheme and f"{scheme}://") + ".".join(texts(url["host"])) + (port and f":{port}")
    path = url.get("path")
    written = "/".join(map(text, path)) if isinstance(path, list) else text(path)
    return origin + (written and "/" + written.removeprefix("/"))


def _own_auth(node: Node) -> Node:
    auth = mapping(node.get("auth"))
    return {} if auth.get("type") == "inherit" else auth


def _sign_in(auth: Node, headers: dict[str, str], query: dict[str, str]) -> str:
    """Adds the credential as Postman would. For an API key, it returns the name."""
    kind = text(auth.get("type"))
    if kind in _SCHEMES:
        headers["Authorization"] = _SCHEMES[kind]
    elif kind == "apikey":
        given = mapping(auth.get(kind)) or _pairs(auth.get(kind))
        place = query if given.get("in") == "query" else headers
        place[name := text(given.get("key")) or "X-API-Key"] = text(given.get("value"))
        return name
    return ""


def _body(body: Node, media_type: str) -> Payload | None:
    mode = text(body.get("mode"))
    if mode in ("urlencoded", "formdata"):
        fields = [
            (text(each.get("key")), FILE if each.get("type") == "file" else text(each.get("value")))
            for each in map(mapping, sequence(body.get(mode)))
        ]
        return Payload.of_form(FORM if mode == "urlencoded" else MULTIPART, fields) if fields else None
    if mode == "graphql":
        return Payload("application/json", {"query": "", "variables": {}})
    language = text(mapping(mapping(body.get("options")).get("raw")).get("language"))
    raw = text(body.get("raw"))
    return Payload.of(media_type or _LANGUAGES.get(language, ""), raw) if raw or mode == "file" else None


def _answer(response: Node) -> tuple[int, Payload | None]:
    code, content = re.match(r"[1-5]\d\d\b", text(response.get("code")), re.ASCII), text(response.get("body"))
    body = Payload.of(content_type(_pairs(response.get("header"))), content) if content else None
    return int(code[0]) if code else 200, body


def _pairs(listed: object) -> dict[str, str]:
    entries = map(mapping, sequence(listed))
    return {
        key: text(each.get("value")) for each in entries if (key := text(each.get("key") or each.get("id")))
    }


def _description(node: Node) -> str:
    return text(node.get("description")) or text(mapping(node.get("description")).get("content"))
