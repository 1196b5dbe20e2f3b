"""A workspace is deleted on one replica while another is at work in it."""

import threading

import pytest

from tests.people.staff import released
from tests.replicas.support import Replica, running, start_chat
from tests.support.model import say
from tests.support.postgres import postgres_database
from tests.support.server import eventually


@pytest.mark.stress
def test_the_other_replica_stops_its_work_and_serves_nothing_that_was_deleted(tmp_path, models):
    never, home = threading.Event(), tmp_path / "home"
    with (
        postgres_database() as url,
        running(Replica(home, models, url), Replica(home, models, url)) as (one, two),
    ):
        old = released(one, {"loops/job/contract.md": "Do the job."}, loops={"job": {"every": "1s"}})
        old.model.respond = say("Done.", hold=never)
        there = two.sees(old)
        eventually(lambda: there.get("")["release"])
        start_chat(there, "Hello")
        eventually(lambda: len(old.model.requests) == 2)

        one.http.delete(old.path, params={"confirm": old.id}).raise_for_status()
        never.set()

        assert two.http.get("/runs").json() == two.http.get("/loops").json() == []
        assert not old.folder.exists()
        new = one.workspace({"tools.js": "export const add = () => 'new';"}, id=old.id)
        new.freeze()
        eventually(lambda: there.get("")["release"] == 2)
        assert there.call("add")["result"] == "new"
        assert two.http.post(f"{old.path}@1/tools/add", json={"a": 1, "b": 2}).status_code == 404
        assert len(old.model.requests) == 2
    assert "Traceback" not in one.log + two.log
