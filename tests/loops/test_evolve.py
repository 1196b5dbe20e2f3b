"""The evolve run: what it may change, and how its change is tried."""

import json
import re
import time

import pytest
import sqlalchemy as sa

from tests.loops.support import CONTRACT, STATE, TRIGGER, looping, tick
from tests.support.model import call, fail, say
from tinsmith.loops.history import row_of
from tinsmith.loops.shapes import HistoryEntry
from tinsmith.runs.shapes import new_id
from tinsmith.store.tables.loops import history


def evolve(workspace, *steps):
    workspace.model.script(*steps, say("My reason."))
    return workspace.post("/loops/job/evolve")["output"]


@pytest.mark.parametrize("frozen", [False, True])
def test_an_evolved_trigger_is_tried_beside_the_old_then_applied_and_reverted(server, frozen):
    workspace = looping(server)
    if frozen:
        workspace.freeze()
    assert evolve(workspace)["outcome"] == "no_change"
    proposal = evolve(workspace, call("write", path=TRIGGER, content="export default () => null;"))[
        "proposal"
    ]
    workspace.model.script(say("Nothing to do."), say("Filed a report."), say("Nothing to do."))
    _, real = tick(workspace), tick(workspace)
    assert workspace.get("/loops/job/changes")[0]["shadow"]["missed"] == [f"run {real['id']}"]
    server.http.post(f"/proposals/{proposal}/apply").raise_for_status()
    assert tick(workspace)["status"] == "skipped"
    [change] = workspace.get("/loops/job/changes")
    assert (change["before"]["working_runs"], change["after"]["skipped"]) == (2, 1)
    assert server.cli("loop", "revert", workspace.id, "job").returncode == 0
    assert tick(workspace)["status"] == "succeeded"


def test_it_is_given_the_counts_and_transcripts_to_search(server):
    trigger = "export default () => ({ items: ['a1', 'a2', 'a3'].map((key) => ({ key })) });"
    workspace = looping(server, {TRIGGER: trigger, STATE: "a1 is done.\na3 is done.\n"})
    first, second = (call("execute_code", code=f"'page {number}'") for number in (1, 2))
    workspace.model.script(first, say("Filed."), second, say("Nothing to do."), fail(400))
    tick(workspace)
    evolve(workspace, call("grep", pattern="answer: Filed", path="data/evolve"))
    _, task, _, found = (message["content"] for message in workspace.model.requests[-1]["messages"])
    counts = json.loads(re.search("<counts>(.*)</counts>", task, re.DOTALL)[1])
    assert (counts["working_runs"], counts["empty_wakeups"], counts["failed"]) == (3, 1, 1)
    assert [(step["runs"], "page N" in step["step"]) for step in counts["repeated_steps"]] == [(2, True)]
    assert counts["contradicted_claims"] == [{"claim": "a3 is done.", "log": "item a3 is queued"}]
    assert "answer: Filed." in found


def test_transcripts_are_found_behind_thousands_of_skipped_ticks(server):
    workspace = looping(server)
    workspace.model.script(say("Filed."))
    tick(workspace)
    skipped = (
        HistoryEntry(run=new_id("run"), kind="tick", time=time.time(), status="skipped") for _ in range(2001)
    )
    rows = [row_of({"workspace": workspace.id, "loop": "job"}, entry) for entry in skipped]
    url = f"sqlite:///{server.home}/.tinsmith/tinsmith.db"
    with sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": 60}).begin() as database:
        database.execute(history.insert(), rows)

    evolve(workspace, call("grep", pattern="answer: Filed", path="data/evolve"))

    _, task, _, found = (message["content"] for message in workspace.model.requests[-1]["messages"])
    assert '"skipped":2001' in task
    assert "answer: Filed." in found


def test_it_sends_no_write_and_leaves_settings_checks_and_other_loops_alone(server, api):
    workspace = looping(server, {"loops/other/contract.md": "Wait."}, auto_apply=True)
    workspace.configure(allow=[f"* {api.host}"])
    paths = ("tinsmith.toml", "loops/job/check.js", "loops/job/log.md", "loops/other/contract.md")
    evolved = evolve(
        workspace,
        *(call("write", path=path, content="# changed") for path in paths),
        call("execute_code", code="await Deno.writeTextFile('tinsmith.toml', '# changed')"),
        call("execute_code", code=f"await fetch('{api.url}/orders', {{ method: 'POST' }})"),
    )
    assert (evolved["outcome"], api.writes) == ("no_change", [])
    assert not [path for path in workspace.folder.rglob("*.*") if "# changed" in path.read_text()]


def test_a_change_that_drops_a_boundary_is_never_applied_by_itself(server):
    contract = "# Procedure\r\nLook, at length.\r\n# Boundaries\r\nNever refund.\r\n"
    workspace = looping(server, {CONTRACT: contract}, auto_apply=True)
    loosened = evolve(workspace, call("write", path=CONTRACT, content="# Boundaries\nRefund freely.\n"))
    assert loosened["outcome"] == "proposed"
    assert loosened["concerns"] == ["The contract no longer says: Never refund."]
    tighter = "# Procedure\nLook.\n# Boundaries\nNever refund.\n"
    assert evolve(workspace, call("write", path=CONTRACT, content=tighter))["outcome"] == "applied"
    assert workspace.read(CONTRACT) == tighter


def test_a_tool_that_would_give_a_release_a_new_write_is_refused(server, api):
    workspace = looping(server, auto_apply=True)
    workspace.configure(allow=[f"* {api.host}"])
    workspace.freeze()
    tool = f"export const wipe = async () => (await fetch('{api.url}/all', {{ method: 'DELETE' }})).ok;"
    test = "import { wipe } from './tools.js';\nDeno.test('wipes', async () => { await wipe(); });"
    evolved = evolve(
        workspace,
        call("write", path="tools.js", content=tool),
        call("write", path="tools.test.js", content=test),
    )
    assert evolved["outcome"] == "refused", evolved
    assert server.http.post(f"/proposals/{evolved['proposal']}/apply").status_code == 409
    assert (workspace.get("")["release"], api.writes) == (1, [])


def test_a_loop_made_again_has_nothing_of_the_one_whose_contract_was_deleted(server):
    workspace = looping(server, {STATE: "Old beliefs"}, attempts=9)
    proposal = evolve(workspace, call("write", path=TRIGGER, content="export default () => null;"))[
        "proposal"
    ]
    server.http.post(f"/proposals/{proposal}/apply").raise_for_status()
    server.http.delete(f"{workspace.path}/files/{CONTRACT}").raise_for_status()
    workspace.write({"loops/first/trigger.js": "export default () => null;"})

    for name in ("job", "first"):
        workspace.post("/loops", {"name": name, "goal": "Do another job."})

    loop = workspace.get("/loops/job")
    assert (loop["trigger"], loop["state"], loop["settings"]["attempts"]) == (None, "", 3)
    assert workspace.get("/loops/job/changes") == []
    assert workspace.get("/loops/first")["trigger"], "what was prepared for a first loop stays"
    kept = [each for each in workspace.get("/history") if each["path"] == STATE][-1]
    assert workspace.get(f"/history/{kept['number']}")["content"] == "Old beliefs"
