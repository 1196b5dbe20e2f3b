"""The schedule under a clock that the test moves."""

import asyncio
import time
from datetime import datetime

import pytest
from aiohttp import web

from tests.support.model import call, say
from tests.support.server import Server
from tinsmith.config import Config
from tinsmith.home import open_home
from tinsmith.loops.schedule import next_due
from tinsmith.loops.scheduler import Scheduler
from tinsmith.people.caller import ADMIN
from tinsmith.service import loops
from tinsmith.workspace.settings import Schedule


@pytest.mark.parametrize(
    ("cron", "now", "expected"),
    [
        ("30 2 * * *", "2027-03-28T01:00+01:00", "2027-03-28T03:30+02:00"),
        ("30 2 * * *", "2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"),
        ("*/30 * * * *", "2027-10-31T02:30+02:00", "2027-10-31T02:00+01:00"),
        ("0 9 * * *", "2027-03-27T09:00+01:00", "2027-03-28T09:00+02:00"),
    ],
)
def test_cron_when_clocks_change(cron, now, expected):
    now, expected = (datetime.fromisoformat(text).timestamp() for text in (now, expected))
    assert next_due(Schedule(cron=cron, timezone="Europe/Berlin"), now) == expected


@pytest.mark.parametrize("days", [1, pytest.param(30, marks=pytest.mark.stress)])
async def test_an_evolved_trigger_ends_empty_wakeups_and_misses_nothing(
    tmp_path, models, api, monkeypatch, days
):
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

    place = Server(tmp_path, models)
    settings = {"allow": [f"* {api.host}"], "loops": {"job": {"every": "30m", "auto_apply": True}}}
    workspace = place.workspace({"loops/job/contract.md": "Empty the inbox."}, **settings)
    workspace.model.respond = respond
    real, ahead = time.time, 0
    monkeypatch.setattr(time, "time", lambda: real() + ahead)
    async with open_home(Config(tmp_path, place.variables)) as home:
        replicas = [Scheduler(home), Scheduler(home)]

        async def fire():
            await asyncio.gather(*(each.look() for each in replicas))
            await asyncio.gather(*(task for each in replicas for task in each.firing.values()))

        await fire()
        for tick in range(48 * days):
            ahead += 1800
            if tick % 13 == 5:
                inbox.append(tick)
                arrived.append(tick)
            before, empty = len(workspace.model.requests), not inbox
            await fire()
            calls_when_empty += [len(workspace.model.requests) - before] * empty
            assert inbox == []
            await fire()  # an evolve run, if one is due
        [change] = await loops.changes(home, ADMIN, workspace.id, "job")
    assert len(api.writes) == len(arrived)
    assert change.before.ticks + change.after.ticks == 48 * days
    assert set(calls_when_empty[:10]) == {2} and set(calls_when_empty[20:]) == {0}
