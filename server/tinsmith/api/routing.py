"""What routes share: who is asking, bounded JSON bodies, and paging."""

import codecs
from collections.abc import Awaitable, Callable, Sized
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote

import orjson
from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError

from tinsmith import exact_json
from tinsmith.api.addresses import own_path
from tinsmith.api.addresses import public_url as public_url
from tinsmith.errors import Invalid, TinsmithError, TooLarge
from tinsmith.home import Home
from tinsmith.people.caller import Caller

MAX_JSON_BYTES = 16 << 20
MAX_JSON_DEPTH = 100
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=2**31)]
Wait = Annotated[bool, Query(description="If false, answer at once with the run, to follow it")]
BYTES: dict[str, Any] = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


def _require_object(value: Any) -> Any:
    if not isinstance(value, dict):
        raise Invalid("bad_arguments", "The body must be a JSON object.", 'Write it like {"name": "value"}.')
    return value


JsonObject = Annotated[dict[str, Any], Body(), BeforeValidator(_require_object)]


def asker(request: Request) -> tuple[Home, Caller]:
    """The first two arguments of every function in `service`."""
    return request.scope["home"], request.scope["caller"]


async def read_body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body)


def _too_large(limit: int) -> TooLarge:
    return TooLarge("body_too_large", f"This request's body may be at most {limit >> 20} MB.")


async def read_json(request: Request) -> Any:
    """Whatever the Content-Type says, since `curl -d` calls JSON a form. No body is an empty object."""
    return parse_json((await read_body(request, MAX_JSON_BYTES)).removeprefix(codecs.BOM_UTF8))


def parse_json(body: bytes) -> Any:
    try:
        value = exact_json.loads(body.strip() or b"{}")
    except orjson.JSONDecodeError as error:
        raise TinsmithError("bad_json", f"The body is not valid JSON: {error}") from None
    if body.count(b"[") + body.count(b"{") > MAX_JSON_DEPTH and _is_too_deep(value):
        raise TinsmithError("bad_json", f"JSON may nest at most {MAX_JSON_DEPTH} levels deep.")
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        inside = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    return bool(level)


class _ParsedRequest(Request):
    def __init__(self, request: Request, value: Any) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._body, self._json = b"parsed", value


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        handler = super().get_route_handler()

        async def with_bounded_body(request: Request) -> Response:
            value = await read_json(request)
            self._refuse_coercion(value)
            return await handler(_ParsedRequest(request, value))

        return with_bounded_body if self.body_field else handler

    @cached_property
    def _body_type(self) -> TypeAdapter[Any]:
        annotation: Any = self.body_field and self.body_field.field_info.annotation
        return TypeAdapter(annotation)

    def _refuse_coercion(self, value: Any) -> None:
        """FastAPI would take "no" or 1 for a flag, and `true` for a number."""
        try:
            self._body_type.validate_json(orjson.dumps(value), strict=True)
        except ValidationError as error:
            wrong = [
                each for each in error.errors() if each["type"] in ("bool_type", "int_type", "float_type")
            ]
            if wrong:
                raise RequestValidationError(
                    [{**each, "loc": ("body", *each["loc"])} for each in wrong]
                ) from None


def new_router(tag: str, prefix: str = "") -> APIRouter:
    failure = {
        "description": "What went wrong, and what to do about it",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}},
    }
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=_Route, responses={"4XX": failure, "5XX": failure}
    )


def json_response(model: BaseModel, status: int = 200) -> Response:
    return Response(model.model_dump_json(), status, media_type="application/json")


def link_next(request: Request, response: Response, page: Sized, limit: int, **cursor: Any) -> None:
    """A full page may have another after it."""
    if len(page) == limit:
        url = request.url.include_query_params(**cursor)
        path = quote(own_path(request.scope), safe="/@:")
        response.headers["Link"] = f'<{public_url(request)}{path}?{url.query}>; rel="next"'
