"""`tinsmith eval`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tinsmith.cli.client import Client, connect, route
from tinsmith.cli.long_runs import following, save_report
from tinsmith.cli.output import Json, say, show_json, show_notes, show_table
from tinsmith.errors import Invalid
from tinsmith.wording import counted, local_time

if TYPE_CHECKING:
    from tinsmith.evals.report import EvalReport

app = typer.Typer()
BENCHMARK = "benchmark"
FAILURES_SHOWN = 5


@app.command("eval")
def evaluate(
    workspace: Annotated[str | None, Argument(metavar="ID", help="ID@3 and ID@live are releases.")] = None,
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="By default, every eval.")] = None,
    trials: Annotated[int, Option("--trials", "-n", min=1, help="Trials, and so seeds, of each eval.")] = 3,
    seed: Annotated[int, Option(help="The first seed.")] = 1,
    at_once: Annotated[int, Option(help="How many trials run together.")] = 4,
    model: Annotated[str | None, Option(help="Instead of the workspace's model.")] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Try it in the agent's place.")] = None,
    against_model: Annotated[str | None, Option(metavar="MODEL", help="Compare with another model.")] = None,
    against_release: Annotated[str | None, Option(metavar="N|live|draft", help="Or another release.")] = None,
    live: Annotated[bool, Option("--live", help="Send API writes, instead of rehearsing them.")] = False,
    critic: Annotated[bool, Option(help="Ask for an opinion where there is a rubric.md.")] = True,
    critic_model: Annotated[str | None, Option(metavar="MODEL")] = None,
    check: Annotated[bool, Option("--check", help="Only check the checks. It needs no model.")] = False,
    ablation: Annotated[bool, Option("--ablation", help="Compare a warm, cold and frozen library.")] = False,
    threshold: Annotated[float | None, Option(min=0, max=1, help="Fail below this success rate.")] = None,
    html: Annotated[Path | None, Option(dir_okay=False, help="Write the report as one page.")] = None,
    junit: Annotated[Path | None, Option(dir_okay=False, help="Write the report as JUnit XML.")] = None,
    resume: Annotated[str | None, Option(metavar="RUN", help="Take up an eval that was cut short.")] = None,
    show: Annotated[str | None, Option(metavar="RUN", help="Report an earlier eval again.")] = None,
    explain: Annotated[str | None, Option(metavar="RUN", help="Write up a run, with its trace.")] = None,
    past: Annotated[bool, Option("--list", help="List earlier evals.")] = False,
    as_json: Json = False,
) -> None:
    """Score a workspace on its evals."""
    workspace = workspace or (BENCHMARK if ablation else None)
    if not (workspace or resume or show or explain or past):
        raise Invalid("bad_request", "Name a workspace.", "For example: tinsmith eval benchmark --check")
    against = {"model": against_model, "release": against_release}
    plan = {
        "names": names,
        "trials": 0 if check else trials,
        "seed": seed,
        "at_once": at_once,
        "model": model,
        "workflow": workflow,
        "against": against if against_model or against_release else None,
        "live": live,
        "critic": critic,
        "critic_model": critic_model,
        "ablation": ablation and not check,
    }
    with connect() as client:
        if explain:
            _explain(client, explain, as_json)
            return
        if past:
            _list(client, workspace, as_json)
            return
        path = route("evals", resume, "resume") if resume else route("workspaces", workspace, "evals")
        run = show or _follow(client, path, plan)
        report = _report(client, run, as_json)
        save_report(client, route("evals", run), html=html, junit=junit)
    if failure := _failure(report, threshold):
        say(failure, aside=True, fg="red")
        raise typer.Exit(1)


def _follow(client: Client, path: str, plan: dict[str, Any]) -> str:
    """Start the eval, and show progress until it ends."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    with following(client, "eval", path, plan) as (run, events), progress:
        bar, passed = progress.add_task("Checking the checks", total=None), 0
        for event in events:
            if event["type"] == "eval_planned":
                progress.update(
                    bar, total=event["trials"], completed=event["ended"], description=f"{passed} passed"
                )
            elif event["type"] == "trial_ended":
                passed += bool(event["result"]["success"])
                progress.update(bar, advance=1, description=f"{passed} passed")
            elif event["type"] == "trial_waiting":
                approval = event["approval"]
                say(f"A trial waits for approval {approval['id']}: {approval['reason']}", aside=True)
    return run


def _report(client: Client, run: str, as_json: bool) -> EvalReport:
    from tinsmith.evals.report import EvalReport

    answer = client.get(route("evals", run))
    report = EvalReport.model_validate(answer)
    show_json(answer) if as_json else _show(report)
    return report


def _show(report: EvalReport) -> None:
    from tinsmith.evals.tables import CAUSES, tables_of, why

    if not report.plan.trials:
        say(f"{len(report.sound)} of {counted(len(report.sound + report.broken), 'eval')} can be used.")
    for table in tables_of(report):
        say(f"\n{table.title}", bold=True)
        show_table(table.headings, table.rows)
    if report.isolation:
        _bullets("The arms share nothing" if report.isolation.holds else "Isolation", report.isolation.facts)
    _bullets("Limits", report.limits)
    failures = [
        f"{trial.eval}, seed {trial.seed}, {trial.arm}: {CAUSES[trial.cause].lower()}. {why(trial)[:300]}\n"
        f"  tinsmith eval --explain {trial.run}"
        for trial in report.trials
        if trial.cause
    ]
    _bullets(f"Did not pass: {counted(len(failures), 'trial')}", failures[:FAILURES_SHOWN])
    _bullets("Broken, so scoring nobody", [f"{name}: {reason}" for name, reason in report.why_broken.items()])
    show_notes(note.model_dump() for note in report.notes)


def _bullets(title: str, items: list[str]) -> None:
    if items:
        say(f"\n{title}", bold=True)
        say("\n".join(f"- {item}" for item in items))


def _failure(report: EvalReport, threshold: float | None) -> str | None:
    if report.broken:
        return f"Broken: {', '.join(report.broken)}."
    if report.isolation and not report.isolation.holds:
        return "The arms were not isolated, so their differences mean nothing."
    if not report.plan.trials:
        return None
    if report.success_rate is None:
        return "No trial was scored." if threshold is not None or not report.unchecked else None
    if threshold is not None and report.success_rate < threshold:
        return f"The success rate, {report.success_rate:.1%}, is below the threshold of {threshold:.1%}."
    return None


def _explain(client: Client, run: str, as_json: bool) -> None:
    text = client.send("GET", route("runs", run, "write-up")).text
    show_json({"run": run, "markdown": text}) if as_json else say(text, newline=False)


def _list(client: Client, workspace: str | None, as_json: bool) -> None:
    def cells(each: dict[str, Any]) -> list[str]:
        began = local_time(each["created"])
        passed = f"{each['passed']}/{each['scored']}" if each["scored"] else ""
        return [each["run"], each["workspace"], began, each["status"], passed, ", ".join(each["broken"])]

    evals = client.get("/evals", workspace=workspace, limit=10_000)
    headings = "Run", "Workspace", "Began", "Status", "Passed", "Broken"
    show_json(evals) if as_json else show_table(headings, map(cells, evals), empty="No eval has been run.")
