"""Looking at runs, and cancelling them. A `caller` sees only their own."""

from collections.abc import AsyncGenerator, Mapping

from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.audit import AuditRow, AuditSearch, search_audit
from tinsmith.runs.events import Event
from tinsmith.runs.run_store import no_such_run
from tinsmith.runs.shapes import Run


async def get_run(home: Home, caller: Caller, run_id: str) -> Run:
    run = await home.run_store.get(run_id)
    if caller.only_own not in (None, run.caller):
        raise no_such_run(run_id)
    return run


async def list_runs(
    home: Home, caller: Caller, /, *, limit: int, before: str | None = None, **equal: str | None
) -> list[Run]:
    """A page of the runs that the caller may see, without their large outputs."""
    return await home.run_store.page(
        limit=limit, before=before, large_outputs=False, **filters(caller, equal)
    )


async def follow_run(
    home: Home, caller: Caller, run_id: str, after: int = 0, *, through_approvals: bool = False
) -> AsyncGenerator[Event]:
    await get_run(home, caller, run_id)
    return home.run_store.follow(run_id, after, through_approvals=through_approvals)


async def cancel_run(home: Home, caller: Caller, run_id: str) -> Run:
    if (await get_run(home, caller, run_id)).caller != caller.name:
        caller.require("admin")
    return await home.runner.cancel(run_id)


async def audit(
    home: Home, caller: Caller, search: AuditSearch, *, limit: int, before: str | None = None
) -> list[AuditRow]:
    search = search.model_copy(update={"caller": caller.only_own or search.caller})
    return await search_audit(home.database, search, limit=limit, before=before)


def filters(caller: Caller, asked: Mapping[str, str | None]) -> dict[str, str | None]:
    """What to select by, within what this caller may see. An empty filter is none."""
    chosen = {name: value.strip() for name, value in asked.items() if value and value.strip()}
    if "workspace" in chosen:
        chosen["workspace"] = chosen["workspace"].partition("@")[0]
    return {**chosen, "caller": caller.only_own or chosen.get("caller")}
