"""The report of `improve` in words and a table, as the terminal and the page both show it."""

from tinsmith.evals.summary import TrialSummary
from tinsmith.evals.tables import Table, number
from tinsmith.improve.shapes import Improvement, Round, Spent
from tinsmith.wording import dollars


def headline(round_: Round) -> str:
    return f"Round {round_.number}: {_outcome(round_)}. {round_.reason}"


def spending(spent: Spent) -> str:
    cost = "an unknown cost" if spent.unpriced else dollars(spent.cost)
    return f"Spent: {spent.tokens:,} tokens, and {cost}."


def table_of(report: Improvement) -> Table:
    rows = [
        [
            str(each.number),
            ", ".join(each.changes),
            *_figures(each.score.summary if each.score else None),
            _outcome(each),
        ]
        for each in report.rounds
    ]
    rows += [
        [f"{n}, held out", "", *_figures(summary), "on new inputs"]
        for n, summary in _held_out(report).items()
    ]
    headings = ["Round", "Change", "Passed", "Tokens", "Cost", "Critic", "Outcome"]
    critic = headings.index("Critic")
    if not any(row[critic] for row in rows):
        for row in (headings, *rows):
            del row[critic]
    return Table("Rounds. Tokens and cost are the mean of a trial", headings, rows)


def as_html(report: Improvement) -> str:
    import jinja2

    from tinsmith.evals.export import environment

    # The series are: kept, not kept, and held out.
    scores = [
        (f"Round {each.number}", int(not each.kept), each.score.summary)
        for each in report.rounds
        if each.score
    ]
    scores += [(f"Round {n}, held out", 2, summary) for n, summary in _held_out(report).items()]
    loaders = [jinja2.PackageLoader(package) for package in ("tinsmith.improve", "tinsmith.evals")]
    page = environment().overlay(loader=jinja2.ChoiceLoader(loaders)).get_template("rounds.html")
    return page.render(
        report=report,
        table=table_of(report),
        rates=[(label, series, (it.success_rate, it.interval)) for label, series, it in scores if it.scored],
        tokens=[(label, series, it.tokens) for label, series, it in scores if it.tokens],
        headline=headline,
        spending=spending,
    )


def _held_out(report: Improvement) -> dict[int, TrialSummary]:
    held_out = report.conclusion and report.conclusion.held_out
    return {0: held_out.zero, report.best or 0: held_out.best} if held_out else {}


def _outcome(round_: Round) -> str:
    outcome = round_.outcome.replace("_", " ")
    return f"{outcome}, rolled back" if round_.score and not round_.kept else outcome


def _figures(summary: TrialSummary | None) -> list[str]:
    if not (summary and summary.tokens):
        return [""] * 4
    return [
        f"{summary.passed}/{summary.scored}",
        number(summary.tokens.mean),
        dollars(summary.cost.mean) if summary.cost else "unknown",
        f"{summary.opinion:.1f}" if summary.opinion else "",
    ]
