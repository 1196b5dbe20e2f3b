"""Whether two specs describe the same API. File names say nothing: half of all specs are openapi.yaml."""

import re

from tinsmith.sources.openapi.diff import route_of
from tinsmith.sources.openapi.nodes import text
from tinsmith.sources.openapi.spec import Spec

_VERSION = re.compile(r"\bv?\d+(\.\d+)*\b")
SAME_API = 2
"""One sign is not enough: frameworks give every API the same title, and one host serves many."""


def likeness(old: Spec, new: Spec) -> float:
    """How alike two specs are: a point each for the title, a host and most operations, and a tie-breaker."""
    before, after = ({route_of(each) for each in spec.operations.values()} for spec in (old, new))
    shared = len(before & after)
    signs = (
        _title(old) == _title(new) != "",
        not _hosts(old).isdisjoint(_hosts(new)),
        shared > min(len(before), len(after)) / 2,
    )
    return sum(signs) + shared / (len(before | after) + 1)


def _title(spec: Spec) -> str:
    return " ".join(_VERSION.sub("", text(spec.api.info.get("title")).casefold()).split())


def _hosts(spec: Spec) -> set[str]:
    """The hosts that the spec names itself, and that of its `base_url`."""
    return {*spec.hosts, *Spec(spec.name, spec.api).hosts}
