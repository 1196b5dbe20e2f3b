"""Changing `tinsmith.toml` for the operator, with their comments and layout kept."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomlkit

from tinsmith.files.base import Files
from tinsmith.workspace.settings import SETTINGS_FILE, parse_settings

Table = MutableMapping[str, Any]


@contextmanager
def editing(folder: Files) -> Iterator[Table]:
    """The settings as a document. It is saved only if it is still valid."""
    text = folder.text(SETTINGS_FILE) if folder.stat(SETTINGS_FILE) else ""
    parse_settings(text)
    document = tomlkit.parse(text)
    yield document
    edited = tomlkit.dumps(document)
    parse_settings(edited)
    if edited != text:
        folder.write(SETTINGS_FILE, edited.encode())


def table(document: Table, *names: str) -> Table:
    for name in names:
        document = document.setdefault(name, {})
    return document


def add_rule(parent: Table, rule: str, key: str = "allow") -> None:
    _add(parent, key, rule)


def bind_secret(document: Table, name: str, host: str, **place: Any) -> None:
    """Let a secret go to a host.

    `place` is a `header`, `query`, `path` or `body` to add, unless one is set.
    """
    secrets = table(document, "secrets")
    secrets.setdefault(name, [host])
    if secrets[name] == "plain":
        return
    if place:
        spell_out(secrets, name)
    if isinstance(binding := secrets[name], MutableMapping):
        _add(binding, "hosts", host)
        for key, value in place.items():
            binding.setdefault(key, inline(value) if isinstance(value, dict) else value)
    else:
        _add(secrets, name, host)


def spell_out(secrets: Table, name: str) -> None:
    """Turn a secret that is only its hosts into a table, which can hold more."""
    if not isinstance(secrets[name], MutableMapping):
        secrets[name] = inline({"hosts": tomlkit.value(secrets[name].as_string())})


def inline(values: dict[str, Any]) -> Table:
    """A table on one line, as are those within it."""
    made = tomlkit.inline_table()
    made.update({key: inline(value) if isinstance(value, dict) else value for key, value in values.items()})
    return made


def assign(parent: Table, key: str, value: Any) -> None:
    """Set a value by changing only the parts of it that differ, so that the comments on the others stay."""
    old = parent.get(key)
    if isinstance(old, MutableMapping) and isinstance(value, dict):
        for dropped in old.keys() - value.keys():
            del old[dropped]
        for inner, each in value.items():
            assign(old, inner, each)
    elif isinstance(old, list) and isinstance(value, list):
        for dropped in [each for each in old if each not in value]:
            old.remove(dropped)
        old.extend([each for each in value if each not in old])
    elif old != value:
        parent[key] = inline(value) if isinstance(value, dict) else value


def _add(parent: Table, key: str, text: str) -> None:
    if isinstance(parent.get(key), str):
        parent[key] = [parent[key]]
    texts = parent.setdefault(key, tomlkit.array().multiline(True))
    if text not in texts:
        texts.append(text)
