"""What a policy lets through, as rules that a person can read.

Each rule is worked out from the lists that the policy enforces, and kept only if the policy passes a request
that it names.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce

from tinsmith.egress.overlap import common, fewest, sample, samples
from tinsmith.egress.policy import Policy, Write
from tinsmith.egress.rules import Rule
from tinsmith.errors import Forbidden
from tinsmith.sources.messages import READ_METHODS


@lru_cache(maxsize=256)
def reachable(policy: Policy) -> Sequence[Rule]:
    """Where any code may send a read. Everything else is refused."""
    return fewest(_admitted(policy, reduce(common, map(_places, policy.listings))))


@lru_cache(maxsize=4096)
def unasked_writes(policy: Policy, tool: str, seen: frozenset[str] | None) -> Sequence[Rule]:
    """The writes that this tool sends without asking anyone."""
    return fewest(
        rule
        for lists in policy.grounds(tool, seen)
        for rule in _admitted(policy, common(reduce(common, map(_granting, lists)), reachable(policy)))
        if policy.grants(Write(rule.method or "", rule.fields), sample(rule), tool, seen)
    )


def counted_as_reads(policy: Policy) -> list[Rule]:
    """Requests such as a search by POST, which the settings let any code send without asking."""
    return fewest(common(_granting(policy.reads), reachable(policy)))


def _places(rules: Iterable[Rule]) -> list[Rule]:
    """The hosts and paths that the rules may open. A rule opens either its whole host or its own path."""
    bare = [replace(rule, method=None, fields=frozenset()) for rule in rules]
    return [*bare, *(replace(rule, path=None) for rule in bare)]


def _granting(rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.method and rule.method not in READ_METHODS]


def _admitted(policy: Policy, rules: Iterable[Rule]) -> Iterator[Rule]:
    """The rules that the policy lets through.

    A rule for plain HTTP names HTTPS too, and that alone may be allowed.
    """
    for variant in {each for rule in rules for each in (rule, replace(rule, plain_http=False))}:
        with suppress(Forbidden):
            for target in samples(variant):
                policy.admit(target)
            yield variant
