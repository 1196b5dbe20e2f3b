"""Checking a tool's arguments against the JSON Schema that it declares."""

from functools import lru_cache
from typing import Any

import jsonschema_rs
import orjson

from tinsmith.errors import Invalid
from tinsmith.workspace.release import Tool


def check_arguments(tool: Tool, arguments: list[Any]) -> list[Any]:
    """What to call it with. A tool with a contract always gets an object; a plain one, what it was given."""
    if tool.parameters == Tool.model_fields["parameters"].default:
        return arguments
    arguments = arguments or [{}]
    validator = validator_of(tool)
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


def validator_of(tool: Tool) -> jsonschema_rs.Validator:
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
