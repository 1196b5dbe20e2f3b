"""The four primitives that read: cat, find, grep and tree. Each stops producing output at the cap."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import re2

from tinsmith.egress.scrub import Scrubber, StreamScrubber
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.files.base import Entry, is_a_directory
from tinsmith.files.encoding import as_utf8, is_utf8, marked_encoding, not_utf8
from tinsmith.files.paths import clean, matches, quiet_options
from tinsmith.library.search import CLOSE
from tinsmith.packages import pins
from tinsmith.tools import file_reads
from tinsmith.tools.access import TOOLS_FILE
from tinsmith.tools.context import Context
from tinsmith.tools.finding import find_tools
from tinsmith.tools.operation_search import RESULTS, described, questions_in, search_each, unanswered
from tinsmith.tools.view import View, view

TOOLS_AMONG_OPERATIONS = 3
TREE_FOLDER_ENTRIES = 40
GREP_LINE_CHARS = 300
_LONGEST_LINE = 64 << 20


async def cat(context: Context, path: str, offset: int = 1, limit: int | None = None) -> str:
    path, first = clean(path), max(offset, 1)
    files = await view(context, path)
    # Before the text is read: a change in between then makes a conflict, and is not overwritten.
    file_reads.remember(context, path, files.revision(path))
    if files.require(path).is_dir:
        raise is_a_directory(path)
    if _is_binary(files, path):
        raise TinsmithError(
            "binary_file", f"{path!r} is not UTF-8 text.", "Read it with Deno.readFile in execute_code."
        )

    scrub = context.home.gate.scrubber(context.scope())

    def read() -> tuple[list[bytes], bool]:
        lines = islice(
            (line for block in _blocks(context, files, path, scrub) for line in _lines(block)),
            first - 1,
            None,
        )
        taken: list[bytes] = []
        room = context.output_bytes
        for line in lines:
            if len(taken) == limit or (taken and len(line) > room):
                return taken, True
            taken.append(line)
            room -= len(line)
        return taken, False

    taken, more = await asyncio.to_thread(read)
    text = b"".join(taken)
    if len(text) > context.output_bytes:
        context.call.note(
            "truncated", f"Line {first} was cut. Use execute_code to take from it what you need."
        )
    if more:
        following = first + len(taken)
        context.call.note(
            "truncated", f"Lines {first} to {following - 1}. For the rest, cat with offset={following}."
        )
    if not taken and first > 1:
        raise Invalid("bad_arguments", f"{path!r} has fewer than {first} lines.", "Use a smaller offset.")
    return text[: context.output_bytes].decode("utf-8-sig", "replace")


async def find(
    context: Context, pattern: str | None = None, query: str | None = None, path: str = ""
) -> list[Any]:
    folder = clean(path)
    if query:
        return await _search(context, query, folder, pattern)
    if not pattern and not folder:
        raise Invalid(
            "bad_arguments", "find needs a query or a pattern.", 'Try {"query": "list open issues"}.'
        )
    glob = pattern or "*"
    if glob.startswith("@") and not folder:
        folder = glob.partition("/")[0]
    files = await view(context, folder or "files")
    paths = (entry.path for entry in _files_under(files, folder))
    found = (path for path in paths if matches(path, glob) or matches(path.removeprefix(f"{folder}/"), glob))
    return await _capped(context, found, "More files match. Narrow the pattern or the path.")


async def grep(context: Context, pattern: str, path: str = "") -> list[str]:
    options = quiet_options()
    options.never_nl = True  # many lines are searched at once, and a match must stay within one
    try:
        expression = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        hint = "Escape brackets and dots with a backslash. Lookaround and backreferences are not supported."
        raise Invalid("bad_pattern", f"Not a regular expression: {cause[:200]}", hint) from None
    folder = clean(path)
    files = await view(context, folder or "files")
    scrub = context.home.gate.scrubber(context.scope())
    paths = (entry.path for entry in _files_under(files, folder))
    hits = (hit for path in paths for hit in _grep_file(context, files, path, expression, scrub))
    return await _capped(context, hits, "More lines match. Narrow the pattern or the path.")


async def tree(context: Context, path: str = "", depth: int = 2) -> str:
    folder = clean(path)
    files = await view(context, folder)
    top = files.require(folder)

    def lines(entries: list[Entry], level: int) -> Iterator[str]:
        indent = "  " * level
        shown = entries if level == 0 else entries[:TREE_FOLDER_ENTRIES]
        for entry in shown:
            if not entry.is_dir:
                yield f"{indent}{entry.name}" + (f" ({entry.size:,} B)" if entry.size else "")
                continue
            inner = files.entries(entry.path)
            opened = level + 1 < depth
            yield f"{indent}{entry.name}/" + ("" if opened else f" ({len(inner)} entries)")
            if opened:
                yield from lines(inner, level + 1)
        if len(shown) < len(entries):
            yield f"{indent}... and {len(entries) - len(shown)} more"

    listing = lines(files.entries(folder) if top.is_dir else [top], 0)
    return (
        "\n".join(await _capped(context, listing, "The tree was cut. Use find, or name a deeper path."))
        or "(empty)"
    )


async def _search(context: Context, query: str, folder: str, pattern: str | None) -> list[dict[str, str]]:
    """Search tools and operations.

    Close tools come first, as one saves writing code; other tools come last.
    """
    in_specs, in_library = (folder.partition("/")[0] == top for top in ("@api", "@library"))
    catalog, questions = await context.catalog(), questions_in(query)
    for name, error in () if in_library else catalog.errors.items():
        context.call.note("bad_spec", f"The spec {name} could not be read: {error.message}")
    spec = folder.split("/")[1] if folder.startswith("@api/") else None
    found = {each: [] for each in questions} if in_library else search_each(catalog, questions, spec, pattern)
    operations = described(catalog, found)
    tools = [] if in_specs else await find_tools(context, query)
    tools = [each for each in tools if not pattern or matches(each.path, pattern)]
    tools = [each for each in tools if not (in_library and each.path == TOOLS_FILE)]
    tools = tools[: TOOLS_AMONG_OPERATIONS if operations else RESULTS]
    shown = [{"path": t.path, "tool": t.tool.name, "summary": t.summary, "use": t.use} for t in tools]
    close = sum(each.score >= CLOSE for each in tools)
    for message in () if close else unanswered(found):
        context.call.note("weak_match", message)
    operations = operations[: RESULTS - len(shown)] if len(questions) == 1 else operations
    return [*shown[:close], *operations, *shown[close:]]


async def _capped(context: Context, lines: Iterable[str], advice: str) -> list[str]:
    """As many lines as fit in the call's output. If any are left, `advice` becomes a note."""

    def take() -> tuple[list[str], bool]:
        taken: list[str] = []
        room = context.output_bytes
        for line in lines:
            room -= len(line.encode()) + 3
            if room < 0:
                return taken, True
            taken.append(line)
        return taken, False

    taken, more = await asyncio.to_thread(take)
    if more:
        context.call.note("truncated", advice)
    return taken


