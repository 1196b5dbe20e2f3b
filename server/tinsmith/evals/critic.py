"""A model's opinion of a trial, against `rubric.md`. It is never told the verdict, and never changes it."""

from collections.abc import Sequence
from typing import Any, get_args

import orjson

from tinsmith.agent.conversation import task_in
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.agent.prompt import prompt_text
from tinsmith.errors import TinsmithError
from tinsmith.evals.path import TracedCall
from tinsmith.evals.shapes import Opinion, PathQuestion
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Note

_CALLS_SHOWN = 40
_SCHEMA = {
    "type": "object",
    "properties": {
        "score": {"type": "integer", "minimum": 1, "maximum": 5},
        "comment": {"type": "string"},
        "path": {
            "type": "object",
            "properties": {question: {"type": "string"} for question in get_args(PathQuestion)},
            "additionalProperties": False,
        },
    },
    "required": ["score", "comment"],
}


async def criticise(
    model_caller: ModelCaller, parent: RunLog, rubric: str, trial: RunLog, calls: Sequence[TracedCall]
) -> Opinion | None:
    """Ask a model for its opinion of a trial.

    The parent run pays, so a trial's numbers are only its worker's.
    """
    shown = (
        f"{call}: {_cut(call.arguments, 600)}\n  -> {_cut(call.result.model_dump(mode='json'), 600)}"
        for call in calls[-_CALLS_SHOWN:]
    )
    prompt = prompt_text("critic", "evals").format(
        rubric=rubric,
        task=task_in(trial.events),
        calls="\n".join(shown),
        answer=_cut(trial.run.output, 20_000),
    )
    try:
        return Opinion.model_validate(await model_caller.ask(prompt, _SCHEMA, call="critic"))
    except TinsmithError as error:
        parent.note(Note(code="no_opinion", message=f"The critic gave no opinion: {error.message}"))
        return None


def _cut(value: Any, limit: int) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= limit else f"{text[:limit]}… (cut)"
