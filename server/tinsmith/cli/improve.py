"""`tinsmith improve`."""

import time
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tinsmith.cli.client import Client, connect, route
from tinsmith.cli.output import Json, say, show_json, show_notes, show_table
from tinsmith.errors import Invalid, TinsmithError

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
            answer, present = client.get("/improvements", workspace=workspace), _show_list
        elif number is not None:
            answer, present = client.get(route("improvements", show, "rounds", number)), _show_round
        else:
            path = (
                route("improvements", resume, "resume")
                if resume
                else route("workspaces", workspace, "improve")
            )
            run = show or _follow(client, path, plan | {"critic": critic})
            answer, present = client.get(route("improvements", run)), _show_report
    show_json(answer) if as_json else present(answer)
    if present is _show_report:
        _require_success(answer, quietly=as_json)


def _follow(client: Client, path: str, plan: dict[str, Any]) -> str:
    """Start the work, and tell of each round until it ends. Ctrl-C cancels it."""
    run: str = client.send("POST", path, params={"wait": False}, json=plan).json()["id"]
    say(f"Improve {run}", aside=True, dim=True)
    try:
        for event in client.events("GET", route("runs", run, "events")):
            if event["type"] == "improve_step":
                say(_STEPS[event["step"]].format(**event), aside=True, dim=True)
            elif event["type"] == "improve_round":
                say(_headline(event["round"]), aside=True)
    except KeyboardInterrupt:
        client.post(route("runs", run, "cancel"))
        say(f"Stopped. Go on with: tinsmith improve --resume {run}", aside=True)
        raise typer.Exit(130) from None
    return run


def _require_success(report: dict[str, Any], *, quietly: bool) -> None:
    if report["error"] and not quietly:
        raise TinsmithError(**report["error"])
    if report["status"] not in ("succeeded", "running") or report["verdict"] == "rejected":
        raise typer.Exit(1)


def _outcome(round_: dict[str, Any]) -> str:
    outcome: str = round_["outcome"].replace("_", " ")
    return f"{outcome}, rolled back" if outcome in ("regression", "no gain") else outcome


def _headline(round_: dict[str, Any]) -> str:
    return f"Round {round_['number']}: {_outcome(round_)}. {round_['reason']}"


def _figures(summary: dict[str, Any] | None) -> list[str]:
    from tinsmith.evals.tables import dollars, number

    if not (summary and summary["tokens"]):
        return [""] * 4
    return [
        f"{summary['passed']}/{summary['scored']}",
        number(summary["tokens"]["mean"]),
        dollars(summary["cost"]["mean"]) if summary["cost"] else "unknown",
        f"{summary['opinion']:.1f}" if summary["opinion"] else "",
    ]


def _show_report(report: dict[str, Any]) -> None:
    from tinsmith.evals.tables import dollars

    end = report["conclusion"]
    rows = [
        [
            each["number"],
            ", ".join(each["changes"]),
            *_figures(each["score"] and each["score"]["summary"]),
            _outcome(each),
        ]
        for each in report["rounds"]
    ]
    if held_out := end and end["held_out"]:
        for number, summary in {0: held_out["zero"], report["best"]: held_out["best"]}.items():
            rows.append([number, "", *_figures(summary), "on held-out inputs"])
    show_table(
        ["Round", "Change", "Passed", "Tokens", "Cost", "Critic", "Outcome"],
        rows,
        empty="No round has ended.",
    )
    if end:
        say(f"\n{end['summary']}")
        say(f"Spent: {end['spent']['tokens']:,} tokens, {dollars(end['spent']['cost'])}.")
        say(f"Any round, with its diff: tinsmith improve --show {report['run']} --round N")
        if end["proposal"]:
            say(f"Review and apply: tinsmith proposal show {end['proposal']}", bold=True)
    elif not report["error"]:
        say(f"The work is {report['status']}.")
    show_notes(report["notes"])


def _show_round(round_: dict[str, Any]) -> None:
    say(_headline(round_), bold=True)
    if round_["gap"]:
        say(f"Gap: {round_['gap']}")
    if cited := round_["evidence"]:
        say(f"Evidence: {cited['name']} = {cited['value']:.12g} ({cited['meaning']})")
    if round_["score"]:
        rows = (
            [each["signal"], each["name"], f"{each['value']:.12g}", each["meaning"]]
            for each in round_["score"]["measurements"]
        )
        show_table(["Signal", "Measurement", "Value", "Meaning"], rows)
    say("".join(each["diff"] for each in round_["diff"]), newline=False)


def _show_list(reports: Any) -> None:
    def cells(each: dict[str, Any]) -> list[object]:
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(each["created"]))
        proposal = (each["conclusion"] or {}).get("proposal") or ""
        return [each["run"], each["workspace"], each["plan"]["eval"], began, each["status"], proposal]

    headings = "Run", "Workspace", "Eval", "Began", "Status", "Proposal"
    show_table(headings, map(cells, reports), empty="Nothing has been improved.")
