"""An OpenAPI operation as code calls it: from named arguments to a request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

from tinsmith.errors import Invalid, did_you_mean
from tinsmith.sources.endpoint import ApiRequest, CredentialPlace, PagingFacts, Unwrapped
from tinsmith.sources.openapi import advice, security
from tinsmith.sources.openapi.bodies import encode_body, form_text
from tinsmith.sources.openapi.contracts import PATH_VARIABLE
from tinsmith.sources.openapi.model import Operation, Parameter, Style, is_json
from tinsmith.sources.openapi.nodes import clip, prose
from tinsmith.sources.openapi.outline import has_structure
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.styles import as_text, escaped, in_one_piece, in_pairs, joined
from tinsmith.sources.paging.pages import size_parameter
from tinsmith.sources.paging.styles import spelled

_BODILESS = ("GET", "HEAD")
_STATED_MAXIMUM = re.compile(
    r"(?:\bmax(?:imum)?\b[a-z :=]{0,30}?|\bup to |\bat most |\bbetween [01] and )`?(\d[\d,]{0,6})", re.I
)


@dataclass
class _Sorted:
    """A call's arguments, by where they go."""

    declared: dict[str, Any] = field(default_factory=dict)
    undeclared: dict[str, Any] = field(default_factory=dict)
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


class OpenApiEndpoint:
    def __init__(self, spec: Spec, operation: Operation) -> None:
        self._spec = spec
        self._operation = operation
        self._contract = operation.contract
        self.id = operation.id
        self.name = spec.call_name(operation)
        self.server_advice = spec.base_url_advice

    @cached_property
    def credential_places(self) -> list[list[CredentialPlace]]:
        return security.credential_places(self._contract, self._spec.security_schemes)

    def request(self, arguments: Sequence[Any], paging: Mapping[str, Any]) -> ApiRequest:
        given = self._sorted(arguments)
        for name, value in paging.items():
            if name in self._contract.arguments:
                given.declared[name] = value
            elif name in self._body_fields or (isinstance(given.body, dict) and not self._pages_in_query):
                given.body = {**(given.body if isinstance(given.body, dict) else {}), name: value}
            else:
                given.undeclared[name] = value
        values = [
            (parameter, value)
            for name, parameter in self._contract.arguments.items()
            if (value := given.declared.get(name, parameter.constant)) is not None
        ]
        doubts = [self._doubt(name) for name in given.undeclared if name not in paging]
        # Some specs tell operations on one path apart by a query, or by a fragment, which is never sent.
        template, _, fixed_query = self._operation.path.partition("#")[0].partition("?")
        query = [self._filled(fixed_query, values, doubts), *_query(values)]
        query += [form_text(given.undeclared, None)]
        headers, body = self._accept | _headers(values) | given.headers, b""
        if (value := self._body_value(given.body)) is not None:
            offered = self._contract.body.contents if self._contract.body else []
            headers["content-type"], body = encode_body(value, offered, headers.get("content-type", ""))
        return ApiRequest(
            self._operation.method,
            self._spec.servers(self._operation)[0],
            self._filled(template, values, doubts),
            "&".join(filter(None, query)),
            headers,
            body,
            self._expects_json,
            doubts,
        )

    def listing(self) -> Self:
        return self

    def unwrap(self, arguments: Sequence[Any], document: Any) -> Unwrapped:
        return Unwrapped()

    def paging_facts(self, arguments: Sequence[Any]) -> PagingFacts:
        given = self._sorted(arguments)
        parameters = {name: each for name, each in self._contract.arguments.items() if each.place == "query"}
        schemas = self._body_fields | {name: each.schema for name, each in parameters.items()}
        in_query = {name: value for name, value in given.declared.items() if name in parameters}
        size = size_parameter(schemas) or ""
        about_size = parameters[size].description if size in parameters else ""
        return PagingFacts(
            {name: next(iter(schema.types), "") for name, schema in schemas.items()},
            (given.body if isinstance(given.body, dict) else {}) | given.undeclared | in_query,
            {name: each.keywords["default"] for name, each in schemas.items() if "default" in each.keywords},
            _largest(schemas[size], about_size) if size else None,
        )

    def advise(self, request: ApiRequest, status: int) -> list[str]:
        described = (each.description for each in self._contract.responses if each.status == str(status))
        meaning = prose(next(described, ""), 200).rstrip(".")
        said = [f"The spec says of {status}: {meaning}."] if meaning else []
        return [*advice.advise_on(self._operation, request), *said]

    def _sorted(self, arguments: Sequence[Any]) -> _Sorted:
        named, options, *others = [*arguments, None, None]
        if not all(isinstance(each, dict | None) for each in (named, options)) or any(others):
            required = [name for name, each in self._contract.arguments.items() if each.required]
            example = ", ".join(required + (["body"] if self._contract.body else []))
            message = f"{self.name} takes its arguments by name, in one object."
            raise Invalid("bad_arguments", message, f"Call it as {self.name}({{ {example} }}).")
        named = named or {}
        given = _Sorted(headers=self._own_headers(options or {}))
        for name, value in named.items():
            if name in self._contract.arguments:
                given.declared[name] = value
            elif name == "body":
                given.body = value
            elif name in self._body_fields and named.get("body") is None:
                given.body = {**(given.body or {}), name: value}
            elif (known := spelled([name], self._contract.arguments)) and known not in named:
                given.declared[known] = value
            elif value is not None:
                given.undeclared[name] = value
        return given

    def _own_headers(self, options: dict[str, Any]) -> dict[str, str]:
        headers = options.get("headers") or {}
        if options.keys() - {"headers"} or not isinstance(headers, dict):
            message = f"The second argument of {self.name} takes only `headers`, an object."
            raise Invalid("bad_arguments", message, "Parameters and `body` go in the first.")
        return {name.lower(): as_text(value) for name, value in headers.items() if value is not None}

    def _doubt(self, name: str) -> str:
        known = [*self._contract.arguments, *(f"body.{each}" for each in self._body_fields)]
        nearest = did_you_mean(name, known) or f"It takes {clip(', '.join(known), 300) or 'none'}."
        return f"{self.name} has no argument {clip(name, 60)!r}, which goes in the query as it is. {nearest}"

    def _filled(self, template: str, values: list[tuple[Parameter, Any]], doubts: list[str]) -> str:
        in_path = {each.name: (each, value) for each, value in values if each.place == "path"}

        def fill(variable: re.Match[str]) -> str:
            name = variable[1]
            if name not in in_path:
                message = f"{self.name} needs the argument {name.strip('+*')!r}."
                raise Invalid("bad_arguments", message, " ".join(doubts) or None)
            parameter, value = in_path[name]
            escape = (lambda text: quote(text, safe="/")) if parameter.takes_slashes else escaped
            text = in_one_piece(name, value, parameter.style, escape)
            # Each would make this a request for something else, such as the whole collection.
            if not text or {".", ".."} & set(text.split("/")):
                message = (
                    f"The argument {name!r} of {self.name} is part of the path, so it cannot be {text!r}."
                )
                raise Invalid("bad_arguments", message)
            return text

        return PATH_VARIABLE.sub(fill, template)

    def _body_value(self, given: Any) -> Any:
        """The body to send.

        With none given it is `{}` for a JSON object, since many servers refuse an empty body.
        """
        body, method = self._contract.body, self._operation.method
        if given is not None or not body or method in _BODILESS or (method == "DELETE" and not body.required):
            return given
        content = body.contents[0]
        return {} if is_json(content.media_type) and "object" in content.schema.types else None

    @cached_property
    def _body_fields(self) -> dict[str, Schema]:
        body = self._contract.body
        return body.contents[0].schema.properties if body and self._operation.method not in _BODILESS else {}

    @cached_property
    def _pages_in_query(self) -> bool:
        return size_parameter(self._contract.arguments) is not None

    @cached_property
    def _accept(self) -> dict[str, str]:
        offered = (content.media_type for each in self._contract.successes[:1] for content in each.contents)
        return {"accept": first} if is_json(first := next(offered, "")) and "*" not in first else {}

    @cached_property
    def _expects_json(self) -> bool:
        contents = (content for each in self._contract.successes for content in each.contents[:1])
        return any(has_structure(content.schema) for content in contents)


