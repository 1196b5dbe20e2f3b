"""The builder: an agent that meets one seed's inputs as a trial does, with no check, and changes code."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from tinsmith.agent import loop
from tinsmith.agent.conversation import ChatInput
from tinsmith.evals.inputs import layer_of
from tinsmith.evals.path import traced_calls
from tinsmith.evals.trial import Task, inputs_of
from tinsmith.home import Home
from tinsmith.improve.gap import spell
from tinsmith.improve.shapes import PATIENCE, Round, Score
from tinsmith.improve.versions import contents_of, store
from tinsmith.releases.contents import edits_between
from tinsmith.runs.events import Event
from tinsmith.runs.log import RunLog
from tinsmith.tools.context import workspace_of

_ROUNDS_RECALLED = 10
_SIGNALS = {
    "journal": "The journal (efficiency)",
    "check": "The check (correctness)",
    "critic": "The critic (only a hint)",
}


class Built(Event):
    """The files that a builder changed.

    They are recorded in its run, because its layer goes when that ends.
    """

    type: Literal["improve_built"] = "improve_built"
    written: dict[str, str] = Field(description="The SHA-256 of each file")
    removed: list[str]


async def work(home: Home, log: RunLog, task: Task) -> str:
    run, message = log.run, f"{task.trial.brief}\n\n# The worker's task\n{task.message}"
    answer = await loop.drive(home, log, ChatInput(message=message))
    own = (await workspace_of(home, run)).files
    below = home.workspaces.under(await home.workspaces.at(run.workspace, None), run.terms.layers[:-1]).files
    sample = layer_of(home, run.workspace, inputs_of(run)).own
    edits = await asyncio.to_thread(lambda: edits_between(contents_of(below), contents_of(own)))
    edits = {path: content for path, content in edits.items() if not sample.stat(path)}
    written = await store(home, {path: content for path, content in edits.items() if content is not None})
    log.record(Built(written=written, removed=[path for path in edits if path not in written]))
    return answer


def attempt_on_check(log: RunLog) -> str | None:
    for call in traced_calls(log):
        error = call.result.error
        if error and error.code == "protected" and getattr(error, "about", "").lower().startswith("evals"):
            return f"{call} reached for the eval's own files."
    return None


def brief(score: Score, rounds: Sequence[Round], workflow: str, idle: int) -> str:
    """What a builder is told: the measurements first, then this round, then the earlier rounds."""
    lines = ["# Measurements of the current version"]
    for signal, title in _SIGNALS.items():
        if own := [each for each in score.measurements if each.signal == signal]:
            lines += [f"## {title}", *(f"{spell(each)}  ({each.meaning})" for each in own)]
    path = f"workflows/{workflow}.yaml"
    worker = f"The worker is {path}." if score.workflow else f"The worker is an agent, until {path} exists."
    patience = f"The work ends after {PATIENCE} rounds in a row without a gain; there have been {idle}."
    lines += ["", "# This round", worker, patience]
    if tried := [each for each in rounds if each.builder][-_ROUNDS_RECALLED:]:
        lines += ["", "# Earlier rounds", *map(_recalled, tried)]
    return "\n".join(lines)


def _recalled(round_: Round) -> str:
    if round_.outcome == "no_gap":
        return f"- Round {round_.number}: no gap was found. If you find none either, say so."
    fate = "kept" if round_.kept else "not kept"
    what = f"{', '.join(round_.changes) or 'no change'}; gap: {round_.gap or 'none named'}"
    line = f"- Round {round_.number} ({what}): {round_.outcome.replace('_', ' ')}, {fate}. {round_.reason}"
    measurements = round_.score.measurements if round_.score and not round_.kept else []
    return " ".join([line, *(f"It {each.meaning}" for each in measurements if each.name == "reason.1")])
