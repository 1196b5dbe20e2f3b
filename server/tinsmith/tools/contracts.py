"""Checking a tool's contract, and its arguments against the JSON Schema that it declares."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from importlib.resources import files
from typing import Any

import jsonschema_rs
import orjson

from tinsmith.errors import Invalid
from tinsmith.tools.conversion import convert
from tinsmith.workspace.release import Tool

PRIMITIVE_DESCRIPTIONS = dict(
    re.findall(r"## (\w+)\n(.+)", files("tinsmith.tools").joinpath("primitives.md").read_text())
)
_NAME_FOR_MODELS = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FIELD_FOR_MODELS = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Anthropic refuses the first three, and OpenAI all five.
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "not")
_TYPES = ("string", "number", "integer", "boolean", "array")
_HOLD_OBJECTS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"$defs", "definitions", "dependencies", "dependentRequired", "dependentSchemas", "if", "then", "else"}
    | {"default", "const", "example"}
)


def check_contract(tool: Tool) -> None:
    """Raises Invalid if an own tool could not be offered to every model and client."""
    check_runnable(tool)
    if fault := _why_no_client_could_call(tool.parameters):
        hint = (
            'Write it like { type: "object", properties: { city: { type: "string" } }, required: ["city"] }.'
        )
        raise Invalid("bad_contract", f"{tool.name}.parameters {fault}.", hint)


def check_runnable(tool: Tool) -> None:
    """The part of `check_contract` that every release has passed, whichever version made it."""
    hint = "Rename it. If it is only a helper, do not export it."
    if tool.name in PRIMITIVE_DESCRIPTIONS:
        message = f"{tool.name} is the name of a primitive, so an own tool cannot be offered under it."
        raise Invalid("bad_contract", message, hint)
    if not _NAME_FOR_MODELS.fullmatch(tool.name):
        message = f"Models take no tool named {tool.name[:100]!r}: only up to 64 of A-Z, a-z, 0-9, _ and -."
        raise Invalid("bad_contract", message, hint)
    _validator_of(tool)


def _why_no_client_could_call(schema: dict[str, Any]) -> str | None:
    fields = schema.get("properties", {})
    if schema.get("type", "object") != "object":
        return 'must have the type "object": clients send a tool one object'
    if keyword := next((each for each in _NOT_AT_THE_TOP if each in schema), None):
        return f"has {keyword} at its top, which models' providers refuse; inside a property it is fine"
    for name, value in schema.items():
        is_field = isinstance(value, dict) or (not fields and value in _TYPES)
        if is_field and name not in _HOLD_OBJECTS and not name.startswith("x-"):
            return f"has the field {name[:100]!r} outside `properties`, where no client sees it"
    if odd := [name for name in fields if not _FIELD_FOR_MODELS.fullmatch(name)]:
        return f"has a property {odd[0][:100]!r}; models take only up to 64 of A-Z, a-z, 0-9, _, . and -"
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if closed and (missing := [name for name in schema.get("required", ()) if name not in fields]):
        return f"requires {missing[0][:100]!r}, and forbids it too"
    return None


def accept_arguments(tool: Tool, arguments: list[Any]) -> list[Any]:
    """Check what a client or a model sent, after mending forms such as "5" for 5.

    A test states its arguments, so those go to `check_arguments` unchanged.
    """
    try:
        return check_arguments(tool, arguments)
    except Invalid:
        if not arguments:
            raise
    with suppress(ValueError):  # the check reports what cannot be checked
        arguments = [convert(_validator_of(tool), arguments[0]), *arguments[1:]]
    return check_arguments(tool, arguments)


def check_arguments(tool: Tool, arguments: list[Any]) -> list[Any]:
    """Check the arguments against the tool's contract, and give those to call it with.

    A tool with a contract always gets an object. One without gets whatever it was given.
    """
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
        json.loads(schema, object_hook=_with_null),
        offline=True,
        pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000),
    )


def _with_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Let a schema with `nullable: true` take null.

    That is OpenAPI's word, and contracts are often copied from specs.
    """
    if schema.get("nullable") is True:
        if isinstance(schema.get("type"), str) and schema["type"] != "null":
            schema["type"] = [schema["type"], "null"]
        if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
            schema["enum"].append(None)
    return schema
