"""The application: every router, behind the guard."""

from importlib.metadata import version

from fastapi import FastAPI

from tinsmith.api import (
    calls,
    evals,
    files,
    people,
    protocols,
    releases,
    runs,
    tools,
    traces,
    workflows,
    workspaces,
)
from tinsmith.api.errors import explain_errors
from tinsmith.api.guard import Guard
from tinsmith.home import Home

# Routes are tried in order, so the busiest come first.
ROUTERS = [
    calls.router,
    protocols.router,
    workspaces.router,
    files.router,
    runs.router,
    tools.router,
    releases.router,
    people.router,
    traces.router,
    evals.router,
    workflows.router,
]


def create_app(home: Home) -> FastAPI:
    app = FastAPI(
        title="Tinsmith",
        version=version("tinsmith"),
        docs_url=None,  # those pages load scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in ROUTERS:
        app.include_router(router)

    @app.get("/healthz", tags=["server"])
    async def healthz() -> dict[str, bool]:
        return {"ok": True}

    explain_errors(app)
    app.add_middleware(Guard, home=home)
    return app
