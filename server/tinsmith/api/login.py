"""The routes that need no token: a browser's login, and its return from an API's OAuth provider."""

from importlib.resources import files
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from tinsmith.api import cookie
from tinsmith.api.routing import new_router, read_body
from tinsmith.errors import TinsmithError
from tinsmith.people import sign_in

router = new_router("people")
CALLBACK = "/oauth/callback"
_MAX_FORM_BYTES = 1 << 20
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


@router.post(cookie.LOGIN_PAGE, include_in_schema=False)
async def log_in(request: Request) -> Response:
    """Takes a form with `token`, and `next`, the page to go on to."""
    form = await _own_form(request)
    token, page = form.get("token", "").strip(), form.get("next", "/")
    try:
        await request.scope["home"].people.identities.person(token)
        return cookie.logged_in(request, token, page)
    except TinsmithError as refusal:
        return cookie.to_login(request, next=page[:2000], error=refusal.code)


@router.post("/ui/logout", include_in_schema=False)
async def log_out(request: Request) -> Response:
    cookie.require_same_origin(request)
    return cookie.logged_out(request)


@router.get(CALLBACK, include_in_schema=False)
async def confirm_sign_in(request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    """It asks first: someone could send their own sign-in link to a colleague, and so get their account."""
    try:
        key = (await sign_in.pending(request.scope["home"], state)).key
    except TinsmithError as failure:
        return failed_page(failure)
    if not code:
        return failed_page(
            TinsmithError("oauth_failed", f"The provider refused: {error[:200] or 'no code'}.")
        )
    text = (
        f"{key.caller} will be able to act as you, through {key.name} in the workspace {key.workspace}. "
        "If that is not you, or someone sent you this link, close this page."
    )
    return _page(f"Are you {key.caller}?", text, form={"state": state, "code": code})


@router.post(CALLBACK, include_in_schema=False)
async def finish_sign_in(request: Request) -> Response:
    form = await _own_form(request)
    try:
        key = await sign_in.finish(request.scope["home"], form.get("state", ""), form.get("code", ""))
    except TinsmithError as failure:
        return failed_page(failure)
    return _page("You are signed in", f"{key.workspace} now calls the API as you. You can close this page.")


async def _own_form(request: Request) -> dict[str, str]:
    cookie.require_same_origin(request)
    return dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))


def failed_page(failure: TinsmithError) -> Response:
    return _page("You are not signed in", failure.with_hint, failure.status)


def _page(title: str, text: str, status: int = 200, form: dict[str, str] | None = None) -> Response:
    from jinja2 import Template

    template = Template(files(__package__).joinpath("sign_in.html").read_text("utf-8"), autoescape=True)
    return HTMLResponse(template.render(title=title, text=text, form=form), status, _PAGE_HEADERS)
