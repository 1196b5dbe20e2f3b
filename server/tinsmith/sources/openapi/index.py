"""What search knows of each operation: its terms, weighted by where they stand, and what it does."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from tinsmith.sources.openapi.contracts import PATH_VARIABLE
from tinsmith.sources.openapi.document import Document
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.nodes import Node, mapping, sequence, text
from tinsmith.sources.openapi.words import INTENTS, STOP, Phrase, terms

TITLE, NAME, PATH, TAG, DESCRIPTION, INPUT = 1.0, 0.85, 0.7, 0.6, 0.4, 0.3
_DESCRIPTION_CHARS = 300
_SWITCH_CHARS = 60
_MAX_INPUTS = 60
_ITEM = re.compile(r"/\{[^/]*\}$")
_ON_ONE = ("get", "update", "delete")
_NO_NOUN = re.compile(r"\{.*|api|rest|v?\d[\w.-]*|")
_NAMED_BY_A_PAIR = re.compile(r"/(\w+)/\{[^/]*\}/\{[^/]*\}/")
_METHOD_ACTIONS = {
    "POST": "create",
    "PUT": "update",
    "PATCH": "update",
    "DELETE": "delete",
    "QUERY": "search",
}


@dataclass(frozen=True, slots=True)
class Profile:
    operation: Operation
    title: Phrase
    subject: frozenset[str]
    """What the operation is about: the terms of its title, less the verb."""
    resource: Phrase
    """The last fixed segment of its path."""
    action: str
    depth: int


@dataclass(frozen=True, slots=True)
class Resource:
    """A collection and its items, such as issues or comments."""

    segments: list[Phrase]
    """The nouns of its path. The last is its own name."""
    operations: dict[str, Operation] = field(default_factory=dict)
    """By action: list, get, create, update or delete."""


class Index:
    def __init__(self, operations: list[Operation], document: Document) -> None:
        self.profiles: list[Profile] = []
        self.postings: dict[str, dict[int, float]] = defaultdict(dict)
        self.by_name: dict[str, int] = {}
        inputs = _Inputs(document)
        for number, operation in enumerate(operations):
            title, name = terms(operation.summary), terms(operation.id)
            fixed = [part for part in PATH_VARIABLE.sub("", operation.path).split("/") if part.strip(".")]
            weights = dict.fromkeys(inputs.of(operation), INPUT)
            weights |= dict.fromkeys(terms(operation.description[:_DESCRIPTION_CHARS]), DESCRIPTION)
            weights |= dict.fromkeys(terms(" ".join(operation.tags)), TAG)
            weights |= dict.fromkeys(terms(" ".join(fixed)), PATH)
            weights |= dict.fromkeys(name, NAME)
            weights |= dict.fromkeys(title, TITLE)
            for term, weight in weights.items():
                self.postings[term][number] = weight
            title = tuple(term for term in title or name if term not in STOP)
            subject = frozenset(title[1:] if title[:1] in INTENTS else title)
            resource = terms(fixed[-1].partition("?")[0].removesuffix(".json")) if fixed else ()
            depth = operation.path.count("/")
            self.profiles.append(
                Profile(operation, title, subject, resource, _action(operation, title, name), depth)
            )
            for spelling in (operation.id, f"{operation.method} {operation.path}"):
                self.by_name[spelling.lower()] = number

    @cached_property
    def resources(self) -> dict[Phrase, list[Resource]]:
        """The spec's resources, by their own names."""
        by_path: dict[str, Resource] = {}
        by_name: dict[Phrase, list[Resource]] = {}
        for profile in (each for each in self.profiles if not each.operation.deprecated):
            operation = profile.operation
            path = _ITEM.sub("", operation.path.removesuffix(".json"))
            if path not in by_path:
                nouns = (terms(part) for part in path.split("/") if not _NO_NOUN.fullmatch(part))
                by_path[path] = Resource([noun for noun in nouns if noun])
                for name in by_path[path].segments[-1:]:
                    by_name.setdefault(name, []).append(by_path[path])
            known = by_path[path].operations
            if profile.action not in known or (profile.action in _ON_ONE and _ITEM.search(operation.path)):
                known[profile.action] = operation
        return by_name

    @cached_property
    def named_by_pairs(self) -> Counter[str]:
        """The collections whose items have a name of two parts, each with its number of operations."""
        found = (_NAMED_BY_A_PAIR.search(each.operation.path) for each in self.profiles)
        return Counter(each[1] for each in found if each)

    def holding(self, phrase: Phrase) -> dict[int, float]:
        """The operations that have every term of a phrase, with the weakest term's weight."""
        found = self.postings.get(phrase[0], {})
        for term in phrase[1:]:
            others = self.postings.get(term, {})
            found = {number: min(found[number], others[number]) for number in found.keys() & others.keys()}
        return found


def _action(operation: Operation, title: Phrase, name: Phrase) -> str:
    """list, get, search, create, update or delete; or "do" for any other command."""
    if operation.action:
        return "search" if INTENTS.get(name[:1]) == "search" else operation.action
    said: str | None = INTENTS.get(title[:1]) or INTENTS.get(name[:1]) or INTENTS.get(name[-1:])
    on_item = operation.path.removesuffix(".json").endswith("}")
    if operation.method in ("GET", "HEAD"):
        if said in ("list", "search"):
            return said
        return "list" if "list" in name or (not on_item and operation.path.endswith("s")) else "get"
    if operation.method in ("POST", "PUT"):  # these also serve as RPC, so the words know best
        return said or ("update" if on_item or operation.method == "PUT" else "do")
    return _METHOD_ACTIONS.get(operation.method, "do")


class _Inputs:
    """The terms of parameter names, body fields and their enums, taken from the raw spec for speed."""

    def __init__(self, document: Document) -> None:
        self.resolve = document.resolve
        self.known: dict[str, list[str]] = {}

    def of(self, operation: Operation) -> list[str]:
        found: list[str] = []
        for parameter in sequence(operation.node.get("parameters"))[:_MAX_INPUTS]:
            found += self.cached(mapping(parameter))
        contents = mapping(self.resolve(operation.node.get("requestBody")).get("content"))
        for media in list(contents.values())[:1]:
            found += self.cached(mapping(mapping(media).get("schema")))
        return found

    def cached(self, node: Node) -> list[str]:
        if node.get("in") == "body":
            node = mapping(node.get("schema"))
        ref = text(node.get("$ref"))
        if not ref or ref not in self.known:
            self.known[ref] = self.read(self.resolve(node))
        return self.known[ref]

    def read(self, node: Node) -> list[str]:
        fields = mapping(node.get("properties")) or {text(node.get("name")): node.get("schema", node)}
        # A switch is a thing that the operation can do, and its name alone seldom says what.
        is_switch = mapping(node.get("schema", node)).get("type") == "boolean"
        words = [text(node.get("description"))[:_SWITCH_CHARS]] if is_switch else []
        for name, schema in list(fields.items())[:_MAX_INPUTS]:
            words.append(name)
            words += map(text, sequence(mapping(schema).get("enum"))[:12])
        return list(terms(" ".join(words)))
