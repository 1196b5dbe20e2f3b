"""Backing a home up, restoring it, and moving it to Postgres."""

import json
import threading

import pytest

from tests.loops.support import looping
from tests.replicas.support import post, start_chat
from tests.replicas.test_serving import NOTES
from tests.support.model import call, calls, say
from tests.support.postgres import postgres_database
from tests.support.server import Server, Workspace, eventually, run_cli


def test_a_live_home_goes_through_a_backup_and_postgres_and_back(tmp_path, models, api):
    api.route("POST", "/{any}", json={})
    backed_up = threading.Event()
    with Server(tmp_path / "home", models) as server:
        notes = server.workspace({"tools.js": NOTES})
        notes.freeze()
        notes.call("keep", text="kept ☃")
        job = looping(server, every="7d")
        assert job.get("/loops/job")["status"] == "idle"
        orders = server.workspace(allow=[f"POST {api.host}/later"])
        approval = orders.execute(post(api, "/asked"))["approval"]
        orders.model.script(
            calls(call("execute_code", code=post(api, "/later")), hold=backed_up), say("Sent.")
        )
        midway = start_chat(orders, "Send it")
        eventually(lambda: orders.model.requests)

        made = server.cli("backup", tmp_path / "first", "--json")
        assert json.loads(made.stdout)["rows"]["releases"] == 1, made.stderr
        assert "Stop it first" in server.cli("copy-to-postgres", "postgresql://unused").stderr
        assert job.get("/loops/job")["status"] == "idle"
        backed_up.set()
        assert server.settled(midway["id"])["output"] == "Sent."

    with postgres_database() as url:
        copied = run_cli(tmp_path / "first", "copy-to-postgres", url)
        assert copied.returncode == 0, copied.stderr
        assert "would go on twice" in run_cli(tmp_path / "first", "serve", "--port", "0").stderr
        assert "Nothing was copied" in run_cli(tmp_path / "home", "copy-to-postgres", url).stderr
        made = run_cli(tmp_path / "first", "backup", tmp_path / "second", TINSMITH_DATABASE_URL=url)
        assert made.returncode == 0, made.stderr

    with Server(tmp_path / "second", models) as restored:
        assert Workspace(restored, notes.id).call("show")["result"] == "kept ☃"
        assert "This home is a backup" in Workspace(restored, job.id).get("/loops/job")["paused"]
        [again] = restored.http.get("/approvals").json()
        assert again["doubtful"] and "may have been answered and done since" in again["reason"]
        assert (
            restored.run(approval["run"])["approval"]
            == restored.events(approval["run"])[-2]["approval"]
            == again
        )
        assert restored.decide(approval)["output"] == 200
        assert restored.settled(midway["id"])["error"]["code"] == "interrupted"
    assert [write.path for write in api.writes] == ["/later", "/asked"]


@pytest.mark.parametrize(
    ("folder", "complaint"),
    [
        (".", "exists already"),
        ("workspaces/backup", "inside what it would hold"),
        ("new", "no SQLite database"),
    ],
)
def test_a_backup_that_cannot_be_right_is_refused(tmp_path, folder, complaint):
    refused = run_cli(tmp_path, "backup", tmp_path / folder)

    assert refused.returncode == 1
    assert complaint in refused.stderr
