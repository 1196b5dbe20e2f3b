import pytest

from tests.egress.way_out import WayOut
from tests.support.api import MockApi


@pytest.fixture
def api():
    with MockApi() as api:
        yield api.route("*", "/ok", json={"ok": True})


@pytest.fixture
def other():
    with MockApi() as api:
        yield api.route("*", "/ok", json={"ok": True})


@pytest.fixture
async def way_out(open_call):
    """Makes a gate and a call through it, from the text of tinsmith.toml and the server's environment."""
    made = []

    async def way_out(settings="", environ=None, *, resolver=None, tape=None, **scope):
        call = await open_call(tape=tape)
        made.append(WayOut(settings, environ or {}, resolver, call, open_call, scope))
        return made[-1]

    yield way_out
    for way in made:
        await way.gate.close()
