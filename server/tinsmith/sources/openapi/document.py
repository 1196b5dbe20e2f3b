"""A spec's files, parsed and joined. References are followed on demand, so cycles cost nothing."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.sources.openapi.archive import MAX_FILES, open_archive
from tinsmith.sources.openapi.nodes import Node, clip, mapping, text
from tinsmith.sources.openapi.parsing import (
    MAX_BYTES,
    Converter,
    not_a_spec,
    parse_json,
    too_large,
    unpack,
    unreadable,
)
from tinsmith.sources.openapi.recognise import is_archive_name, is_meant_as_spec, is_text_name

ReadPart = Callable[[str], bytes | None]
"""Reads a file by its path within the spec's folder; None if there is none."""

# Searching the JSON text is many times faster than walking the parsed tree. A quote inside a string is
# escaped, so only real keys match.
_REF = re.compile(rb'"\$ref"\s*:\s*("[^"\\]*(?:\\.[^"\\]*)*")')
_ABSOLUTE = re.compile(r"[a-zA-Z][\w+.-]*:|/")
# Most lines are indented further, and the look-ahead drops those at once.
_PATH_KEY = re.compile(rb"""\n(?!     )( {1,4}|\t{1,2})["']?(/[^\s"']*)["']?:\s""")
_MAX_HOPS = 64


@dataclass(eq=False)
class Document:
    """A spec's files.

    Each `$ref` is `path#pointer`, with the path from the spec's folder; "" is the entry.
    """

    trees: dict[str, Any] = field(default_factory=dict)
    refs: set[str] = field(default_factory=set)
    problems: dict[str, str] = field(default_factory=dict)
    """Why each file that is referred to, and is not in `trees`, could not be used."""
    parts: dict[str, str | None] = field(default_factory=dict)
    """The digest of each file that was looked for beside the entry; None if it was absent."""
    repeated_paths: list[str] = field(default_factory=list)
    """Parsers keep only the last of a repeated key, so these are found in the text."""
    digest: str = ""
    size: int = 0
    views: dict[str | int, Any] = field(default_factory=dict)
    """The schemas that have been looked at, by reference or by node."""
    _targets: dict[str, Any] = field(default_factory=dict)

    @property
    def root(self) -> Node:
        return mapping(self.trees[""])

    @cached_property
    def is_swagger(self) -> bool:
        return not text(self.root.get("openapi"))

    def target(self, ref: str) -> Any:
        """What a reference points to, or None."""
        if ref not in self._targets:
            found = self._follow(ref)
            self._targets[ref] = self._identified(ref) if found is None else found
        return self._targets[ref]

    def resolve(self, value: object) -> Node:
        """An object with its references followed and their siblings kept. A broken `$ref` stays in it."""
        node = mapping(value)
        for _ in range(_MAX_HOPS):
            ref = node.get("$ref")
            if not isinstance(ref, str) or not isinstance(target := self.target(ref), dict):
                break
            node = target if len(node) == 1 else target | {k: v for k, v in node.items() if k != "$ref"}
        return node

    def is_local(self, ref: str) -> bool:
        """Whether a reference is a working pointer into the entry file."""
        return ref.startswith("#") and self._follow(ref) is not None

    @cached_property
    def broken_refs(self) -> list[str]:
        return sorted(ref for ref in self.refs if self.target(ref) is None)

    def explain(self, ref: str) -> str:
        problem = self.problems.get(ref.partition("#")[0], "it leads nowhere")
        return f"cannot follow $ref {clip(ref, 200)}: {problem}"

    def _follow(self, ref: str) -> Any:
        path, _, pointer = ref.partition("#")
        if pointer and not pointer.startswith("/"):
            return None
        node = self.trees.get(path)
        for token in unquote(pointer).split("/")[1:]:
            key = token.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = node[int(key)] if key.isdecimal() and len(key) < 10 and int(key) < len(node) else None
            else:
                node = mapping(node).get(key)
        return node

    def _identified(self, ref: str) -> Any:
        """The schema that a reference names by its `$id` or `$anchor`, as it may from OpenAPI 3.1."""
        path, _, fragment = ref.partition("#")
        if fragment and not fragment.startswith("/"):
            return self._identities.get(f"#{fragment}")
        named = self._identities.get(path) or self._identities.get(path.rpartition("/")[2])
        return Document({"": named})._follow(f"#{fragment}")

    @cached_property
    def _identities(self) -> dict[str, Node]:
        found: dict[str, Node] = {}
        stack = list(self.trees.values()) if text(self.root.get("openapi")) >= "3.1" else []
        while stack:
            node = stack.pop()
            if isinstance(node, list):
                stack.extend(node)
            elif isinstance(node, dict):
                stack.extend(node.values())
                if anchor := text(node.get("$anchor") or node.get("$dynamicAnchor")):
                    found[f"#{anchor}"] = node
                if name := text(node.get("$id")):
                    found[name] = found[name.rpartition("/")[2] or name] = node
        return found


def load_document(
    file: str, data: bytes, read_part: ReadPart, cache_dir: Path | None = None, *, whole: bool = False
) -> Document:
    """Read a spec and the files that it refers to. Blocks, so call it in a thread.

    Unless `whole`, an operation in a file of its own loses its extensions: they lead to code samples,
    which can be half of a spec's files.
    """
    with closing(Converter(cache_dir)) as converter:
        if not is_archive_name(file):
            return _Loader(file, read_part, converter, whole).load(data)
        converter.start()
        entry, data, read_part = open_archive(file, data)
        document = _Loader(f"{file}/{entry}", read_part, converter, whole).load(data)
        document.parts = {}
        return document


