import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tests.support.server
from tests.support.api import MockApi
from tests.support.model import ModelServer
from tests.support.postgres import postgres_database
from tests.support.server import Server

pytest_plugins = ["tests.support.home"]
tests.support.server.FORKING = True
# How fast examples are made depends on how busy the machine is.
settings.register_profile("steady", suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("steady")
# A job in a shell's background ignores Ctrl-C, and so would every command that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.disable()  # until the tests are collected: imports make little garbage


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def models():
    with ModelServer() as models:
        yield models


@pytest.fixture(scope="session")
def server(tmp_path_factory, models):
    """One server for most tests, each in a workspace of its own. It knows NL_TOKEN and NL_REGION."""
    home = tmp_path_factory.mktemp("shared") / "home"
    with Server(home, models, NL_TOKEN="s3cret-value-of-the-token", NL_REGION="north") as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def api():
    with MockApi() as api:
        yield api


@pytest.fixture
def workspace(server, api):
    """A draft that may read from `api`; writes ask."""
    return server.workspace(allow=[api.host])


@pytest.fixture
def share():
    """Has a workspace share its tools until the test ends, since every test sees the server's library."""
    sharing = []

    def share(workspace):
        sharing.append(workspace)
        workspace.configure(share=True)
        return workspace

    yield share
    for workspace in sharing:
        workspace.configure(share=False)


@pytest.fixture(params=["sqlite", "postgres"])
def database_variables(request):
    """The environment that puts a new server on each kind of database."""
    if request.param == "sqlite":
        yield {}
    else:
        with postgres_database() as url:
            yield {"TINSMITH_DATABASE_URL": url}


@pytest.fixture(scope="session")
def real_specs():
    folder = Path(__file__).resolve().parents[2] / "shared" / "specs"
    if not folder.is_dir():
        pytest.skip("The real specs are missing: put the `shared` folder beside this checkout.")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr[-1]}"
    return report
