"""A loop is made, watched, changed and removed in the browser."""

import threading
from itertools import pairwise

from playwright.sync_api import expect

from tests.loops.support import CONTRACT, TRIGGER, looping, tick
from tests.support.model import say
from tests.support.server import eventually
from tests.web.browser import PHONE

ONE_ITEM = "export default () => ({ items: [{ key: 'first' }] });"


def test_a_loop_gets_a_cron_line_and_a_trigger_and_is_deleted(tab, workspace):
    page, here = tab.page, f"/ui/w/{workspace.id}/loops"
    workspace.model.script(say("Filed."))
    page.goto(here)
    page.get_by_label("Name").fill("my job")
    page.get_by_label("Goal").fill("Sort the new issues.")
    page.get_by_label("Or a cron line").fill("0 9 1 1 *")
    tab.press("Create loop")
    tab.sees("letters, digits, dashes and underscores")
    tab.was_refused(422)
    page.get_by_label("Name").fill("job")
    page.keyboard.press("Enter")
    tab.sees("0 9 1 1 * (UTC)", within=".heading")

    tab.follow("Add a trigger")
    tab.press("Save")
    expect(page.locator("#editor")).to_have_count(0)
    assert [tick(workspace)["status"] for _ in range(2)] == ["succeeded", "skipped"]
    page.goto(f"{here}/job")
    tab.sees("found nothing to do.")
    tab.follow("Settings")
    page.get_by_label("Or a cron line").fill("")
    page.get_by_label("How often").fill("7d")
    page.get_by_label("US dollars in a day").fill("2")
    tab.press("Save")
    tab.sees("every 7d", within=".heading")
    assert workspace.get("/loops/job")["settings"]["daily_cost"] == 2

    tab.follow("Settings")
    tab.press("Delete loop")
    tab.sees("No loops yet")
    assert "job" not in workspace.read("tinsmith.toml") and not (workspace.folder / "loops/job").exists()


def test_a_tools_loop_is_changed_and_deleted_while_frozen_but_not_over_anothers_change(tab, server):
    workspace = server.workspace({"tools.js": "export const echo = (given) => given;"})
    workspace.freeze()
    workspace.post("/loops", {"name": "job", "run": "echo", "arguments": {"id": 2**53 + 1, "text": "<'>"}})
    tab.page.goto(f"/ui/w/{workspace.id}/loops/job/settings")
    theirs = workspace.read("tinsmith.toml").replace(
        "[loops.job]", "[loops.job]\ndaily_runs = 7\nattempts = 2\nnotify = 'https://hooks.test/mine'"
    )
    workspace.write({"tinsmith.toml": theirs})
    tab.press("Save")
    tab.sees("changed after you opened this page")
    tab.was_refused(412)

    tab.page.reload()
    tab.page.get_by_label("How often").fill("7d")
    tab.press("Save")
    tab.sees("every 7d", within=".heading")
    settings = workspace.get("/loops/job")["settings"]
    assert (settings["daily_runs"], settings["attempts"]) == (7, 2)
    assert "https://hooks.test/mine" in workspace.read("tinsmith.toml")
    assert settings["arguments"] == {"id": 2**53 + 1, "text": "<'>"}
    tab.page.goto("about:blank")  # the loop's page would ask for it again
    assert server.cli("loop", "remove", workspace.id, "job").stdout == "job is removed.\n"
    assert workspace.get("/loops") == []


def test_a_loop_made_again_has_neither_the_old_schedule_nor_the_old_keys(tab, server):
    workspace = looping(server, {TRIGGER: ONE_ITEM}, every="7d", daily_cost=2)
    workspace.model.respond = say("Filed.")
    tick(workspace)
    (workspace.folder / CONTRACT).unlink()
    tab.page.goto(f"/ui/w/{workspace.id}/loops")

    tab.page.get_by_label("Name").fill("job")
    tab.page.get_by_label("Goal").fill("Do another job.")
    tab.press("Create loop")

    tab.sees("It has not ticked yet")
    loop = workspace.get("/loops/job")
    assert (loop["schedule"], loop["next_tick"], loop["settings"]["daily_cost"]) == ("by hand", None, 10)
    workspace.write({TRIGGER: ONE_ITEM})
    assert [item["key"] for item in tick(workspace)["output"]["items"]] == ["first"]


def test_a_tick_is_watched_and_stopped_and_deleting_its_loop_stops_it_too(tab, server):
    workspace, never = looping(server, {TRIGGER: ONE_ITEM}), threading.Event()
    workspace.model.respond = say("Filed.", hold=never)
    tab.page.goto(f"/ui/w/{workspace.id}/loops/job")

    tab.press("Tick now")
    tab.sees("running", within=".heading")
    eventually(lambda: workspace.model.requests)
    tab.follow("Watch")
    tab.sees("Tick: job", within="h1")
    tab.page.go_back()
    tab.press("Stop")
    tab.sees("idle", within=".heading")
    tab.press("Try them again")
    expect(tab.page.get_by_text("Items that failed")).to_have_count(0)
    tab.press("Tick now")
    eventually(lambda: workspace.model.requests[1:])
    tab.follow("Settings")
    tab.press("Delete loop")
    tab.sees("No loops yet")

    runs = server.http.get("/runs", params={"workspace": workspace.id}).json()
    assert [run["status"] for run in runs] == ["cancelled"] * 4
    never.set()


def test_skipped_ticks_leave_real_work_on_the_timeline_whose_labels_fit_a_phone(open_tab, server):
    workspace = looping(server, evolve_every=0)
    workspace.model.respond = say("Filed.")
    for _ in range(10):
        tick(workspace)
    workspace.write({TRIGGER: "export default () => null;"})
    for _ in range(50):
        tick(workspace)
    tab = open_tab(server, viewport=PHONE).log_in(path=f"/ui/w/{workspace.id}/loops/job")

    timeline = tab.page.get_by_role("img", name="Tokens of each run")
    expect(timeline.locator("g.good")).to_have_count(10)
    expect(tab.page.locator("tbody tr")).to_have_count(10)
    labels = [label.bounding_box() for label in timeline.locator("g text").all()]
    assert labels[1:] and all(a["x"] + a["width"] < b["x"] for a, b in pairwise(labels))
    tab.follow("Show them")
    expect(tab.page.locator("tbody tr")).to_have_count(50)
