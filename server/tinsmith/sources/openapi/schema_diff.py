"""Compares schemas. Each pair is compared once, however many operations and cycles lead to it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tinsmith.sources.openapi.nodes import clip, literal
from tinsmith.sources.openapi.schema import Schema

_LOWER_BOUNDS = ("minimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems")

_Key = tuple[frozenset[int], frozenset[int], bool]


@dataclass(frozen=True, slots=True)
class Difference:
    path: tuple[str, ...]
    """Field names, from the schema that was compared. Arrays and alternatives add none."""
    what: str
    breaking: bool
    required: bool = False
    """Whether the field must now be sent."""


@dataclass(eq=False)
class _Pair:
    own: list[Difference] = field(default_factory=list)
    children: list[tuple[tuple[str, ...], "_Pair"]] = field(default_factory=list)
    differs: bool = False
    """Here, or anywhere below."""


class SchemaComparer:
    def __init__(self) -> None:
        self._pairs: dict[_Key, _Pair] = {}
        self._parents: dict[_Pair, list[_Pair]] = defaultdict(list)

    def compare(self, old: Schema, new: Schema, *, sending: bool) -> Iterator[Difference]:
        """The differences between two schemas.

        One that is used in several places is reported at the shallowest.
        """
        root = self._explore(old, new, sending)
        queue, seen = deque([(tuple[str, ...](), root)]), {root}
        while queue:
            path, pair = queue.popleft()
            yield from (replace(each, path=path + each.path) for each in pair.own)
            for step, child in pair.children:
                if child.differs and (child not in seen or (child.own and not path)):
                    queue.append((path + step, child if child not in seen else _Pair(child.own)))
                    seen.add(child)

    def _explore(self, old: Schema, new: Schema, sending: bool) -> _Pair:
        pending: list[tuple[_Pair, Schema, Schema]] = []

        def pair_of(old: Schema, new: Schema) -> _Pair:
            key = (old.identity, new.identity, sending)
            if key not in self._pairs:
                self._pairs[key] = _Pair()
                pending.append((self._pairs[key], old, new))
            return self._pairs[key]

        root = pair_of(old, new)
        while pending:
            pair, old, new = pending.pop()
            pair.own = list(_differences(old, new, sending))
            pair.children = [(step, pair_of(a, b)) for step, a, b in _children(old, new, sending)]
            for _, child in pair.children:
                self._parents[child].append(pair)
            if pair.own or any(child.differs for _, child in pair.children):
                self._mark(pair)
        return root

    def _mark(self, pair: _Pair) -> None:
        pending = [pair]
        while pending:
            pair = pending.pop()
            if not pair.differs:
                pair.differs = True
                pending += self._parents[pair]


def _children(old: Schema, new: Schema, sending: bool) -> Iterator[tuple[tuple[str, ...], Schema, Schema]]:
    after = new.fields(sending=sending)
    for name, child in old.fields(sending=sending).items():
        if name in after:
            yield (name,), child, after[name]
    for before, now in ((old.items, new.items), (old.values, new.values), *_paired_variants(old, new)):
        if before and now:
            yield (), before, now


def _paired_variants(old: Schema, new: Schema) -> list[tuple[Schema | None, Schema | None]]:
    """The old and new alternatives, paired by name, then by their fields, and then by type."""
    if not (old.variants or new.variants):
        return []
    before, after = list(old.variants or [old]), list(new.variants or [new])
    pairs: list[tuple[Schema | None, Schema | None]] = []
    for trait in (lambda s: s.ref, lambda s: (*s.types, *s.properties), lambda s: (*s.types, "")):
        waiting = defaultdict(list)
        for variant in after:
            waiting[trait(variant)].append(variant)
        for variant in list(before):
            if trait(variant) and (matches := waiting[trait(variant)]):
                before.remove(variant)
                after.remove(matches[0])
                pairs.append((variant, matches.pop(0)))
    return pairs + [(variant, None) for variant in before] + [(None, variant) for variant in after]


def _differences(old: Schema, new: Schema, sending: bool) -> Iterator[Difference]:
    if old.nullable != new.nullable:
        yield Difference(
            (), "may now be null" if new.nullable else "may no longer be null", new.nullable != sending
        )
    for before, after in _paired_variants(old, new):
        if before and not after:
            yield Difference((), f"can no longer be {_kind(before)}", True)
        elif after and not before:
            yield Difference((), f"can now also be {_kind(after)}", False)
    if bool(old.variants) != bool(new.variants):
        return  # the plain one is compared with its match among the alternatives
    if set(old.types) != set(new.types):
        fits = _covers(new, old) if sending else _covers(old, new)
        yield Difference((), f"changed type from {_kind(old)} to {_kind(new)}", not fits)
        if not fits:
            return
    yield from _enum_differences(old, new, sending)
    yield from _field_differences(old, new, sending)
    if sending:
        yield from _bound_differences(old, new)


def _covers(wide: Schema, narrow: Schema) -> bool:
    allowed = {*wide.types, *(["integer"] if "number" in wide.types else [])}
    return not wide.types or (bool(narrow.types) and allowed.issuperset(narrow.types))


def _kind(schema: Schema) -> str:
    name = schema.ref.rpartition("/")[2] if schema.ref and schema.types == ["object"] else None
    return name or " or ".join(schema.types) or "any"


def _enum_differences(old: Schema, new: Schema, sending: bool) -> Iterator[Difference]:
    before, after = set(map(literal, old.enum)), set(map(literal, new.enum))
    if after and not before:
        yield Difference((), f"is now limited to {_listed(after)}", sending)
    elif before and not after:
        yield Difference((), "is no longer limited to a list of values", False)
    else:
        if before - after:
            yield Difference((), f"can no longer be {_listed(before - after)}", sending)
        if after - before:
            yield Difference((), f"can now also be {_listed(after - before)}", False)


def _listed(values: set[str]) -> str:
    return clip(", ".join(sorted(values)), 200)


def _field_differences(old: Schema, new: Schema, sending: bool) -> Iterator[Difference]:
    before, after = old.fields(sending=sending), new.fields(sending=sending)
    for name in before | after:
        required = name in new.required
        if name not in after:
            yield Difference((name,), "was removed", True)
        elif name not in before:
            needed = sending and required
            yield Difference((name,), "was added, and is required" if needed else "was added", needed, needed)
        elif required != (name in old.required):
            yield Difference(
                (name,),
                "is now required" if required else "is now optional",
                required == sending,
                required and sending,
            )


def _bound_differences(old: Schema, new: Schema) -> Iterator[Difference]:
    for keyword in _LOWER_BOUNDS + _UPPER_BOUNDS:
        before, after = old.keywords.get(keyword), new.keywords.get(keyword)
        if isinstance(after, int | float) and before != after:
            tighter = not isinstance(before, int | float) or (after > before) == (keyword in _LOWER_BOUNDS)
            yield Difference((), f"now has {keyword} {after}", tighter)
    if (default := literal(new.keywords.get("default"))) != literal(old.keywords.get("default")):
        yield Difference((), f"now defaults to {default}", False)
