"""The driver of `improve`: run, measure, discover and build, until the numbers stop moving."""

import asyncio

from tinsmith.errors import Invalid
from tinsmith.evals.summary import compare
from tinsmith.evals.trials import Trials
from tinsmith.home import Home
from tinsmith.improve.budget import OutOfBudget
from tinsmith.improve.builder import Built, attempt_on_check, brief
from tinsmith.improve.changes import changes_between
from tinsmith.improve.child_runs import ChildRuns
from tinsmith.improve.conclusion import conclude
from tinsmith.improve.gap import evidence_in, gap_in
from tinsmith.improve.history import History
from tinsmith.improve.measuring import score_of
from tinsmith.improve.proposals import Contents
from tinsmith.improve.ranking import passed, rank
from tinsmith.improve.shapes import (
    Conclusion,
    ImproveInput,
    Round,
    RoundEnded,
    Rule,
    StepBegan,
    Stop,
    WorkStopped,
)
from tinsmith.improve.versions import Version, VersionLayers, load, plain
from tinsmith.runs.log import RunLog

_FAILURES_NAMED = 3


async def drive(home: Home, log: RunLog, given: ImproveInput) -> Conclusion:
    plan, history = given.plan, History(log)
    async with (
        VersionLayers(home, log.run) as version_layers,
        Trials(home, log, at_once=plan.at_once, critic=plan.critic) as trials,
    ):
        children = ChildRuns(home, log, given, trials, version_layers)
        await children.vet()
        await _baselines(children, history)
        [stopped] = log.of(WorkStopped) or [
            log.record(WorkStopped(stop=await _try_rounds(children, history)))
        ]
        return await conclude(children, history, stopped.stop)


async def _baselines(children: ChildRuns, history: History) -> None:
    """Measure the starting points: the plain agent, and then the workspace if it has tools or workflows."""
    if not history.versions:
        found = children.version_layers.found
        starts = [found] if plain(found) == found else [plain(found), found]
        for version in [await children.version_layers.archive(*each) for each in enumerate(starts)]:
            children.log.record(version.model_copy(update={"baseline": True}))
    for version in list(history.versions.values())[len(history.rounds) :]:
        if version.baseline:
            what = "The workspace as it was found" if version.round else "The plain agent"
            round_ = Round(
                number=version.round, outcome="baseline", reason="", base=0 if version.round else None
            )
            await _measure(children, history, round_)
            assert round_.score
            round_.reason = f"{what} passes {passed(round_.score.summary)}."
            await _end(children, round_)


async def _try_rounds(children: ChildRuns, history: History) -> Stop:
    while not history.at_plateau:
        if sum(each.outcome != "baseline" for each in history.rounds) >= children.plan.rounds:
            return "rounds"
        children.budget.reserve([each.score for each in history.finalists if each.score])
        try:
            await _end(children, await _round(children, history))
        except OutOfBudget:
            return "budget"
    return "plateau"


async def _round(children: ChildRuns, history: History) -> Round:
    base, number = history.best, len(history.rounds)
    assert base.score
    children.log.record(StepBegan(round=number, step="build"))
    old = history.versions[base.number]
    # The sample is an input on which the current version fails, if there is one.
    sample = min(history.trials(base), key=lambda result: result.success is not False)
    briefing = brief(base.score, history.rounds, children.plan.workflow or "", history.idle)
    builder = await children.build(number, old, sample.seed, briefing)
    before = await load(children.home, old.files)
    after = await _as_built(children.home, before, builder)
    new = history.versions.get(number) or children.log.record(
        old.model_copy(update={"round": number, "baseline": False})
        if after == before
        else await children.version_layers.archive(number, after)
    )
    changes = await asyncio.to_thread(changes_between, before, after, old.tools, new.tools)
    round_ = Round(
        number=number, outcome="refused", reason="", base=base.number, builder=builder.run.id, changes=changes
    )
    if refusal := _vet(round_, builder, base, old, new):
        round_.rule, round_.reason = refusal
    elif round_.gap is None:
        round_.outcome, round_.reason = "no_gap", "The builder found no gap, so nothing was built."
    else:
        await _measure(children, history, round_)
        assert round_.score and round_.comparison
        round_.outcome, round_.reason = rank(round_.score.summary, base.score.summary, round_.comparison)
    return round_


def _vet(round_: Round, builder: RunLog, base: Round, old: Version, new: Version) -> tuple[Rule, str] | None:
    """The rule that the builder broke, and how. Its gap and evidence go into the round once they are read."""
    run = builder.run
    assert base.score
    if attempt := attempt_on_check(builder):
        return "check", f"{attempt} Nothing under evals/ may be read or changed."
    if run.status != "succeeded":
        return "unfinished", f"The builder did not finish. {run.error.message if run.error else ''}"
    try:
        round_.gap = gap_in(run.output)
        if round_.gap is None:
            return None
        round_.evidence = evidence_in(run.output, base.score.measurements)
    except Invalid as error:
        return "gap", error.with_hint
    if broken := [failure for name, failure in new.failures.items() if name not in old.failures]:
        return (
            "broken",
            f"It fails when replayed with no data/ and no network: {'; '.join(broken[:_FAILURES_NAMED])}",
        )
    if lapsed := [tool for tool in old.tested if tool in new.tools and tool not in new.tested]:
        return "broken", f"It took away the tests that vouched for {', '.join(lapsed)}."
    if not round_.changes:
        return "one_change", "It changed no tool, state or prompt."
    if len(round_.changes) > 1:
        listed = ", ".join(round_.changes)
        return "one_change", f"It made {len(round_.changes)} changes, and a round takes one: {listed}."
    return None


async def _as_built(home: Home, base: Contents, builder: RunLog) -> Contents:
    for built in builder.of(Built)[-1:]:
        kept = {path: content for path, content in base.items() if path not in built.removed}
        return kept | await load(home, built.written)
    return base


async def _measure(children: ChildRuns, history: History, round_: Round) -> None:
    children.log.record(StepBegan(round=round_.number, step="run"))
    version = history.versions[round_.number]
    results = await children.run(version, children.plan.seeds)
    round_.score = await score_of(children.home, results, children.workflow_of(version))
    if round_.base is not None:
        round_.comparison = compare(results, history.trials(history.rounds[round_.base]))


async def _end(children: ChildRuns, round_: Round) -> None:
    round_.spent = children.budget.spent
    children.log.record(RoundEnded(round=round_))
    await children.log.commit()