def _files_under(files: View, path: str) -> Iterable[Entry]:
    top = files.require(path)
    return files.walk(path, lambda entry: entry.path == pins.FOLDER) if top.is_dir else [top]


def _is_binary(files: View, path: str) -> bool:
    start = files.read(path, 0, 8192)
    return b"\0" in start and not marked_encoding(start)


def _blocks(context: Context, files: View, path: str, scrub: Scrubber) -> Iterator[bytes]:
    """A file's text in large pieces, with a note if it is not UTF-8."""
    # Code may keep a sign-in's token there. In any other file, a placeholder would be copied into code.
    if path.startswith("data/"):
        scrub |= context.home.gate.issued(context.scope()).sent_scrubber
    for block in _scrubbed_blocks(as_utf8(files.chunks(path)), scrub):
        if not is_utf8(block):
            context.call.note("not_utf8", not_utf8(path))
        yield block


def _scrubbed_blocks(chunks: Iterator[bytes], scrub: Scrubber) -> Iterator[bytes]:
    """A file in large pieces that end at the ends of lines, less any secret that a person left in it.

    Scrubbed before it is searched or cut, since a part of a value could not be recognised later.
    """
    held: list[bytes] = []
    stream = StreamScrubber(scrub)
    for piece in chain(chunks, [b""]):
        chunk = stream.feed(piece, last=not piece)
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline or sum(map(len, held)) > _LONGEST_LINE:
            yield b"".join([*held, lines, newline])
            held.clear()
        held.append(rest)
    if any(held):
        yield b"".join(held)


def _lines(block: bytes) -> list[bytes]:
    *whole, last = block.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])


def _grep_file(context: Context, files: View, path: str, expression: Any, scrub: Scrubber) -> Iterator[str]:
    if _is_binary(files, path):
        return
    number = 1
    for block in _blocks(context, files, path, scrub):
        block = block.replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")
        position = 0
        while position < len(block) and (match := expression.search(block, position)):
            start = block.rfind(b"\n", 0, match.start()) + 1
            if start == len(block):
                break
            end = block.find(b"\n", match.start()) % (len(block) + 1)
            number += block.count(b"\n", position, start)
            shown = (
                max(start, match.start() - GREP_LINE_CHARS // 3) if end - start > GREP_LINE_CHARS else start
            )
            line = block[shown : min(end, shown + GREP_LINE_CHARS)].decode(errors="replace")
            yield f"{path}:{number}: {line}"
            position, number = end + 1, number + 1
        number += block.count(b"\n", position)
