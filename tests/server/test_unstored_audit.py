"""What is left of a read's audit row when the server or its database fails."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from tests.support.server import eventually
from tinsmith.errors import Unavailable
from tinsmith.runs.own_requests import audit_own_request
from tinsmith.store.database import Database


async def test_rows_that_cannot_be_stored_by_the_end_go_to_the_log(tmp_path, caplog):
    database = Database(f"sqlite:///{tmp_path}/full.db")
    await database.open()
    database.fence = lambda connection: connection.exec_driver_sql("SELECT * FROM no_room")
    row = dict.fromkeys(("workspace", "caller", "tool", "host", "operation"), "x")
    audit_own_request(database, url="https://pets.test/7", decision="read", status=200, error=None, **row)

    with caplog.at_level(logging.ERROR), pytest.raises(Unavailable):
        await database.close()

    assert '"url": "https://pets.test/7"' in caplog.text


def test_a_read_is_on_record_before_its_answer_comes(server, api):
    may_answer = threading.Event()

    async def slow(_request):
        await asyncio.to_thread(may_answer.wait, 60)
        return web.json_response({})

    api.route("GET", "/slow", handler=slow)
    workspace = server.workspace(allow=[api.host])

    def statuses():
        return [row["status"] for row in server.http.get("/audit", params={"workspace": workspace.id}).json()]

    with ThreadPoolExecutor(1) as thread:
        thread.submit(workspace.execute, f"(await fetch('{api.url}/slow')).ok")
        eventually(lambda: api.requests)
        waiting = statuses()
        may_answer.set()

    assert (waiting, statuses()) == ([None], [200])
