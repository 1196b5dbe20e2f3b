"""Reviewing proposals, and deciding on them."""

from tinsmith.home import Home
from tinsmith.improve import deciding, proposals
from tinsmith.improve.proposals import Proposal, Review, Status
from tinsmith.people.caller import Caller


async def list_proposals(
    home: Home,
    caller: Caller,
    *,
    workspace: str | None = None,
    status: Status | None = None,
    limit: int | None = None,
    before: str | None = None,
) -> list[Proposal]:
    caller.require("admin")
    if workspace is not None:
        home.workspaces.folder(workspace)
    return await proposals.list_proposals(
        home, workspace=workspace, status=status, limit=limit, before=before
    )


async def get_proposal(home: Home, caller: Caller, proposal_id: str) -> Review:
    caller.require("admin")
    return await proposals.review(home, await proposals.get_proposal(home, proposal_id))


async def apply(home: Home, caller: Caller, proposal_id: str) -> Proposal:
    caller.require("admin")
    return await deciding.apply(home, proposal_id, caller.name)


async def discard(home: Home, caller: Caller, proposal_id: str) -> Proposal:
    caller.require("admin")
    return await deciding.discard(home, proposal_id, caller.name)


async def revert(home: Home, caller: Caller, proposal_id: str) -> Proposal:
    caller.require("admin")
    return await deciding.revert(home, proposal_id, caller.name)
