"""Writes the OpenAPI document that some examples imply. It holds their names and types, and no values."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from tinsmith.sources.converted.examples import VARIABLE, VERSION, Example, Payload, typed_fields
from tinsmith.sources.converted.paths import Route, routes_of
from tinsmith.sources.converted.values import is_common, is_name, is_opaque, names_a_credential, schema_of
from tinsmith.sources.names import camel_case
from tinsmith.sources.openapi.contracts import PATH_VARIABLE
from tinsmith.sources.openapi.nodes import Node, clip, prose

METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
_OF_THE_CLIENT = re.compile(
    r"accept.*|content-.*|(set-)?cookie2?|host|origin|referr?er|user-agent|connection|cache-control|pragma|dnt|te"
    r"|priority|upgrade.*|if-.*|sec-.*|proxy-.*|postman-.*|x-requested-with|x-forwarded-.*|.*[cx]srf.*"
    r"|.*trace.*|baggage|x-request-id|keep-alive|transfer-encoding"
)
_NAMES_A_VERSION = re.compile(r"(?i)(.*-)?(api-?)?version")
_VERSION_VALUE = re.compile(r"v?\d{1,2}(\.\d{1,3}){0,2}|20\d\d-?[01]\d(-?[0-3]\d)?([.-][a-z]{1,10})?")
_VENDOR_TYPE = re.compile(
    r"application/(vnd\.[\w.+-]{1,60}|json(?=\s*;\s*version))(\s*;\s*version=[\d.-]{1,10})?"
)
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^\s/]*@|(?<=\S)\?[\w.\[\]%-]+=[^\s)`]*")
_SAMPLE = re.compile(r"(?i)\(?\b(?:e\.g\.|for example[,:]|example:|ex:)(?:[^.)\n]|\.(?=\S))*\)?")
_IS_A_REQUEST = re.compile(r"\s*([A-Z]+ )?(https?://|\{\{|/)\S*\s*")
_KEY_PREFIXES = ("token", "apikey", "api-key", "key", "bot", "ssws", "oauth", "geniekey", "splunk")


@dataclass
class Converted:
    document: Node
    warnings: list[str] = field(default_factory=list)


def infer(
    title: str, examples: list[Example], credentials: Iterable[str] = (), samples: Iterable[str] = ()
) -> Converted:
    """The document that the examples imply.

    `credentials` are secret, besides those that the examples send. `samples` are values of variables.
    """
    unusual = {each.method[:20] for each in examples if each.method.lower() not in METHODS}
    examples = [each for each in examples if each.method.lower() in METHODS]
    secret = {*credentials, *(value for each in examples for value in _credential_values(each))}
    writer = _Writer(
        {value for value in secret if len(value) >= 6}
        | {
            value
            for value in samples
            if is_name(value) and not (is_common(value) or VERSION.fullmatch(value))
        }
    )
    origins = [origin for origin, _ in Counter(each.origin for each in examples).most_common()]
    rank = {origin: place for place, origin in enumerate(origins)}
    examples.sort(key=lambda each: rank[each.origin])
    alike: dict[tuple[Route, str], dict[str, list[Example]]] = defaultdict(lambda: defaultdict(list))
    routes, guessed = routes_of(examples, writer.secret)
    for example, route in zip(examples, routes, strict=True):
        alike[route, example.method.lower()][example.origin].append(example)
    paths: dict[str, Node] = defaultdict(dict)
    warnings = [
        f"The variable {clip(origin, 100)} has no value. Replace {_server(origin)} in the spec."
        for origin in origins[1:]
        if origin.startswith("{")
    ]
    warnings += [f"Requests with the method {method} were left out." for method in sorted(unusual)]
    if listed := clip(", ".join(sorted("/" + "/".join(route) for route in guessed)), 600):
        warnings.append(f"A word was taken for a value in {listed}. If it is fixed, write it into the spec.")
    for (route, method), by_origin in alike.items():
        (origin, group), *others = by_origin.items()
        path = "/" + "/".join(route)
        paths[path][method] = writer.operation(method, route, group)
        if origin and origin != origins[0]:
            paths[path][method]["servers"] = [{"url": _server(origin)}]
        warnings += [
            f"{method.upper()} {path} was left out for {other}: a spec has each path once."
            for other, _ in others
        ]
    server = origins[0] if origins and origins[0].startswith("http") else ""
    document = {
        "openapi": "3.1.0",
        "info": {"title": writer.said(title, 100) or server.partition("://")[2] or "API", "version": "1"},
        "servers": server and [{"url": server}],
        "paths": dict(paths),
        "components": writer.schemes and {"securitySchemes": writer.schemes},
    }
    return Converted(filled(document), warnings)


def filled(node: Node) -> Node:
    """The object without its empty fields."""
    return {key: value for key, value in node.items() if value}


def _server(origin: str) -> str:
    """The server for an origin.

    An unknown one gets a name that never resolves, so no other gets its requests.
    """
    return (
        origin if origin.startswith("http") else f"https://{re.sub(r'[^a-z0-9]', '', origin.lower())}.invalid"
    )


def _is_credential(example: Example, name: str) -> bool:
    return names_a_credential(name) or name.lower() == example.key_name.lower()


def _credential_values(example: Example) -> list[str]:
    fields = example.body.data.items() if example.body and isinstance(example.body.data, dict) else ()
    sent = [*example.headers.items(), *example.query, *fields]
    values = [value for name, value in sent if isinstance(value, str) and _is_credential(example, name)]
    return [value.split()[-1] for value in values if value.strip() and not VARIABLE.search(value)]


def _versions(examples: list[Example], secret: set[str]) -> dict[tuple[str, str], Node]:
    """What every example sends to choose the API's version. `api` then sends it too, unasked."""

    def chosen(example: Example) -> set[tuple[str, str, str]]:
        sent = [("header", name.lower(), value) for name, value in example.headers.items()]
        sent += [("query", name, value) for name, value in example.query if "api" in name.lower()]
        return {
            (place, name, value)
            for place, name, value in sent
            if value not in secret
            and is_name(name)
            and (
                _VENDOR_TYPE.fullmatch(value)
                if name == "accept"
                else _NAMES_A_VERSION.fullmatch(name)
                and not name.startswith("sec-")
                and _VERSION_VALUE.fullmatch(value)
            )
        }

    return {
        (place, name): {
            "required": True,
            "schema": {"type": "string"} | ({"default": value} if place == "header" else {"enum": [value]}),
        }
        for place, name, value in sorted(set.intersection(*map(chosen, examples)))
    }


