"""Showing a run as it happens, and answering what it asks."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import typer

from tinsmith.cli.client import Client, route
from tinsmith.cli.output import say, show_error, show_json, show_notes
from tinsmith.errors import TinsmithError

Shape = dict[str, Any]
WAITING_EXIT = 3
_LINE_CHARS = 110
_REPEATS_A_DENIAL = ("request_failed", "writes_not_sent")


class RunPrinter:
    """The agent's words go to standard output, and all else to standard error."""

    def __init__(self, client: Client, *, quiet: bool = False, ask: bool | None = None) -> None:
        self.client = client
        self._quiet = quiet
        self._ask = sys.stdin.isatty() if ask is None else ask
        self._run: Shape = {}
        self._seen = 0
        self._streamed = False

    def watch(self, events: Iterable[Shape]) -> Shape:
        """The run, once it has ended or waits for an answer that cannot be given here. Ctrl-C cancels it."""
        try:
            self._show(events)
            while (
                self._run["status"] == "waiting_approval" and self._ask and self.answer(self._run["approval"])
            ):
                self._show(self.events(self._run["id"]))
        except KeyboardInterrupt:
            if not self._run:
                raise
            self._run = self.client.post(route("runs", self._run["id"], "cancel"))
        return self._run

    def events(self, run_id: str) -> Iterable[Shape]:
        return self.client.events(
            "GET", route("runs", run_id, "events"), headers={"Last-Event-ID": str(self._seen)}
        )

    def answer(self, approval: Shape) -> bool:
        """Whether the run has moved on. It is left waiting at the end of input, or if another must answer."""
        from tinsmith.cli import plans  # slow to import, and seldom needed

        asked = plans.fetch(self.client, approval["id"])
        plans.show_approval(asked)
        if not self._may_answer(approval):
            return False
        while True:
            try:
                self.client.post(route("approvals", approval["id"]), plans.ask(asked))
            except typer.Abort:
                say(aside=True)  # it ends the prompt's line
                return False
            except TinsmithError as error:
                show_error(error)
                if error.code != "already_decided":
                    continue
            return True

    def _may_answer(self, approval: Shape) -> bool:
        me = self.client.get("/me")
        return bool(me["role"] == "admin" or (me["role"] == "approver" and me["name"] != approval["caller"]))

    def _show(self, events: Iterable[Shape]) -> None:
        for event in events:
            self._seen = event["seq"] or self._seen
            if event["type"] in ("run_started", "run_waiting", "run_ended"):
                self._run = event["run"]
            elif not self._quiet:
                self._print(event)

    def _print(self, event: Shape) -> None:
        match event["type"]:
            case "text_delta":
                self._streamed = True
                say(event["text"], newline=False)
            case "model_call" if not event["call"]:
                if self._streamed or event["reply"]["text"]:
                    say("" if self._streamed else event["reply"]["text"])
                self._streamed = False
            case "tool_call":
                say(one_line(f"> {event['name']} {_gist(event['arguments'])}"), aside=True, fg="cyan")
            case "request":
                status = event["decision"] != "rehearsed" and event["status"]  # a rehearsal's is made up
                outcome = " ".join(map(str, filter(None, [event["decision"], status, event["error"]])))
                say(one_line(f"    {outcome}: {event['method']} {event['url']}"), aside=True, dim=True)
            case "tool_result" if event["result"]["error"]:
                say(one_line(f"    {event['result']['error']['message']}"), aside=True, fg="red")


def show_output(run: Shape) -> None:
    """Print what a run logged, and what it returned."""
    for line in run["logs"]:
        say(line, aside=True, dim=True)
    if run["status"] == "succeeded":
        output = run["output"]
        text = output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
        say(text.removesuffix("\n"))


def conclude(run: Shape, *, as_json: bool = False) -> int:
    """Say how a run ended, and give the exit code."""
    if as_json:
        show_json(run)
    else:
        denied = was_denied(run)
        show_notes(note for note in run["notes"] if not (denied and note["code"] in _REPEATS_A_DENIAL))
        for write in run["plan"]:
            say(f"not sent: {write['method']} {write['url']}", aside=True, fg="yellow")
        if denied:  # its hint is for the agent
            say(f"The run has stopped. {run['error']['message']}", aside=True)
        elif run["error"]:
            show_error(TinsmithError(**run["error"]))
        elif run["approval"]:
            asked = run["approval"]
            say(f"The run waits. Answer it with `tinsmith approve {asked['id']}`.", aside=True)
            if len(asked["plan"]) > 1:
                say(f"It plans: {asked['summary']}. Add --plan to allow them all.", aside=True)
                say(f"To review them first: tinsmith approvals {asked['id']}", aside=True)
            if asked["read_rule"]:
                say(f"If {asked['read_rule']} only reads, add --read, and it never asks again.", aside=True)
        elif run["status"] == "cancelled":
            say("The run was cancelled.", aside=True)
    return {"succeeded": 0, "skipped": 0, "waiting_approval": WAITING_EXIT}.get(run["status"], 1)


def was_denied(run: Shape) -> bool:
    return bool(run["error"] and run["error"]["code"] == "denied")


def one_line(text: str) -> str:
    indent = text[: len(text) - len(text.lstrip(" "))]
    line = indent + " ".join(text[: 10 * _LINE_CHARS].split())
    return line if len(line) <= _LINE_CHARS else f"{line[: _LINE_CHARS - 3]}..."


def _gist(arguments: Any) -> str:
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        told = (value for name, value in arguments.items() if name != "content")
        return " ".join(str(value) for value in told if not isinstance(value, bool | None))
    except (ValueError, AttributeError):
        return str(arguments)
