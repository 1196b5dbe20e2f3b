"""Questions that wait for a person, and their answers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from tinsmith.errors import Conflict, NotFound
from tinsmith.runs.shapes import UNFINISHED, Approval
from tinsmith.store.database import Database
from tinsmith.store.tables.runs import approvals, runs


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.observers: list[Callable[[Approval], None]] = []
        """Each is told of a new question. What it puts in the database is stored in the same batch."""

    def add(self, approval: Approval) -> None:
        self._database.put(
            approvals,
            **approval.model_dump(include={"id", "run", "workspace", "caller", "expires"}),
            state="pending",
            data=approval.model_dump_json(),
        )
        for observer in self.observers:
            observer(approval)

    async def get(self, approval_id: str) -> Approval:
        for approval in await self._select(approvals.c.id == approval_id):
            return approval
        raise no_such_approval(approval_id)

    async def pending(
        self, *, limit: int | None = None, before: str | None = None, **equal: Any
    ) -> list[Approval]:
        conditions = [approvals.c[name] == value for name, value in equal.items() if value is not None]
        if before:
            conditions.append(approvals.c.id < before)
        return await self._select(approvals.c.state == "pending", *conditions, limit=limit)

    async def oldest(self, limit: int, after: str) -> list[Approval]:
        waiting = sa.select(approvals.c.id).where(approvals.c.state == "pending", approvals.c.id > after)
        first = waiting.order_by(approvals.c.id).limit(limit).correlate(None)
        return (await self._select(approvals.c.id.in_(first)))[::-1]

    async def expiring(self, before: float) -> list[Approval]:
        return await self._select(approvals.c.state == "pending", approvals.c.expires < before)

    async def decide(
        self, approval: Approval, decision: str, by: str | None, reason: str | None = None
    ) -> Approval:
        """Store an answer, or raise if there is one already. The first wins, on any replica."""
        decided = approval.model_copy(
            update={"decision": decision, "decided_by": by, "decision_reason": reason}
        )
        change = approvals.update().where(approvals.c.id == approval.id, approvals.c.state == "pending")
        if not await self._database.execute(change.values(state="decided", data=decided.model_dump_json())):
            raise already_decided(await self.get(approval.id))
        return decided

    async def unheard(self, run: str | None = None) -> set[str]:
        """The runs that have not yet woken to a decision."""
        query = sa.select(approvals.c.run).where(approvals.c.state == "decided")
        return {
            row.run
            for row in await self._database.rows(query.where(approvals.c.run == run) if run else query)
        }

    async def withdraw(self, run: str) -> None:
        for approval in await self.pending(run=run):
            with suppress(Conflict):
                await self.decide(approval, "cancelled", None)

    async def forget_unheard_of_ended(self) -> None:
        """Mark as heard the decisions whose runs have ended, so that nobody tries to wake those."""
        if await self.unheard():
            going = sa.exists().where(runs.c.id == approvals.c.run, runs.c.status.in_(UNFINISHED))
            change = approvals.update().where(approvals.c.state == "decided", ~going)
            await self._database.execute(change.values(state="heard"))

    async def _select(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Approval]:
        query = sa.select(approvals.c.data).where(*conditions).order_by(approvals.c.id.desc()).limit(limit)
        return [Approval.model_validate_json(row.data) for row in await self._database.rows(query)]


def no_such_approval(approval_id: str) -> NotFound:
    return NotFound("not_found", f"There is no approval {approval_id!r}.", "GET /approvals lists them.")


def already_decided(approval: Approval) -> Conflict:
    by = f" by {approval.decided_by}" if approval.decided_by else ""
    what = {
        "deny": f"This was already denied{by}.",
        "expired": "This has expired: nobody answered in time.",
        "cancelled": "This was withdrawn: its run has ended.",
    }.get(str(approval.decision))
    done = "the write was already sent, or is on its way" if approval.url else "the run has gone on"
    message = what or f"This was already allowed{by}: {done}."
    return Conflict("already_decided", message, "Your answer changed nothing.")
