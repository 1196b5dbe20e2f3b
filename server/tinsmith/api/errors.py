"""Every failure, in one shape."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from tinsmith.errors import Invalid, TinsmithError
from tinsmith.runs.shapes import Problem


class Failure(BaseModel):
    error: Problem


def error_response(error: TinsmithError, status: int | None = None) -> Response:
    status = status or error.status
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": str(error.details.get("retry_after", 1))},
    }
    body = Failure(error=Problem.of(error)).model_dump_json()
    return Response(body, status, headers.get(status), "application/json")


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
    async def routing(_request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        response = error_response(
            TinsmithError(code, error.detail, "/openapi.json lists the routes."), error.status_code
        )
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def fault(_request: Request, _error: Exception) -> Response:
        return error_response(
            TinsmithError("internal_error", "Tinsmith failed.", "The server's log has the cause."), 500
        )
