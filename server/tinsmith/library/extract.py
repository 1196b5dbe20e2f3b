"""Cutting one tool out of a workspace's modules, so that sharing it shares no other code."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from tree_sitter import Node

from tinsmith.library.statements import assigned_name, declarators
from tinsmith.workspace.release import TOOLS_FILE
from tinsmith_sandbox.syntax import parse, text_of, within

EVERYTHING = "*"
_CONTRACT = re.compile(r"[\w$]+\.(description|parameters)\s*=")
_QUOTED = re.compile(r"""["']([^"'\s]+)["']""")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")


class Extractor:
    """Cuts tools out of a set of modules. It parses each module once, however many tools are cut from it."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._module = cache(lambda path: _Module(path, sources))

    def extract(self, tool: str) -> dict[str, str]:
        """The statements that a tool rests on, by module. Imports become relative, so the result can move."""
        wanted, pending, files = {TOOLS_FILE: {tool}}, [TOOLS_FILE], {}
        while pending:
            path = pending.pop()
            if path.endswith(".json"):
                files[path] = self._sources[path]
                continue
            if path.endswith((".ts", ".mts")):  # its types are beyond the parser, so it goes whole
                files[path] = self._sources[path]
                named = {_resolve(specifier, path) for specifier in _QUOTED.findall(files[path])}
                needs = [(imported, {EVERYTHING}) for imported in named & self._sources.keys()]
            else:
                files[path] = self._module(path).cut(wanted[path])
                needs = self._module(path).needs
            for imported, names in needs:
                if imported not in wanted or not names <= wanted[imported]:
                    wanted.setdefault(imported, set()).update(names)
                    pending.append(imported)
        return dict(sorted(files.items()))

    def logic(self, tool: str) -> str:
        """The code that a tool may run, as one text: no comments, contracts or data files."""
        modules = (text.encode() for path, text in self.extract(tool).items() if not path.endswith(".json"))
        return "\n".join(map(_without_prose, modules))


@dataclass(eq=False)
class _Statement:
    node: Node
    comments: list[Node]
    declares: set[str] = field(init=False)
    mentions: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.mentions = _names(self.node)
        declaration = self.node.child_by_field_name("declaration") or self.node
        if self.node.type == "import_statement":
            self.declares = self.mentions
        else:
            names = (each.child_by_field_name("name") for each in declarators(declaration))
            self.declares = {name for pattern in names if pattern for name in _names(pattern)}

    @property
    def is_export(self) -> bool:
        return self.node.type == "export_statement"

    @cached_property
    def is_default(self) -> bool:
        return any(child.type == "default" for child in self.node.children)

    @cached_property
    def clause(self) -> Node | None:
        """The braces of `export { a, b as c }`."""
        return next((child for child in self.node.named_children if child.type == "export_clause"), None)


