"""Loops under a clock that the test moves."""

import asyncio
import threading
import time
from datetime import datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from aiohttp import web

from tests.evals.support import layers_of
from tests.loops.support import TRIGGER, looping
from tests.support.model import call, say
from tests.support.server import Server, eventually
from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.loops import timers, webhooks
from tinsmith.loops.definition import open_loop
from tinsmith.loops.scheduler import Scheduler
from tinsmith.loops.settling import catch_up
from tinsmith.people.caller import ADMIN
from tinsmith.service import loops
from tinsmith.telemetry.retention import erase_runs

DAY = 86_400


@pytest.fixture
async def stage(tmp_path, models, monkeypatch):
    """A home with no engine. `after` moves the clock, and does the chores of two replicas at once."""
    place, real, ahead = Server(tmp_path, models), time.time, 0
    monkeypatch.setattr(time, "time", lambda: real() + ahead)
    async with open_home(Config(tmp_path, place.variables)) as home:
        replicas = [Scheduler(home), Scheduler(home)]

        async def after(seconds):
            nonlocal ahead
            ahead += seconds
            await asyncio.gather(*(each.notice_changes() for each in replicas))
            await asyncio.gather(*(timers.hand_over(home) for _ in replicas))
            for run in await home.run_store.page(limit=None, status="running"):
                await home.run_store.wait(run.id)
            await catch_up(home)

        yield SimpleNamespace(place=place, home=home, after=after)


async def test_missed_ticks_collapse_and_a_paused_or_deleted_loop_never_fires(stage):
    workspace = looping(stage.place, every="1h")
    workspace.model.respond = say("Done.")

    async def ticks(*jumps):
        before = len(workspace.model.requests)
        for seconds in jumps:
            await stage.after(seconds)
        return len(workspace.model.requests) - before

    assert await ticks(0, 1800) == 0
    assert await ticks(10 * DAY, 0, 1800) == 1
    assert await ticks(-400 * DAY, 1800) == 0
    assert await ticks(1800) == 1
    await loops.pause(stage.home, ADMIN, workspace.id, "job")
    assert await ticks(DAY, DAY) == 0
    await loops.resume(stage.home, ADMIN, workspace.id, "job")
    assert await ticks(0, 0) == 1
    (workspace.folder / "loops/job/contract.md").unlink()
    assert await ticks(DAY, DAY) == 0


@pytest.mark.parametrize("items_per_tick", [1, 50])
@pytest.mark.parametrize(
    "files", [{}, {TRIGGER: "export default ({ deliveries: [a, b] }) => ({ items: [a, b] });"}]
)
async def test_a_burst_of_webhooks_wakes_the_agent_for_each_and_for_nothing_else(
    stage, files, items_per_tick
):
    workspace = looping(stage.place, files, webhook_secret_env="HOOK_JOB", items_per_tick=items_per_tick)
    workspace.model.respond = say("Done.")
    loop = await open_loop(stage.home, workspace.id, "job")
    for key in "ab":
        await webhooks.receive(stage.home, loop, f"hook:{key}", {"key": key})
    for _ in range(4):
        await stage.after(600)
    status = await loops.get_loop(stage.home, ADMIN, workspace.id, "job")
    assert (len(workspace.model.requests), status.failures, status.next_tick) == (2, 0, None)


async def test_each_day_has_its_own_figures_in_the_loops_time_zone(stage):
    workspace = looping(stage.place, {TRIGGER: "export default () => null;"}, timezone="Asia/Kolkata")
    workspace.model.respond = say("Done.")
    job, zone = (stage.home, ADMIN, workspace.id, "job"), ZoneInfo("Asia/Kolkata")
    eleven = datetime.now(zone).replace(hour=23, minute=0) + timedelta(days=1)
    await stage.after(eleven.timestamp() - time.time())
    await loops.tick(*job)
    await stage.after(2 * 3600)
    await loops.tick(*job)
    (workspace.folder / TRIGGER).unlink()
    await loops.tick(*job)

    days = await loops.days(*job, days=3)

    assert [(day.ticks, day.skipped, day.working_runs) for day in days] == [(0, 0, 0), (1, 1, 0), (2, 1, 1)]
    assert days[1].day == str(eleven.date())


