"""A version: the code, workflows and instructions of a workspace, archived by content and laid as a layer."""

import asyncio
from typing import Literal

from pydantic import Field

from tinsmith.evals.definition import FOLDER as EVALS
from tinsmith.files.base import Files
from tinsmith.files.layer import Layer
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.improve.proposal_layers import lay_base_layer
from tinsmith.improve.proposals import Contents, changed_files
from tinsmith.releases.contents import edits_between, is_left_out, write_edits
from tinsmith.releases.evidence import describe_failure, examine
from tinsmith.runs.events import Event
from tinsmith.runs.shapes import Run
from tinsmith.tools.access import CODE_SUFFIXES, PROMPT_FILE, TESTS_FILE, TOOLS_FILE
from tinsmith.workflows.catalog import workflow_name

_OPERATORS = (EVALS, "loops", "specs")
_FOR_TOOLS = ("recordings/", "@library/")


class Version(Event):
    """One round's version: its files by digest, and how its tests fared."""

    type: Literal["improve_version"] = "improve_version"
    round: int
    baseline: bool = False
    files: dict[str, str] = Field(description="The SHA-256 of each")
    tools: list[str]
    tested: list[str]
    failures: dict[str, str] = Field(description="By the test, module or workflow that fails")


def is_versioned(path: str) -> bool:
    """Whether a file belongs to a version. Anything else that a builder writes is scratch."""
    return not _is_apart(path) and (path == PROMPT_FILE or path.endswith(CODE_SUFFIXES) or _is_built(path))


def contents_of(files: Files) -> Contents:
    entries = files.walk(skip=lambda entry: _is_apart(entry.path))
    return {entry.path: files.read(entry.path) for entry in entries if is_versioned(entry.path)}


def plain(contents: Contents) -> Contents:
    """A version's files without its tools and workflows."""
    return {path: content for path, content in contents.items() if not _is_built(path)}


async def store(home: Home, contents: Contents) -> dict[str, str]:
    snapshot = await asyncio.to_thread(Snapshot, contents)
    await home.database.write(lambda connection: snapshot.store(connection, home.database))
    return snapshot.manifest


async def load(home: Home, manifest: dict[str, str]) -> Contents:
    return (await Snapshot.load(home.database, manifest)).contents


class VersionLayers:
    """The layers of one run. They are made from the archive, so losing them loses nothing."""

    def __init__(self, home: Home, run: Run) -> None:
        self._home = home
        self._workspace = run.workspace
        self._name = f"{run.id} bench"
        self._laid: list[Layer] = []

    async def __aenter__(self) -> "VersionLayers":
        self._base = await lay_base_layer(self._home, self._workspace, self._name)
        self._laid.append(self._base)
        # So that the check is not merely forbidden to a builder, but absent.
        if self._base.stat(EVALS):
            self._base.remove(EVALS)
        self.found = await asyncio.to_thread(contents_of, self._base)
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._home.runner.leaving:  # or its trials go on elsewhere
            for layer in self._laid:
                layer.discard()

    async def archive(self, number: int, contents: Contents) -> Version:
        """Store a version, and replay its tests on what a release of it would hold, less the evals."""
        home, edits = self._home, edits_between(self.found, contents)
        files = await changed_files(home, self._workspace, edits, takes_specs=False)
        files = {path: content for path, content in files.items() if not path.startswith(f"{EVALS}/")}
        settings = home.workspaces.settings(self._workspace)
        report = (await examine(home, self._workspace, files, settings)).report
        return Version(
            round=number,
            files=await store(home, contents),
            tools=[tool.name for tool in report.tools],
            tested=[tool.name for tool in report.tools if tool.tested],
            failures={test.name: describe_failure(test) for test in report.tests if not test.ok},
        )

    async def lay(self, version: Version) -> tuple[str, str]:
        """The names of the layers under which a run sees this version."""
        name = f"{self._name} {version.round}"
        await self._fill(name, self._base, version)
        return self._name, name

    async def change(self, old: Version, new: Version) -> Layer:
        """A layer that holds `new`, over one that holds `old`."""
        below = await self._fill(f"{self._name} old", self._base, old)
        return await self._fill(f"{self._name} new", below, new)

    async def _fill(self, name: str, base: Files, version: Version) -> Layer:
        layer = self._home.workspaces.layer(self._workspace, name, base)
        self._laid.append(layer)
        contents = await load(self._home, version.files)
        await asyncio.to_thread(lambda: write_edits(layer, edits_between(contents_of(layer), contents)))
        return layer


def _is_apart(path: str) -> bool:
    return is_left_out(path) or path.partition("/")[0] in _OPERATORS


def _is_built(path: str) -> bool:
    return path in (TOOLS_FILE, TESTS_FILE) or path.startswith(_FOR_TOOLS) or bool(workflow_name(path))
