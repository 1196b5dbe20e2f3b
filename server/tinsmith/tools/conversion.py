"""Mends arguments that have the right value in the wrong form: "5" for 5, JSON as text, null for absent."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jsonschema_rs import ValidationError, Validator

from tinsmith.sources.messages import unique_keys

Place = tuple[str | int, ...]

_LARGEST_EXACT = 2**53 - 1
_LEVELS_OF_TEXT = 4
_LEFT_OUT: Any = object()


def convert(validator: Validator, arguments: Any) -> Any:
    """The arguments, with each value that fails the schema put in another form, if that form passes."""
    for _ in range(_LEVELS_OF_TEXT):
        failing = set(_places(validator.iter_errors(arguments))) - {()}
        changes = {place: other for place in failing for other in _other_form(_at(arguments, place), place)}
        if not changes:
            break
        still = set(_places(validator.iter_errors(_changed(arguments, changes))))
        changes = {place: value for place, value in changes.items() if place not in still}
        if not changes:
            break
        arguments = _changed(arguments, changes)
    return arguments


def _places(errors: Iterable[ValidationError]) -> Iterator[Place]:
    for error in errors:
        place = tuple(error.instance_path)
        yield place
        if missing := getattr(error.kind, "property", None):
            yield (*place, missing)
        for alternative in getattr(error.kind, "context", ()):
            yield from _places(alternative)


def _other_form(value: Any, place: Place) -> Iterator[Any]:
    if value is None and isinstance(place[-1], str):
        yield _LEFT_OUT
    elif type(value) is int and abs(value) <= _LARGEST_EXACT:
        yield str(value)
    elif isinstance(value, str):
        with suppress(ValueError, ArithmeticError, RecursionError):
            numbers = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), _exact)
            parsed = json.loads(value, object_pairs_hook=unique_keys, **numbers)  # type: ignore[arg-type]
            if not isinstance(parsed, str):
                yield parsed


def _exact(text: str) -> float:
    """The number, if JavaScript can hold every digit of it."""
    number = float(text)
    if not math.isfinite(number) or abs(number) > _LARGEST_EXACT or Decimal(repr(number)) != Decimal(text):
        raise ValueError(text)
    return int(number) if number.is_integer() else number


def _at(value: Any, place: Place) -> Any:
    for key in place:
        value = value.get(key, _LEFT_OUT) if isinstance(value, dict) else value[key]
    return value


def _changed(value: Any, changes: dict[Place, Any], place: Place = ()) -> Any:
    if place in changes:
        return changes[place]
    if isinstance(value, list):
        return [_changed(item, changes, (*place, index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        fields = ((name, _changed(item, changes, (*place, name))) for name, item in value.items())
        return {name: item for name, item in fields if item is not _LEFT_OUT}
    return value
