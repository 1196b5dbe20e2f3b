"""The way in: logging in, the list of workspaces, and the static files."""

from pathlib import Path
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.staticfiles import StaticFiles

from tinsmith.api.addresses import public_url
from tinsmith.api.cookie import ISSUER_LOGIN, LOGIN_PAGE
from tinsmith.api.routing import asker
from tinsmith.errors import NotFound
from tinsmith.runs.shapes import Problem
from tinsmith.service import runs
from tinsmith.web.pages import HEADERS, fragment, page, page_router
from tinsmith.web.setup import models_of
from tinsmith.workspace.examples import list_examples

pages = page_router()
_RECENT_RUNS = 8
_static = StaticFiles(directory=Path(__file__).with_name("static"))


@pages.get("/")
async def front_page(request: Request) -> Response:
    home, caller = asker(request)
    recent = [] if caller.role == "caller" else await runs.list_runs(home, caller, limit=_RECENT_RUNS)
    return await page(request, "home.html", recent=recent, models=models_of(home), examples=list_examples())


@pages.get(LOGIN_PAGE)
async def login_page(request: Request, next: str = "/", error: str = "") -> Response:
    issuer = request.scope["home"].people.identities.issuer
    # By the public name, since the issuer sends the browser back there, and its cookie must be there too.
    link = issuer and f"{public_url(request)}{ISSUER_LOGIN}?{urlencode({'next': next})}"
    name = issuer and urlsplit(issuer.settings.issuer).netloc
    return await page(request, "login.html", next=next, refused=bool(error), issuer=name, issuer_link=link)


@pages.post("/ui/advice")
async def advice(request: Request, error: Problem, ref: str = "") -> Response:
    """The hint and the button for an error that a form was answered with."""
    return await fragment(request, "advice.html", error=error, ref=ref)


@pages.get("/ui/static/{name}")
async def static_file(request: Request, name: str) -> Response:
    response = await _static.get_response(name, request.scope)
    response.headers.update({**HEADERS, "Cache-Control": "no-cache"})
    if name.endswith(".js"):  # Windows' registry may say otherwise, and a module must have this type
        response.headers["Content-Type"] = "text/javascript; charset=utf-8"
    return response


@pages.get("/ui/{rest:path}")
async def no_such_page() -> Response:
    raise NotFound("not_found", "There is no such page.")
