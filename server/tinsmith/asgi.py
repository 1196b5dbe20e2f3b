"""The application: every router, behind the guard."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from starlette.types import Lifespan

from tinsmith import web
from tinsmith.api.errors import ErrorBody, explain_errors
from tinsmith.api.guard import Guard, HomeFor
from tinsmith.api.routers import ROUTERS
from tinsmith.api.shutdown import AnswerOnShutdown
from tinsmith.errors import Unavailable


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see in the routes: the guard's token, and the shape of errors."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        failure = ErrorBody.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] = {
            **failure.pop("$defs"),
            **document["components"]["schemas"],
            "ErrorBody": failure,
        }
        document["security"] = [{"token": []}]
        return document


def new_app(home_for: HomeFor, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = _Application(
        title="Tinsmith",
        summary="A server where an agent writes, tests and freezes its own API tools.",
        version=version("tinsmith"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # ours come from the event log
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.stopping = asyncio.Event()  # ends the streams that a page would only open again
    for router in [*ROUTERS, *web.ROUTERS]:
        app.include_router(router)

    @app.get("/healthz", tags=["server"], openapi_extra={"security": []})
    async def healthz(request: Request) -> dict[str, bool]:
        """503 while nothing can be stored. Anyone may ask, so the cause is only in the log."""
        if request.scope["home"].database.outage:
            raise Unavailable("database_unavailable", "Nothing can be stored.", "The server's log says why.")
        return {"ok": True}

    explain_errors(app)
    app.add_middleware(Guard, home_for=home_for)
    app.add_middleware(AnswerOnShutdown)
    return app
