"""The top-level statements of a script: what each declares, and which outer names it uses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from tinsmith_sandbox.compiler import FUNCTION_VALUES
from tinsmith_sandbox.syntax import bound_names, parse, text_of, within

_FUNCTIONS = (
    *FUNCTION_VALUES,
    "function_declaration",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
)
_LAYOUT = ("comment", ";", ",", '"', "'")
_SHORTHANDS = ("shorthand_property_identifier", "shorthand_property_identifier_pattern")


@dataclass(frozen=True)
class ImportedName:
    """What an import gives one name: `default`, `*` or an export, of a module."""

    export: str
    module: str
    attributes: str = ""


@dataclass(eq=False)
class Statement:
    """One top-level statement of a script."""

    node: Node
    start: int
    """Its first byte, counting the comments directly above it."""
    end: int
    """The byte after its last, counting a comment at the end of its line."""
    source: bytes

    @property
    def inner(self) -> Node:
        """The statement without its `export`."""
        return self.node.child_by_field_name("declaration") or self.node

    @cached_property
    def declares(self) -> set[str]:
        return set(self.imports) or set(_declared(self.inner))

    @cached_property
    def defines(self) -> set[str]:
        """What it declares, or else the `name` of `name = …` or `name.description = …`."""
        return {name} if (name := assigned_name(self.node)) else self.declares

    @property
    def assigned(self) -> Node | None:
        return _assignment_target(self.node)

    @cached_property
    def exports(self) -> set[str]:
        """The script's names that it exports without renaming them."""
        if self.node.type != "export_statement" or any(each.type == "default" for each in self.node.children):
            return set()
        if self.inner != self.node:
            return self.declares
        specifiers = (node for node in within(self.node) if node.type == "export_specifier")
        return {text_of(each) for each in specifiers if each.named_child_count == 1}

    @cached_property
    def functions(self) -> dict[str, Node]:
        found = {}
        for each in declarators(self.inner):
            name, value = each.child_by_field_name("name"), each.child_by_field_name("value") or each
            if name and value.type in (*FUNCTION_VALUES, "function_declaration"):
                found[text_of(name)] = value
        return found

    @cached_property
    def imports(self) -> dict[str, ImportedName]:
        source = self.node.child_by_field_name("source")
        if self.node.type != "import_statement" or source is None:
            return {}
        attributes = "".join(f" {text_of(n)}" for n in self.node.children if n.type == "import_attribute")
        found = {}
        for node in reversed(list(within(self.node))):
            kind = node.parent.type if node.parent and node.type == "identifier" else node.type
            export = {"import_clause": "default", "namespace_import": "*"}.get(kind)
            if export and node.type == "identifier":
                found[text_of(node)] = ImportedName(export, text_of(source)[1:-1], attributes)
            elif node.type == "import_specifier":
                first, last = text_of(node.children[0]), text_of(node.children[-1])
                found[last] = ImportedName(first, text_of(source)[1:-1], attributes)
        return found

    @cached_property
    def references(self) -> list[Node]:
        """The identifiers in it that name something of the top level, or a global."""
        return [] if self.imports else list(_free(self.node))

    @cached_property
    def uses(self) -> set[str]:
        return set(map(text_of, self.references))

    @property
    def comments(self) -> str:
        return self.source[self.start : self.node.start_byte].decode()

    def at_load(self) -> Iterator[Node]:
        """The parts that run when the statement does, and not later in a function."""
        nodes = [self.node]
        while nodes:
            yield (node := nodes.pop())
            nodes += [] if node.type in _FUNCTIONS else node.named_children

    def spelled(self, renamed: Mapping[str, str], *, exported: bool) -> str:
        pieces, done = [self.comments, "export " * exported], self.inner.start_byte
        for node in sorted(self.references, key=lambda node: node.start_byte):
            if (name := text_of(node)) in renamed:
                new = f"{name}: {renamed[name]}" if node.type in _SHORTHANDS else renamed[name]
                pieces += self.source[done : node.start_byte].decode(), new
                done = node.end_byte
        return "".join([*pieces, self.source[done : self.end].decode()])


