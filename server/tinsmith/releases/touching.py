"""Which of a spec's changes touch a tool."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from tinsmith.egress.exchange import Exchange
from tinsmith.sources.kinds import source_of
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.diff import OperationChange
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.source import Source
from tinsmith.testing.code_writes import mentions_in
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.release import ReleasedTool, UsedOperation


@dataclass(frozen=True)
class ChangeGroup:
    """Changes that touch the same tools. One field of a shared type can make thousands of changes."""

    spec: str
    api: Source
    operation: Operation | None
    changes: list[OperationChange]


def grouped(spec: Spec, changes: list[OperationChange]) -> list[ChangeGroup]:
    api = source_of(spec)
    alike: dict[Hashable, list[OperationChange]] = defaultdict(list)
    for change in changes:
        alike[api.subject_of(change)].append(change)
    return [
        ChangeGroup(spec.name, api, spec.operations.get(each[0].operation), each) for each in alike.values()
    ]


def touching(
    groups: list[ChangeGroup],
    tool: ReleasedTool,
    source: str,
    made: list[tuple[UsedOperation, Exchange]],
    catalog: Catalog,
) -> list[tuple[ChangeGroup, list[Exchange]]]:
    """The groups that touch a tool, each with those of the requests `made` by its tests that show it.

    A group has no requests where only the tool's `source` suggests it.
    """
    untaken, found = _Untaken.of(tool, source, catalog), []
    sent = [(use, Message(each.method, each.url, each.request_body), each) for use, each in made]
    for group in groups:
        change = group.changes[0]
        own = [
            exchange
            for use, message, exchange in sent
            if use.spec == group.spec and group.api.affects(change, use.operation, message)
        ]
        may_use = not tool.tested or untaken.may_use(group.spec, group.operation)
        if own or (may_use and group.api.seems_used(change, source)):
            found.append((group, own))
    return found


@dataclass(frozen=True)
class _Untaken:
    """What a tool's code asks for in the branches that no test takes."""

    operations: set[tuple[str, str]]
    """Its calls through `api`, by spec and id."""
    methods: set[str]
    """Those of its writes through `fetch`."""

    @classmethod
    def of(cls, tool: ReleasedTool, source: str, catalog: Catalog) -> "_Untaken":
        mentions = mentions_in(source, tool.name)
        called = {(spec.name, each.id) for spec, each in mentions.unmade_operations(catalog, tool.operations)}
        return cls(called, {method for method, _ in mentions.unmade_requests(tool.operations)})

    def may_use(self, spec: str, operation: Operation | None) -> bool:
        """With no operation, a type has changed, and any call to its spec may reach that."""
        if operation is None:
            return any(name == spec for name, _ in self.operations)
        return (spec, operation.id) in self.operations or operation.method in self.methods
