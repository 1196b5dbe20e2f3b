"""`tinsmith improve`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tinsmith.cli.client import Client, connect, route
from tinsmith.cli.long_runs import following, save_report
from tinsmith.cli.output import Json, say, show_json, show_notes, show_table
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.wording import local_time

app = typer.Typer()
_STEPS = {"build": "Round {round}: building", "run": "Round {round}: running", "held_out": "Held-out inputs"}


@app.command()
def improve(
    workspace: Annotated[str | None, Argument(metavar="ID")] = None,
    eval_name: Annotated[str | None, Argument(metavar="EVAL")] = None,
    trials: Annotated[int | None, Option("--trials", "-n", help="Seeds for each version: 10.")] = None,
    seed: Annotated[int | None, Option(help="The first seed: 1.")] = None,
    rounds: Annotated[int | None, Option(help="The most changes to try: 12.")] = None,
    cost: Annotated[float | None, Option(help="The total budget, in US dollars: 20.")] = None,
    tokens: Annotated[int | None, Option(help="The total budget, in tokens: 20 million.")] = None,
    at_once: Annotated[int | None, Option(help="How many trials run together: 4.")] = None,
    model: Annotated[str | None, Option(help="The builder's, instead of the workspace's.")] = None,
    worker_model: Annotated[str | None, Option(metavar="MODEL", help="It may be a cheaper one.")] = None,
    critic: Annotated[bool, Option(help="Ask for an opinion where there is a rubric.md.")] = True,
    critic_model: Annotated[str | None, Option(metavar="MODEL")] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="If it is not named as the eval is.")] = None,
    resume: Annotated[str | None, Option(metavar="RUN", help="Take up work that was cut short.")] = None,
    show: Annotated[str | None, Option(metavar="RUN", help="Report earlier work again.")] = None,
    number: Annotated[int | None, Option("--round", help="With --show: one round, and its diff.")] = None,
    html: Annotated[Path | None, Option(dir_okay=False, help="Write the report as one page.")] = None,
    past: Annotated[bool, Option("--list", help="List earlier work.")] = False,
    as_json: Json = False,
) -> None:
    """Build tools and a workflow, one change a round, until an eval's numbers stop moving."""
    if not (eval_name or resume or show or past):
        raise Invalid("bad_request", "Name a workspace and an eval.", "tinsmith improve data-quality audit")
    if number is not None and not show:
        raise Invalid("bad_request", "--round goes with --show RUN.", "To try fewer changes, use --rounds.")
    given = {
        "eval": eval_name,
        "trials": trials,
        "seed": seed,
        "at_once": at_once,
        "workflow": workflow,
        "rounds": rounds,
        "cost": cost,
        "tokens": tokens,
        "model": model,
        "worker_model": worker_model,
        "critic_model": critic_model,
    }
    plan = {name: value for name, value in given.items() if value is not None}
    if resume and plan:
        raise Invalid(
            "bad_request", "Work resumes with the options that it began with.", "Give only --resume."
        )
    with connect() as client:
        if past:
            _list(client, workspace, as_json)
        elif number is not None:
            _round(client.get(route("improvements", show, "rounds", number)), as_json)
        else:
            path = (
                route("improvements", resume, "resume")
                if resume
                else route("workspaces", workspace, "improve")
            )
            _report(client, show or _follow(client, path, plan | {"critic": critic}), html, as_json)


def _follow(client: Client, path: str, plan: dict[str, Any]) -> str:
    """Start the work, and tell of each round until it ends."""
    from tinsmith.improve.report import headline
    from tinsmith.improve.shapes import Round

    with following(client, "improve", path, plan) as (run, events):
        for event in events:
            if event["type"] == "improve_step":
                say(_STEPS[event["step"]].format(**event), aside=True, dim=True)
            elif event["type"] == "improve_round":
                say(headline(Round.model_validate(event["round"])), aside=True)
    return run


def _report(client: Client, run: str, html: Path | None, as_json: bool) -> None:
    answer = client.get(route("improvements", run))
    show_json(answer) if as_json else _show(answer)
    save_report(client, route("improvements", run), html=html)
    if answer["error"] and not as_json:
        raise TinsmithError(**answer["error"])
    if answer["status"] not in ("succeeded", "running") or answer["verdict"] == "rejected":
        raise typer.Exit(1)


def _show(answer: dict[str, Any]) -> None:
    from tinsmith.improve.report import spending, table_of
    from tinsmith.improve.shapes import Improvement

    report = Improvement.model_validate(answer)
    table = table_of(report)
    show_table(table.headings, table.rows, empty="No round has ended.")
    if end := report.conclusion:
        say(f"\n{end.summary}\n{spending(end.spent)}")
        say(f"Any round, with its diff: tinsmith improve --show {report.run} --round N")
        if end.proposal:
            say(f"Review it: tinsmith proposal show {end.proposal}", bold=True)
            say(f"Apply it:  tinsmith proposal apply {end.proposal}", bold=True)
    elif not report.error:
        say(f"The work is {report.status}.")
    show_notes(answer["notes"])


def _round(answer: dict[str, Any], as_json: bool) -> None:
    from tinsmith.improve.gap import spell
    from tinsmith.improve.report import headline
    from tinsmith.improve.shapes import RoundReview

    if as_json:
        show_json(answer)
        return
    review = RoundReview.model_validate(answer)
    say(headline(review), bold=True)
    if review.gap:
        say(f"Gap: {review.gap}")
    if review.evidence:
        say(f"Evidence: {spell(review.evidence)} ({review.evidence.meaning})")
    if review.score:
        rows = ([each.signal, spell(each), each.meaning] for each in review.score.measurements)
        show_table(["Signal", "Measurement", "Meaning"], rows)
    say("".join(each.diff for each in review.diff), newline=False)


def _list(client: Client, workspace: str | None, as_json: bool) -> None:
    def cells(each: dict[str, Any]) -> list[object]:
        began = local_time(each["created"])
        proposal = (each["conclusion"] or {}).get("proposal") or ""
        return [each["run"], each["workspace"], each["plan"]["eval"], began, each["status"], proposal]

    reports = client.get("/improvements", workspace=workspace, limit=10_000)
    headings = "Run", "Workspace", "Eval", "Began", "Status", "Proposal"
    show_json(reports) if as_json else show_table(headings, map(cells, reports), empty="Nothing yet.")
