"""A real Chromium, and a tab in it that notices whatever a page should never do."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).resolve().parents[2] / ".tools/node_modules/axe-core/axe.min.js"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HEADLESS_SHELL = shutil.which("chromium-headless-shell")
"""The same engine without the browser's own windows, which take more time than our pages."""
MARKUP = "\"'><i data-injected>&amp;"
PHONE = {"width": 390, "height": 800}
_PATIENCE_MS = 60_000
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Animations are held at their first frame, so that the finding does not depend on the moment.
_SERIOUS = """async () => {
  const moving = document.getAnimations();
  for (const animation of moving) animation.pause(), animation.currentTime = 0;
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  for (const animation of moving) animation.play();
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`);
}"""


@contextmanager
def chromium(program=CHROMIUM):
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield browser
        browser.close()


class Tab:
    def __init__(self, browser, server, **options):
        self.server = server
        self.context = browser.new_context(base_url=server.url, **options)
        self.context.set_default_timeout(_PATIENCE_MS)
        self.page = self.context.new_page()
        self.faults = []
        self.refusals = []
        """The statuses of the requests that failed. A test that expects one takes it out."""
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("response", lambda answer: answer.status >= 400 and self.refusals.append(answer.status))
        self.page.on("dialog", lambda dialog: dialog.accept())

    def _logged(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource: the server"):
            self.faults.append(f"{self.page.url}: {message.text}")

    def log_in(self, token=None, path="/"):
        self.page.goto(f"{path}?token={token or self.server.variables['TINSMITH_TOKEN']}")
        return self

    def hold_still(self):
        """Pages that are opened from now on do not refresh themselves, as in a tab that is out of sight."""
        self.page.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")

    def ready(self, locator):
        """It may be on a page that is still coming, whose scripts and styles are then waited for."""
        locator.wait_for()
        self.page.wait_for_load_state()
        return locator

    def press(self, name):
        self.ready(self.page.get_by_role("button", name=name, exact=True).filter(visible=True).first).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.page.wait_for_load_state()

    def say(self, text):
        field = self.ready(self.page.get_by_label("Message", exact=True))
        expect(self.page.locator("#composer[aria-busy]")).to_have_count(0)
        field.fill(text)
        self.page.keyboard.press("Enter")

    def sees(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text)
        self.page.wait_for_load_state()

    def was_refused(self, *statuses):
        while len(self.refusals) < len(statuses):
            self.page.wait_for_event("response")
        assert self.refusals == list(statuses)
        self.refusals.clear()

    def unfold(self):
        """Opens every fold, and those that they load."""
        while True:
            expect(self.page.locator("[data-load] > .loading:visible")).to_have_count(0)
            closed = self.page.locator("main details:not([open])")
            if not closed.evaluate_all("folds => folds.map((fold) => fold.open = true).length"):
                return

    def injected(self):
        return self.page.locator("[data-injected]").count()

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def barriers(self):
        """What axe-core finds that is serious or worse."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        return self.page.evaluate(_SERIOUS)
