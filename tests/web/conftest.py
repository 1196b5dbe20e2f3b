import pytest

from tests.web.browser import AXE, CHROMIUM, HEADLESS_SHELL, Tab, chromium


# Not for the session: Playwright keeps an event loop running, and the async tests need their own.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is missing: `apt-get install chromium`.")
    if not AXE.exists():
        pytest.skip("axe-core is missing: `npm install --prefix .tools axe-core`.")
    with chromium(HEADLESS_SHELL or CHROMIUM) as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    tabs = []

    def open_tab(server, **options):
        tabs.append(Tab(browser, server, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.context.close()
    assert [(tab.faults, tab.refusals) for tab in tabs] == [([], [])] * len(tabs)


@pytest.fixture
def tab(open_tab, server):
    return open_tab(server).log_in()
