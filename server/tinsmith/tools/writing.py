"""The three primitives that change files: write, search_and_replace and mkdir."""

import difflib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace as with_fields
from typing import Any

import orjson

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid, TinsmithError, TooLarge
from tinsmith.files.base import Reader
from tinsmith.files.encoding import decode, marked_encoding
from tinsmith.files.journal import MovedOn, Outcome, Receipt
from tinsmith.files.paths import clean
from tinsmith.files.text_diff import diff_text
from tinsmith.runs.shapes import Question
from tinsmith.tools import changes, file_reads
from tinsmith.tools.applying import once
from tinsmith.tools.context import Context
from tinsmith.tools.file_checks import check_file
from tinsmith.tools.view import view

MAX_EDITED_BYTES = 32 << 20
_LINES_COMPARED = 20_000


async def write(context: Context, path: str, content: str, append: bool = False) -> dict[str, Any]:
    path, data = clean(path), content.encode()
    shown = await _ask_if_prompt(context, path, lambda: data, append=append)

    async def change(receipt: Receipt) -> Outcome:
        await changes.require_file_writable(context, path, consented=True)
        # A person has agreed to a change from the revision that they were shown, and from no other.
        base = shown or await file_reads.last_read(context, path)
        files = context.workspace.files
        marked = marked_encoding(files.read(path, 0, 4)) if append and files.stat(path) else None
        encoded = content.encode(marked) if marked else data
        return await _staged(context, path, encoded, append=append).close(receipt, base)

    outcome = await once(context, f"write {path}", change)
    if outcome.get("revision"):
        file_reads.remember(context, path, outcome["revision"])
    return await _report(context, path)


async def search_and_replace(
    context: Context, path: str, search: str, replace: str, all: bool = False
) -> dict[str, Any]:
    path = clean(path)
    files = await view(context, path)

    def edit() -> tuple[str, bytes, int]:
        """The file's revision, its content with the replacements, and their number."""
        if files.require(path).size > MAX_EDITED_BYTES:
            raise TooLarge("file_too_large", f"{path!r} is too large to edit this way.", "Use execute_code.")
        reader = files.open(path)
        return reader.revision, *_replaced(context, reader, search, replace, all)

    async def change(receipt: Receipt) -> Outcome:
        await changes.require_writable(context, path)
        seen = await file_reads.last_read(context, path)
        async with context.home.lock("edit", context.workspace.id, *context.workspace.layers, path):
            while True:  # until no other change has come between the reading and the saving
                base, content, count = edit()
                named = with_fields(receipt, facts={"replaced": count, "from_seen": base == seen})
                with suppress(MovedOn):
                    return await _staged(context, path, content).close(named, base, keep=False)

    await _ask_if_prompt(context, path, lambda: edit()[1])
    outcome = await once(context, f"edit {path}", change)
    if outcome["from_seen"]:
        file_reads.remember(context, path, outcome["revision"])
    return {**await _report(context, path), "replaced": outcome["replaced"]}


async def mkdir(context: Context, path: str) -> dict[str, Any]:
    path = clean(path)
    await once(context, f"mkdir {path}", lambda receipt: changes.make_directory(context, path, receipt))
    return {"path": path}


def _replaced(context: Context, file: Reader, search: str, replace: str, all: bool) -> tuple[bytes, int]:
    # As bytes, so that whatever is not replaced stays exactly as it was.
    path, content = file.entry.path, file.read(0, file.entry.size)
    if marked := marked_encoding(content):
        content = f"\ufeff{decode(path, content)}".encode()
    old, new = search.encode(), replace.encode()
    if b"\r\n" in content and b"\r" not in old + new:
        windows = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        old, new = windows if windows[0] in content else (old, new)
    count = content.count(old)
    if count == 0:
        shown = context.home.gate.scrub(context.scope(), content.decode(errors="replace"))
        raise Invalid("no_match", f"{path!r} does not hold that text.", _nearest(shown, search))
    if count > 1 and not all:
        lines = ", ".join(map(str, _line_numbers(content, old)))
        hint = "Include more of the text around it, or pass all=true."
        raise Invalid("many_matches", f"That text is in {path!r} {count} times, from lines {lines}.", hint)
    if len(content) + count * (len(new) - len(old)) > 2 * MAX_EDITED_BYTES:
        raise TooLarge("file_too_large", "The result would be too large.", "Use execute_code.")
    edited = content.replace(old, new)
    return edited.decode().encode(marked) if marked else edited, count


def _staged(context: Context, path: str, data: bytes, *, append: bool = False) -> changes.FileWrite:
    change = changes.FileWrite(context, path, append=append)
    change.write(data)
    return change


async def _report(context: Context, path: str) -> dict[str, Any]:
    saved = context.workspace.files.stat(path)
    report: dict[str, Any] = {"path": path, "bytes": saved.size if saved else 0}
    try:
        report |= await check_file(context, path)
    except TinsmithError as error:
        report["error"] = error.as_dict()
        context.call.note(
            "broken_module", f"{path} was saved, but it cannot be used. Fix it before you go on."
        )
    return report


async def _ask_if_prompt(
    context: Context, path: str, new_content: Callable[[], bytes], *, append: bool = False
) -> str | None:
    """Get a person's consent to a change of the prompt, and say from which revision they were shown it."""

    def describe() -> str:
        files, data = context.workspace.files, new_content()
        before = decode(path, files.content(path) or b"", "replace")
        after = (before if append else "") + decode(path, data, "replace")
        diff = context.home.gate.scrub(context.scope(), diff_text(before, after, path, path))
        return orjson.dumps([digest_of(data), diff, files.revision(path)]).decode()

    if not changes.needs_consent(context, path):
        return None
    await changes.require_writable(context, path)
    digest, diff, revision = orjson.loads(context.call.tape.constant("prompt change", describe))
    question = Question(kind="prompt", reason="The agent wants to change its own instructions.", body=diff)
    await context.call.confirm(f"prompt {digest}", question)
    return str(revision)


def _line_numbers(content: bytes, text: bytes, most: int = 10) -> list[int]:
    numbers = [1]
    for before in content.split(text, most)[:-1]:
        numbers.append(numbers[-1] + before.count(b"\n") + (text.count(b"\n") if len(numbers) > 1 else 0))
    return numbers[1:]


def _nearest(text: str, search: str) -> str:
    lines, wanted = text.splitlines()[:_LINES_COMPARED], search.splitlines()
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    bare = [line.strip()[:200] for line in lines]
    close = difflib.get_close_matches(wanted[anchor].strip()[:200], bare, n=1, cutoff=0.5)
    if not close:
        return "Nothing in it is close. Read it with cat."
    start = max(bare.index(close[0]) - anchor, 0)
    excerpt = "\n".join(lines[start : start + len(wanted)])
    return f"The nearest text is at line {start + 1}:\n{excerpt[:2000]}"
