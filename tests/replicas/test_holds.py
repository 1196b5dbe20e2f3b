"""The races that are too narrow to meet through HTTP, on a real database."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.postgres import postgres_database
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.events import RunEnded
from tinsmith.runs.holds import RESUMABLE
from tinsmith.runs.ledger import Ledger
from tinsmith.runs.log import RunLog
from tinsmith.runs.runner import Runner
from tinsmith.runs.shapes import Question, Run
from tinsmith.runs.tape import Tape
from tinsmith.store.database import Database, Evicted
from tinsmith.store.replica import Replica
from tinsmith.store.tables.replicas import nodes
from tinsmith.store.tables.runs import tapes


def new_run(**fields):
    return Run(kind="tool", workspace="w", caller="admin", **fields)


@pytest.fixture
async def ledgers():
    with postgres_database() as url:
        ledgers = [Ledger(Database(url), node) for node in "abc"]
        for ledger in ledgers:
            await ledger.database.open()
            ledger.replica = Replica(ledger.database, ledger.node, lease=600)
            await ledger.replica.join("home")
        yield ledgers
        for ledger in ledgers:
            await ledger.replica.leave()
            await ledger.database.close()


async def test_a_run_passes_to_one_peer_and_its_old_holder_can_do_no_more(ledgers):
    old, *peers = ledgers
    log, sent = RunLog(old, new_run()), []
    log.durable = True
    await log.commit()

    async def claims():
        return sorted(
            await asyncio.gather(*(peer.holds.claim(log.run.id, RESUMABLE, durable=True) for peer in peers))
        )

    async def send():
        sent.append("POST")

    assert await claims() == [False, False]
    await peers[0].database.execute(nodes.delete().where(nodes.c.id == old.node))
    assert await claims() == [False, True]

    with pytest.raises(Halted) as halted:
        await Call(log, "1", "tool", Tape()).once("key", send, Question(reason=""), granted=True)
    assert isinstance(halted.value.error, Evicted)
    assert sent == []
    assert await peers[0].database.rows(tapes.select()) == []


async def test_a_turn_that_is_stored_late_waits_for_the_one_that_began(ledgers):
    earlier, later = (RunLog(ledger, new_run(conversation="c")) for ledger in ledgers[:2])
    await later.commit()
    assert await later.ledger.holds.ahead_of(later.run) is None
    await earlier.commit()

    assert await earlier.ledger.holds.ahead_of(earlier.run) == later.run.id
    assert await later.ledger.holds.ahead_of(later.run) is None


@pytest.mark.parametrize("steps", range(1, 6))
async def test_a_cancel_at_any_step_of_a_start_is_heard_by_everyone(ledger, steps):
    runner, run = Runner(ledger, lambda _: asyncio.Future()), new_run()

    async def watch():
        async with aclosing(ledger.follow(run.id)) as events:
            return [event async for event in events][-1]

    starting = asyncio.create_task(runner.start(run))
    for _ in range(steps):
        await asyncio.sleep(0)
    _, cancelled, last = await asyncio.wait_for(asyncio.gather(starting, runner.cancel(run.id), watch()), 30)

    assert isinstance(last, RunEnded)
    assert cancelled.status == last.run.status == "cancelled"