class _Writer:
    def __init__(self, secret: set[str]) -> None:
        self.secret = secret
        self.schemes: Node = {}
        self._ids: Counter[str] = Counter()

    def operation(self, method: str, route: Route, examples: list[Example]) -> Node:
        first = examples[0]
        # Postman names a request after its URL, values and all, until somebody renames it.
        summary = "" if _IS_A_REQUEST.fullmatch(first.name) else self.said(first.name, 100)
        words = [each for each in route if each != "api" and not VERSION.fullmatch(each)]
        unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", summary))
        name = camel_case(re.sub(r"[^A-Za-z0-9]+", " ", unaccented).strip().lower())
        name = name or camel_case(" ".join([method, *(word.replace("{", "by ") for word in words)]))
        self._ids[name] += 1
        answers = defaultdict(list)
        for status, body in (answer for each in examples for answer in each.answers):
            answers[str(status)].append(body)
        security = list({str(way): way for each in examples if (way := self._security(each))}.values())
        return filled(
            {
                "operationId": name if self._ids[name] == 1 else f"{name}_{self._ids[name]}",
                "summary": summary,
                "description": self.said(first.description, 600),
                "tags": first.folder and [self.said(first.folder, 100)],
                "parameters": self._parameters(route, examples),
                "requestBody": _content(each.body for each in examples),
                "responses": {
                    status: {"description": "Seen in an example", **_content(bodies)}
                    for status, bodies in sorted(answers.items())
                }
                or {"200": {"description": "No example shows the answer"}},
                "security": security,
            }
        )

    def said(self, text: str, limit: int) -> str:
        """An author's words, without their examples, and whatever looks like a credential or an id."""

        def password(found: re.Match[str]) -> str:
            """Hide a known secret, whatever punctuation it has in it."""
            return "…" if self.secret & {found[0], found[0].strip(".,;:()*")} else found[0]

        def word(found: re.Match[str]) -> str:
            bare = found[0].strip(".-")
            is_value = bare in self.secret or "@" in bare[1:] or (len(bare) > 7 and is_opaque(bare))
            return "…" if is_value else found[0]

        words = re.split(r"```|<pre|\bcurl\s|\{\s*\"", text[: limit * 4])[0]
        words = re.sub(r"[^\s`'\"]+", password, _LOGIN_OR_QUERY.sub("", _SAMPLE.sub("", words)))
        return prose(re.sub(r"[\w.@+~!$%-]+", word, words), limit)

    def _parameters(self, route: Route, examples: list[Example]) -> list[Node]:
        seen: dict[tuple[str, str], list[object]] = defaultdict(list)
        seen |= {("path", name): [""] for name in PATH_VARIABLE.findall("/".join(route))}
        for example in examples:
            headers = {
                name.lower(): "" for name in example.headers if not _OF_THE_CLIENT.fullmatch(name.lower())
            }
            for place, fields in (("query", typed_fields(example.query)), ("header", headers)):
                for name, value in fields.items():
                    if is_name(name) and not _is_credential(example, name):
                        seen[place, name].append(value)
        notes = {name: note for each in examples for name, note in each.notes.items() if note}
        versions = _versions(examples, self.secret)
        seen |= {key: [""] for key in versions}
        return [
            filled({"name": name, "in": place, "required": place == "path"})
            | filled({"description": self.said(notes.get(name, ""), 300)})
            | {"schema": schema_of([each for each in values if isinstance(each, list)] or values)}
            | versions.get((place, name), {})
            for (place, name), values in seen.items()
        ]

    def _security(self, example: Example) -> Node:
        """Where it sends credentials. Cookies are a browser's session, which a tool cannot have."""
        schemes: Node = {}
        for place, fields in (("header", example.headers.items()), ("query", example.query)):
            for name, value in fields:
                if place == "header" and name.lower() == "authorization":
                    schemes |= _authorization(value)
                elif (
                    is_name(name)
                    and _is_credential(example, name)
                    and not _OF_THE_CLIENT.fullmatch(name.lower())
                ):
                    schemes[re.sub(r"\W", "_", name.lower())] = {"type": "apiKey", "in": place, "name": name}
        self.schemes |= schemes
        return {name: [] for name in schemes}


def _authorization(value: str) -> Node:
    word = value.strip().partition(" ")[0]
    if word.lower() in ("bearer", "basic", "digest"):
        return {word.lower(): {"type": "http", "scheme": word.lower()}}
    prefix = {"description": f'Prefix it with "{word}".'} if word.lower() in _KEY_PREFIXES else {}
    return {"authorization": {"type": "apiKey", "in": "header", "name": "Authorization", **prefix}}


def _content(payloads: Iterable[Payload | None]) -> Node:
    by_type = defaultdict(list)
    for payload in filter(None, payloads):
        by_type[payload.media_type].append(payload.data)
    return filled({"content": {kind: filled({"schema": schema_of(data)}) for kind, data in by_type.items()}})
