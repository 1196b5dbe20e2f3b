"""Every page, unfolded, with markup in all that it shows."""

import re
import sqlite3
from contextlib import closing

import pytest
from markupsafe import Markup
from playwright.sync_api import expect

from tests.support.api import MockApi
from tests.support.server import Server
from tests.web.browser import MARKUP, PHONE
from tests.web.furnished import furnish

WITHOUT_OTHERS_TEXT = {
    "home",
    "new chat",
    "secrets",
    "packages",
    "editor",
    "audit",
    "history",
    "releases",
    "loops",
    "tokens",
}
NAMES_A_COMMAND = """[...document.querySelectorAll("main :is(p, li, td)")]
  .some((text) => /tinsmith [a-z]| --[a-z]/.test(text.textContent))"""
OPEN_TAG = MARKUP.rpartition(">")[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory, models):
    """Its own, because the front page and the inbox would show whatever other tests had left."""
    home = tmp_path_factory.mktemp("furnished") / "home"
    with Server(home, models, NL_TOKEN="s3cret-value-of-the-token") as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture(scope="module")
def pages(server):
    server.workspace(id="a-long-name-" * 5)  # for the lists of workspaces
    with MockApi() as api:
        yield furnish(server, api, MARKUP)


def test_text_stays_text_and_each_page_is_accessible_in_both_themes_and_fits_a_phone(pages, tab):
    page, found = tab.page, {}
    tab.hold_still()
    for number, (name, address) in enumerate(pages.items()):
        # Pages share their parts, so taking the themes in turn shows each part in both.
        page.emulate_media(color_scheme=("light", "dark")[number % 2])
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(address)
        tab.unfold()
        faults = tab.barriers()
        page.set_viewport_size(PHONE)
        checks = {
            "markup became an element": tab.injected(),
            "it is wider than a phone": tab.overflows(),
            "it names a command": page.evaluate(NAMES_A_COMMAND),
            "the markup is not shown": name not in WITHOUT_OTHERS_TEXT
            and OPEN_TAG not in page.locator("main").text_content(),
        }
        found[name] = faults + [fault for fault, happened in checks.items() if happened]

    assert {name: faults for name, faults in found.items() if faults} == {}


def test_pages_allow_nothing_inline_or_remote_and_are_not_in_the_api_document(pages, server):
    for address in [*pages.values(), "/ui/login", "/ui/absent", "/ui/static/mark.svg"]:
        policy = server.http.get(address).headers["content-security-policy"]
        sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
        assert (policy.startswith("default-src 'none'"), sources) == (True, {"'none'", "'self'"})

    paths = server.http.get("/openapi.json").json()["paths"]
    assert [path for path in paths if path == "/" or path.startswith("/ui")] == []


def test_a_bare_workspace_says_what_is_missing(server):
    bare = server.workspace().id
    expected = {
        f"/ui/w/{bare}/setup": "Allow a host first",
        f"/ui/w/{bare}/secrets": "uses no secrets",
        f"/ui/w/{bare}/history": "No changes yet",
        f"/ui/w/{bare}/operations": "No specs yet",
        f"/ui/w/{bare}/tools": "No tools of its own yet",
        f"/ui/w/{bare}/library?q=xylophone": "Nothing matches",
        f"/ui/w/{bare}/packages": "No packages yet",
        f"/ui/w/{bare}/releases": "Nothing is released yet",
        f"/ui/w/{bare}/evals": "No evals yet",
        f"/ui/w/{bare}/workflows": "No workflows yet",
        f"/ui/w/{bare}/loops": "No loops yet",
        f"/ui/runs?workspace={bare}": "No runs match",
        f"/ui/audit?workspace={bare}": "No requests match",
    }

    assert [page for page, words in expected.items() if words not in server.http.get(page).text] == []


def test_a_workflow_is_drawn_with_the_ways_that_it_took(pages, tab):
    tab.page.goto(pages["journal"])

    assert tab.page.locator(".machine .taken title").all_text_contents() == [
        f"gather to {MARKUP}, next; taken 1×",
        f"{MARKUP} to verify, when score > 0; taken 2×",
        f"verify to {MARKUP}, when rejected; taken 1×",
        "verify to the end, next; taken 1×",
    ]


