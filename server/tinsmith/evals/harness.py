"""The driver of an eval: check the checks, try every arm on every seed, and report."""

from collections.abc import Sequence
from typing import Any

from tinsmith.evals.ablation import ablate
from tinsmith.evals.crashes import crashing_checks
from tinsmith.evals.definition import Eval, load_evals
from tinsmith.evals.report import EvalInput, EvalReport, Planned, as_output, report_of
from tinsmith.evals.shapes import TrialEnded, TrialResult
from tinsmith.evals.summary import compare
from tinsmith.evals.trials import SEEDS_VETTED, Trials, together
from tinsmith.home import Home
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note


async def drive(home: Home, log: RunLog, given: EvalInput) -> dict[str, Any]:
    run, plan = log.run, given.plan
    evals = load_evals(home, run.workspace, plan.names or ())
    log.note(*filter(None, map(_weakness, evals)))
    async with Trials(home, log, at_once=plan.at_once, critic=plan.critic) as trials:
        seeds = plan.seeds or range(plan.seed, plan.seed + SEEDS_VETTED)
        flaws = await together(trials.vet(eval_, seeds) for eval_ in evals)
        vetted = {eval_.name: flaw for eval_, flaw in zip(evals, flaws, strict=True)}
        sound = [eval_ for eval_ in evals if not vetted[eval_.name]]
        if plan.ablation:
            report = await ablate(home, log, plan, sound, vetted)
        else:
            report = await _measure(home, log, trials, given, sound, vetted)
    if report.broken or (report.failures and not report.passed and not report.unchecked):
        run.verdict = "rejected"  # it has run to its end, and is no success
    return as_output(report)


async def _measure(
    home: Home,
    log: RunLog,
    trials: Trials,
    given: EvalInput,
    evals: Sequence[Eval],
    vetted: dict[str, str | None],
) -> EvalReport:
    plan, arms = given.plan, given.arms
    log.record(Planned(trials=len(evals) * plan.trials * len(arms), ended=len(log.of(TrialEnded))))

    # Arms take each seed together, so that a provider's bad minute falls on both.
    async def try_seed(eval_: Eval, seed: int) -> list[TrialResult]:
        results = await together(trials.one(eval_, seed, arm) for arm in arms)
        trials.discard_inputs(eval_, seed)
        return results

    by_seed = await together(try_seed(eval_, seed) for eval_ in evals for seed in plan.seeds)
    vetted |= await crashing_checks(home, log, evals, [result for results in by_seed for result in results])
    by_seed = [results for results in by_seed if not vetted[results[0].eval]]
    report = report_of(log.run, vetted, [result for results in by_seed for result in results])
    if len(arms) == 2 and by_seed:
        report.comparisons = [compare(*zip(*by_seed, strict=True))]
    return report


def _weakness(eval_: Eval) -> Note | None:
    if "check.js" not in eval_.scripts:
        return Note(code="no_check", message=f"{eval_.name} has no check.js, so its trials are unchecked.")
    if "solution.js" not in eval_.scripts:
        message = f"{eval_.name} has no solution.js, so nothing shows that its check can be passed."
        return Note(code="no_solution", message=message)
    return None
