"""YAML that remembers its lines, so that a fault found later can be shown where it was typed."""

from dataclasses import dataclass
from typing import Any

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tinsmith.errors import Invalid, pasting_hint

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""
MAX_DEPTH = 40
MAX_EXPANDED_CHARS = 500_000


@dataclass(frozen=True)
class YamlDocument:
    """A YAML file's data, with the line of each place in it."""

    data: Any
    lines: dict[Place, int]
    blocks: set[Place]
    """The places of the `|` texts, whose lines are the file's own."""

    def line(self, place: Place, within: int | None = None) -> int:
        if within and place in self.blocks:
            return self.lines[place] + within
        return self.lines.get(place) or (self.line(place[:-1]) if place else 1)


class _JsonValues(SafeConstructor):
    """Builds only the values that JSON can hold. A date stays text."""

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if isinstance(node, ScalarNode):
            try:
                if isinstance(value, str):  # an emoji may be escaped as two halves, the way JSON does it
                    value = value.encode("utf-16", "surrogatepass").decode("utf-16")
                orjson.dumps(value)
            except (TypeError, ValueError):
                line = node.start_mark.line + 1
                raise Invalid("bad_yaml", "this value does not fit in JSON", line=line) from None
        return value


_JsonValues.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(text: str) -> YamlDocument:
    """Parse YAML. Raises Invalid, with the `line`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonValues
    try:
        root = yaml.compose(text)
        if root is None:
            return YamlDocument(None, {}, set())
        lines, blocks = _survey(root)
        return YamlDocument(yaml.constructor.construct_document(root), lines, blocks)
    except YAMLError as error:
        raise _not_yaml(error, text) from None
    except (RecursionError, ValueError, TypeError, LookupError, AssertionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
        raise Invalid("bad_yaml", f"not valid YAML: {cause}", line=1) from None


def _survey(root: Node) -> tuple[dict[Place, int], set[Place]]:
    lines: dict[Place, int] = {}
    blocks: set[Place] = set()
    room = MAX_EXPANDED_CHARS
    pending: list[tuple[Place, Node, Node]] = [((), root, root)]
    while pending:
        place, label, node = pending.pop()
        lines[place] = label.start_mark.line + 1
        room -= 10 + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if room < 0 or len(place) > MAX_DEPTH:
            raise Invalid(
                "bad_yaml", "it is too large or too deep once aliases are expanded", line=lines[place]
            )
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    hint = 'Put quotes round text that starts with a brace: prompt: "{{ name }}".'
                    raise Invalid("bad_yaml", "a key must be text", hint, line=key.start_mark.line + 1)
                pending.append(((*place, key.value), key, value))
        elif isinstance(node, SequenceNode):
            pending += [((*place, index), item, item) for index, item in enumerate(node.value)]
        elif isinstance(node, ScalarNode) and node.style == "|":
            blocks.add(place)
    return lines, blocks


def _not_yaml(error: YAMLError, text: str) -> Invalid:
    mark = getattr(error, "problem_mark", None)
    line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
    cause = str(getattr(error, "problem", None) or error).partition("\n")[0].partition(" with value")[0]
    hint = "Save it as UTF-8, indent with spaces, and put quotes round text that holds {, : or #."
    return Invalid("bad_yaml", f"not valid YAML: {cause[:200]}", pasting_hint(text, line) or hint, line=line)
