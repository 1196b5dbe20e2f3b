"""Turning a path as someone typed it into one that stays inside the workspace."""

import posixpath
import re
import unicodedata
from functools import lru_cache

import re2

from tinsmith.errors import Invalid

MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]")
_GLOB_PART = re.compile(r"\*\*/|\*\*|[*?]|\{[^{}]*\}|\[[^\]]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def clean(typed: str) -> str:
    """A relative path with no dot segments. The root is "", which "/" and "/workspace" name too."""
    if _UNSAFE.search(typed):
        raise Invalid(
            "bad_path", "A path cannot hold a backslash or a control character.", "Use / between folders."
        )
    path = posixpath.normpath(typed)
    if path in (".", "/", "/workspace"):
        return ""
    path = path.removeprefix("/workspace/")
    if path.startswith(("/", "../")) or path == "..":
        raise Invalid(
            "bad_path",
            f"{typed[:200]!r} is outside the workspace.",
            "Use a relative path, like data/out.json.",
        )
    encoded = path.encode()
    if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        raise Invalid("bad_path", f"A path is at most {MAX_PATH_BYTES} bytes, and a name {MAX_NAME_BYTES}.")
    return path


def resembles(name: str, protected: str) -> bool:
    """Whether a file system, or a person, could take this name for a protected one."""
    if not name.isascii():
        name = "".join(
            c for c in unicodedata.normalize("NFKD", name) if unicodedata.category(c) not in ("Cf", "Mn")
        )
    name, protected = name.partition(":")[0].strip().rstrip(". ").casefold(), protected.casefold()
    if len(name) != len(protected):
        return False
    # Letters of other alphabets stand in for ours, as long as some of the name is spelt truly.
    different = [ours for ours, theirs in zip(name, protected, strict=True) if ours != theirs]
    return len(different) < len(name) and not any(letter.isascii() for letter in different)


def matches(path: str, glob: str) -> bool:
    """Whether a path fits a glob.

    A glob with no slash matches a name at any depth. `*` stays within a folder, and `**` does not.
    """
    return _compiled(glob).fullmatch(path) is not None


@lru_cache(maxsize=256)
def _compiled(glob: str) -> "re.Pattern[str]":
    glob = glob.removeprefix("./")
    if glob.endswith("/"):
        glob += "**"
    try:
        pattern: re.Pattern[str] = re2.compile(
            _translate(glob if "/" in glob else f"**/{glob}"), quiet_options()
        )
    except re2.error:
        raise Invalid(
            "bad_pattern", f"{glob[:200]!r} is not a glob.", "Write it like data/**/*.json."
        ) from None
    return pattern


def quiet_options() -> "re2.Options":
    options = re2.Options()
    options.log_errors = False
    return options


def _translate(glob: str) -> str:
    def translate(part: str) -> str:
        if len(part) > 1 and part[0] == "{":
            return f"(?:{'|'.join(map(_translate, part[1:-1].split(',')))})"
        if len(part) > 1 and part[0] == "[":
            return part.replace("[!", "[^", 1)
        return _WILDCARDS.get(part) or str(re2.escape(part))

    return "".join(map(translate, _GLOB_PART.findall(glob)))