async def test_an_evolve_run_that_is_cancelled_leaves_no_layers(stage):
    workspace, never = looping(stage.place), threading.Event()
    workspace.model.script(call("write", path=TRIGGER, content=""), say("Late.", hold=never))
    evolving = asyncio.ensure_future(loops.evolve(stage.home, ADMIN, workspace.id, "job"))
    await asyncio.to_thread(eventually, lambda: len(workspace.model.requests) == 2)
    [run] = await stage.home.run_store.page(limit=1, kind="evolve")
    assert len(layers_of(stage.place)) == 2

    await stage.home.runner.cancel(run.id)
    never.set()

    assert ((await evolving).status, layers_of(stage.place)) == ("cancelled", set())


async def test_a_loop_holds_no_process_until_its_next_tick(stage):
    workspace = looping(stage.place, {TRIGGER: "export default () => null;"}, every="30m")
    await stage.after(0)
    await stage.after(1800)
    assert (await loops.get_loop(stage.home, ADMIN, workspace.id, "job")).last.status == "skipped"
    assert stage.home.pool.process_count == 0


async def test_a_tick_knows_its_items_though_the_clock_is_set_back_meanwhile(stage, monkeypatch):
    workspace = looping(stage.place, {TRIGGER: "export default () => ({ items: [{ key: 1 }, { key: 2 }] });"})
    real, real_ns = time.time, time.time_ns

    def set_back(_body):
        monkeypatch.setattr(time, "time", lambda: real() - 30)
        monkeypatch.setattr(time, "time_ns", lambda: real_ns() - 30 * 10**9)
        return say("Done.")

    workspace.model.respond = set_back
    run = await loops.tick(stage.home, ADMIN, workspace.id, "job")
    assert run.output["summary"] == "Items: 2 succeeded."


async def test_retention_erases_old_history_and_the_loop_still_knows_its_keys(stage):
    workspace = looping(stage.place, {TRIGGER: "export default () => ({ items: [{ key: 'a' }] });"})
    workspace.model.respond = say("Done.")
    job = stage.home, ADMIN, workspace.id, "job"
    await loops.tick(*job)
    latest = await loops.tick(*job)
    await erase_runs(stage.home, time.time())
    assert (await loops.get_loop(*job)).runs_today == 1
    await stage.after(40 * DAY)
    await erase_runs(stage.home, time.time() - 30 * DAY)
    assert [entry.run for entry in await loops.history(*job)] == [latest.id]
    assert (await loops.tick(*job)).status == "skipped"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("days", [1, pytest.param(30, marks=pytest.mark.stress)])
async def test_an_evolved_trigger_ends_empty_wakeups_and_misses_nothing(stage, api, days):
    inbox, arrived, calls_when_empty = [], [], []

    async def take(_request):
        return web.json_response(inbox.pop())

    api.route("GET", "/inbox", json=inbox).route("POST", "/take", handler=take)
    look = f"(await (await fetch('{api.url}/inbox')).json())"
    trigger = f"export default async () => ({{ items: {look}.map((key) => ({{ key }})) }});"

    def respond(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return say("Nothing to do." if "quiet" in last["content"] else "Done.")
        if "<counts>" in last["content"]:
            lacking = "There is none" in last["content"]
            return (
                call("write", path="loops/job/trigger.js", content=trigger) if lacking else say("No change.")
            )
        code = f"{look}.length ? (await fetch('{api.url}/take', {{ method: 'POST' }})).status : 'quiet'"
        return call("execute_code", code=code)

    workspace = looping(stage.place, every="30m", auto_apply=True)
    workspace.configure(allow=[f"* {api.host}"])
    workspace.model.respond = respond
    await stage.after(0)
    for tick in range(48 * days):
        if tick % 13 == 5:
            inbox.append(tick)
            arrived.append(tick)
        before, empty = len(workspace.model.requests), not inbox
        await stage.after(1800)
        calls_when_empty += [len(workspace.model.requests) - before] * empty
        assert inbox == []
        await stage.after(0)  # an evolve run, if one is due
    [change] = await loops.changes(stage.home, ADMIN, workspace.id, "job")
    assert len(api.writes) == len(arrived)
    assert change.before.ticks + change.after.ticks == 48 * days
    assert set(calls_when_empty[:10]) == {2} and set(calls_when_empty[20:]) == {0}
