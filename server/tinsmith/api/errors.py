"""Every failure, in one shape."""

from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from tinsmith.api.addresses import own_path
from tinsmith.errors import FAULT, Invalid, TinsmithError
from tinsmith.runs.shapes import Problem

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ErrorBody(BaseModel):
    error: Problem


class _Refusal(Response):
    """Under /v1/ it takes OpenAI's shape, whoever refused: the guard, the router or a route."""

    def __init__(self, error: TinsmithError, status: int, headers: dict[str, str] | None) -> None:
        super().__init__(
            ErrorBody(error=Problem.of(error)).model_dump_json(), status, headers, "application/json"
        )
        self._error = error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if own_path(scope).startswith("/v1/"):
            self.status_code = 400 if self.status_code == 422 else self.status_code
            self.body = orjson.dumps(openai_error(self._error, self.status_code))
            self.headers["Content-Length"] = str(len(self.body))
        await super().__call__(scope, receive, send)


def error_response(error: TinsmithError, status: int | None = None) -> Response:
    status = status or error.status
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": str(error.details.get("retry_after", 1))},
    }
    return _Refusal(error, status, headers.get(status))


def openai_error(error: TinsmithError, status: int) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else _OPENAI_TYPES.get(status, "invalid_request_error")
    message = error.with_hint  # their clients show nothing else
    return {"error": {**error.as_dict(), "message": message, "type": kind, "param": None}}


def _is_routed(app: FastAPI, request: Request, method: str) -> bool:
    routed_as = "GET" if method == "HEAD" else method
    scope = {"type": "http", "method": routed_as, "path": own_path(request.scope), "headers": []}
    return any(route.matches(scope)[0] is Match.FULL for route in app.routes)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(TinsmithError)
    async def ours(_request: Request, error: TinsmithError) -> Response:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        problems = (
            f"{'.'.join(map(str, e['loc'][1:] or e['loc']))[:200]}: {e['msg']}" for e in error.errors()[:5]
        )
        return error_response(
            Invalid("bad_request", "; ".join(problems), "/openapi.json describes each request.")
        )

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        response = error_response(
            TinsmithError(code, error.detail, "/openapi.json lists the routes."), error.status_code
        )
        response.headers.update(error.headers or {})
        if error.status_code == 405:
            # The router names the methods of only the first route that matched.
            response.headers["Allow"] = ", ".join(m for m in _METHODS if _is_routed(app, request, m))
        return response

    @app.exception_handler(Exception)
    async def fault(_request: Request, _error: Exception) -> Response:
        return error_response(FAULT, 500)
