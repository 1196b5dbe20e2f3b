"""The names by which code reaches specs and operations."""

import re
from collections.abc import Iterable

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_API = r"""(?<![\w$./"'`-])api"""


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))


def camel_case(name: str) -> str:
    """`repos/list-for-org` is `reposListForOrg`, and `GET /pets/{id}` is `getPetsId`."""
    words: list[str] = re.findall(r"[^\W_]+", name)
    first, *others = words or [name]
    first = first.lower() if first.isupper() else first
    return first + "".join(word[0].upper() + word[1:] for word in others)


def code_names(names: Iterable[str]) -> dict[str, str]:
    """Each name as code writes it: itself if it is an identifier, or else its camelCase form if free."""
    shown = {name: name for name in names}
    taken = set(shown)
    for name in shown:
        if not is_identifier(name) and (camel := camel_case(name)) not in taken:
            shown[name] = camel
            taken.add(camel)
    return shown


def member(name: str) -> str:
    """How JavaScript reaches a property of this name."""
    return f".{name}" if is_identifier(name) else f'["{name}"]'


def mentions_api(code: str) -> bool:
    """Whether code may use `api`. The word in a URL does not count."""
    return bool(re.search(rf"{_API}\b", code))


def specs_called(code: str) -> set[str]:
    """Those that code plainly calls, as in `api.gitea.repoGet(`."""
    return set(re.findall(rf"{_API}\.(\w+)\.\w+(?:\.all)?\(", code))


def names_word(code: str, name: str) -> bool:
    return name in code and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code))
