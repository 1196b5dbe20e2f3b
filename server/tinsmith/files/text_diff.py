"""Unified diffs of files."""

import difflib
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

# difflib's time grows with the product of the two lengths. Past this, a file is shown as replaced whole.
_MAX_LINE_PAIRS = 25_000_000
_MAX_SHOWN_BYTES = 2 << 20


class FileDiff(BaseModel):
    path: str
    change: Literal["added", "changed", "removed"]
    diff: str = Field(description="Unified; or one line that says why there is none")


def diff_files(
    old: Mapping[str, bytes], new: Mapping[str, bytes], unshown: Mapping[str, str] | None = None
) -> list[FileDiff]:
    """A diff of each file that differs: first what people wrote, and recordings last.

    For a file in `unshown`, that says what it is, in the place of a diff.
    """
    paths = [path for path in {*old, *new} if old.get(path) != new.get(path)]
    paths.sort(key=lambda path: (path.startswith("recordings/"), path != "tools.js", path))
    return [
        FileDiff(
            path=path,
            change="added" if path not in old else "changed" if path in new else "removed",
            diff=f"{path} is {unshown[path]}.\n"
            if unshown and path in unshown
            else _unified(path, old.get(path), new.get(path)),
        )
        for path in paths
    ]


def _unified(path: str, old: bytes | None, new: bytes | None) -> str:
    contents = old or b"", new or b""
    sizes = f"{len(contents[0]):,} bytes before, {len(contents[1]):,} after"
    if max(map(len, contents)) > _MAX_SHOWN_BYTES:
        return f"{path} is too large to show: {sizes}.\n"
    # One stray byte in a comment must not hide a change of code from its reviewer.
    if any(b"\0" in content for content in contents) and not path.endswith(("js", ".json", ".md", ".yaml")):
        return f"{path} is not text: {sizes}.\n"
    before, after = (content.decode(errors="backslashreplace") for content in contents)
    names = "/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}"
    return diff_text(before, after, *names) or f"{path} is empty.\n"


def diff_text(old: str, new: str, old_name: str, new_name: str) -> str:
    before, after = _lines(old), _lines(new)
    if len(before) * len(after) <= _MAX_LINE_PAIRS:
        return "".join(difflib.unified_diff(before, after, old_name, new_name))
    header = f"--- {old_name}\n+++ {new_name}\n@@ -1,{len(before)} +1,{len(after)} @@\n"
    return "".join([header, *(f"-{line}" for line in before), *(f"+{line}" for line in after)])


def _lines(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [f"{line}\n" for line in lines] + ([f"{last}\n\\ No newline at end of file\n"] if last else [])
