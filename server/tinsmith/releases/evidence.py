"""Working out a release's evidence from its files alone: at freeze, and again wherever it is verified."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from tinsmith.egress.api_moves import api_move
from tinsmith.egress.exchange import Exchange
from tinsmith.egress.moves import Move, Moves
from tinsmith.egress.outgoing import Outgoing, prepare
from tinsmith.egress.policy import Policy, Write, operation_for
from tinsmith.egress.rules import spell_rule
from tinsmith.egress.scrub import placeholder
from tinsmith.errors import Conflict, Invalid, TinsmithError
from tinsmith.files.paths import matches
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.releases.environment import as_built
from tinsmith.releases.needs import state_needs, variables_named
from tinsmith.runs.shapes import Problem
from tinsmith.testing import Recording, TestReport, TestResult, Use, run_tests, sound_recordings
from tinsmith.tools.context import Context, inspection, scope_of
from tinsmith.tools.file_checks import WORKFLOWS, check_file
from tinsmith.workspace.catalog import Catalog, Match
from tinsmith.workspace.release import Evidence, ReleasedTool, UsedOperation
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace

_FAILURES_NAMED = 3


@dataclass(frozen=True)
class Examination:
    """What replaying the tests on a set of files showed."""

    snapshot: Snapshot
    evidence: Evidence
    report: TestReport

    @property
    def failures(self) -> list[str]:
        return [describe_failure(test) for test in self.report.tests if not test.ok]


class Classifier:
    """Works out which operation a recorded request is, and whether it writes. It trusts no stored label."""

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog = catalog
        self._policy = Policy(settings, None)

    def __call__(self, exchange: Exchange, *, as_declared: bool = False) -> UsedOperation:
        """Classify a request.

        One from a recording of version 1 is judged `as_declared`, as its bundle was.
        """
        # A replay finds an exchange by its key, so that is what the code asked for.
        method, url, *_ = *exchange.key.split(" "), ""
        media_type = "application/json" if exchange.request_body[:1] in b"{[" else "application/graphql"
        request = prepare(method, url, [("content-type", media_type)], exchange.request_body)
        if as_declared:
            match, write = self._catalog.match(method, url), self._policy.as_declared_write(request)
        else:
            match = operation_for(self._catalog, method, url, request.body, media_type)
            match = match or self._at_another_server(exchange, request)
            write = self._policy.as_write(request, match)
        named = write or Write(method, match.names if match else frozenset())
        return UsedOperation(
            rule=spell_rule(
                named.method, request.target, match.url_template if match else None, named.fields
            ),
            method=method,
            host=request.target.listing,
            path=match.operation.path if match else request.target.path,
            spec=match and match.spec.name,
            operation=match and match.operation.id,
            write=write is not None,
            rehearsed=exchange.rehearsed,
            query=bool(match and match.invoked and match.invoked.writes == frozenset()),
        )

    def _at_another_server(self, exchange: Exchange, request: Outgoing) -> Match | None:
        """The operation of a request that was recorded under another base_url than today's."""
        if not (move := api_move(self._catalog, exchange)):
            return None
        url = Moves([move]).url(request.target.url)
        match = operation_for(self._catalog, request.method, url, request.body, request.media_type)
        if not match:
            return None
        path = Move(move.new, move.old).path(urlsplit(match.url_template).path)
        return replace(match, url_template=move.old.origin + path)


