"""Rewrites a module or snippet as the body of a function, which runner/modules.js links and calls.

Deno's own loader costs each process 20 ms and never frees a module. A function is cheap enough to run
anew for every call, so that a call in a used process does just what its replay in a new one will do.
Edits keep every line and column in place, or are listed in `shifts`. V8 has the last word on syntax.
"""

import json
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser, Point

from tinsmith_sandbox.host import HostError

MAX_SOURCE_BYTES = 1_000_000
# Some text, such as thousands of unclosed comments, takes the parser quadratic time.
MAX_CPU_SECONDS = 1.0
PARSER = Parser(Language(tree_sitter_javascript.language()))
PARSER_READ_BYTES = 4096
IMPORT_EXPRESSION = re.compile(rb"\bimport(?=\s*[(.])")
START = (0, 1, 1)  # offset, line, column
NOT_STATEMENTS = ("comment", "empty_statement", "hash_bang_line")
# Where the parser lost its way, these would hide the real mistake behind "Unexpected token 'export'".
STRAY_MODULE_SYNTAX = re.compile(r"^export(?: +default)?(?= )|^import\b[^;\n]*[\"'];?[ \r]*$", re.MULTILINE)
FENCED = re.compile(r"\A\s*```[a-z]*[ \r]*(\n.*)```\s*\Z", re.DOTALL)


@lru_cache(maxsize=128)
def compile_module(source: str) -> dict[str, Any]:
    return _Compiler(source).compile(returns_last=False)


def compile_snippet(source: str) -> dict[str, Any]:
    """Small models wrap their code in a Markdown fence, which JavaScript reads as template strings."""
    fenced = FENCED.match(source)
    code = _blank(source[: fenced.start(1)]) + fenced[1] if fenced else source
    return _Compiler(code).compile(returns_last=True)


