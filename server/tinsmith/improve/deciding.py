"""Applying, discarding and reverting proposals."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tinsmith.errors import Conflict
from tinsmith.home import Home
from tinsmith.improve.proposals import Contents, Proposal, Status, changed_files, get_proposal, save, sides_of
from tinsmith.releases.contents import edits_between, is_loop_memory, write_edits
from tinsmith.releases.freeze import release_files
from tinsmith.tools import history


async def apply(home: Home, proposal_id: str, by: str) -> Proposal:
    """Apply a proposal.

    A draft's files change; a frozen workspace is tested with it, and gets a new release.
    """
    async with _deciding(home, proposal_id, by, "open", "applied") as proposal:
        before, after = await sides_of(home, proposal)
        # A loop goes on learning while a change waits, and that must not spoil the rest of the change.
        if not all(map(is_loop_memory, {*before, *after})):
            proposal.left_out = _leave_newer_memory(home, proposal, before, after)
        await _change(home, proposal, before, after)
    return proposal


async def discard(home: Home, proposal_id: str, by: str) -> Proposal:
    async with _deciding(home, proposal_id, by, "open", "discarded") as proposal:
        return proposal


async def revert(home: Home, proposal_id: str, by: str) -> Proposal:
    """Undo a proposal.

    If the release that it made is still active, the one before that is activated again.
    """
    async with _deciding(home, proposal_id, by, "applied", "reverted") as proposal:
        before, after = await sides_of(home, proposal)
        # A loop has gone on learning since, and that is not part of the change.
        _leave_newer_memory(home, proposal, after, before)
        await _change(home, proposal, after, before)
    return proposal


def _leave_newer_memory(home: Home, proposal: Proposal, old: Contents, new: Contents) -> list[str]:
    """Take out of both sides the memory that a loop has changed since, and name those files."""
    folder, memory = home.workspaces.folder(proposal.workspace), filter(is_loop_memory, {*old, *new})
    newer = sorted(path for path in memory if (folder.content(path) or b"") != old.get(path, b""))
    for path in newer:
        old.pop(path, None)
        new.pop(path, None)
    return newer


@asynccontextmanager
async def _deciding(
    home: Home, proposal_id: str, by: str, was: Status, now: Status
) -> AsyncIterator[Proposal]:
    """Store a decision before the block makes its change, and take it back if the change fails."""
    undecided = await get_proposal(home, proposal_id)
    decided = undecided.model_copy(update={"status": now, "decided": time.time(), "decided_by": by})
    await save(home, decided, was=was)
    try:
        yield decided
    except BaseException:
        await asyncio.shield(save(home, undecided, was=now))
        raise
    await save(home, decided, was=now)


async def _change(home: Home, proposal: Proposal, old: Contents, new: Contents) -> None:
    home.workspaces.require_own(proposal.workspace)
    async with history.changing(home, proposal.workspace, old | new, proposal.decided_by or "", proposal.run):
        await _replace(home, proposal, old, new)


async def _replace(home: Home, proposal: Proposal, old: Contents, new: Contents) -> None:
    workspaces = home.workspaces
    served, folder = await workspaces.open(proposal.workspace), workspaces.folder(proposal.workspace)
    edits = edits_between(old, new)
    stale = [p for p in edits if (folder if is_loop_memory(p) else served.files).content(p) != old.get(p)]
    if stale:
        message = f"{', '.join(stale[:5])} has changed since, so {proposal.id} no longer fits."
        raise Conflict(
            "changed_underneath", message, "Nothing was changed. Have the change made again.", paths=stale
        )
    active = served.release and served.release.release
    made, replaced = proposal.release, proposal.replaced
    proposal.release = proposal.replaced = None
    if active and active == made and replaced:
        await workspaces.change_state(served.id, release=replaced)
        proposal.release, proposal.replaced = replaced, active
    elif active and not all(map(is_loop_memory, edits)):
        takes_specs = proposal.takes_specs and proposal.status == "applied"
        files = await changed_files(home, served.id, edits, takes_specs=takes_specs)
        release = await release_files(home, served.id, files, proposal.decided_by or "", replacing=active)
        proposal.release, proposal.replaced = release.release, active
    # A frozen workspace's folder follows, unless someone has their own edits in these files.
    in_step = all(folder.content(path) == old.get(path) for path in edits if not is_loop_memory(path))
    write_edits(folder, {path: content for path, content in edits.items() if in_step or is_loop_memory(path)})