def test_lists_are_searched_and_filtered_in_place(pages, tab):
    tab.page.goto(pages["operations"])
    tab.page.keyboard.press("/")
    tab.page.keyboard.type("deleteIssue")
    tab.page.wait_for_url("**/operations?q=deleteIssue")
    tab.sees("DELETE", within="#results summary >> nth=0")

    tab.page.goto(pages["runs"])
    tab.page.get_by_label("Kind").select_option("workflow")
    tab.page.wait_for_url("**kind=workflow")
    assert tab.page.locator("#results .kind").all_text_contents() == ["workflow"]


@pytest.mark.parametrize(
    ("name", "button"), [("evals", "Only test the checks"), ("library", "Share its tools")]
)
def test_a_form_with_a_slow_answer_is_sent_once_however_it_is_pressed(pages, tab, name, button):
    tab.page.goto(pages[name])
    held = []
    tab.page.route(
        "**", lambda route: route.fallback() if route.request.method == "GET" else held.append(route)
    )

    tab.page.get_by_role("button", name=button).dblclick()
    tab.page.keyboard.press("Enter")
    tab.press(button)

    expect(tab.page.locator("form[aria-busy]")).to_have_count(1)
    [sent] = held
    sent.fallback()
    expect(tab.page.get_by_role("button", name=button)).to_have_count(0)


def test_a_run_leads_back_to_its_tab(pages, tab):
    tab.page.goto(pages["eval"])
    tab.follow("All evals")
    tab.page.wait_for_url(pages["evals"])


def test_a_proposal_is_applied_from_the_inbox_and_reverted_and_a_second_admin_is_told(pages, tab, open_tab):
    second = open_tab(tab.server).log_in(path=pages["proposal"])
    tab.page.goto("/ui/inbox")
    assert "- Round" not in tab.page.locator("main").inner_text()
    tab.page.locator(f"a[href='{pages['proposal']}']").click()
    tab.press("Apply")
    tab.sees("applied", within=".heading")
    second.press("Discard")
    second.was_refused(409)
    second.follow("Reload the page")
    second.sees("decided by admin", within=".heading")
    tab.press("Revert")
    tab.sees("reverted", within=".heading")


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/ui/absent", 404, "no such page"),
        ("/ui/w/absent", 404, "no workspace"),
        ("/ui/runs/<i data-injected>", 404, "&lt;i data-injected&gt;"),
        ("/ui/runs/absent?offset=many", 422, "offset: Input should be a valid integer"),
    ],
)
def test_an_error_is_a_page(server, address, status, words):
    answer = server.http.get(address)

    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert words in answer.text


def test_a_missing_thing_has_no_hint_that_is_meant_for_a_model_or_a_program(server):
    workspace = server.workspace({"notes/plan.md": "Soon"})

    def problem(address):
        shown = server.http.get(address).text.partition('<div class="problem">')[2].partition("</div>")[0]
        return Markup(shown).striptags()

    files = f"/ui/w/{workspace.id}/files"
    assert problem(f"{files}/absent/zebra") == "There is no file 'absent/zebra'."
    assert problem(f"{files}/notes/plam.md").endswith("Did you mean notes/plan.md?")
    assert problem("/ui/runs/run_1") == "There is no run 'run_1'."
    assert server.http.delete(f"{workspace.path}/files/zebra").json()["error"]["hint"] is None


def test_no_form_can_put_its_fields_in_the_address_before_the_scripts_have_come(pages, server):
    forms = [
        form for page in pages.values() for form in re.findall("<form[^>]*>", server.http.get(page).text)
    ]
    scripted = [form for form in forms if re.search("data-(send|file|chat)=", form)]

    assert len(scripted) > 20
    assert [form for form in scripted if 'method="dialog"' not in form] == []


def test_a_fault_of_the_servers_own_is_a_page_and_its_cause_is_only_in_the_log(tmp_path):
    with Server(tmp_path / "home") as server:
        with closing(sqlite3.connect(server.home / ".tinsmith/tinsmith.db", timeout=60)) as database:
            database.execute("DROP TABLE proposals")
        answers = [server.http.get(address) for address in ("/", "/ui/absent")]
        assert server.http.get("/ui/static/absent.js").status_code == 404

    for answer in answers:
        assert (answer.status_code, answer.headers["content-type"]) == (500, "text/html; charset=utf-8")
        assert ("Tinsmith failed." in answer.text, "no such table" in answer.text) == (True, False)
    assert "no such table: proposals" in server.log