def _query(values: list[tuple[Parameter, Any]]) -> list[str]:
    pieces = []
    for parameter, value in values:
        if parameter.place == "query":
            pieces.append(joined(in_pairs(parameter.name, value, parameter.style)))
        elif parameter.place == "querystring":
            is_form = isinstance(value, dict) and not is_json(parameter.style.media_type or "")
            pieces.append(form_text(value, None) if is_form else quote(as_text(value), safe="=&%"))
    return pieces


def _headers(values: list[tuple[Parameter, Any]]) -> dict[str, str]:
    headers, cookies = {}, list[tuple[str, str]]()
    for parameter, value in values:
        if parameter.place == "header":
            headers[parameter.name.lower()] = in_one_piece(parameter.name, value, parameter.style, str)
        elif parameter.place == "cookie":
            style = Style("form", parameter.style.explode, parameter.style.media_type)
            cookies += in_pairs(parameter.name, value, style)
    return headers | ({"cookie": joined(cookies, "; ")} if cookies else {})


def _largest(size: Schema, description: str) -> int | None:
    """A page's largest size, from its schema or else its description, where many specs state it only."""
    numbers = [each for each in (size.keywords.get("maximum"), *size.enum) if isinstance(each, int | float)]
    if numbers:
        return int(max(numbers)) - (size.keywords.get("exclusiveMaximum") is True)
    stated = _STATED_MAXIMUM.search((description or size.description)[:1000])
    return int(stated[1].replace(",", "")) or None if stated else None