class _Compiler:
    def __init__(self, source: str) -> None:
        self._source = source.removeprefix("\ufeff").encode(errors="replace")
        if len(self._source) > MAX_SOURCE_BYTES:
            message = f"Code may be at most {MAX_SOURCE_BYTES:,} bytes a file."
            raise HostError("too_large", message, "Keep data in a file, and read it with Deno.readTextFile.")
        self._edits: list[tuple[int, int, str]] = []
        self._imports: list[dict[str, Any]] = []
        self._exports: dict[str, str] = {}
        self._mutable: set[str] = set()
        self._last_position = START
        self._give_up_at = time.thread_time() + MAX_CPU_SECONDS

    def compile(self, *, returns_last: bool) -> dict[str, Any]:
        root = self._parse(self._source)
        if self._source.startswith(b"#!"):
            self._edits.append((0, 2, "//"))
        statements = _statements(root)
        if b"import" in self._source or b"export" in self._source:
            self._rewrite_module_syntax(root, statements)
        if returns_last and statements:
            self._return_last(statements)
        body, shifts = self._apply_edits()
        if root.has_error:
            body = STRAY_MODULE_SYNTAX.sub(lambda match: _blank(match[0]), body)
        getters = "".join(f"get {json.dumps(name)}(){{return {to}}}," for name, to in self._exports.items())
        return {
            "body": f"let $default;$module.namespace={{__proto__:null,{getters}}};\n{body}\n",
            "imports": self._imports,
            "mutable": [name for name, local in self._exports.items() if local in self._mutable],
            "shifts": shifts,
        }

    def _parse(self, source: bytes) -> Node:
        def read(offset: int, _: Point) -> bytes:
            """The parser's input ends early once time is up."""
            in_time = time.thread_time() < self._give_up_at
            return source[offset : offset + PARSER_READ_BYTES] if in_time else b""

        root = PARSER.parse(read).root_node
        self._check_time()
        return root

    def _check_time(self) -> None:
        if time.thread_time() >= self._give_up_at:
            hint = "Look for unclosed comments and brackets, or split it into smaller files."
            raise HostError("too_large", "The code takes too long to parse.", hint)

    def _rewrite_module_syntax(self, root: Node, statements: list[Node]) -> None:
        for statement in statements:
            if statement.type == "import_statement" and not statement.has_error:
                self._import(statement)
            elif statement.type == "export_statement":
                self._export(statement)
            else:
                self._declare(statement)
        for match in IMPORT_EXPRESSION.finditer(self._source):
            self._check_time()
            node = root.descendant_for_byte_range(*match.span())
            if node and node.type == "import":
                self._edits.append((node.start_byte, node.start_byte + 1, "$"))  # the runner's `$mport`

    def _import(self, statement: Node) -> None:
        names: list[tuple[str, str]] = []
        for clause in _children(statement, "import_clause"):
            names += [("default", _text(name)) for name in _children(clause, "identifier")]
            for namespace in _children(clause, "namespace_import"):
                names += [("*", _text(name)) for name in _children(namespace, "identifier")]
            for named in _children(clause, "named_imports"):
                names += _specifiers(named)
        self._depend(statement, names)

    def _depend(self, statement: Node, names: list[tuple[str, str]], *, star: bool = False) -> None:
        if source := statement.child_by_field_name("source"):
            line, column = self._position(source.start_byte)
            self._imports.append(
                {"from": _name(source), "names": names, "star": star, "line": line, "column": column}
            )
            self._mutable.update(local for _, local in names)
        self._replace(statement.start_byte, statement.end_byte, ";")

    def _export(self, statement: Node) -> None:
        is_default = any(child.type == "default" for child in statement.children)
        if declaration := statement.child_by_field_name("declaration"):
            self._replace(statement.start_byte, declaration.start_byte, ";")
            for name in self._declare(declaration):
                self._exports["default" if is_default else name] = name
        elif value := statement.child_by_field_name("value"):
            keyword = next(child for child in statement.children if child.type == "default")
            self._replace(statement.start_byte, keyword.end_byte, ";$default=")
            self._edits.append((value.end_byte, value.end_byte, ";"))
            self._exports["default"] = "$default"
        elif not statement.has_error:
            self._export_names(statement)

    def _export_names(self, statement: Node) -> None:
        names = [pair for clause in _children(statement, "export_clause") for pair in _specifiers(clause)]
        names += [("*", _name(star.children[-1])) for star in _children(statement, "namespace_export")]
        if statement.child_by_field_name("source"):
            hidden = {exported: f"$from{len(self._imports)}_{n}" for n, (_, exported) in enumerate(names)}
            self._exports |= hidden
            star = any(child.type == "*" for child in statement.children)
            self._depend(statement, [(name, hidden[exported]) for name, exported in names], star=star)
        else:
            self._exports |= {exported: local for local, exported in names}
            self._depend(statement, [])

    def _declare(self, declaration: Node) -> list[str]:
        if declaration.type not in ("lexical_declaration", "variable_declaration"):
            return list(_bound_names(declaration.child_by_field_name("name")))
        patterns = (node.child_by_field_name("name") for node in declaration.named_children)
        names = [name for pattern in patterns for name in _bound_names(pattern)]
        if declaration.children[0].type != "const":
            self._mutable.update(names)
        return names

    def _return_last(self, statements: list[Node]) -> None:
        last = statements[-1]
        is_one_function = len(statements) == 1 and last.type == "function_declaration"
        for node in [last] if is_one_function or self._is_object(last) else _final_expressions(last):
            self._edits.append((node.start_byte, node.start_byte, "return "))

    def _is_object(self, statement: Node) -> bool:
        """A last `{ a, b }` is a block to JavaScript, whose value would be `b` alone."""
        if statement.type != "statement_block":
            return False
        return not self._parse(b"(%b)" % self._source[statement.start_byte : statement.end_byte]).has_error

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


def _bound_names(pattern: Node | None) -> Iterator[str]:
    parts = [pattern]
    while parts:
        if (node := parts.pop()) is None:
            continue
        if node.type in ("identifier", "shorthand_property_identifier_pattern"):
            yield _text(node)
        elif node.type == "pair_pattern":
            parts.append(node.child_by_field_name("value"))
        elif node.type in ("assignment_pattern", "object_assignment_pattern"):
            parts.append(node.child_by_field_name("left"))
        else:
            parts += reversed(node.named_children)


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
    return _text(node)[1:-1] if node.type == "string" else _text(node)


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)