class Script:
    """A parsed script, with the names that it declares and exports."""

    def __init__(self, text: str, root: Node | None = None) -> None:
        self.source = text.encode()
        self.root = root or parse(self.source)
        self.statements = [
            Statement(node, _with_comments_above(node), _with_comment_beside(node), self.source)
            for node in self.root.named_children
            if node.type not in ("comment", "hash_bang_line", "empty_statement")
        ]
        self.declared = {name: each for each in self.statements for name in each.declares}
        self.exported = {name for each in self.statements for name in each.exports}

    @property
    def tools(self) -> list[str]:
        """The names of its exported functions."""
        return [name for each in self.statements for name in each.functions if name in self.exported]

    def defining(self, names: Iterable[str]) -> list[Statement]:
        wanted = set(names)
        return [each for each in self.statements if each.defines & wanted]

    def needed_by(self, names: Iterable[str], *, past: Iterable[str] = ()) -> set[str]:
        """These names, and all the top-level names that they rest on. Names in `past` are not followed."""
        reached: set[str] = set()
        found, skipped = set(names), set(past)
        while found := (found & self.declared.keys()) - reached - skipped:
            reached |= found
            found = {name for each in self.defining(found) for name in each.uses}
        return reached


def without_layout(node: Node) -> list[tuple[str, str | int]]:
    """A value that is equal for two pieces of code if they differ only in what a formatter may change."""
    found: list[tuple[str, str | int]] = []
    nodes = [node]
    while nodes:
        node = nodes.pop()
        parts = [child for child in node.children if child.type not in _LAYOUT]
        found.append((node.type, len(parts) if node.children else text_of(node)))
        nodes += parts
    return found


def assigned_name(statement: Node) -> str | None:
    """The `name` of a statement like `name = …` or `name.description = …`."""
    node = _assignment_target(statement)
    while node and node.type != "identifier":
        node = node.child_by_field_name("object")
    return text_of(node) if node else None


def _assignment_target(statement: Node) -> Node | None:
    node = statement.named_children[0] if statement.type == "expression_statement" else None
    return node.child_by_field_name("left") if node and node.type == "assignment_expression" else None


def _with_comments_above(node: Node) -> int:
    while (above := node.prev_sibling) and above.type == "comment":
        beside_another = above.prev_sibling and above.prev_sibling.end_point.row == above.start_point.row
        if beside_another or above.end_point.row < node.start_point.row - 1:
            break
        node = above
    return node.start_byte


def _with_comment_beside(node: Node) -> int:
    after = node.next_sibling
    beside = after and after.type == "comment" and after.start_point.row == node.end_point.row
    return after.end_byte if after and beside else node.end_byte


def declarators(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type == "variable_declarator"] or [node]


def _declared(node: Node) -> Iterator[str]:
    if node.type.endswith("_declaration"):
        for each in declarators(node):
            yield from bound_names(each.child_by_field_name("name"))


def _free(statement: Node) -> Iterator[Node]:
    nodes: list[tuple[Node, frozenset[str]]] = [(statement, frozenset())]
    while nodes:
        node, bound = nodes.pop()
        if node.type in ("identifier", *_SHORTHANDS) and text_of(node) not in bound:
            yield node
        inside = bound.union(local) if (local := list(_locals_of(node))) else bound
        own_name = node.child_by_field_name("name") if node.type.endswith("_declaration") else None
        nodes += [(child, bound if child == own_name else inside) for child in node.named_children]


def _locals_of(node: Node) -> Iterator[str]:
    """The names that this node brings into scope."""
    if node.type in (*_FUNCTIONS, "catch_clause", "class"):
        for part in ("parameters", "parameter", *(() if node.type.endswith("_declaration") else ("name",))):
            yield from bound_names(node.child_by_field_name(part))
    if node.type in _FUNCTIONS:
        hoisted = (inner for inner in within(node) if inner.type == "variable_declaration")
        yield from (name for each in hoisted for name in _declared(each))
    elif node.type in ("statement_block", "for_statement", "switch_case", "switch_default"):
        yield from (name for child in node.named_children for name in _declared(child))
    elif node.type == "for_in_statement" and node.child_by_field_name("kind"):
        yield from bound_names(node.child_by_field_name("left"))
