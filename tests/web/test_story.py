"""From an empty home to a frozen agent, by the browser alone."""

import html
import json
import threading

from playwright.sync_api import expect

from tests.releases import tracker
from tests.support.model import call, say
from tests.support.server import Server
from tests.web.browser import MARKUP

SECRET = "s3cret-value-of-the-token"
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_from_an_empty_home_to_a_frozen_agent(tmp_path, models, api, open_tab):
    tracker.serve(api)
    api.route("POST", "/issues", json={"title": "Drip"})
    model, answered = models.model(), threading.Event()
    with Server(tmp_path / "home", models, NL_TOKEN=SECRET) as server:
        tab = open_tab(server).log_in()
        page = tab.page
        [cookie] = tab.context.cookies()
        assert (page.url, cookie["httpOnly"], cookie["sameSite"]) == (f"{server.url}/", True, "Lax")
        tab.sees("No model is set.")
        assert tab.barriers() == []

        page.keyboard.type("issues\n")
        page.wait_for_url("**/ui/w/issues/setup")
        page.evaluate(DROP, [["broken.yaml", "openapi: ["], ["tracker.json", json.dumps(tracker.spec(api))]])
        expect(page.get_by_role("alert")).to_contain_text("broken")
        tab.was_refused(422)
        tab.sees("4 operations")
        tab.press(f"Allow {api.host}")
        page.get_by_label("Variable").fill("NL_TOKEN")
        tab.press("Bind secret")
        tab.sees("has a value")

        tab.follow("Edit tinsmith.toml")
        editor = page.get_by_label("Content of tinsmith.toml")
        editor.fill(f'model = "{model.name}"\n{editor.input_value()}')
        page.keyboard.press("Control+s")
        page.wait_for_url("**/files/tinsmith.toml")

        files = tracker.code(api, "titles", "open")
        model.script(
            *(call("write", path=path, content=content) for path, content in files.items()),
            call("execute_code", code="return await open({})"),
            say(f"I **opened** it. {MARKUP}", pause=answered),
        )
        tab.follow("Chat")
        tab.say("Open an issue")
        tab.sees("+export async function titles", within="#beside")
        tab.sees(f"POST {api.url}/issues", within=".approval")
        tab.sees('{"title":"Drip"}', within=".approval")
        assert (api.writes, SECRET in page.content(), tab.barriers()) == ([], False, [])
        tab.press("Always allow")

        tab.sees("I opened", within="#turns")
        page.reload()
        tab.sees("I opened", within="#turns")
        assert "injected" not in page.locator("#turns").text_content()
        answered.set()
        expect(page.get_by_role("button", name="Stop")).to_have_count(0)
        expect(page.locator(".prose").last).to_have_text(f"I opened it. {html.unescape(MARKUP)}")
        assert (page.locator(".prose strong").count(), tab.injected()) == (1, 0)
        assert [write.headers["Authorization"] for write in api.writes] == [f"Bearer {SECRET}"]
        page.locator(".step", has_text="execute_code").locator("summary").click()
        tab.sees(f"{api.url}/issues", within=".step[open]")
        tab.sees("Drip", within=".step[open]")

        tab.follow("Tools")
        tab.press("Run the tests")
        expect(page.locator("#own summary .badge")).to_have_text(["tested", "tested"])

        tab.follow("Releases")
        tab.press("Freeze")
        page.wait_for_url("**/releases/1")
        tab.sees("2 of 2")
        tab.sees("without asking", within="section:has(h3:text-is('open'))")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download bundle").click()
        assert any(
            name.endswith("tools.js") for name in tracker.members_of(download.value.path().read_bytes())
        )

        model.script(call("titles"), say("There is a leak."))
        tab.follow("Chat with it")
        tab.say("What is open?")
        tab.sees("There is a leak.")
        assert server.http.get("/runs?kind=chat").json()[0]["release"] == 1
        page.close()
    assert "Traceback" not in server.log
