"""The tests that saving writes in `tools.test.js`."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.library.statements import ImportedName, Script, Statement
from tinsmith.saving.formatting import literal, member
from tinsmith.saving.merging import Edits, require_parsed
from tinsmith.tools.access import TESTS_FILE, TOOLS_FILE
from tinsmith_sandbox.syntax import text_of

MARK = "// From a real call."
"""The comment above each saved test. Saving may replace a test that has it, and no other."""
_WHOLE_CHARS, _NAME_CHARS, _START_CHARS, _MOST_ASSERTIONS = 1500, 100, 200, 20
_ASSERT = ImportedName("default", "node:assert/strict")
_TOOLS = ImportedName("*", f"./{TOOLS_FILE}")


class TestsFile:
    """The text of `tools.test.js`, to which saved tests are added.

    They reach `assert` and the tools under names that the file has not given to anything else.
    """

    def __init__(self, text: str) -> None:
        self._script = Script(text)
        require_parsed(self._script, TESTS_FILE)
        self._assert, self._tools = self._name_for("assert", _ASSERT), self._name_for("tools", _TOOLS)

    def test(self, name: str, tool: str, arguments: list[Any], expected: Any = None) -> str:
        call = f"await {self._tools}.{tool}({_listed(arguments)})"
        checks = [] if expected is None else islice(_checks("result", expected), _MOST_ASSERTIONS)
        lines = [f"{self._assert}.{check};" for check in checks]
        body = "\n".join([f"const result = {call};", *lines] if lines else [f"{call};"])
        return f"{MARK}\nDeno.test({literal(name)}, async () => {{\n{body}\n}});"

    def is_taken(self, name: str) -> bool:
        """Whether a test that a person wrote has this name."""
        return any(_name_of(each) == name and MARK not in each.comments for each in self._script.statements)

    @property
    def saved(self) -> dict[str, Statement]:
        marked = (each for each in self._script.statements if MARK in each.comments)
        return {name: each for each in marked if (name := _name_of(each))}

    def edited(self, added: Mapping[str, str], removed: Collection[str] = ()) -> str:
        """The file's text with tests added and removed, by name.

        A new test replaces a saved one of its name.
        """
        edits, saved = Edits(self._script), self.saved
        imports = {
            self._assert: f'import {self._assert} from "{_ASSERT.module}";',
            self._tools: f'import * as {self._tools} from "{_TOOLS.module}";',
        }
        edits.add_imports(
            [line for name, line in imports.items() if added and name not in self._script.declared]
        )
        for name in saved.keys() & removed:
            edits.remove(saved[name])
        for name, test in reversed(list(added.items())):
            if name in saved:
                edits.replace(saved[name], test)
            else:
                edits.put_ahead_of(None, test)
        return edits.text()

    def _name_for(self, name: str, binding: ImportedName) -> str:
        while (there := self._script.declared.get(name)) and there.imports.get(name) != binding:
            name += "_"
        return name


def name_for(tool: str, arguments: list[Any]) -> str:
    listed = _listed(arguments)
    if len(listed) > _NAME_CHARS:
        listed = f"{listed[:_NAME_CHARS]}… {digest_of(listed.encode())[:6]}"
    return f"{tool}({listed})".replace('"', "'")


def _listed(arguments: list[Any]) -> str:
    return ", ".join(map(literal, arguments))


def _checks(path: str, value: Any) -> Iterator[str]:
    """Assertions on a result.

    A long one is checked by its lengths and first items, to keep the test readable.
    """
    if len(whole := literal(value)) <= _WHOLE_CHARS:
        yield f"{'deepEqual' if isinstance(value, dict | list) else 'equal'}({path}, {whole})"
    elif isinstance(value, str):
        yield f"equal({path}.length, {len(value.encode('utf-16-le')) // 2})"
        yield f"ok({path}.startsWith({literal(value[:_START_CHARS])}))"
    elif isinstance(value, list):
        yield f"equal({path}.length, {len(value)})"
        yield from _checks(f"{path}[0]", value[0])
    else:
        for key, inner in value.items():
            yield from _checks(path + member(key), inner)


def _name_of(statement: Statement) -> str | None:
    call = statement.node.named_children[0] if statement.node.type == "expression_statement" else None
    arguments = call and call.child_by_field_name("arguments")
    if arguments and text_of(statement.node).startswith("Deno.test") and arguments.named_children:
        with suppress(ValueError):
            return str(json.loads(text_of(arguments.named_children[0])))
        return text_of(arguments.named_children[0])[1:-1]
    return None
