"""Rules as sets of requests: what two have in common, and whether one holds another."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product
from typing import TypeVar
from urllib.parse import quote

from tinsmith.egress.rules import (
    ANY_DEPTH,
    ANY_METHOD,
    Glob,
    Rule,
    grants,
    spans_host,
    spell_field,
    split_field,
)
from tinsmith.egress.target import DEFAULT_PORTS, Target, parse_target, spell_authority

# These stand for whatever a `*` may hold: only a rule that has a `*` there too can match them.
_ANY_LABEL = f"x{uuid.uuid4().hex}"
_ANYTHING = quote("\U0010fffd")  # a private character, since `*b` would match whatever ends in a `b`
_DEPTHS = (64, 0, 1, 2, 3)  # deeper than any rule, and as shallow as one
_STAR = ""
"""Among the letters of a segment."""
T = TypeVar("T")


def common(these: Iterable[Rule], those: Iterable[Rule]) -> list[Rule]:
    """Rules that name the requests that both sides name, and no others."""
    return [rule for this, that in product(these, those) for rule in _common(this, that)]


def sample(rule: Rule, depth: int = _DEPTHS[0]) -> Target:
    """A target that the rule names only by its stars. Each `**` stands for `depth` segments."""
    segments: list[str] = []
    for glob in (ANY_DEPTH,) if rule.path is None else rule.path:
        segments += [_ANYTHING] * depth if glob == ANY_DEPTH else [_ANYTHING.join(map(_escaped, glob))]
    authority = spell_authority(f"{_ANY_LABEL}.{rule.host}" if rule.subdomains else rule.host, rule.port)
    return parse_target(f"{'http' if rule.plain_http else 'https'}://{authority}/{'/'.join(segments)}")


@lru_cache(maxsize=4096)
def samples(rule: Rule) -> tuple[Target, ...]:
    """A few targets that stand for the rule: whatever names all of them names all that it does."""
    return tuple({sample(rule, depth) for depth in _DEPTHS})


def holds(rules: Iterable[Rule], narrow: Rule) -> bool:
    """Whether `rules` name every request that `narrow` does. A rule with no method names them all."""
    targets, method = samples(narrow), narrow.method or ANY_METHOD
    in_clear = narrow.plain_http and not targets[0].is_loopback
    wide = [replace(r, method=r.method or ANY_METHOD) for r in rules if r.plain_http or not in_clear]
    return all(grants(wide, method, target, narrow.fields) for target in targets)


def fewest(rules: Iterable[Rule]) -> list[Rule]:
    """The rules that no other rule covers, sorted by their text."""
    kept: list[Rule] = []
    for rule in sorted(set(rules), key=spelled):
        if not holds(kept, rule):
            kept = [*(other for other in kept if not holds([rule], other)), rule]
    return kept


def spelled(rule: Rule) -> str:
    """The rule as it is written in the settings."""
    path = "" if rule.path is None else "/" + "/".join("*".join(map(_escaped, glob)) for glob in rule.path)
    fields = f"#{','.join(sorted(rule.fields))}" if rule.fields else ""
    return f"{rule.method or ''} {rule.listing}{path}{fields}".lstrip()


def _escaped(text: str) -> str:
    return quote(text, safe="!$&'()+,;=:@", errors="surrogateescape")


def _common(this: Rule, that: Rule) -> Iterator[Rule]:
    if _differ_plainly(this.path or (), that.path or ()):
        return
    methods = {this.method, that.method} - {None, ANY_METHOD}
    ports = {this.port, that.port}
    if None in ports and ports & set(DEFAULT_PORTS.values()):
        ports.remove(None)
    narrower = that if spans_host(this, that) else this if spans_host(that, this) else None
    fields = _common_fields(this.fields, that.fields)
    if len(methods) > 1 or len(ports) > 1 or not narrower or ((this.fields or that.fields) and not fields):
        return
    method = methods.pop() if methods else this.method or that.method
    plain_http = this.plain_http or that.plain_http
    both = replace(narrower, method=method, port=ports.pop(), plain_http=plain_http, fields=fields)
    if this.path is None or that.path is None:
        yield replace(both, path=that.path if this.path is None else this.path)
    else:
        for path in _common_patterns(this.path, that.path, ANY_DEPTH, _common_segments):
            yield replace(both, path=path)


def _common_fields(these: frozenset[str], those: frozenset[str]) -> frozenset[str]:
    if not (these and those):
        return these | those
    pairs = product(map(split_field, these), map(split_field, those))
    both = (spell_field(name, some | more) for (name, some), (other, more) in pairs if name == other)
    return frozenset(filter(None, both))


def _differ_plainly(this: Sequence[Glob], that: Sequence[Glob]) -> bool:
    """Whether two paths have other words in one place, as most pairs do."""
    for a, b in zip(this, that, strict=False):
        if ANY_DEPTH in (a, b):
            break
        if len(a) == len(b) == 1 and a != b:
            return True
    return False


def _common_segments(this: Glob, that: Glob) -> Iterator[Glob]:
    def letters(glob: Glob) -> list[str]:
        return [letter for text in glob for letter in (_STAR, *text)][1:]

    for found in _common_patterns(letters(this), letters(that), _STAR, lambda a, b: [a] * (a == b)):
        texts = [""]
        for letter in found:
            if letter == _STAR:
                texts.append("")
            texts[-1] += letter
        if found or this == that:  # a star names no empty segment
            yield tuple(texts)


def _common_patterns(
    this: Sequence[T], that: Sequence[T], wild: T, of_items: Callable[[T, T], Iterable[T]]
) -> set[tuple[T, ...]]:
    """Patterns for all that both match, where `wild` matches any run of items."""

    @cache
    def after(i: int, j: int) -> set[tuple[T, ...]]:
        a, b = this[i : i + 1], that[j : j + 1]
        if wild not in a and wild not in b:
            if not (a and b):
                return set() if a or b else {()}
            return {(item, *rest) for item in of_items(a[0], b[0]) for rest in after(i + 1, j + 1)}
        if wild in a and wild in b:
            rests = after(i + 1, j) | after(i, j + 1)
            return {rest if rest[:1] == (wild,) else (wild, *rest) for rest in rests}
        # The one wildcard ends here, or takes the other side's next item.
        ended, other, taken = ((i + 1, j), b, (i, j + 1)) if wild in a else ((i, j + 1), a, (i + 1, j))
        return after(*ended) | {(item, *rest) for item in other for rest in after(*taken)}

    return after(0, 0)
