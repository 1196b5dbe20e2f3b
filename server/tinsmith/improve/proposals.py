"""A proposal: a change that an agent made in a layer, kept by content until a person decides on it."""

import asyncio
import time
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tinsmith.errors import Conflict, NotFound
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.files.snapshot import Snapshot
from tinsmith.files.text_diff import FileDiff, diff_files
from tinsmith.home import Home
from tinsmith.notify import outbox
from tinsmith.notify.shapes import News, Notice, new_notice
from tinsmith.releases.contents import (
    Edits,
    draft_files,
    edits_between,
    is_left_out,
    is_loop_memory,
    spec_paths,
)
from tinsmith.releases.diff import ReleaseDifference, findings_between
from tinsmith.releases.evidence import examine
from tinsmith.runs.shapes import Run, new_id
from tinsmith.store.tables.proposals import proposals

Status = Literal["open", "applied", "discarded", "reverted"]
Contents = dict[str, bytes]


class TestSummary(BaseModel):
    passed: int
    failures: list[str]
    untested: list[str] = Field(description="Tools that no test vouches for")


class Proposal(BaseModel):
    version: Literal[1] = 1
    id: str = Field(default_factory=lambda: new_id("change"))
    workspace: str
    source: str = Field(description="repair, improve or evolve")
    reason: str
    run: str
    created: float = Field(default_factory=time.time)
    status: Status = "open"
    before: dict[str, str] = Field(description="The SHA-256 of each file that it changes or removes")
    after: dict[str, str] = Field(description="The SHA-256 of each file that it changes or adds")
    takes_specs: bool = Field(False, description="A release made of it has today's specs")
    findings: list[ReleaseDifference] = Field(description="What the tools could do with it, and cannot now")
    tests: TestSummary
    details: dict[str, Any] = Field({}, description="What its source measured")
    warnings: list[str] = Field([], description="What speaks against it, such as a boundary that it drops")
    left_out: list[str] = Field(
        [], description="Files that applying it left alone, since the loop had changed them"
    )
    decided: float | None = None
    decided_by: str | None = None
    release: int | None = Field(None, description="The release that applying or reverting it activated")
    replaced: int | None = Field(None, description="The release that was active before that")


class Review(Proposal):
    diff: list[FileDiff]


async def propose(
    home: Home,
    run: Run,
    layer: Layer,
    *,
    source: str,
    reason: str,
    since: Files | None = None,
    details: dict[str, Any] | None = None,
    takes_specs: bool = False,
    tell: bool = True,
) -> Proposal | None:
    """Keep how `layer` differs from `since` (default: its base), and replay the tests with that change.

    None if nothing differs but working files. A run that repeats itself gets the same proposal.
    A caller that may yet decide on it by itself turns `tell` off, and sends the notice later.
    """
    before, after = await asyncio.to_thread(_sides, layer, since or layer.base)
    if before == after:
        return None
    stored = Snapshot(before), Snapshot(after)
    for earlier in await list_proposals(home, workspace=run.workspace, status="open"):
        if (earlier.run, earlier.after) == (run.id, stored[1].manifest):
            return earlier
    now = await home.workspaces.open(run.workspace)
    old = now.release or (await examine(home, now.id, await draft_files(home, now), now.settings)).evidence
    changed = await changed_files(home, now.id, edits_between(before, after), takes_specs=takes_specs)
    new = await examine(home, now.id, changed, now.settings)
    untested = [tool.name for tool in new.evidence.tools if not tool.tested]
    proposal = Proposal(
        workspace=run.workspace,
        source=source,
        reason=reason,
        run=run.id,
        before=stored[0].manifest,
        after=stored[1].manifest,
        takes_specs=takes_specs,
        findings=findings_between(old, new.evidence),
        tests=TestSummary(passed=len(new.evidence.tests), failures=new.failures, untested=untested),
        details=details or {},
    )

    def store(connection: sa.Connection) -> None:
        for snapshot in stored:
            snapshot.store(connection, home.database)
        connection.execute(proposals.insert(), _row(proposal))
        if tell:
            outbox.add(home, connection, notice_of(proposal, run.caller))

    await home.database.write(store)
    return proposal


