"""Taking up a long run, such as an eval, that was cancelled or cut short."""

from tinsmith.errors import Conflict
from tinsmith.home import Home
from tinsmith.runs.shapes import Run


async def take_up(home: Home, run_id: str) -> Run:
    """Its driver goes on from its events. One that succeeded stays as it is."""
    await home.runner.end_abandoned()
    run = await home.ledger.get(run_id)
    if run.finished and run.status != "succeeded":
        await home.runner.reopen(run_id)
    elif not run.finished and not home.serving:
        raise Conflict("not_finished", f"Run {run_id} belongs to another process.", "Cancel it first.")
    return await home.ledger.get(run_id)
