"""Writing and trying tools in the browser: files, their errors, tests, the library and examples."""

import pytest
from playwright.sync_api import expect

from tests.releases import tracker
from tests.web.browser import PHONE

RATE = "export function {name}() {{ return {value}; }}\n"
RATE_TEST = """import assert from "node:assert/strict";
import {{ {name} }} from "./tools.js";
Deno.test("rate", () => assert.equal({name}(), {value}));
"""
ECHO = """export const echo = (input) => input;
echo.parameters = { type: "object", required: ["note", "due"], properties: {
  note: { type: ["string", "null"] }, due: { type: ["string", "null"] }, body: { type: "string" },
  any: {}, size: { type: "integer", default: 20 } } };
"""


def save(tab, workspace, path, text):
    tab.page.goto(f"/ui/w/{workspace.id}/files?new={path}")
    tab.ready(tab.page.get_by_label(f"Content of {path}")).fill(text)
    tab.press("Save")
    tab.page.wait_for_url(f"**/files/{path}")


def test_a_syntax_error_is_shown_with_its_line_and_leads_to_the_editor(tab, workspace):
    source = "export function one() {\n  return 1;\n}}\n"
    save(tab, workspace, "tools.js", source)
    tab.sees("tools.js, line 3", within=".problem")

    tab.follow("Tools")
    expect(tab.page.locator("main")).not_to_contain_text("No tools of its own")
    tab.follow("tools.js, line 3")
    expect(tab.page.locator(":target")).to_have_text("}}")
    tab.follow("Edit")
    tab.page.keyboard.press("Delete")
    tab.page.keyboard.press("Control+s")

    tab.page.wait_for_url("**/files/tools.js")
    assert workspace.read("tools.js") == source.replace("}}", "}")
    assert tab.page.locator(".problem").count() == 0


def test_a_shared_tool_is_pinned_when_its_import_is_saved_and_moves_only_when_updated(tab, server):
    maker, user, on_disk = (server.workspace() for _ in range(3))
    name = f"rate_{maker.id}"

    def publish(value):
        words = {"name": name, "value": value}
        maker.write({"tools.js": RATE.format(**words), "tools.test.js": RATE_TEST.format(**words)})
        assert maker.post("/test")["passed"] == 1

    publish(1)
    tab.page.goto(f"/ui/w/{maker.id}/library")
    tab.press("Share its tools")
    tab.sees("Other workspaces may import")
    code = f'import {{ {name} }} from "@library/{name}.js";\nexport const price = () => {name}();\n'
    save(tab, user, "tools.js", code)
    on_disk.write({"tools.js": code})
    on_disk.call("price")
    publish(2)
    assert [each.call("price")["result"] for each in (user, on_disk)] == [1, 1]

    tab.page.goto(f"/ui/w/{user.id}/library")
    tab.press(f"Update {name}")
    tab.sees("up to date", within="#pins")
    tab.page.goto(f"/ui/w/{maker.id}/library")
    tab.press("Stop sharing")
    tab.sees("keeps its tools to itself")

    tab.page.goto(f"/ui/w/{user.id}/library")
    tab.sees("no longer shared", within="#pins")
    assert user.call("price")["result"] == 2

    tab.press(f"Remove {name}")
    tab.sees(f"tools.js still imports {name}, on line 1.", within="#pins")
    tab.was_refused(409)
    user.write({"tools.js": ""})
    tab.press(f"Remove {name}")
    expect(tab.page.locator("#pins")).to_have_count(0)
    assert list((user.folder / "@library").iterdir()) == []


def test_a_tools_form_takes_what_its_schema_allows(tab, server):
    workspace = server.workspace({"tools.js": ECHO})
    tab.page.goto(f"/ui/w/{workspace.id}/tools")
    echo = tab.page.locator("#own-echo")
    echo.locator("summary").click()
    expect(echo.locator("[name=size]")).to_have_attribute("placeholder", "20")

    echo.locator("[name=note]").fill("hello")
    echo.locator("[name=any]").fill("plain words")
    echo.locator("[name=body]").press_sequentially("# Title\nText")
    tab.page.keyboard.press("Control+Enter")

    tab.sees("succeeded", within="#own-echo")
    [run] = server.http.get("/runs", params={"workspace": workspace.id}).json()
    assert run["output"] == {"note": "hello", "due": None, "any": "plain words", "body": "# Title\nText"}


def test_running_the_tests_keeps_an_open_form_and_its_approval(tab, server, api):
    workspace = tracker.workspace_for(server, api, "open")
    tab.page.goto(f"/ui/w/{workspace.id}/tools")
    tool = tab.page.locator("#own-open")
    tool.locator("> summary").click()
    tool.locator("textarea").fill('{"mine": 1}')
    tool.get_by_role("button", name="Run", exact=True).click()
    tool.get_by_label("Reason, if you like").fill("Half a tho")

    tab.press("Run the tests")
    expect(tool.locator("> summary .badge")).to_have_text("tested")

    expect(tool.locator("textarea")).to_have_value('{"mine": 1}')
    expect(tool.get_by_label("Reason, if you like")).to_have_value("Half a tho")
    tab.press("Allow once")
    tab.sees("succeeded", within="#own-open")
    assert len(api.writes) == 1


