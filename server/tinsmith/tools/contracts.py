"""Checking a tool's contract, and its arguments against the JSON Schema that it declares."""

import re
from functools import lru_cache
from importlib.resources import files
from typing import Any

import jsonschema_rs
import orjson

from tinsmith.errors import Invalid
from tinsmith.workspace.release import Tool

PRIMITIVE_DESCRIPTIONS = dict(
    re.findall(r"## (\w+)\n(.+)", files("tinsmith.tools").joinpath("primitives.md").read_text())
)
_NAME_FOR_MODELS = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_contract(tool: Tool) -> None:
    """Raises Invalid if an own tool could not be offered to a model."""
    hint = "Rename it. If it is only a helper, do not export it."
    if tool.name in PRIMITIVE_DESCRIPTIONS:
        message = f"{tool.name} is the name of a primitive, so an own tool cannot be offered under it."
        raise Invalid("bad_contract", message, hint)
    if not _NAME_FOR_MODELS.fullmatch(tool.name):
        message = f"Models take no tool named {tool.name[:100]!r}: only up to 64 of A-Z, a-z, 0-9, _ and -."
        raise Invalid("bad_contract", message, hint)
    _validator_of(tool)


def check_arguments(tool: Tool, arguments: list[Any]) -> list[Any]:
    """What to call it with. A tool with a contract always gets an object; a plain one, what it was given."""
    if tool.parameters == Tool.model_fields["parameters"].default:
        return arguments
    arguments = arguments or [{}]
    validator = _validator_of(tool)
    try:
        errors = list(validator.iter_errors(arguments[0]))
    except ValueError as error:
        raise Invalid("bad_arguments", f"The arguments cannot be checked: {error}") from None
    if errors:
        problems = [
            f"{'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message[:200]}"
            for error in errors[:5]
        ]
        hint = f"{tool.name} takes {orjson.dumps(tool.parameters).decode()[:1000]}"
        raise Invalid("bad_arguments", "; ".join(problems), hint)
    return arguments


def _validator_of(tool: Tool) -> jsonschema_rs.Validator:
    try:
        return _validator(orjson.dumps(tool.parameters))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid("bad_contract", f"{tool.name}.parameters is not a JSON Schema: {cause}") from None


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        orjson.loads(schema),
        offline=True,
        pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000),
    )
