"""The chat with slow answers, slow uploads and reloads."""

import threading

import pytest
from playwright.sync_api import expect

from tests.people.staff import Person, released
from tests.support.model import call, say
from tests.support.server import Server


def attach(tab, **sizes):
    tab.ready(tab.page.get_by_label("Message", exact=True))
    files = [
        {"name": f"{name}.txt", "mimeType": "text/plain", "buffer": b"x" * n} for name, n in sizes.items()
    ]
    tab.page.get_by_label("Attach").set_input_files(files)


def said_to(workspace):
    return str(workspace.model.requests[-1]["messages"])


def test_an_answer_that_was_stopped_keeps_its_text(tab, workspace):
    never = threading.Event()
    workspace.model.script(say("The first half. The other half.", pause=never), say("Again."))
    tab.page.goto(f"/ui/w/{workspace.id}")
    tab.say("Tell me")
    tab.sees("The first half", within=".prose")

    tab.press("Stop")
    tab.sees("cancelled", within=".turn footer")
    never.set()
    tab.page.reload()

    tab.sees("The first half", within=".prose")


def test_a_message_behind_an_approval_says_that_it_is_queued(tab, workspace, api):
    answered = threading.Event()
    write = call("execute_code", code=f"await fetch('{api.url}/pets', {{ method: 'POST' }}); 0")
    workspace.model.script(write, say("First done."), say("Second done.", hold=answered))
    tab.page.goto(f"/ui/w/{workspace.id}")
    tab.say("Add a pet")
    tab.sees("/pets", within=".approval")
    second = ".turn >> nth=1"

    tab.say("And then?")
    tab.sees("queued", within=second)
    tab.page.reload()
    tab.sees("queued", within=second)
    tab.press("Allow once")
    tab.sees("Working…", within=second)
    answered.set()

    tab.sees("Second done.", within=second)
    expect(tab.page.locator(second)).not_to_contain_text("ueued")


def test_a_message_behind_a_running_turn_is_queued_too(tab, workspace):
    answered = threading.Event()
    workspace.model.script(say("First done.", hold=answered), say("Second done."))
    tab.page.goto(f"/ui/w/{workspace.id}")
    tab.say("First")
    tab.sees("Working…")

    tab.say("Second")
    tab.sees("queued", within=".turn >> nth=1")
    answered.set()

    tab.sees("Second done.")
    expect(tab.page.locator("#turns")).not_to_contain_text("queued")


def test_a_reload_keeps_the_attachments_of_a_new_conversation(tab, server):
    release = released(server)
    release.model.script(say("Got it."))
    tab.page.goto(f"/ui/w/{release.id}")
    tab.page.get_by_label("Message", exact=True).fill("Read this")
    attach(tab, first=3)
    tab.sees("data/first.txt", within="#attached")

    tab.page.reload()
    tab.sees("data/first.txt", within="#attached")
    tab.press("Send")

    tab.sees("Got it.")
    assert "Read this" in said_to(release) and "Attached: data/first.txt" in said_to(release)
    tab.page.reload()
    assert tab.page.locator("#attached li").count() == 0


def test_a_second_file_and_enter_wait_for_an_upload(tab, workspace):
    workspace.model.script(say("Got them."))
    held = []
    tab.page.route("**/files/slow.txt", lambda route: held.append(route))
    tab.page.goto(f"/ui/w/{workspace.id}")
    with tab.page.expect_request("**/files/slow.txt"):
        attach(tab, slow=3)

    attach(tab, second=4)
    tab.page.get_by_label("Message", exact=True).press_sequentially("Both\n\n")
    held[0].continue_()

    tab.sees("Got them.")
    assert "data/slow.txt" in said_to(workspace) and "data/second.txt" in said_to(workspace)
    assert len(workspace.model.requests) == 1


def test_a_file_that_is_too_large_is_named_and_holds_back_no_other(tab, server):
    workspace = server.workspace(limits={"file_mb": 0.001})
    tab.page.goto(f"/ui/w/{workspace.id}")

    attach(tab, huge=2000, small=3)

    tab.sees("data/small.txt", within="#attached")
    tab.sees("huge.txt was not attached", within="#composer .problem")
    tab.was_refused(413)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_link_to_a_file_downloads_it(open_tab, server, frozen):
    code = "export const report = () => Deno.writeTextFile('data/my report.csv', 'a,b');"
    workspace = server.workspace({"tools.js": code})
    if frozen:
        workspace.freeze()
    tab = open_tab(server).log_in(Person(server, workspace).token if frozen else None)
    answer = "See [the report](data/my%20report.csv), and not [this](../../tokens)."
    workspace.model.script(call("report"), say(answer))
    tab.page.goto(f"/ui/w/{workspace.id}")
    tab.say("Report")
    tab.sees("and not this.")

    with tab.page.expect_download() as download:
        tab.page.locator(".prose a[href]").click()

    assert (download.value.suggested_filename, download.value.path().read_text()) == ("my report.csv", "a,b")


def test_the_server_stops_at_once_while_a_waiting_chat_is_open(tmp_path, models, api, open_tab):
    with Server(tmp_path / "home", models) as server:
        workspace = server.workspace(allow=[api.host])
        workspace.model.script(call("execute_code", code=f"await fetch('{api.url}', {{ method: 'POST' }})"))
        tab = open_tab(server).log_in(path=f"/ui/w/{workspace.id}")
        tab.say("Write")
        tab.sees("Allow once")

    tab.sees("The connection was lost")
    tab.page.close()
    tab.faults.clear()  # the browser logs each attempt to connect
    assert "Traceback" not in server.log, server.log
    assert "graceful shutdown exceeded" not in server.log, server.log
