"""Verifying a bundle: its tests are replayed, and what they show must be what it says."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, TypeVar

from tinsmith.config import Config
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.files.folder import Folder
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.releases import needs
from tinsmith.releases.bundle import Bundle, Manifest, pack, unpack
from tinsmith.releases.evidence import examine, require_passing
from tinsmith.releases.freeze import examine_draft
from tinsmith.testing.report import TestResult
from tinsmith.tools.contracts import check_runnable
from tinsmith.workspace.release import TOOLS_FILE, Evidence, Release
from tinsmith.workspace.settings import Limits, Settings

OpenHome = Callable[[Config], AbstractAsyncContextManager[Home]]
T = TypeVar("T")


async def verify(home: Home, bundle: Bundle, limits: Limits | None = None) -> Evidence:
    """Replay a bundle's tests, and give the evidence found here. Raises if they fail or contradict it.

    Only the needs are taken from the bundle, and they grant nothing.
    """
    stated = bundle.manifest
    settings = stated_settings(home, stated)
    # A variable that the bundle calls plain must not be shown to its code on its own say.
    settings = settings.model_copy(update={"limits": limits or settings.limits, "secrets": {}})
    found = await examine(home, stated.workspace, bundle.snapshot, settings)
    # What an earlier version froze must still open, though today's rules for contracts are stricter.
    for tool in found.evidence.tools:
        check_runnable(tool)
    found.report.tests = [test for test in found.report.tests if not _is_about_a_contract(test)]
    require_passing(found.report, "The bundle is refused")
    _require_honest(stated, found.evidence)
    needs.require_modest(stated.needs, found.evidence.tools)
    return found.evidence.model_copy(update={"needs": stated.needs})


def stated_settings(home: Home, stated: Manifest) -> Settings:
    try:
        settings = needs.as_settings(stated.needs)
        home.gate.check(settings)
    except TinsmithError as error:
        raise Invalid("bad_bundle", f"The bundle's needs are not valid. {error.message}") from None
    return settings


def verify_alone(packed: bytes, open_home: OpenHome) -> Manifest:
    bundle = unpack(packed)
    evidence = _in_empty_home(open_home, lambda home: verify(home, bundle))
    return Manifest(workspace=bundle.manifest.workspace, **dict(evidence))


def pack_folder(folder: Path, open_home: OpenHome) -> bytes:
    """The bundle that freezing a workspace's folder would give. A test with no recording fails."""
    if not (folder / TOOLS_FILE).is_file():
        raise Invalid("not_a_workspace", f"{folder} has no {TOOLS_FILE}.", "Name one workspace's folder.")

    async def work(home: Home) -> bytes:
        workspaces = home.workspaces
        workspace_id = workspaces.mount(folder)
        if (parent := folder.resolve().parent).name == "workspaces":
            workspaces.shared_specs = Folder(parent.parent / "specs")
        draft = await workspaces.at(workspace_id, None)
        home.gate.check(draft.settings)
        found = await examine_draft(home, draft)
        require_passing(found.report, f"{folder} is refused")
        return pack(workspace_id, Release(**dict(found.evidence), created_by=ADMIN.name), found.snapshot)

    return _in_empty_home(open_home, work)


def _in_empty_home(open_home: OpenHome, work: Callable[[Home], Awaitable[T]]) -> T:
    """Do the work in a temporary home that knows nothing of the environment."""

    async def run(root: Path) -> T:
        async with open_home(Config(root, {})) as home:
            return await work(home)

    with tempfile.TemporaryDirectory(prefix="tinsmith-verify-") as root:
        return asyncio.run(run(Path(root)))


def _is_about_a_contract(test: TestResult) -> bool:
    return bool(test.error and test.error.code == "bad_contract" and not test.tools)


def _require_honest(stated: Evidence, found: Evidence) -> None:
    """Raise if `release.json` says something that the replay does not show. A reviewer may read only that."""
    said, shown = _claims(stated), _claims(found)
    # A later version may count a test that an earlier one did not. Claiming too little deceives nobody.
    said |= {f"{tool.name}.tested": True for tool in found.tools if tool.tested}
    for subject in said | shown:
        if said.get(subject) != shown.get(subject):
            truth = f"{subject} is {shown.get(subject)}"[:400]
            message = f"Replaying the bundle contradicts its release.json: {truth}."
            raise Invalid(
                "tampered_bundle", message, "Nothing in it was used. Ask its author for a fresh export."
            )


def _claims(evidence: Evidence) -> dict[str, Any]:
    """What the evidence states, by subject.

    Reasons are left out, as their wording changes between versions.
    """
    return (
        evidence.model_dump(exclude={"tools", "needs"}, include=set(Evidence.model_fields))
        | {
            f"{tool.name}.{field}": value
            for tool in evidence.tools
            for field, value in tool.model_dump(exclude={"reason"}).items()
        }
        | {"tools": [tool.name for tool in evidence.tools]}
    )
