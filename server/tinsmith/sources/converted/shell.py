"""Splits a pasted command into words, as a shell would. Nothing is run, and no file or variable is read.

`shlex` knows neither where a command ends, nor the `$'…'` and `^` that browsers write in "Copy as cURL".
"""

import re

_PIECE = re.compile(
    r"""(?P<joined>[\\`][ \t]*\n)
    | (?P<space>[^\S\n]+)
    | '(?P<single>[^']*+)'
    | \$'(?P<escaped>(?:[^'\\]|\\.)*+)'
    | "(?P<double>(?:[^"\\]|\\.)*+)"
    | \\(?P<character>.)
    | (?P<bare>(?:\$\([^()\n]*+\)|<[\w-]++>|&(?=[\w\[\]%.-]++=)|\$(?!')|[^\s'"\\|;&<>`$()])++)""",
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(r"\\([\"\\$`\n])|\$\{(\w++)[^{}]*+\}|\$([A-Za-z_]\w*)|\$\([^()]*+\)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class UnclosedQuote(ValueError):
    pass


def from_windows(text: str) -> str:
    """Remove the carets that cmd.exe escapes with. Its double quotes are then a Unix shell's."""
    if not re.search(r'curl(\.exe)? \^"| \^\n', text):
        return text
    return re.sub(r"\^(.)", r"\1", re.sub(r"\^\n\n?", "", text))


def read_words(text: str, position: int) -> tuple[list[str], int]:
    """The words of the command that starts there, and where it ends. `$NAME` becomes `{{NAME}}`."""
    words: list[list[str]] = [[]]
    while piece := _PIECE.match(text, position):
        kind = piece.lastgroup or ""
        if kind == "bare" and not words[-1] and piece[0].startswith("#"):
            break
        position, content = piece.end(), piece[kind]
        if kind == "space":
            words.append([])
        elif kind == "escaped":
            words[-1].append(re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), content))
        elif kind != "joined":
            words[-1].append(_EXPANSION.sub(_expansion, content) if kind in ("double", "bare") else content)
    if text.startswith(("'", '"', "$'"), position):
        raise UnclosedQuote
    return ["".join(word) for word in words if word], position


def _expansion(found: re.Match[str]) -> str:
    return found[1].strip("\n") if found[1] else "{{" + (found[2] or found[3] or "value") + "}}"
