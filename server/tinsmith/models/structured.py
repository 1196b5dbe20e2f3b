"""One question to a model, answered as text or as JSON that matches a schema."""

import re
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

import jsonschema_rs
import orjson

from tinsmith.errors import Invalid, Unavailable
from tinsmith.models.shapes import Json, Reply, encode

_ATTEMPTS = 3
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


async def ask(reply: Callable[[list[Json]], Awaitable[Reply]], prompt: str, schema: Json | None) -> Any:
    """The model's answer to a prompt. One that does not fit `schema` is sent back to be corrected.

    `reply` makes each model call, so the caller's budget and trace cover the corrections too.
    """
    if schema is None:
        return _answer(await reply([_user(prompt)]))
    schema_text = encode(schema).decode()
    validator = _validator(schema_text)
    messages = [_user(_prompt("answer_as_json").format(prompt=prompt, schema=schema_text))]
    for _ in range(_ATTEMPTS):
        answered = await reply(messages)
        try:
            return _validated(_answer(answered), validator)
        except ValueError as error:
            problem = str(error)
        correction = _prompt("correct_the_json").format(problem=problem)
        messages = [
            *messages,
            {"role": "assistant", "content": answered.text or "(nothing)"},
            _user(correction),
        ]
    raise Unavailable(
        "bad_answer",
        f"{answered.model} gave no answer that matches the schema in {_ATTEMPTS} tries. The last: {problem}",
        "Simplify the schema, or say more exactly in the prompt what is wanted.",
    )


def _answer(reply: Reply) -> str:
    if reply.cut_by:
        message = f"{reply.model} was stopped by {reply.cut_by}."
        raise Unavailable("bad_answer", message, "Ask for less, or differently.")
    # Some servers leave a reasoning model's thoughts in the text.
    thoughts, closed, answer = reply.text.partition("</think>")
    return answer.lstrip() if closed and thoughts.lstrip().startswith("<think>") else reply.text


def _validated(text: str, validator: jsonschema_rs.Validator) -> Any:
    value = _parse(text)
    problems = [
        f"at /{'/'.join(map(str, error.instance_path))}: {_shortened(error.message)}"
        for error in islice(validator.iter_errors(value), 5)
    ]
    if problems:
        raise ValueError("; ".join(problems))
    return value


def _parse(text: str) -> Any:
    try:
        return orjson.loads(text)
    except ValueError as error:
        if fenced := _FENCED.search(text):
            return orjson.loads(fenced[1])
        raise ValueError(f"it is not JSON ({error})") from None


def _shortened(message: str) -> str:
    """A validator's message without its middle, since it quotes the value first and gives the reason last."""
    return message if len(message) <= 300 else f"{message[:100]}…{message[-200:]}"


def _validator(schema_text: str) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(orjson.loads(schema_text), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = _shortened(str(error).partition("\n")[0])
        hint = 'Give a JSON Schema, such as {"enum": ["yes", "no"]}, with no $ref to another document.'
        raise Invalid("bad_schema", f"The schema cannot be used: {reason}", hint) from None


@cache
def _prompt(name: str) -> str:
    return (files("tinsmith.models") / "prompts" / f"{name}.md").read_text("utf-8").strip()


def _user(text: str) -> Json:
    return {"role": "user", "content": text}
