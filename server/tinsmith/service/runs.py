"""Looking at runs, and cancelling them. A `caller` sees only their own."""

from collections.abc import AsyncGenerator

from tinsmith.errors import NotFound
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.events import Event
from tinsmith.runs.ledger import AuditRow
from tinsmith.runs.shapes import Run


async def get_run(home: Home, caller: Caller, run_id: str) -> Run:
    run = await home.ledger.get(run_id)
    if caller.only_own not in (None, run.caller):
        raise NotFound("not_found", f"There is no run {run_id!r}.", "GET /runs lists them.")
    return run


async def list_runs(
    home: Home, caller: Caller, /, *, limit: int, before: str | None = None, **equal: str | None
) -> list[Run]:
    return await home.ledger.page(limit=limit, before=before, caller=caller.only_own, **equal)


async def follow_run(
    home: Home, caller: Caller, run_id: str, after: int = 0, *, through_approvals: bool = False
) -> AsyncGenerator[Event]:
    await get_run(home, caller, run_id)
    return home.ledger.follow(run_id, after, through_approvals=through_approvals)


async def cancel_run(home: Home, caller: Caller, run_id: str) -> Run:
    if (await get_run(home, caller, run_id)).caller != caller.name:
        caller.require("admin")
    return await home.runner.cancel(run_id)


async def audit(
    home: Home, caller: Caller, *, limit: int, before: str | None = None, **equal: str | None
) -> list[AuditRow]:
    return await home.ledger.audit(limit=limit, before=before, caller=caller.only_own, **equal)
