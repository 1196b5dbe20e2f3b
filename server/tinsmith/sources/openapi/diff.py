"""What changed between two versions of a spec, for someone who calls the old one."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from tinsmith.sources.openapi.contracts import PATH_VARIABLE
from tinsmith.sources.openapi.model import Body, Content, Contract, Operation, Parameter, essence
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.schema_diff import SchemaComparer
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.usage import authentication, serialisation


class OperationChange(BaseModel):
    operation: str
    """The id in the old spec, like `method` and `path`; in the new one, for an operation that was added."""
    method: str
    path: str
    change: str
    breaking: bool
    field: str | None = None
    """The parameter, or the body or response field. A nested one is written `user.login`."""
    place: str | None = None
    """Where the change is: "request" or "response" for a body, or a parameter's place, such as "query"."""
    required: bool = False
    """Whether the field, or with none the body, must now be sent."""
    media_type: str | None = None
    """One that the body can no longer have."""


class _Finding(NamedTuple):
    change: str
    breaking: bool
    field: str | None = None
    place: str | None = None
    required: bool = False
    media_type: str | None = None


def diff_specs(old: Spec, new: Spec) -> list[OperationChange]:
    """The changes, the breaking ones first. Wording, examples and the order of things are not changes."""
    if (old.digest, old.base_url) == (new.digest, new.base_url):
        return []
    differ, changes = _Differ(old, new), []
    for before, after in _paired(old, new):
        if before and after:
            findings = list(dict.fromkeys(differ.findings(before, after)))
        else:
            findings = [
                _Finding(f"The operation was {'removed' if before else 'added'}.", before is not None)
            ]
        subject = before or after
        assert subject
        changes += [
            OperationChange(
                operation=subject.id, method=subject.method, path=subject.path, **finding._asdict()
            )
            for finding in findings
        ]
    return sorted(changes, key=lambda change: not change.breaking)


def route_of(operation: Operation) -> str:
    """Its method and path, without the names of the path's variables."""
    return f"{operation.method} {PATH_VARIABLE.sub('{}', operation.path)}"


def _paired(old: Spec, new: Spec) -> list[tuple[Operation | None, Operation | None]]:
    """Each old operation with its new self, if any, and then the added ones.

    Code calls a method and a path, so those are matched first. An id finds an operation that moved.
    """
    before, after = list(old.operations.values()), list(new.operations.values())
    partners: dict[Operation, Operation] = {}
    for trait in (lambda each: (each.method, each.path), route_of, lambda each: each.id):
        taken = set(partners.values())
        free = {trait(operation): operation for operation in after if operation not in taken}
        for operation in before:
            if operation not in partners and (partner := free.pop(trait(operation), None)):
                partners[operation] = partner
    taken = set(partners.values())
    return [(each, partners.get(each)) for each in before] + [
        (None, each) for each in after if each not in taken
    ]


