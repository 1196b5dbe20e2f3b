"""Entering a draft's tested tools in the library, once each tool's copy has passed its tests too."""

import asyncio
import time
from dataclasses import replace

from tinsmith.digests import digest_of
from tinsmith.errors import NotFound, TinsmithError
from tinsmith.files import history
from tinsmith.files.snapshot import Snapshot
from tinsmith.library.catalog import LibraryTool, Provenance
from tinsmith.library.extract import Extractor
from tinsmith.library.registry import TestedDraft, publish
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.recordings import Recording, parse_recording, recording_path
from tinsmith.testing.report import TestReport
from tinsmith.testing.runner import list_tests
from tinsmith.testing.suite import Suite
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.history import notice_edits
from tinsmith.workspace.release import Tool

_TASK_CHARS = 2000
_COPY_FAILS = (
    "Cut out of the rest of the code, it fails the test {test!r}: {error} Set up what it needs in the "
    "declaration of that thing, and import modules by fixed, relative paths."
)


async def register(context: Context, report: TestReport) -> None:
    """Put the draft's tested tools in the library, and take its others out. In a layer, it does nothing.

    `report` must be of all the draft's tests.
    """
    workspace = context.workspace
    if workspace.layers or workspace.release:
        return
    provenance = await _provenance(context)
    # A person may have left a secret's value in the code.
    scrub = context.home.gate.scrubber(context.scope()).scrub_data
    sources = {
        path: scrub(text) for path, text in report.sources.items() if not path.startswith("recordings/")
    }
    tools = {name: Tool.model_validate(scrub(t.model_dump())) for name, t in report.contracts.items()}
    entries = await asyncio.to_thread(_entries, report, tools, Extractor(sources), provenance)
    digests = {path: digest_of(text.encode()) for path, text in report.sources.items()}
    draft = TestedDraft(tools=[each.name for each in report.tools if each.tested], digests=digests)
    failures = await _test_copies(context, report, entries) if entries else {}
    for evidence in report.tools:
        evidence.not_in_library = failures.get(evidence.name)
    sound = [entry for entry in entries if entry.tool.name not in failures]
    await publish(context.home.database, workspace.id, draft, sound)


async def _test_copies(context: Context, report: TestReport, entries: list[LibraryTool]) -> dict[str, str]:
    """Replay each tool's tests with its copy in its place, and say why those that fail do."""
    failures = {}
    with Suite(context, report.contracts, dict(report.sources)).in_new_processes() as suite:
        indexes = await list_tests(suite)
        for entry in entries:
            for test in entry.tests:
                if error := await _replay(replace(suite, copy=entry), test, indexes.get(test)):
                    failures[entry.tool.name] = _COPY_FAILS.format(test=test, error=error.message[:500])
                    break
    return failures


async def _replay(suite: Suite, test: str, index: int | None) -> TinsmithError | None:
    if index is None:
        return NotFound("unknown_test", "That test is no longer listed.")
    path = recording_path(test)
    text = suite.sources.get(path)
    recording = parse_recording(path, text) if text else Recording.blank(test, time.time(), {})
    return (await TestExecution(suite, index, recording).run()).error


def _entries(
    report: TestReport, tools: dict[str, Tool], extractor: Extractor, provenance: Provenance
) -> list[LibraryTool]:
    entries = []
    for evidence in report.tools:
        # A name such as "a b" can be exported, but makes neither a path nor an import.
        if evidence.tested and evidence.name.replace("$", "_").isidentifier():
            code = extractor.extract(evidence.name)
            entry = LibraryTool(
                tool=tools[evidence.name].model_copy(update={"tested": True}),
                version=1,
                digest=Snapshot({path: text.encode() for path, text in code.items()}).digest,
                tests=evidence.tests,
                provenance=provenance,
                code=code,
            )
            entries.append(entry)
    return entries


async def _provenance(context: Context) -> Provenance:
    """Where the tools came from: the run that last changed tools.js, or else the one that tested it."""
    home, workspace_id, run = context.home, context.workspace.id, context.run
    await notice_edits(home, workspace_id)
    last = await history.changes(home.database, workspace_id, path=TOOLS_FILE, limit=1)
    try:
        run = await home.run_store.get(last[0].run if last and last[0].run else run.id)
    except NotFound:
        return Provenance(workspace=workspace_id)
    replies = await home.run_store.events(run.id, types=("model_call",))
    said = await home.run_store.events(run.id, types=("message",))
    task = said[0].model_dump()["text"] if said else None
    return Provenance(
        workspace=workspace_id,
        run=run.id,
        task=task and task[:_TASK_CHARS],
        model=replies[-1].model_dump()["reply"]["model"] if replies else None,
    )
