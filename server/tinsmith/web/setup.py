"""Setting a workspace up: its specs, the hosts that it may reach, its secrets, and whom it tells."""

from contextlib import suppress

from fastapi import Request, Response
from pydantic import BaseModel

from tinsmith.api.routing import asker
from tinsmith.egress.allowances import reachable
from tinsmith.egress.overlap import common, fewest, holds, spelled
from tinsmith.egress.rules import parse_rule
from tinsmith.errors import Conflict, TinsmithError
from tinsmith.home import Home
from tinsmith.service import deleting, granting, notify, secrets, specs
from tinsmith.web.pages import action_router, fragment, page, page_router
from tinsmith.workspace import secret_schemes
from tinsmith.workspace.settings import Settings

pages = page_router("/ui/w/{ref}")
actions = action_router("/ui/w/{ref}")


class HostsToAllow(BaseModel, extra="forbid"):
    hosts: list[str] = []
    secret: str | None = None


def models_of(home: Home, settings: Settings | None = None) -> list[str]:
    """Empty when none is set."""
    with suppress(TinsmithError):
        return home.models.names(settings or Settings())
    return []


@pages.get("/setup")
async def setup_page(request: Request, ref: str) -> Response:
    home, caller = asker(request)
    found = await specs.list_specs(home, caller, ref)
    settings = (await home.workspaces.open(ref)).settings
    allowed = home.gate.hosts(settings)
    named = home.gate.policy(settings).send_to.rules(host for spec in found for host in spec.hosts)
    return await page(
        request,
        "setup.html",
        specs=found,
        settings=settings,
        allowed=allowed,
        rules=_rules_in_force(home, settings),
        wanted=[host for host in named if host not in allowed],
        secrets=await secrets.list_secrets(home, caller, ref),
        schemes=secret_schemes,
        variables=[name for name in home.config.environ if name.startswith("NL_")],
        models=models_of(home, settings),
        destinations=await notify.list_destinations(home, caller, ref.partition("@")[0]),
        hooks=[name for name in home.config.environ if name.startswith("HOOK_")],
        public_url=home.config.public_url,
    )


@pages.get("/deletion")
async def deletion_form(request: Request, ref: str) -> Response:
    found = await deleting.consequences(*asker(request), ref)
    return await fragment(request, "delete_workspace.html", ref=ref, consequences=found)


@actions.post("/notify/{name}/test", status_code=204)
async def try_destination(request: Request, ref: str, name: str) -> None:
    """A form shows a failure only if its request fails."""
    if error := (await notify.send_test(*asker(request), ref, name)).error:
        raise Conflict(error.code, error.message, error.hint)


@actions.post("/grants", status_code=204)
async def grant(request: Request, ref: str, body: HostsToAllow) -> None:
    await granting.allow_hosts(*asker(request), ref, body.hosts, body.secret)


def _rules_in_force(home: Home, settings: Settings) -> dict[str, list[str] | None]:
    """For each rule, the part of it that the gate admits, or None if that is all of it."""
    places = reachable(home.gate.policy(settings))
    written = places if settings.allow is None else map(parse_rule, settings.allow)
    return {
        spelled(rule): None if holds(places, rule) else [*map(spelled, fewest(common([rule], places)))]
        for rule in written
    }
