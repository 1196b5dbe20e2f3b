"""The end of the work: the best version meets inputs that it never saw, and is proposed if it holds up."""

from tinsmith.evals.summary import Comparison, compare, summarise
from tinsmith.evals.tables import number
from tinsmith.improve.budget import OutOfBudget
from tinsmith.improve.child_runs import ChildRuns
from tinsmith.improve.history import History
from tinsmith.improve.proposals import propose
from tinsmith.improve.ranking import is_memorised, passed
from tinsmith.improve.shapes import PATIENCE, Conclusion, HeldOut, Round, StepBegan, Stop
from tinsmith.runs.shapes import Note

_STOPS: dict[Stop, str] = {
    "plateau": f"{PATIENCE} rounds brought no gain, so the ceiling is",
    "rounds": "The last round has been tried. The best so far is",
    "budget": "The budget is spent. The best so far is",
}
_UNBEATABLE = "Nothing is left to gain, so the ceiling is"


async def conclude(children: ChildRuns, history: History, stop: Stop) -> Conclusion:
    run, zero, best = children.log.run, history.rounds[0], history.best
    held_out, against_start = await _hold_out(children, history) or (None, None)
    await children.budget.recount()
    why = _UNBEATABLE if best.unbeatable else _STOPS[stop]
    sentences = [f"{why} round {best.number}: {_figures(best)}."]
    if best is not zero:
        sentences.append(f"Round zero: {_figures(zero)}.")
    comparison = compare(history.trials(best), history.trials(zero))
    if (success := comparison.success_rate) and success.clear and success.mean < 0:
        sentences.append("So the plain agent does better than this workspace's tools and workflow.")
    if held_out:
        versus = f", and round zero {passed(held_out.zero)}" if best is not zero else ""
        sentences.append(f"On inputs that it never saw, it passes {passed(held_out.best)}{versus}.")
        sentences += ["That is clearly worse: it has memorised its inputs."] * held_out.memorised
    gained = best is not history.start
    if gained and held_out and against_start:
        run.verdict = "approved" if _holds_up(held_out, against_start) else "rejected"
    if not gained or run.verdict == "rejected":
        sentences.append(
            f"{'Its gain does not hold there' if gained else 'Nothing was gained'}, so nothing is proposed."
        )
    conclusion = Conclusion(
        stop=stop,
        summary=" ".join(sentences),
        comparison=comparison,
        held_out=held_out,
        spent=children.budget.spent,
    )
    if gained and run.verdict != "rejected":
        conclusion.proposal = await _propose(children, history, conclusion)
    return conclusion


async def _hold_out(children: ChildRuns, history: History) -> tuple[HeldOut, Comparison] | None:
    """Try the finalists on the held-out seeds. Also compares the best with the workspace as it was found."""
    if "generate.js" not in children.eval.scripts:
        _untried(children, history, f"{children.eval.name} has no generate.js")
        return None
    children.log.record(StepBegan(round=None, step="held_out"))
    children.budget.reserve([])
    try:
        results = {
            each.number: await children.run(history.versions[each.number], children.plan.held_out)
            for each in history.finalists
        }
    except OutOfBudget:
        _untried(children, history, "The budget ran out")
        return None
    best, seen = results[history.best.number], summarise(history.trials(history.best))
    held_out = HeldOut(
        zero=summarise(results[0]),
        start=summarise(results[history.start.number]),
        best=summarise(best),
        comparison=compare(best, results[0]),
        memorised=history.best.number > 0 and is_memorised(seen, summarise(best)),
    )
    return held_out, compare(best, results[history.start.number])


def _untried(children: ChildRuns, history: History, why: str) -> None:
    if history.best is not history.start:
        message = f"{why}, so the best version met no new inputs. Read its diff: it may have memorised them."
        children.log.note(Note(code="not_held_out", message=message))


def _holds_up(held_out: HeldOut, against_start: Comparison) -> bool:
    success = against_start.success_rate
    if success and success.clear:
        return success.mean > 0
    return held_out.best.passed > 0 and not held_out.memorised


def _figures(round_: Round) -> str:
    assert round_.score
    summary = round_.score.summary
    return f"{passed(summary)} pass, at {number(summary.tokens.mean if summary.tokens else 0)} tokens a trial"


async def _propose(children: ChildRuns, history: History, conclusion: Conclusion) -> str | None:
    versions, run = history.versions, children.log.run
    gains = [
        f"- Round {each.number}, {each.changes[0]}: {each.reason} The gap: {each.gap}"
        for each in history.rounds
        if each.outcome == "gain"
    ]
    doubts = [note.message for note in run.notes if note.code == "not_held_out"]
    proposal = await propose(
        children.home,
        run,
        await children.version_layers.change(versions[history.start.number], versions[history.best.number]),
        source="improve",
        reason="\n".join([conclusion.summary, *doubts, *gains]),
        details={"eval": children.eval.name, **conclusion.model_dump(mode="json", exclude={"proposal"})},
    )
    return proposal.id if proposal else None
