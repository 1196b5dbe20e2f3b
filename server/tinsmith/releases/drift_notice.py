"""Telling people of drift that breaks a tool, once for each set of changes however often it is found."""

from collections.abc import Sequence

from tinsmith.home import Home
from tinsmith.notify import outbox
from tinsmith.notify.shapes import new_notice
from tinsmith.releases.drift import Drift
from tinsmith.store.cipher import digest
from tinsmith.workspace.workspaces import Workspace


async def tell_of_drift(
    home: Home, workspace: Workspace, drift: Sequence[Drift], who: str, run: str | None = None
) -> None:
    """Send a notice if any of the drift breaks a tool. `run` is the live test that found it, if one did."""
    broken = sorted({(each.tool, each.operation) for each in drift if each.breaking})
    if not broken:
        return
    number = workspace.release.release if workspace.release else "draft"
    # A change's own words may quote an error, and so what the API answered.
    listed = ", ".join(f"{tool} ({operation})" for tool, operation in broken)
    text = f"A change in an API breaks {listed}. It was found by {who}."
    page = f"runs/{run}" if run else f"w/{workspace.id}/releases/{number}"
    notice = new_notice("drift", workspace.id, str(number), text, who=who, page=page, run=run)
    fields = sorted({each.field or "" for each in drift if each.breaking})
    notice.id = f"drift:{digest(ascii([workspace.id, number, broken, fields]))[:32]}"
    await outbox.tell(home, notice)
