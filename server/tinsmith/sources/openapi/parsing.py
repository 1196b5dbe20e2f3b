"""From the bytes of a file to JSON, within limits, with errors that name the file and line."""

import codecs
import gc
import gzip
import io
import json
import marshal
import re
import subprocess
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import orjson

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid, TinsmithError, TooLarge, pasting_hint
from tinsmith.sources.openapi import yaml_child

MAX_BYTES = 128 << 20
_CACHE_FROM_BYTES = 200_000
_CACHED_FILES = 64
_STARTS_AS_JSON = re.compile(rb"\s*[{\[]")


def unreadable(file: str, cause: str, line: int | None = None, hint: str | None = None) -> Invalid:
    place = f"{file}, line {line}" if line else file
    hint = hint or "Correct the file, or download it again if it was cut short."
    return Invalid("invalid_spec", f"{place}: {cause.rstrip('.')}.", hint, file=file, line=line)


def not_a_spec(file: str, cause: str) -> Invalid:
    hint = "Tinsmith reads Swagger 2.0 and OpenAPI 3.0 to 3.2, as JSON or YAML."
    return Invalid("not_a_spec", f"{file}: {cause}.", hint, file=file, line=1)


def too_large(file: str, limit: str = f"{MAX_BYTES >> 20} MB unpacked") -> TooLarge:
    message = f"{file}: a spec may be at most {limit}."
    return TooLarge("spec_too_large", message, "Keep only the paths that you need.", file=file, line=None)


def gunzip(file: str, data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(file, f"the gzip data is damaged or cut short ({error})") from None
    if len(data) > MAX_BYTES:
        raise too_large(file)
    return data


def unpack(file: str, data: bytes) -> bytes:
    """The file's text, as UTF-8 with no byte-order mark."""
    data = gunzip(file, data)
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else decode(file, data, encoding).encode()


def decode(file: str, data: bytes, encoding: str = "utf-8") -> str:
    try:
        return codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise unreadable(file, "this is not UTF-8 text", line, "Save the file as UTF-8.") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which a large new tree would set off again and again for nothing."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def parse_json(file: str, source: bytes) -> Any:
    try:
        return orjson.loads(source)
    except orjson.JSONDecodeError as error:
        hint = pasting_hint(decode(file, source), error.lineno)
        raise unreadable(file, f"not valid JSON: {error.msg}", error.lineno, hint) from None


class Converter:
    """Gives the JSON for files of either syntax. One child process serves all the YAML of a spec."""

    def __init__(self, cache_dir: Path | None = None) -> None:
        self._cache = cache_dir / "yaml-v1" if cache_dir else None
        self._child: subprocess.Popen[bytes] | None = None

    def to_json(self, sources: dict[str, bytes]) -> Iterator[tuple[str, bytes | TinsmithError]]:
        """Each file's JSON or error once it is ready, so that the caller and the child work side by side."""
        yaml: dict[str, str] = {}
        for file, source in sources.items():
            try:
                if ready := (source if _is_json(file, source) else self._recall(source)):
                    yield file, ready
                else:
                    yaml[file] = decode(file, source)
            except TinsmithError as error:
                yield file, error
        for file, result in self._convert(yaml) if yaml else ():
            if isinstance(result, bytes):
                self._remember(sources[file], result)
            yield file, result

    def start(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            # Without `site`, Python starts in half the time. It is told where our packages are instead.
            command = [sys.executable, "-I", "-S", yaml_child.__file__, *filter(None, sys.path)]
            self._child = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        return self._child

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()

    def _convert(self, sources: dict[str, str]) -> Iterator[tuple[str, bytes | TinsmithError]]:
        child, file = self.start(), next(iter(sources))
        assert child.stdin and child.stdout
        try:
            marshal.dump(list(sources.values()), child.stdin)
            child.stdin.flush()
            for file in sources:
                match marshal.load(child.stdout):
                    case (line, cause):
                        syntax = "YAML" if _is_yaml_name(file) else "JSON, nor YAML"
                        hint = pasting_hint(sources[file], line)
                        yield file, unreadable(file, f"not valid {syntax}: {cause}", line, hint)
                    case converted:
                        yield file, converted
        except (EOFError, BrokenPipeError):
            cause = (
                f"the YAML is nested more than {yaml_child.MAX_DEPTH} levels deep, "
                f"or takes more than {yaml_child.CPU_SECONDS} s or too much memory to read"
            )
            raise unreadable(file, cause) from None

    def _cache_file(self, source: bytes) -> Path | None:
        worthwhile = len(source) >= _CACHE_FROM_BYTES
        return self._cache / digest_of(source) if self._cache and worthwhile else None

    def _recall(self, source: bytes) -> bytes | None:
        if file := self._cache_file(source):
            with suppress(OSError):
                checksum, _, converted = file.read_bytes().partition(b"\n")
                if checksum == digest_of(converted).encode():
                    return converted
        return None

    def _remember(self, source: bytes, converted: bytes) -> None:
        if file := self._cache_file(source):
            with suppress(OSError):  # a full or read-only disk costs only speed
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_name(uuid.uuid4().hex)
                draft.write_bytes(digest_of(converted).encode() + b"\n" + converted)
                draft.replace(file)
                oldest_first = sorted(file.parent.iterdir(), key=lambda path: path.stat().st_mtime)
                for old in oldest_first[:-_CACHED_FILES]:
                    old.unlink()


def _is_yaml_name(file: str) -> bool:
    return file.lower().removesuffix(".gz").endswith((".yaml", ".yml"))


def _is_json(file: str, source: bytes) -> bool:
    """Whether to parse it as JSON, which is faster and has clearer errors.

    YAML may start with a brace too.
    """
    if not _STARTS_AS_JSON.match(source):
        return False
    if not _is_yaml_name(file):
        return True
    try:
        orjson.loads(source)
    except orjson.JSONDecodeError:
        return False
    return True
