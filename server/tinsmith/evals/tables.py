"""A report in words and tables, as the terminal and the page both show it."""

from collections.abc import Callable
from dataclasses import dataclass

from tinsmith.evals.report import EvalReport, Row
from tinsmith.evals.shapes import APART, Cause, PathQuestion, TrialResult
from tinsmith.evals.stats import Distribution, PairedDifference
from tinsmith.evals.summary import TrialSummary
from tinsmith.wording import dollars

Format = Callable[[float], str]
CAUSES: dict[Cause, str] = {
    "wrong_tool": "Wrong tool",
    "wrong_arguments": "Wrong arguments",
    "misread_result": "Misread result",
    "looped": "Looped",
    "gave_up": "Gave up",
    "unverified_answer": "Unverified answer",
    "hit_budget": "Hit the budget",
    "throttled": "Throttled",
    "infrastructure": "Infrastructure",
}
QUESTIONS: dict[PathQuestion, str] = {
    "right_tools": "Right tools",
    "sensible_order": "Sensible order",
    "no_repeats": "No repeats",
    "stopped_in_time": "Stopped in time",
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]


def percent(value: float) -> str:
    """A share as a percentage. It is never rounded to 100% or to 0%."""
    rounded = f"{value:.0%}"
    return f"{value:.2%}" if rounded in ("0%", "100%") and 0 < value < 1 else rounded


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 1 if abs(value) >= 1 else 2):g}"


def rate(summary: TrialSummary) -> str:
    if summary.success_rate is None or summary.interval is None:
        return "unchecked" if summary.unchecked else "not scored"
    return f"{percent(summary.success_rate)} ({' to '.join(map(percent, summary.interval))})"


def why(trial: TrialResult) -> str:
    return " ".join(trial.reasons) or trial.evidence or ""


def tables_of(report: EvalReport) -> list[Table]:
    tables = (_results(report), _comparisons(report), _failures(report), _paths(report))
    return [table for table in tables if table.rows]


def _results(report: EvalReport) -> Table:
    def cells(row: Row) -> list[str]:
        cost = _spread(row.cost, dollars) or ("unknown" if row.steps else "")
        spreads = _spread(row.steps, number), _spread(row.tokens, number), cost
        return [row.eval or "all", row.arm, f"{row.passed}/{row.scored}", rate(row), *spreads]

    rows = report.evals + (report.arms if len(report.evals) > len(report.arms) else [])
    return Table(
        "Success, with its 95% interval. Steps, tokens and cost: the median (and the 90th percentile)",
        ["Eval", "Arm", "Passed", "Success", "Steps", "Tokens", "Cost"],
        [cells(row) for row in rows],
    )


def _comparisons(report: EvalReport) -> Table:
    rows = []
    for each in report.comparisons:
        measures: tuple[tuple[str, PairedDifference | None, Format], ...] = (
            ("Success, in points", each.success_rate, lambda value: number(value * 100)),
            ("Steps", each.steps, number),
            ("Tokens", each.tokens, number),
            ("Cost", each.cost, dollars),
        )
        for name, difference, show in measures:
            if difference:
                ends = " to ".join(_signed(end, show) for end in difference.interval or ()) or "too few pairs"
                reading = "clear" if difference.clear else "within the noise"
                versus = f"{each.arm} less {each.baseline}"
                rows.append(
                    [versus, name, _signed(difference.mean, show), ends, str(difference.pairs), reading]
                )
    headings = ["Comparison", "Measure", "Mean", "95% interval", "Pairs", "Reading"]
    return Table("Paired differences, on the same seeds", headings, rows)


def _failures(report: EvalReport) -> Table:
    rows = [
        [f"{label} (not scored)" if cause in APART else label, *(str(count) for count in counts)]
        for cause, label in CAUSES.items()
        if any(counts := [arm.failures.get(cause, 0) for arm in report.arms])
    ]
    return Table("Failures by cause", ["Cause", *(arm.arm for arm in report.arms)], rows)


def _paths(report: EvalReport) -> Table:
    arms = [arm for arm in report.arms if arm.path]
    rows = [[label, *(percent(arm.path[key]) for arm in arms)] for key, label in QUESTIONS.items() if arms]
    if any(arm.opinion for arm in arms):
        scores = (f"{arm.opinion:.1f} of 5" if arm.opinion else "" for arm in arms)
        rows.append(["Critic's score (opinion)", *scores])
    return Table("Paths, from the traces", ["Question", *(arm.arm for arm in arms)], rows)


def _spread(values: Distribution | None, show: Format) -> str:
    return f"{show(values.median)} ({show(values.p90)})" if values else ""


def _signed(value: float, show: Format) -> str:
    return f"{'-' if value < 0 else '+'}{show(abs(value))}"
