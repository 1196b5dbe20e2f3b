"""Putting new tools into `tools.js`. Whatever they do not replace stays as it was, byte for byte."""

import json
from collections import defaultdict
from collections.abc import Mapping
from itertools import count

from tinsmith.errors import Invalid
from tinsmith.library.statements import ImportedName, Script, Statement, without_layout
from tinsmith.tools.access import TOOLS_FILE


def merged(text: str, new: Script) -> str:
    """The text of `tools.js` with the tools of `new`, which holds only tools and what they need.

    A helper that no other tool uses is replaced with its tool. One that others use is never changed: a
    different helper of the same name is saved under another.
    """
    old = Script(text)
    require_parsed(old, TOOLS_FILE)
    replaced = _replaced(old, set(new.tools))
    staying = [each for each in old.statements if not each.defines & replaced]
    reused, renamed = _resolve_names(old, new, staying)
    file = Edits(old)
    for statement in old.defining(replaced):
        file.remove(statement)
    file.add_imports(_import_lines(new, reused, renamed))
    listed = {name for each in staying for name in each.exports}  # as in `export { name }`
    # From the last, so that each statement can go ahead of all that come after it in the snippet.
    ahead_of: Statement | None = None
    for statement in reversed(new.statements):
        if statement.declares and not statement.imports and not statement.declares <= reused:
            exported = bool(statement.declares & new.exported - listed)
            parts = [statement, *(each for each in new.defining(statement.declares) if not each.declares)]
            block = "\n".join(
                each.spelled(renamed, exported=exported and each is statement) for each in parts
            )
            places = [old.declared[name] for name in statement.declares & replaced]
            place = next((each for each in places if not each.imports), None)
            if place and (ahead_of is None or place.start < ahead_of.start or statement.functions):
                file.replace(place, block)
                ahead_of = min(filter(None, (place, ahead_of)), key=lambda each: each.start)
            else:
                file.put_ahead_of(ahead_of, block)
    return file.text()


def require_parsed(script: Script, path: str) -> None:
    if script.root.has_error:
        raise Invalid("cannot_save", f"{path} has a syntax error, so nothing can be added to it.", "Fix it.")


def _replaced(old: Script, tools: set[str]) -> set[str]:
    """The old tools of these names, and the helpers that only they used."""
    theirs = old.needed_by(tools) - (old.exported - tools)
    others = {name for each in old.statements if not each.defines & theirs for name in each.uses}
    replaced = theirs - old.needed_by(others, past=tools)
    for statement in old.defining(replaced):
        if not statement.defines <= replaced:
            if shared := statement.defines & tools:
                message = f"In {TOOLS_FILE}, {min(shared)} shares its declaration with other names."
                raise Invalid("cannot_save", message, "Give it a declaration of its own first.")
            replaced -= old.needed_by(statement.defines, past=tools)
    return replaced


def _resolve_names(old: Script, new: Script, staying: list[Statement]) -> tuple[set[str], dict[str, str]]:
    """The helpers that the file has already, and other spellings for names that mean something else there."""
    there = {name: each for each in staying for name in each.declares}
    taken = there.keys() | {name for each in staying for name in each.uses}
    # A snippet sees the global `api`, whatever the file calls by that name.
    free = {name for each in new.statements for name in each.uses} - new.declared.keys()
    renamed = {name: f"globalThis.{name}" for name in free & there.keys() - old.exported}
    clashing = (new.declared.keys() - new.exported) & taken
    reused = {name for name in clashing if name in there and _is_same(name, old, new)}
    while differing := {
        name
        for name in reused
        if any(
            each.uses & (renamed.keys() | new.declared.keys() - reused - new.exported)
            for each in new.defining([name])
        )
    }:
        reused -= differing
    reused |= {name for name, each in new.declared.items() if _is_own_tool(name, each.imports.get(name))}
    for name in sorted(clashing - reused):
        spellings = (f"{name}{number}" for number in count(2))
        renamed[name] = next(
            each for each in spellings if each.encode() not in new.source and each not in taken
        )
    return reused, renamed


def _is_same(name: str, old: Script, new: Script) -> bool:
    if binding := new.declared[name].imports.get(name):
        return binding == old.declared[name].imports.get(name)
    before, after = ([without_layout(each.inner) for each in side.defining([name])] for side in (old, new))
    return before == after


def _is_own_tool(name: str, binding: ImportedName | None) -> bool:
    return binding is not None and binding.export == name and binding.module.lstrip("./") == TOOLS_FILE


def _import_lines(new: Script, reused: set[str], renamed: Mapping[str, str]) -> list[str]:
    lines, used = [], {name for each in new.statements for name in each.uses} - reused
    for statement in new.statements:
        wanted = {renamed.get(name, name): each for name, each in statement.imports.items() if name in used}
        clause = [name for name, each in wanted.items() if each.export == "default"]
        clause += [f"* as {name}" for name, each in wanted.items() if each.export == "*"]
        named = [
            name if name == each.export else f"{each.export} as {name}"
            for name, each in wanted.items()
            if each.export not in ("default", "*")
        ]
        clause += [f"{{ {', '.join(sorted(named))} }}"] if named else []
        for binding in list(wanted.values())[:1]:
            lines.append(f"import {', '.join(clause)} from {json.dumps(binding.module)}{binding.attributes};")
    return lines


class Edits:
    """Changes to whole statements of a script."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._newline = "\r\n" if b"\r\n" in script.source else "\n"
        self._imports: list[str] = []
        self._replaced: dict[Statement, str] = {}
        self._ahead: dict[Statement | None, list[str]] = defaultdict(list)

    def add_imports(self, lines: list[str]) -> None:
        self._imports += lines

    def remove(self, statement: Statement) -> None:
        self._replaced[statement] = ""

    def replace(self, statement: Statement, block: str) -> None:
        self._replaced[statement] = "\n\n".join(filter(None, [block, self._replaced.get(statement)]))

    def put_ahead_of(self, statement: Statement | None, block: str) -> None:
        """Insert a block ahead of a statement.

        With None, it goes at the end, ahead of any block put there.
        """
        self._ahead[statement].insert(0, block)

    def text(self) -> str:
        source, imports = self._script.source, "\n".join(self._imports)
        pieces: list[str] = []
        done, gap_above = 0, None
        for statement in self._script.statements:
            gap, done = source[done : statement.start].decode(), statement.end
            if gap_above is not None:  # what follows a removed statement takes its place
                gap = (
                    max(gap_above, gap, key=len)
                    if pieces and not (gap_above + gap).strip()
                    else gap_above + gap.lstrip()
                )
            blocks = [*self._ahead[statement], self._replaced.get(statement)]
            if imports and not statement.imports:
                if pieces and not gap.strip():
                    pieces.append(self._lines(f"\n{imports}"))
                else:
                    blocks.insert(0, imports)
                imports = ""
            own = source[statement.start : statement.end].decode()
            spelled = [own if block is None else self._lines(block) for block in blocks if block != ""]
            gap_above = None if spelled else gap
            if spelled:
                pieces += gap, self._lines("\n\n").join(spelled)
        rest = source[done:].decode()
        text = "".join([*pieces, gap_above if gap_above and gap_above.strip() else "", rest])
        if added := list(filter(None, [imports, *self._ahead[None]])):
            text = text.rstrip() + self._lines("\n\n" * bool(text.strip()) + "\n\n".join(added) + "\n")
        return text

    def _lines(self, text: str) -> str:
        return text.replace("\n", self._newline)
