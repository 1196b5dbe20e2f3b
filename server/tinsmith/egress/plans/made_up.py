"""Made-up answers whose values can be recognised when code puts them into a later request.

Every made-up id, name or URL holds a twelve-digit number: four digits that are this look-ahead's own, four
for the step that was answered, and four for the value's place in the answer.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from tinsmith.sources import kinds
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi.matching import Match
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.rehearsal import PLAIN_SAMPLES, echo, rehearse
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.paging.ending import as_last_page

Path = tuple[str | int, ...]
_ANY_STEP = "9999"
_MAX_PLACES = 10_000
_NAMES_THE_RECORD = re.compile(r"i?id|number|key|sha|uuid|slug|(html_)?url|node_id")
# What goes before and after the number, so that code can still parse a value of this format.
_FORMATS = {
    "date-time": ("2030-01-01T00:00:00.", "Z"),
    "email": ("", "@example.com"),
    "uri": ("https://example.com/", ""),
    "url": ("https://example.com/", ""),
    "uuid": ("00000000-0000-4000-8000-", ""),
}


class Reference(BaseModel, frozen=True):
    """A value in the answer to an earlier step."""

    step: int
    path: Path

    def __str__(self) -> str:
        return f"⟨{'.'.join(map(str, self.path)) or 'answer'}, known after step {self.step + 1}⟩"


Pattern = list[str | Reference]
"""Text, some of which is not known yet."""


def references(*patterns: Pattern) -> Iterator[Reference]:
    return (part for pattern in patterns for part in pattern if isinstance(part, Reference))


def _with_all_sent(sent: Any, answer: Any) -> Any:
    return answer | sent if isinstance(sent, dict) else answer


def _with_sent(sent: Any, answer: Any) -> Any:
    """The answer, with the values and the lists that were sent.

    Code that sends `{labels: ["bug"]}` often checks that the answer lists `{name: "bug"}`.
    """
    for name, items in sent.items() if isinstance(sent, dict) else ():
        listed = answer.get(name) if isinstance(answer, dict) else answer
        if isinstance(items, list) and isinstance(listed, list) and listed and isinstance(listed[0], dict):
            field_for = {int: "id", str: "login" if "login" in listed[0] else "name"}
            named = [listed[0] | {field_for[type(item)]: item} for item in items if type(item) in field_for]
            listed[:] = named or listed
    return echo(sent, answer)


@dataclass(slots=True)
class _Template:
    """An operation's answer, for any step."""

    answer: WholeResponse
    text: str | None = None
    places: list[tuple[Path, tuple[str, str]]] = field(default_factory=list)
    only_samples: bool = False
    """No schema tells which values are enums or echoes, so only the plain samples are replaced."""


class MadeUpAnswers:
    def __init__(self) -> None:
        self._own = str(7000 + secrets.randbelow(2000))
        self._number = re.compile(rf"{self._own}([0-9]{{4}})([0-9]{{4}})")
        self._templates: dict[Operation | None, _Template] = {}
        self._given: dict[int, _Template] = {}

    def answer(self, step: int, match: Match | None, message: Message) -> WholeResponse:
        operation = match.operation if match else None
        if match and match.invoked:  # the request chooses the fields of its answer
            template = _Template(kinds.rehearse(match, message), only_samples=True)
            template.text = json.dumps(self._numbered(json.loads(template.answer[2]), None, (), template))
        else:
            if operation not in self._templates:
                self._templates[operation] = self._template(operation)
            template = self._templates[operation]
        self._given[step] = template
        return self._filled(step, template, message, _with_sent if operation else _with_all_sent)

    def answer_like(self, step: int, real: WholeResponse, message: Message) -> WholeResponse:
        """A real answer to the same operation, but for what was sent now, and what names the record."""
        template = self._given[step] = _Template(real)
        with suppress(ValueError, RecursionError):
            value = json.loads(real[2])
            for name in filter(_NAMES_THE_RECORD.fullmatch, value if isinstance(value, dict) else ()):
                value[name] = self._numbered(value[name], None, (name,), template)
            template.text = json.dumps(value)
        return self._filled(step, template, message, echo)

    def _filled(
        self, step: int, template: _Template, message: Message, merge: Callable[[Any, Any], Any]
    ) -> WholeResponse:
        if template.text is None:
            return template.answer
        value = json.loads(template.text.replace(self._own + _ANY_STEP, f"{self._own}{step:04}"))
        with suppress(ValueError, RecursionError):
            value = merge(json.loads(message.body), value)
        return as_last_page((*template.answer[:2], json.dumps(value).encode()), message)

    def pattern(self, text: str) -> Pattern:
        """The text, with a reference in the place of each made-up value."""
        parts: Pattern = []
        done = 0
        for found in self._number.finditer(text):
            step, place, (start, end) = int(found[1]), int(found[2]), found.span()
            if step not in self._given or place >= len(self._given[step].places):
                continue
            path, around = self._given[step].places[place]
            for before, after in (around, [quote(part, safe="") for part in around]):
                if text.endswith(before, done, start) and text.startswith(after, end):
                    start, end = start - len(before), end + len(after)
                    break
            parts += [text[done:start], Reference(step=step, path=path)]
            done = end
        return [*parts, text[done:]]

    def first_in(self, *texts: str) -> Reference | None:
        return next(references(*map(self.pattern, texts)), None)

    def _template(self, operation: Operation | None) -> _Template:
        template = _Template(rehearse(operation, b""))
        try:
            # With no spec, an id is the one thing that nearly every API gives.
            sample = json.loads(template.answer[2]) if operation else {"id": 1}
        except ValueError:
            return template
        if isinstance(sample, dict):
            sample = {name: value for name, value in sample.items() if name not in ("error", "errors")}
        contents = [each.contents for each in operation.contract.successes[:1]] if operation else []
        schema = contents[0][0].schema if contents and contents[0] else None
        template.text = json.dumps(self._numbered(sample, schema, (), template))
        return template

    def _numbered(self, value: Any, schema: Schema | None, path: Path, template: _Template) -> Any:
        """The value, with a recognisable number in each text and number.

        Code branches on flags and enums, so those stay as the spec has them.
        """
        if schema and schema.variants and not schema.properties:
            schema = schema.variants[0]
        if isinstance(value, dict):
            fields = schema.fields(sending=False) if schema else {}
            return {k: self._numbered(v, fields.get(k), (*path, k), template) for k, v in value.items()}
        if isinstance(value, list):
            items = schema.items if schema else None
            return [self._numbered(item, items, (*path, at), template) for at, item in enumerate(value)]
        is_fixed = value is None or isinstance(value, bool) or bool(schema and schema.enum)
        is_fixed |= template.only_samples and value not in PLAIN_SAMPLES
        if is_fixed or len(template.places) == _MAX_PLACES:
            return value
        number = f"{self._own}{_ANY_STEP}{len(template.places):04}"
        is_text = isinstance(value, str)
        around = _FORMATS.get(schema.format, ("", "")) if schema and is_text else ("", "")
        template.places.append((path, around))
        return number.join(around) if is_text else int(number)