def test_one_test_is_recorded_again(tab, server, api):
    workspace = tracker.workspace_for(server, api, "titles", "author")
    workspace.post("/test")
    workspace.write({"tools.js": workspace.read("tools.js").replace("'/issues')", "'/issues?page=1')")})
    tab.page.goto(f"/ui/w/{workspace.id}/tools")
    tab.press("Run the tests")
    tab.sees("failed", within="#tests")
    assert "tinsmith test" not in tab.page.locator("#tests").inner_text()
    before = len(api.requests)

    tab.press("Record again titles")

    expect(tab.page.locator("#tests li .badge")).to_have_text(["passed", "just recorded", "passed"])
    assert len(api.requests) == before + 1


def test_a_test_that_replays_a_real_call_leads_to_it(tab, workspace, api):
    api.route("GET", "/pets", json=[{"name": "Rex"}])
    code = f"""export async function names() {{
      return (await (await fetch("{api.url}/pets")).json()).map((pet) => pet.name);
    }}
    await names()"""
    saved = workspace.call("execute_code", code=code, save=True)
    tab.page.goto(f"/ui/w/{workspace.id}/tools")

    tab.press("Run the tests")
    tab.follow("from a real call")

    tab.page.wait_for_url(f"**/ui/runs/{saved['run']}")


def test_a_refusal_has_a_button_in_place_of_a_command(tab, server, api):
    workspace = tracker.workspace_for(server, api, wrong=("return 1;", "2"))
    tab.page.goto(f"/ui/w/{workspace.id}/releases")

    tab.press("Freeze")
    tab.was_refused(409)
    tab.follow("Run the tests, or record them again")

    tab.page.wait_for_url("**/tools#tests")


@pytest.mark.parametrize(
    ("typed", "words"), [("docs/", "names a folder"), ("notes", "names a folder"), ("notes/a.md", "already")]
)
def test_a_new_file_cannot_take_a_name_that_is_not_free(tab, server, typed, words):
    workspace = server.workspace({"notes/a.md": "Kept"})
    tab.page.goto(f"/ui/w/{workspace.id}/files")

    tab.page.get_by_label("Path of a new file").fill(typed)
    tab.press("New file")

    tab.sees(words)
    assert server.http.put(f"{workspace.path}/files/docs/", content="x").status_code == 422


def test_operations_with_long_paths_can_be_told_apart_on_a_phone(open_tab, server, api):
    spec, path = tracker.spec(api), "/organisations/current/repositories/current/issues/{number}/labels"
    spec["paths"] = {path: spec["paths"]["/issues/{number}"]}
    workspace = server.workspace({"tracker.json": spec})

    tab = open_tab(server, viewport=PHONE).log_in(path=f"/ui/w/{workspace.id}/operations")

    shown = tab.ready(tab.page.get_by_text(path, exact=True).first)
    assert (shown.evaluate("text => text.scrollWidth > text.clientWidth"), tab.overflows()) == (False, False)


def test_history_marks_the_current_version(tab, workspace):
    for most in (1, 2):
        workspace.call("write", path="limits.js", content=f"export const MOST = {most};")
    tab.page.goto(f"/ui/w/{workspace.id}/history")
    tab.unfold()

    folds = tab.page.locator(".fold").all_inner_texts()
    assert [("current" in fold, "Restore" in fold) for fold in folds] == [(True, False), (False, True)]


def test_a_workspace_starts_from_an_example(tab, server):
    tab.page.get_by_text("Start from an example").click()
    tab.page.get_by_label("The trap").check()
    tab.page.get_by_label("Name of your copy").fill("my-trap")
    tab.press("Copy the example")

    tab.sees("The trap", within=".prose h1")
    assert (server.home / "workspaces/my-trap/workflows/summary.yaml").exists()


def test_the_other_pages_are_reached_by_the_keyboard_and_fit_a_phone(open_tab, server, workspace):
    tab = open_tab(server, viewport=PHONE).log_in(path=f"/ui/w/{workspace.id}/tools")
    tabs = tab.page.get_by_role("navigation", name="Workspace")
    expect(tabs.get_by_role("link")).to_have_text(["Setup", "Chat", "Tools", "Releases"])

    tabs.get_by_role("link", name="Releases").focus()
    for key in ("Tab", "Tab", "Enter", "Tab"):
        tab.page.keyboard.press(key)
    assert (tab.overflows(), tab.barriers()) == (False, [])
    tab.page.keyboard.press("Enter")

    tab.page.wait_for_url("**/evals")


def test_the_tests_are_listed_before_any_is_run(tab, server, api):
    workspace = tracker.workspace_for(server, api, "titles")
    tab.page.goto(f"/ui/w/{workspace.id}/tools")
    tab.sees("titles", within="#tests")
    tab.sees("not recorded", within="#tests")
    assert (api.requests, server.http.get("/runs", params={"workspace": workspace.id}).json()) == ([], [])

    workspace.post("/test")
    tab.page.reload()
    tab.press("Record again titles")
    tab.sees("passed", within="#tests")