class _Module:
    def __init__(self, path: str, sources: Mapping[str, str]) -> None:
        self._path = path
        self._sources = sources
        self._statements: list[_Statement] = []
        self.needs: list[tuple[str, set[str]]] = []
        """What the last cut imports: each module, and the names."""
        comments: list[Node] = []
        for node in parse(sources[path].encode()).named_children:
            if node.type != "comment":
                self._statements.append(_Statement(node, comments))
                comments = []
            elif not (node.prev_sibling and node.prev_sibling.end_point.row == node.start_point.row):
                comments.append(node)
        self._declared = {name for statement in self._statements for name in statement.declares}

    def cut(self, wanted: set[str]) -> str:
        self.needs = []
        kept: dict[_Statement, None] = {}
        used: set[str] = set()
        while added := [s for s in self._statements if s not in kept and self._is_needed(s, wanted, used)]:
            kept |= dict.fromkeys(added)
            for statement in added:
                parts = _specifiers(statement.clause, wanted) if statement.clause else [statement.node]
                used.update(name for part in parts for name in _names(part) & self._declared)
        return "".join(
            self._spell(statement, wanted) for statement in self._statements if statement in kept
        ).lstrip()

    def _is_needed(self, statement: _Statement, wanted: set[str], used: set[str]) -> bool:
        if EVERYTHING in wanted or statement.declares & used:
            return True
        if statement.clause:
            return bool(_specifiers(statement.clause, wanted))
        if statement.is_export:
            if statement.is_default:
                return "default" in wanted
            return bool(statement.declares & wanted if statement.declares else wanted - self._declared)
        if statement.declares:
            return False
        # What is left runs for its effect: on something that is kept, or on nothing of this module's.
        about = ({assigned_name(statement.node)} & self._declared) or self._reach(statement)
        return not about or not about.isdisjoint(used)

    def _reach(self, statement: _Statement) -> set[str]:
        """The module's names that a statement can touch, itself or through what it calls."""
        reached: set[str] = set()
        found = statement.mentions & self._declared
        while found:
            reached |= found
            mentioned = {name for each in self._statements if each.declares & found for name in each.mentions}
            found = (mentioned & self._declared) - reached
        return reached

    def _spell(self, statement: _Statement, wanted: set[str]) -> str:
        node, edits = statement.node, []
        specifiers = _specifiers(statement.clause, wanted) if statement.clause else None
        if statement.clause and specifiers is not None:
            edits.append((statement.clause, f"{{ {', '.join(map(text_of, specifiers))} }}"))
        for source in _imported(node):
            if (path := _resolve(text_of(source)[1:-1], self._path)) in self._sources:
                relative = posixpath.relpath(f"/{path}", posixpath.dirname(f"/{self._path}"))
                edits.append((source, f'"{relative if relative.startswith("../") else f"./{relative}"}"'))
                self.needs.append((path, _asked_of(source, specifiers, wanted)))
        text = node.text or b""
        for part, new in sorted(edits, key=lambda edit: -edit[0].start_byte):
            text = (
                text[: part.start_byte - node.start_byte]
                + new.encode()
                + text[part.end_byte - node.start_byte :]
            )
        # Without its neighbour, a statement with no semicolon could run on into the next.
        lines = [*map(text_of, statement.comments), ";" * text.startswith((b"(", b"[", b"`")) + text.decode()]
        return "\n" * bool(statement.declares) + "\n".join(lines) + "\n"


def _resolve(specifier: str, importer: str) -> str:
    base = posixpath.dirname(importer) if specifier.startswith(("./", "../")) else ""
    return posixpath.normpath(
        posixpath.join(base, specifier.removeprefix("file://").removeprefix("/workspace/"))
    )


def _without_prose(source: bytes) -> str:
    text = bytearray(source)
    root = parse(source)
    contracts = [node for node in root.named_children if _CONTRACT.match(text_of(node))]
    for node in [*contracts, *(node for node in within(root) if node.type == "comment")]:
        text[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
    return text.decode()


def _asked_of(source: Node, exported: list[Node] | None, wanted: set[str]) -> set[str]:
    """The names that an import, or an export from elsewhere, takes from its module."""
    assert source.parent
    parts = list(within(source.parent))
    if source.parent.type == "arguments" or any(part.type.startswith("namespace_") for part in parts):
        return {EVERYTHING}
    if source.parent.type == "export_statement" and exported is None:
        return set(wanted)
    specifiers = exported or [part for part in parts if part.type == "import_specifier"]
    default = any(
        part.type == "identifier" and part.parent and part.parent.type == "import_clause" for part in parts
    )
    return {text_of(each.children[0]) for each in specifiers} | ({"default"} if default else set())


def _imported(statement: Node) -> Iterator[Node]:
    """The strings that name modules, static or dynamic."""
    if source := statement.child_by_field_name("source"):
        yield source
    for node in within(statement):
        if node.type == "import" and (arguments := node.next_named_sibling) and arguments.type == "arguments":
            yield from (first for first in arguments.named_children[:1] if first.type == "string")


def _specifiers(clause: Node, wanted: set[str]) -> list[Node]:
    specifiers = [child for child in clause.named_children if child.type == "export_specifier"]
    return [each for each in specifiers if EVERYTHING in wanted or text_of(each.children[-1]) in wanted]


def _names(node: Node) -> set[str]:
    """Every identifier in a node. Scopes are ignored, which at worst keeps too much code."""
    return {text_of(inner) for inner in within(node) if inner.type in _NAMES}
