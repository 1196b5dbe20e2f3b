"""Handing the engine whatever our tables hold and it does not have yet.

The two are stored apart, so a crash can come between them. A command, an upgrade and a copy to Postgres also
leave runs and approvals that no engine has seen. So does a run that began where it was asked for, since
most of those end before a workflow is of any use. Each workflow has a fixed id, so none is made twice.
"""

import time
from contextlib import suppress
from functools import partial

from tinsmith.engine.durable import Engine, Job
from tinsmith.errors import Conflict
from tinsmith.runs.holds import DURABLE, NOBODY
from tinsmith.runs.runner import ADVANCE, Runner

EXPIRE = "expire"
SWEEP_SECONDS = 15


def jobs_of(runner: Runner) -> dict[str, Job]:
    async def expire(approval_id: str) -> None:
        approval = await runner.run_store.approvals.get(approval_id)
        with suppress(Conflict):
            await runner.run_store.approvals.decide(approval, "expired", None)
        await runner.wake(approval.run)

    return {ADVANCE: runner.advance, EXPIRE: expire}


async def hand_over(runner: Runner, engine: Engine) -> None:
    store = runner.run_store
    await runner.end_abandoned()
    await store.approvals.forget_unheard_of_ended()
    for run_id in await store.approvals.unheard():
        await runner.wake(run_id)
    going = {row.workflow: row for row in await store.holds.unattended(DURABLE)}
    for row in going.values():
        # At once, so that a client who tries the same write again is asked first.
        if row.node != NOBODY and not runner.has(row.id):
            await store.tapes.abandon(row.id)
    for workflow in await engine.unknown(going):
        give = engine.begin if runner.has(going[workflow].id) else partial(engine.enqueue, "runs")
        await give(ADVANCE, workflow, going[workflow].id)
    for approval in await store.approvals.expiring(time.time() + SWEEP_SECONDS):
        await engine.enqueue("timers", EXPIRE, approval.id, delay=approval.expires - time.time())
