"""Proposals, through the functions that repair, improve and evolve call."""

import asyncio

import pytest
import pytest_asyncio

from tinsmith.app import open_home
from tinsmith.config import Config
from tinsmith.errors import TinsmithError
from tinsmith.files import history
from tinsmith.improve.proposal_layers import lay_base_layer
from tinsmith.improve.proposals import propose
from tinsmith.people.caller import ADMIN, Caller
from tinsmith.runs.shapes import Run
from tinsmith.service import proposals, releases
from tinsmith.service.calls import CallResult, perform

pytestmark = pytest.mark.asyncio(loop_scope="module")
TESTS = """import assert from "node:assert"; import { answer } from "./tools.js";
Deno.test("is odd", () => assert.equal(answer() % 2, 1));"""


def tools(value):
    return f"export const answer = () => {value};\n".encode()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def home(tmp_path_factory):
    async with open_home(Config(tmp_path_factory.mktemp("proposals"), {})) as home:
        yield home


@pytest.fixture
def shop(home):
    return Shop(home)


class Shop:
    def __init__(self, home):
        self.home = home
        self.id = home.workspaces.create(f"shop{len(home.workspaces.ids())}").id
        self.folder = home.workspaces.folder(self.id)
        for path, content in {"tools.js": tools(1), "tools.test.js": TESTS.encode(), "old.md": b"x"}.items():
            self.folder.write(path, content)

    async def propose(self, edits):
        run = Run(kind="repair", workspace=self.id, caller="admin")
        layer = self.home.workspaces.layer(
            self.id, run.id, await lay_base_layer(self.home, self.id, f"{run.id}/0")
        )
        for path, content in edits.items():
            layer.remove(path) if content is None else layer.write(path, content)
        proposal = await propose(self.home, run, layer, source="repair", reason="Because.")
        layer.discard()
        return proposal

    async def answer(self):
        return CallResult.of(await perform(self.home, ADMIN, self.id, "answer", {})).result


async def refusal(work):
    with pytest.raises(TinsmithError) as raised:
        await work
    return raised.value.code


async def test_a_draft_changes_only_when_applied_and_can_be_reverted(home, shop):
    proposal = await shop.propose(
        {"tools.js": tools(3), "old.md": None, "a/new.md": b"y", "data/x.txt": b"z"}
    )
    shown = await proposals.get_proposal(home, ADMIN, proposal.id)

    changes = {file.path: file.change for file in shown.diff}
    assert changes == {"tools.js": "changed", "a/new.md": "added", "old.md": "removed"}
    assert "-export const answer = () => 1;\n+export const answer = () => 3;" in shown.diff[0].diff
    assert (shown.tests.passed, shown.tests.failures, await shop.answer()) == (1, [], 1)

    await proposals.apply(home, ADMIN, proposal.id)
    assert (await shop.answer(), shop.folder.stat("old.md"), shop.folder.read("a/new.md")) == (3, None, b"y")
    assert (await history.changes(home.database, shop.id, path="tools.js", limit=1))[0].run == proposal.run

    assert (await proposals.revert(home, ADMIN, proposal.id)).status == "reverted"
    assert (await shop.answer(), shop.folder.read("old.md"), shop.folder.stat("a")) == (1, b"x", None)


async def test_working_files_alone_are_no_proposal(shop):
    assert await shop.propose({"data/x.txt": b"z", "tools.js": tools(1)}) is None


async def test_it_is_refused_if_its_files_changed_underneath(home, shop):
    proposal = await shop.propose({"tools.js": tools(3), "new.md": b"y"})
    shop.folder.write("tools.js", tools(5))

    assert await refusal(proposals.apply(home, ADMIN, proposal.id)) == "changed_underneath"
    assert (await shop.answer(), shop.folder.stat("new.md")) == (5, None)
    assert [each.status for each in await proposals.list_proposals(home, ADMIN, workspace=shop.id)] == [
        "open"
    ]


async def test_it_is_decided_once_and_by_an_admin(home, shop):
    proposal = await shop.propose({"tools.js": tools(3)})

    assert await refusal(proposals.apply(home, Caller("ann", "approver"), proposal.id)) == "forbidden"
    assert await refusal(proposals.revert(home, ADMIN, proposal.id)) == "already_decided"
    decisions = (decide(home, ADMIN, proposal.id) for decide in (proposals.apply, proposals.discard))
    applied, discarded = await asyncio.gather(*decisions, return_exceptions=True)

    assert isinstance(applied, TinsmithError) != isinstance(discarded, TinsmithError)
    assert await shop.answer() == (1 if isinstance(applied, TinsmithError) else 3)


async def test_a_frozen_workspace_gets_a_release_with_nothing_else_from_its_folder(home, shop):
    await releases.freeze(home, ADMIN, shop.id)
    shop.folder.write("SystemPrompt.md", b"Unreviewed")
    proposal = await shop.propose({"tools.js": tools(3)})

    applied = await proposals.apply(home, ADMIN, proposal.id)

    assert (applied.release, await shop.answer(), shop.folder.read("tools.js")) == (2, 3, tools(3))
    assert "SystemPrompt.md" not in (await releases.get_release(home, ADMIN, shop.id, "live")).files
    assert (await proposals.revert(home, ADMIN, proposal.id)).release == 1
    assert (await shop.answer(), shop.folder.read("tools.js")) == (1, tools(1))


async def test_failing_tests_are_shown_and_keep_the_release(home, shop):
    await releases.freeze(home, ADMIN, shop.id)
    proposal = await shop.propose({"tools.js": tools(2)})

    assert proposal.tests.failures[0].startswith("is odd")
    assert "`answer` is now untested" in proposal.findings[0].text
    assert await refusal(proposals.apply(home, ADMIN, proposal.id)) == "tests_failed"
    assert (await shop.answer(), shop.folder.read("tools.js")) == (1, tools(1))


async def test_another_replica_shows_and_applies_it(tmp_path, database_variables):
    config = Config(tmp_path, database_variables)
    async with open_home(config) as one, open_home(config) as other:
        shop = Shop(one)
        await asyncio.gather(*(releases.freeze(each, ADMIN, shop.id) for each in (one, other)))
        proposal = await shop.propose({"tools.js": tools(3)})

        assert (await proposals.get_proposal(other, ADMIN, proposal.id)).diff[0].path == "tools.js"
        assert (await proposals.apply(other, ADMIN, proposal.id)).release == 2
        assert CallResult.of(await perform(one, ADMIN, f"{shop.id}@2", "answer", {})).result == 3


async def test_a_loops_state_changes_with_no_release(home, shop):
    shop.folder.write("loops/inbox/state.md", b"long")
    await releases.freeze(home, ADMIN, shop.id)
    proposal = await shop.propose({"loops/inbox/state.md": b"short"})

    assert (await proposals.apply(home, ADMIN, proposal.id)).release is None
    assert shop.folder.read("loops/inbox/state.md") == b"short"