class _Loader:
    def __init__(self, file: str, read_part: ReadPart, converter: Converter, whole: bool) -> None:
        self.file = file
        self.folder, self.entry = posixpath.split(file)
        self.read_part = read_part
        self.converter = converter
        self.whole = whole
        self.document = Document()
        self.wanted: set[str] = set()

    def load(self, data: bytes) -> Document:
        document = self.document
        source = self.unpack(self.file, data)
        self.add("", dict(self.converter.to_json({self.file: source}))[self.file])
        document.trees[""] = _checked_root(self.file, document.trees[""])
        listed = Counter(_PATH_KEY.findall(source))
        document.repeated_paths = [key.decode() for (_, key), times in listed.items() if times > 1]
        while wave := self.wanted - document.trees.keys() - document.problems.keys():
            if len(self.wanted) > MAX_FILES:
                raise too_large(self.file, f"{MAX_FILES:,} files")
            self.add_parts(sorted(wave))
        parts = sorted((path, digest) for path, digest in document.parts.items() if digest)
        document.digest = digest_of(orjson.dumps([digest_of(source), parts]))
        return document

    def add_parts(self, paths: list[str]) -> None:
        sources = {path: source for path in paths if (source := self.read(path)) is not None}
        for path, converted in self.converter.to_json(sources):
            try:
                self.add(path, converted)
            except TinsmithError as error:
                self.document.problems[path] = error.message.rstrip(".")

    def read(self, path: str) -> bytes | None:
        problem = _refusal(path)
        if not problem:
            data = self.read_part(path)
            self.document.parts[path] = None if data is None else digest_of(data)
            try:
                if data is not None:
                    return self.unpack(path, data)
            except Invalid as error:
                problem = error.message.rstrip(".")
        self.document.problems[path] = problem or "there is no such file"
        return None

    def unpack(self, file: str, data: bytes) -> bytes:
        source = unpack(file, data)
        self.document.size += len(source)
        if self.document.size > MAX_BYTES:
            raise too_large(self.file)
        return source

    def add(self, path: str, source: bytes | TinsmithError) -> None:
        if isinstance(source, TinsmithError):
            raise source
        tree = parse_json(path or self.file, source)
        if path and not self.whole and "operationId" in mapping(tree) and "responses" in tree:
            tree = {key: value for key, value in tree.items() if not key.startswith("x-")}
            with suppress(orjson.JSONEncodeError):  # it writes fewer levels than it reads
                source = orjson.dumps(tree)
        rewritten: dict[bytes, bytes] = {}
        for quoted in set(_REF.findall(source)):
            written = orjson.loads(quoted)
            ref = self.from_folder(written, path)
            self.document.refs.add(ref)
            self.wanted.add(ref.partition("#")[0])
            if ref != written:
                rewritten[quoted] = orjson.dumps(ref)
        if rewritten:
            tree = orjson.loads(_REF.sub(lambda ref: b'"$ref":' + rewritten.get(ref[1], ref[1]), source))
        self.document.trees[path] = tree

    def from_folder(self, ref: str, holder: str) -> str:
        path, _, pointer = ref.partition("#")
        if not path:
            path = holder
        elif not _ABSOLUTE.match(path):
            path = _joined(holder.rpartition("/")[0], path)
        path = "" if path == self.entry else path
        return f"{path}#{pointer}" if pointer or not path else path


@lru_cache(maxsize=4096)
def _joined(folder: str, url_path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, unquote(url_path).replace("\\", "/")))


def _refusal(path: str) -> str | None:
    if _ABSOLUTE.match(path) or path.split("/")[0] == "..":
        return "references stay inside the spec's folder and never use the network"
    if not is_text_name(path) or not path.isprintable() or "/." in f"/{path}":
        return "only JSON and YAML files that are not hidden are read"
    return None


def _checked_root(file: str, data: Any) -> Node:
    if isinstance(data, list) and any(map(is_meant_as_spec, data)):
        documents = [item for item in data if item is not None]  # a closing `---` starts an empty document
        if len(documents) > 1:
            raise unreadable(file, "it holds several documents", 1, "Keep one spec in each file.")
        data = documents[0]
    if not is_meant_as_spec(data):
        cause = "it is empty" if data is None else "it has no `openapi` or `swagger` field"
        raise not_a_spec(file, f"this is not an OpenAPI spec: {cause}")
    root = mapping(data)
    version = text(root.get("openapi")) or text(root.get("swagger")) or text(root.get("swaggerVersion"))
    if not version:
        raise unreadable(file, "it has no `openapi` or `swagger` field, so it may be cut short", 1)
    if version.partition(".")[0] not in ("2", "3"):
        raise unreadable(file, f"version {clip(version, 20)} is not supported", 1, "Convert it to OpenAPI 3.")
    paths_optional = version >= "3.1" and "paths" not in root and root.keys() & {"webhooks", "components"}
    if not isinstance(root.get("paths"), dict) and not paths_optional:
        raise unreadable(file, "it has no `paths`, so it may be cut short", 1)
    return root
