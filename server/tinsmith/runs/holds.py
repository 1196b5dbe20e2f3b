"""What a run's row says of who may advance it.

A durable run belongs to the workflow that its row names, and the engine decides which replica runs that. Any
other run belongs to its process, and ends with it. A waiting run is nobody's. The row also names the node
that is at work on it, and only that node writes the run's events, tape and row.
"""

import os
import secrets
import socket
from typing import Any

import sqlalchemy as sa

from tinsmith.runs.shapes import UNFINISHED, Run, session_of
from tinsmith.store.database import Database
from tinsmith.store.tables.replicas import cancellations, nodes, turns
from tinsmith.store.tables.runs import approvals, runs

Condition = sa.ColumnElement[bool]

COMMAND = "command:"
NOBODY = ""
"""The node of a run that waits in a queue."""
GOING = runs.c.status.in_(UNFINISHED)
CUT_SHORT = ~GOING & (runs.c.status != "succeeded")
RUNNING = runs.c.status == "running"
DURABLE = RUNNING & runs.c.workflow.is_not(None)
INLINE = RUNNING & runs.c.workflow.is_(None)
"""If its process is gone, such a run cannot go on."""
DECIDED = (runs.c.status == "waiting_approval") & sa.exists().where(
    approvals.c.run == runs.c.id, approvals.c.state == "decided"
)


def name_node(*, serving: bool, shared: bool) -> str:
    """A SQLite home has one server, by its lock. On Postgres, no name is ever used twice."""
    if not shared:
        return "server" if serving else f"{COMMAND}{os.getpid()}"
    return f"{'server:' if serving else COMMAND}{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"


def runs_in_conversation(run: Run) -> sa.Select[str]:
    """A conversation's id is unique only for its caller and workspace."""
    query = sa.select(runs.c.id)
    return query.filter_by(conversation=run.conversation, workspace=run.workspace, caller=run.caller)


class Holds:
    def __init__(self, database: Database, node: str) -> None:
        self._database = database
        self._node = node

    async def claim(self, run_id: str, when: Condition, workflow: str | None = None) -> bool:
        """Take a run that no other process holds. It is then running, and its decisions heard."""
        this = runs.c.id == run_id
        query = runs.select().where(this, when).with_for_update()
        decided = approvals.update().where(approvals.c.run == run_id, approvals.c.state == "decided")

        def transact(connection: sa.Connection) -> bool:
            row = connection.execute(query).first()
            if row is None or (row.status == "running" and self._is_peer(connection, row.node)):
                return False
            run = Run.model_validate_json(row.data)
            if run.finished:
                connection.execute(cancellations.delete().where(cancellations.c.run == run_id))
            run.status, run.approval, run.error, run.ended = "running", None, None, None
            held = {"node": self._node, "status": run.status, "workflow": workflow}
            connection.execute(runs.update().where(this).values(**held, data=run.model_dump_json()))
            connection.execute(decided.values(state="heard"))
            return True

        return await self._database.write(transact, repeatable=True)

    async def unattended(self, *conditions: Condition) -> list[Any]:
        """The running runs that no other process holds."""
        query = sa.select(runs.c.id, runs.c.node, runs.c.workflow).where(*conditions)

        def find(connection: sa.Connection) -> list[Any]:
            rows = connection.execute(query.order_by(runs.c.id)).all()
            peers = {node for node in {row.node for row in rows} if self._is_peer(connection, node)}
            return [row for row in rows if row.node not in peers]

        return await self._database.read(find)

    async def queued(self, caller: str) -> int:
        """How many of a caller's runs wait for a replica to take them."""
        waiting = RUNNING & (runs.c.node == NOBODY) & (runs.c.caller == caller) & runs.c.parent.is_(None)
        rows = await self._database.rows(sa.select(sa.func.count()).where(waiting))
        return int(rows[0][0])

    async def ask_to_cancel(self, run_id: str) -> None:
        """Tell the process that holds a run, and forget the requests that have been met.

        The engine cannot carry this. A command's run and an inline call have no workflow, and a run that has
        just begun has none yet.
        """
        going = sa.exists().where(runs.c.id == cancellations.c.run, GOING)
        await self._database.execute(cancellations.delete().where(~going), repeatable=True)
        request = self._database.insert(cancellations).values(run=run_id)
        await self._database.execute(request.on_conflict_do_nothing(), repeatable=True)

    async def asked_to_cancel(self) -> list[str]:
        return [row.run for row in await self._database.rows(cancellations.select(), flush=False)]

    async def ahead_of(self, run: Run) -> str | None:
        """The run of its conversation that this one must wait for. With none, the turn is this run's."""
        unfinished = runs_in_conversation(run).where(GOING)
        unfinished = unfinished.order_by(runs.c.id).limit(1)
        earlier = runs.c.id < run.id
        if not self._database.shared:
            return next((row.id for row in await self._database.rows(unfinished.where(earlier))), None)

        # A later run may have begun before another replica had stored this one, so ids alone cannot decide.
        def take(connection: sa.Connection) -> str | None:
            conversation = f"{run.workspace} {session_of(run.caller, run.conversation)}"
            lock = self._database.insert(turns).values(conversation=conversation)
            lock = lock.on_conflict_do_update(index_elements=["conversation"], set_={"run": turns.c.run})
            speaker = connection.scalar(lock.returning(turns.c.run))
            if speaker == run.id:
                return None
            ahead: str | None = connection.scalar(unfinished.where(earlier | (runs.c.id == speaker)))
            if ahead is None:
                connection.execute(
                    turns.update().where(turns.c.conversation == conversation), {"run": run.id}
                )
            return ahead

        return await self._database.write(take, repeatable=True)

    def _is_peer(self, connection: sa.Connection, node: str) -> bool:
        """Whether a node is another process, and alive."""
        if node == self._node:
            return False
        if self._database.shared:
            return bool(connection.scalar(sa.select(nodes.c.id).where(nodes.c.id == node)))
        return node.startswith(COMMAND) and _is_running(node.removeprefix(COMMAND))


def _is_running(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, ValueError):
        return False
    except PermissionError:
        pass
    return True