async def examine(
    home: Home, workspace_id: str, files: Snapshot | Mapping[str, bytes], settings: Settings
) -> Examination:
    """Replay the tests on these files. It sends nothing and stores nothing."""
    snapshot = files if isinstance(files, Snapshot) else await asyncio.to_thread(Snapshot, files)
    recordings = await asyncio.to_thread(sound_recordings, snapshot)
    settings = await as_built(home, Workspace(workspace_id, snapshot, settings), recordings.values())
    context = replay_context(home, Workspace(workspace_id, snapshot, settings), recordings.values())
    report, catalog = await asyncio.gather(run_tests(context, mode="replay"), context.catalog())
    seen, responses = _classified(Classifier(catalog, settings), recordings.values())
    tools = []
    for found in report.tools:
        operations = _operations(each for use in found.requests for each in seen[_label(use)])
        writes = sorted({each.rule for each in operations if each.write})
        proof = found.model_dump(include={"tested", "reason", "tests"})
        tools.append(
            ReleasedTool(**dict(report.contracts[found.name]) | proof, operations=operations, writes=writes)
        )
    workflows = await _gated_workflows(context, report)
    evidence = Evidence(
        digest=snapshot.digest,
        files=snapshot.manifest,
        tools=tools,
        tests=[test.name for test in report.tests if test.ok],
        workflows=list(workflows),
        ungated=[name for name, gated in workflows.items() if not gated],
        responses=dict(sorted(responses.items())),
        needs=state_needs(home, settings, snapshot, tools),
    )
    return Examination(snapshot, evidence, report)


def require_passing(report: TestReport, consequence: str) -> None:
    failed = [test for test in report.tests if not test.ok]
    if failed:
        rest = f"; and {len(failed) - _FAILURES_NAMED} more" * (len(failed) > _FAILURES_NAMED)
        named = "; ".join(map(describe_failure, failed[:_FAILURES_NAMED]))
        hint = next((test.error.hint for test in failed if test.error and test.error.hint), None)
        raise Conflict(
            "bad_workflow" if failed[0].error and failed[0].error.code == "bad_workflow" else "tests_failed",
            f"{consequence}. Failing: {named}{rest}",
            hint or "`tinsmith test` shows them all.",
            tests=[test.model_dump(mode="json", include={"name", "error"}) for test in failed],
        )


def describe_failure(test: TestResult) -> str:
    error = (test.error or Problem(code="failed", message="")).model_dump()
    place = f" ({error['file']}:{error['line']})" if error.get("file") and error.get("line") else ""
    return f"{test.name}{place}: {' '.join(error['message'].split())[:400]}"


def replay_context(home: Home, workspace: Workspace, recordings: Iterable[Recording]) -> Context:
    """A context for replaying tests.

    It has the variables that they were recorded with, which a reviewer lacks.
    """
    assert isinstance(workspace.files, Snapshot)
    env = {name: placeholder(name) for name in variables_named(workspace.files)}
    env |= home.gate.env(scope_of(workspace))
    for recording in recordings:
        env |= recording.env
    shown = dict.fromkeys(env, "plain")
    settings = workspace.settings.model_copy(update={"secrets": shown, "tools": {}})
    return replace(inspection(home, replace(workspace, settings=settings), ADMIN.name), values=env)


async def _gated_workflows(context: Context, report: TestReport) -> dict[str, bool]:
    """Whether each workflow has a gate, by name. A broken one is added to the report as a failed test."""
    gated: dict[str, bool] = {}
    for entry in context.workspace.files.walk("workflows"):
        try:
            if matches(entry.path, WORKFLOWS) and (facts := await check_file(context, entry.path)):
                gated.setdefault(facts["workflow"], facts["gated"])
        except Invalid as error:
            report.tests.append(TestResult(name=entry.path, ok=False, error=Problem.of(error)))
    return dict(sorted(gated.items()))


def _classified(
    classify: Classifier, recordings: Iterable[Recording]
) -> tuple[Mapping[object, list[UsedOperation]], Counter[str]]:
    seen: dict[object, list[UsedOperation]] = defaultdict(list)
    responses: Counter[str] = Counter()
    for recording in recordings:
        for exchange in recording.exchanges:
            with suppress(TinsmithError):  # no code could have asked for it
                use = classify(exchange, as_declared=recording.version == 1)
                seen[_label(exchange)].append(use)
                responses.update([] if exchange.rehearsed or exchange.failure else [use.host])
    return seen, responses


def _label(request: Use | Exchange) -> object:
    return request.method, request.url, request.rule, request.rehearsed


def _operations(uses: Iterable[UsedOperation]) -> list[UsedOperation]:
    """One use for each rule, reads first. A write counts as rehearsed only if it was never real."""
    kinds = {(use.write, use.rule): use for use in sorted(uses, key=lambda use: not use.rehearsed)}
    return [kinds[kind] for kind in sorted(kinds)]
