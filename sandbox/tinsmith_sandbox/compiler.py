"""Rewrites a module or snippet as the body of a function, which runner/modules.js links and calls.

Deno's own loader costs each process 20 ms and never frees a module. A function is cheap enough to run
anew for every call, so that a call in a used process does just what its replay in a new one will do.
Edits keep every line and column in place, or are listed in `shifts`. V8 has the last word on syntax.
Nothing is edited unless the whole text was parsed: other text goes back as it is, to runner/typescript.js.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tree_sitter import Node, Query, QueryCursor

from tinsmith_sandbox.host import HostError
from tinsmith_sandbox.syntax import JAVASCRIPT, bound_names, first_error, parse, text_of, within

MAX_SOURCE_BYTES = 1_000_000
# Our names in the compiled code start with this letter, and the code's own may not.
OURS = "ª"
START = (0, 1, 1)  # offset, line, column
NOT_STATEMENTS = ("comment", "empty_statement", "hash_bang_line")
ANONYMOUS = ("function_expression", "generator_function", "class")
FUNCTION_VALUES = ("arrow_function", "function_expression")
FENCED = re.compile(r"\A\s*```[a-z]*[ \r]*(\n.*)```\s*\Z", re.DOTALL)
NOTABLE = Query(
    JAVASCRIPT,
    """
    (call_expression function: (import) @import)
    (meta_property "import" @import)
    (assignment_expression left: (_) @assigned)
    (augmented_assignment_expression left: (_) @assigned)
    (for_in_statement left: (_) @assigned)
    (update_expression argument: (_) @assigned)
    [(html_comment) (jsx_element) (jsx_self_closing_element) (decorator)] @foreign
    ((number) @long (#match? @long "^[0-9]{16,20}$"))
    """,
)


class _CannotRewrite(Exception):
    def __init__(self, node: Node) -> None:
        self.offset = node.start_byte


def compile_file(path: str, source: str) -> dict[str, Any]:
    if path.endswith(".json"):
        return {"json": source.removeprefix("\ufeff")}
    if path.startswith("@packages/"):
        return {"bundle": source}
    if path.endswith((".ts", ".mts")):
        return {"source": _encoded(source).decode()}
    return compile_module(source)


@lru_cache(maxsize=128)
def compile_module(source: str) -> dict[str, Any]:
    return _Compiler(source).compile(is_snippet=False)


def compile_snippet(source: str) -> dict[str, Any]:
    return _Compiler(unfenced(source)).compile(is_snippet=True)


def unfenced(source: str) -> str:
    """The code without the Markdown fence that small models wrap it in.

    JavaScript would read the fence as template strings.
    """
    fenced = FENCED.match(source)
    return _blank(source[: fenced.start(1)]) + fenced[1] if fenced else source


def _encoded(source: str) -> bytes:
    encoded = source.removeprefix("\ufeff").encode(errors="replace")
    if len(encoded) > MAX_SOURCE_BYTES:
        message = f"Code may be at most {MAX_SOURCE_BYTES:,} bytes a file."
        raise HostError("too_large", message, "Keep data in a file, and read it with Deno.readTextFile.")
    return encoded


class _Compiler:
    def __init__(self, source: str) -> None:
        self._source = _encoded(source)
        self._edits: list[tuple[int, int, str]] = []
        self._imports: list[dict[str, Any]] = []
        self._exports: dict[str, str] = {}
        self._constant = {f"{OURS}default"}
        self._hoisted = ""
        self._last_position = START

    def compile(self, *, is_snippet: bool) -> dict[str, Any]:
        try:
            self._rewrite(parse(self._source), is_snippet)
        except _CannotRewrite as stuck:
            return {"source": self._source.decode(), "stuck": self._position(stuck.offset)}
        body, shifts = self._apply_edits()
        getters = "".join(f"get {json.dumps(name)}(){{return {to}}}," for name, to in self._exports.items())
        head = f"let {OURS}default;{OURS}module.namespace={{__proto__:null,{getters}}};{self._hoisted}"
        return {
            "body": f"{head}\n{body}\n",
            "imports": self._imports,
            "mutable": [name for name, local in self._exports.items() if local not in self._constant],
            "shifts": shifts,
        }

    def _rewrite(self, root: Node, is_snippet: bool) -> None:
        if root.has_error:
            raise _CannotRewrite(first_error(root))
        notable = QueryCursor(NOTABLE).captures(root)
        for node in notable.get("foreign", ()):
            raise _CannotRewrite(node)
        for node in within(root) if OURS.encode() in self._source else ():
            if node.type.endswith(("identifier", "identifier_pattern")) and text_of(node).startswith(OURS):
                raise _CannotRewrite(node)
        if self._source.startswith(b"#!"):
            self._edits.append((0, 2, "//"))
        statements = _statements(root)
        for statement in statements:
            if statement.type == "import_statement":
                self._import(statement)
            elif statement.type == "export_statement":
                self._export(statement)
            else:
                self._declare(statement)
        self._constant -= {name for target in notable.get("assigned", ()) for name in bound_names(target)}
        self._edits += [(node.start_byte, node.start_byte + 1, OURS) for node in notable.get("import", ())]
        if is_snippet and statements:
            self._refuse_rounding(notable.get("long", []))
            self._return_last(statements)
            for statement in statements:
                self._watch(statement.child_by_field_name("declaration") or statement)

    def _watch(self, declaration: Node) -> None:
        """Make an exported function report its calls, through runner/watching.js."""
        for each in _children(declaration, "variable_declarator") or [declaration]:
            name = next(bound_names(each.child_by_field_name("name")), "")
            if self._exports.get(name) != name:
                continue
            if each.type == "function_declaration":
                self._hoisted += f'{name}={OURS}module.watch("{name}",{name});'
            elif (value := each.child_by_field_name("value")) and value.type in FUNCTION_VALUES:
                self._insert(value.start_byte, f'{OURS}module.watch("{name}",{{{name}:')
                self._insert(value.end_byte, f"}}.{name})")

    def _refuse_rounding(self, numbers: list[Node]) -> None:
        """Refuse a number that JavaScript would round. A model that types an id out must not send another."""
        for node in numbers:
            if float(digits := text_of(node)) != int(digits):
                message = f"JavaScript would round {digits}, on line {node.start_point.row + 1}."
                raise HostError("inexact_number", message, f'Write {digits}n, or "{digits}".')

    def _import(self, statement: Node) -> None:
        names: list[tuple[str, str]] = []
        for clause in _children(statement, "import_clause"):
            names += [("default", _name(name)) for name in _children(clause, "identifier")]
            for namespace in _children(clause, "namespace_import"):
                names += [("*", _name(name)) for name in _children(namespace, "identifier")]
            for named in _children(clause, "named_imports"):
                names += _specifiers(named)
        self._depend(statement, names)

    def _depend(self, statement: Node, names: list[tuple[str, str]], *, star: bool = False) -> None:
        if source := statement.child_by_field_name("source"):
            line, column = self._position(source.start_byte)
            attributes = _children(statement, "import_attribute")
            values = (pair.child_by_field_name("value") for each in attributes for pair in within(each))
            self._imports.append(
                {
                    "from": _name(source),
                    "type": next((_name(value) for value in values if value), None),
                    "names": names,
                    "star": star,
                    "line": line,
                    "column": column,
                }
            )
        self._replace(statement.start_byte, statement.end_byte, ";")

    def _export(self, statement: Node) -> None:
        is_default = any(child.type == "default" for child in statement.children)
        if declaration := statement.child_by_field_name("declaration"):
            self._replace(statement.start_byte, declaration.start_byte, ";")
            for name in self._declare(declaration):
                self._exports["default" if is_default else name] = name
        elif value := statement.child_by_field_name("value"):
            self._replace(statement.start_byte, value.start_byte, ";")
            # As a property's value, a function or class with no name is named "default".
            self._insert(value.start_byte, f"{OURS}default={{default:")
            self._insert(_leading_declaration(value).end_byte, "}.default;")
            self._exports["default"] = f"{OURS}default"
        else:
            self._export_names(statement)

    def _export_names(self, statement: Node) -> None:
        names = [pair for clause in _children(statement, "export_clause") for pair in _specifiers(clause)]
        names += [("*", _name(star.children[-1])) for star in _children(statement, "namespace_export")]
        if statement.child_by_field_name("source"):
            prefix = f"{OURS}from{len(self._imports)}"
            hidden = {exported: f"{prefix}_{n}" for n, (_, exported) in enumerate(names)}
            self._exports |= hidden
            star = any(child.type == "*" for child in statement.children)
            self._depend(statement, [(name, hidden[exported]) for name, exported in names], star=star)
        else:
            self._exports |= {exported: local for local, exported in names}
            self._depend(statement, [])

    def _declare(self, declaration: Node) -> list[str]:
        declarators = _children(declaration, "variable_declarator") or [declaration]
        names = [name for each in declarators for name in bound_names(each.child_by_field_name("name"))]
        if declaration.children[0].type not in ("let", "var"):
            self._constant.update(names)
        return names

    def _return_last(self, statements: list[Node]) -> None:
        last = statements[-1]
        is_one_function = len(statements) == 1 and last.type == "function_declaration"
        for node in [last] if is_one_function or self._is_object(last) else _final_expressions(last):
            self._insert(node.start_byte, "return ")

    def _is_object(self, statement: Node) -> bool:
        """Whether a last `{ a, b }` is meant as an object. To JavaScript it is a block, worth only `b`."""
        if statement.type != "statement_block":
            return False
        return not parse(b"(%b)" % self._source[statement.start_byte : statement.end_byte]).has_error

    def _insert(self, offset: int, text: str) -> None:
        self._edits.append((offset, offset, text))

    def _replace(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text + _blank(self._source[start:end].decode())[len(text) :]))

    def _apply_edits(self) -> tuple[str, list[tuple[int, int, int]]]:
        pieces, shifts, done = [], [], 0
        for start, end, text in sorted(self._edits):
            pieces += [self._source[done:start].decode(), text]
            if start == end:
                shifts.append((*self._position(start), len(text)))
            done = end
        return "".join(pieces) + self._source[done:].decode(), shifts

    def _position(self, offset: int) -> tuple[int, int]:
        """Line and column as V8 counts them: from 1, in UTF-16 units."""
        start, line, column = self._last_position if offset >= self._last_position[0] else START
        *whole_lines, rest = self._source[start:offset].decode().split("\n")
        line += len(whole_lines)
        column = (1 if whole_lines else column) + len(rest.encode("utf-16-le")) // 2
        self._last_position = offset, line, column  # counting on from here keeps a long file linear
        return line, column


def _leading_declaration(value: Node) -> Node:
    """The nameless function or class that an `export default` begins with, or else its whole value.

    `export default function () {}` ends at its brace, where the grammar reads on into the next line.
    """
    node = value
    while node.type not in ANONYMOUS and node.children:
        node = node.children[0]
    return node if node.type in ANONYMOUS else value


def _final_expressions(statement: Node) -> Iterator[Node]:
    """The expression statements that can be the last thing to run."""
    branches: list[Node | None] = [statement]
    while branches:
        if (node := branches.pop()) is None:
            continue
        if node.type == "expression_statement":
            yield node
        elif node.type in ("statement_block", "else_clause"):
            branches += _statements(node)[-1:]
        elif node.type in ("if_statement", "try_statement", "catch_clause"):
            branches += map(node.child_by_field_name, ("consequence", "alternative", "body", "handler"))


def _specifiers(clause: Node) -> Iterator[tuple[str, str]]:
    """Each `a as b` of a pair of braces."""
    for specifier in clause.named_children:
        if name := specifier.child_by_field_name("name"):
            yield _name(name), _name(specifier.child_by_field_name("alias") or name)


def _statements(block: Node) -> list[Node]:
    return [node for node in block.named_children if node.type not in NOT_STATEMENTS]


def _children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.named_children if child.type == kind]


def _name(node: Node) -> str:
    if "\\" in (text := text_of(node)):
        raise _CannotRewrite(node)
    return text[1:-1] if node.type == "string" else text


def _blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)
