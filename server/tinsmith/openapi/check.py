"""Holds a spec against the OpenAPI specification. The findings are advice: Tinsmith reads flawed specs."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tinsmith.openapi.bundle import join
from tinsmith.openapi.nodes import Node, clip
from tinsmith.openapi.spec import load_spec

MAX_FINDINGS = 200
# Besides `$ref`, these can send the validator to the network.
_ADDRESSES = ("$id", "$dynamicRef", "$recursiveRef")


def check_spec(path: Path) -> list[str]:
    """What is wrong with a spec; nothing if it is valid. Raises if the file cannot be read as one."""
    api = load_spec(path).api
    findings = islice(_findings(join(path.name, api)), MAX_FINDINGS)
    return list(dict.fromkeys([*api.warnings, *findings]))


def _findings(document: Node) -> Iterator[str]:
    from jsonschema.exceptions import best_match
    from openapi_spec_validator.shortcuts import get_validator_cls

    try:
        _drop_addresses(document)
        for error in get_validator_cls(document)(document).iter_errors():
            cause = best_match(error.context) or error
            place = ".".join(map(str, cause.absolute_path))
            # The message starts with the offending value, which can be a whole operation.
            message = (
                cause.message if len(cause.message) < 300 else f"{cause.message[:100]}…{cause.message[-150:]}"
            )
            yield f"{place}: {message}" if place else message
    except Exception as error:  # the validator assumes a sound structure, and fails in many ways without one
        yield clip(f"The validator stopped early ({type(error).__name__}: {error}).", 300)


def _drop_addresses(value: Any) -> None:
    if isinstance(value, dict):
        for key in _ADDRESSES:
            if isinstance(value.get(key), str):
                del value[key]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _drop_addresses(item)