def notice_of(proposal: Proposal, who: str, *, applied: bool = False) -> Notice:
    """The notice of a proposal. It omits the reason, in which a model may quote an API's answer."""
    event: News = "applied" if applied else "proposed"
    files = ", ".join(sorted({*proposal.before, *proposal.after}))
    text = f"The {proposal.source} run of {who} {event} a change to {files}."
    page = f"proposals/{proposal.id}"
    return new_notice(event, proposal.workspace, proposal.id, text, who=who, page=page, run=proposal.run)


async def changed_files(home: Home, workspace_id: str, edits: Edits, *, takes_specs: bool) -> Contents:
    """What a release would hold after these edits. A frozen workspace's folder has no say in it."""
    served, draft = await home.workspaces.open(workspace_id), await home.workspaces.at(workspace_id, None)
    files: dict[str, bytes | None] = {}
    if isinstance(served.files, Snapshot):
        files |= served.files.contents
        if takes_specs:
            today = await draft_files(home, draft)
            files |= dict.fromkeys(await spec_paths(home, served))
            files |= {path: today.get(path) for path in await spec_paths(home, draft)}
    else:
        files |= await draft_files(home, draft)
    files |= edits
    return {path: content for path, content in files.items() if content is not None and not is_left_out(path)}


async def list_proposals(
    home: Home,
    *,
    workspace: str | None = None,
    status: Status | None = None,
    limit: int | None = None,
    before: str | None = None,
) -> list[Proposal]:
    """The proposals that fit, the newest first."""
    query = sa.select(proposals.c.data).order_by(proposals.c.id.desc()).limit(limit)
    for column, value in ((proposals.c.workspace, workspace), (proposals.c.status, status)):
        query = query if value is None else query.where(column == value)
    rows = await home.database.rows(query.where(proposals.c.id < before) if before else query)
    return [Proposal.model_validate_json(row.data) for row in rows]


async def get_proposal(home: Home, proposal_id: str) -> Proposal:
    for row in await home.database.rows(sa.select(proposals.c.data).where(proposals.c.id == proposal_id)):
        return Proposal.model_validate_json(row.data)
    raise NotFound(
        "not_found", f"There is no proposal {proposal_id[:100]!r}.", "See `tinsmith proposal list`."
    )


async def sides_of(home: Home, proposal: Proposal) -> tuple[Contents, Contents]:
    before, after = [await Snapshot.load(home.database, side) for side in (proposal.before, proposal.after)]
    return _without(before, proposal.left_out), _without(after, proposal.left_out)


def _without(side: Snapshot, paths: list[str]) -> Contents:
    return {path: content for path, content in side.contents.items() if path not in paths}


async def review(home: Home, proposal: Proposal) -> Review:
    return Review(**dict(proposal), diff=await asyncio.to_thread(diff_files, *await sides_of(home, proposal)))


async def save(home: Home, proposal: Proposal, *, was: Status) -> Proposal:
    """Store a proposal whose status was `was`. Of two people who decide at once, one is refused."""
    change = proposals.update().where(proposals.c.id == proposal.id, proposals.c.status == was)
    if not await home.database.execute(change.values(_row(proposal))):
        status = (await get_proposal(home, proposal.id)).status
        raise Conflict("already_decided", f"{proposal.id} is {status}, and this takes one that is {was}.")
    return proposal


def _sides(layer: Layer, since: Files) -> tuple[Contents, Contents]:
    touched: set[str] = set()
    files: Files = layer
    while isinstance(files, Layer) and not (isinstance(since, Layer) and files.place == since.place):
        touched.update(path for path in files.changes() if is_loop_memory(path) or not is_left_out(path))
        files = files.base
    pairs = {path: (since.content(path), layer.content(path)) for path in touched}
    before = {path: old for path, (old, new) in pairs.items() if old is not None and old != new}
    return before, {path: new for path, (old, new) in pairs.items() if new is not None and old != new}


def _row(proposal: Proposal) -> dict[str, str]:
    return proposal.model_dump(include={"id", "workspace", "status"}) | {"data": proposal.model_dump_json()}