class _Differ:
    def __init__(self, old: Spec, new: Spec) -> None:
        self.old = old
        self.new = new
        self.schemas = SchemaComparer()

    def findings(self, before: Operation, after: Operation) -> Iterator[_Finding]:
        if route_of(before) != route_of(after):
            yield _Finding(f"The operation moved to {after.method} {after.path}.", True)
        if (server := self.new.servers(after)[0]) != (former := self.old.servers(before)[0]):
            yield _Finding(f"The server changed to {server or '/'}.", former not in self.new.servers(after))
        if before.id != after.id and " " not in after.id:
            yield _Finding(f"The operation is now called {after.id}.", False)
        if after.deprecated and not before.deprecated:
            yield _Finding("The operation is now deprecated.", False)
        yield from self.security(before.contract, after.contract)
        yield from self.parameters(_by_place(before.contract), _by_place(after.contract))
        yield from self.body(before.contract.body, after.contract.body)
        yield from self.responses(before.contract, after.contract)

    def security(self, before: Contract, after: Contract) -> Iterator[_Finding]:
        had, needs = _credentials(before, self.old), _credentials(after, self.new)
        if had != needs:
            still_enough = all(any(needed <= held for needed in needs) for held in had)
            now = authentication(after, self.new.security_schemes)
            yield _Finding(f"Authentication is now: {now}.", not still_enough)

    def parameters(self, old: dict[object, Parameter], new: dict[object, Parameter]) -> Iterator[_Finding]:
        for key, parameter in (new | old).items():
            before, after = old.get(key), new.get(key)
            name, place = parameter.name, parameter.place
            title = f"The {place} parameter `{name}`"
            if before and after:
                if before.required != after.required:
                    yield _Finding(
                        f"{title} is now {'required' if after.required else 'optional'}.",
                        after.required,
                        name,
                        place,
                        required=after.required,
                    )
                if after.deprecated and not before.deprecated:
                    yield _Finding(f"{title} is now deprecated.", False, name, place)
                written = [
                    serialisation(name, after.schema, each.style, each.place) for each in (before, after)
                ]
                if written[0] != written[1]:
                    yield _Finding(
                        f"{title} is now written {written[1] or 'as plain text'}.", True, name, place
                    )
                yield from self.schema(before.schema, after.schema, place, (name,))
            elif before:
                yield _Finding(f"{title} was removed.", True, name, place)
            elif parameter.required:
                yield _Finding(f"{title} was added, and is required.", True, name, place, required=True)
            else:
                yield _Finding(f"{title} was added.", False, name, place)

    def body(self, before: Body | None, after: Body | None) -> Iterator[_Finding]:
        if after and after.required and not (before and before.required):
            yield _Finding("A request body is now required.", True, place="request", required=True)
        elif after and not before:
            yield _Finding("The operation now takes a request body.", False)
        if before and not after:
            yield _Finding("The operation no longer takes a request body.", True)
        elif before and after:
            yield from self.contents(before.contents, after.contents, "request")

    def responses(self, before: Contract, after: Contract) -> Iterator[_Finding]:
        old, new = ({each.status: each for each in contract.successes} for contract in (before, after))
        replacements = [response for status, response in new.items() if status not in old]
        for status, response in old.items():
            partner = new.get(status)
            if partner is None:
                partner = replacements.pop(0) if replacements else None
                instead = f"; {partner.status} is, instead" if partner else ""
                yield _Finding(f"Status {status} is no longer returned{instead}.", True)
            if partner:
                yield from self.contents(response.contents, partner.contents, "response")
        yield from (_Finding(f"Status {each.status} may now be returned.", False) for each in replacements)

    def contents(self, old: list[Content], new: list[Content], side: str) -> Iterator[_Finding]:
        offered = {essence(content.media_type): content for content in new}
        for content in old:
            if essence(content.media_type) not in offered and "*/*" not in offered:
                sentence = f"The {side} body can no longer be {content.media_type}."
                yield _Finding(sentence, True, place=side, media_type=content.media_type)
        if old and new:
            partner = offered.get(essence(old[0].media_type), new[0])
            yield from self.schema(old[0].schema, partner.schema, side, ())

    def schema(self, old: Schema, new: Schema, place: str, start: tuple[str, ...]) -> Iterator[_Finding]:
        kind = "parameter" if start else "field"
        for difference in self.schemas.compare(old, new, sending=place != "response"):
            field = ".".join(start + difference.path)
            title = f"The {place} {kind} `{field}`" if field else f"The {place} body"
            sentence = f"{title} {difference.what}."
            yield _Finding(sentence, difference.breaking, field or None, place, difference.required)


def _by_place(contract: Contract) -> dict[object, Parameter]:
    """The parameters by what identifies them.

    For one in the path that is its position: its name is not sent.
    """
    return {
        position if parameter.place == "path" else parameter.key: parameter
        for position, parameter in enumerate(contract.parameters)
    }


def _credentials(contract: Contract, spec: Spec) -> set[frozenset[object]]:
    """The alternatives, each as what a caller must hold. A scheme's own name is never sent either."""
    kinds = {
        name: (scheme.type, scheme.scheme, scheme.place, (scheme.name or "").lower())
        for name, scheme in spec.security_schemes.items()
    }
    return {
        frozenset(
            (kinds.get(name, name), scope) for name, scopes in option.items() for scope in ["", *scopes]
        )
        for option in contract.security or [{}]
    }
