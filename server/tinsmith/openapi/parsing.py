"""From the bytes of a file to JSON, within limits, with errors that name the file and line."""

import codecs
import gzip
import hashlib
import io
import json
import marshal
import re
import subprocess
import sys
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from tinsmith.errors import Invalid, TinsmithError, TooLarge
from tinsmith.openapi import yaml_child

MAX_BYTES = 128 << 20
_CACHE_FROM_BYTES = 200_000
_CACHED_FILES = 64
_STARTS_AS_JSON = re.compile(rb"\s*[{\[]")


def unreadable(file: str, cause: str, line: int | None = None, hint: str | None = None) -> Invalid:
    place = f"{file}, line {line}" if line else file
    hint = hint or "Correct the file, or download it again if it was cut short."
    return Invalid("invalid_spec", f"{place}: {cause.rstrip('.')}.", hint, file=file, line=line)


def too_large(file: str, limit: str = f"{MAX_BYTES >> 20} MB unpacked") -> TooLarge:
    message = f"{file}: a spec may be at most {limit}."
    return TooLarge("spec_too_large", message, "Keep only the paths that you need.", file=file, line=None)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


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
    return data if encoding == "utf-8" else _decode(file, data, encoding).encode()


def _decode(file: str, data: bytes, encoding: str = "utf-8") -> str:
    try:
        return codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise unreadable(file, "this is not UTF-8 text", line, "Save the file as UTF-8.") from None


def parse_json(file: str, source: bytes) -> Any:
    try:
        return orjson.loads(source)
    except orjson.JSONDecodeError as error:
        _decode(file, source)
        raise unreadable(file, f"not valid JSON: {error.msg}", error.lineno) from None


class Converter:
    """Gives the JSON for files of either syntax. One child process serves all the YAML of a spec."""

    def __init__(self, cache_dir: Path | None = None) -> None:
        self._cache = cache_dir / "yaml-v1" if cache_dir else None
        self._child: subprocess.Popen[bytes] | None = None

    def to_json(self, sources: dict[str, bytes]) -> dict[str, bytes | TinsmithError]:
        results: dict[str, bytes | TinsmithError] = {}
        yaml: dict[str, str] = {}
        for file, source in sources.items():
            try:
                if ready := (source if _is_json(file, source) else self._recall(source)):
                    results[file] = ready
                else:
                    yaml[file] = _decode(file, source)
            except TinsmithError as error:
                results[file] = error
        for file, result in self._convert(yaml).items():
            results[file] = result
            if isinstance(result, bytes):
                self._remember(sources[file], result)
        return results

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()

    def _convert(self, sources: dict[str, str]) -> dict[str, bytes | TinsmithError]:
        if not sources:
            return {}
        # Without `site`, Python starts in half the time. It is told where our packages are instead.
        command = [sys.executable, "-I", "-S", yaml_child.__file__, *filter(None, sys.path)]
        pipe = subprocess.PIPE
        self._child = self._child or subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        assert self._child.stdin and self._child.stdout
        results: dict[str, bytes | TinsmithError] = {}
        try:
            marshal.dump(list(sources.values()), self._child.stdin)
            self._child.stdin.flush()
            for file in sources:
                match marshal.load(self._child.stdout):
                    case (line, cause):
                        results[file] = unreadable(file, f"not valid YAML: {cause}", line)
                    case converted:
                        results[file] = converted
        except (EOFError, BrokenPipeError):
            cause = (
                f"the YAML is nested more than {yaml_child.MAX_DEPTH} levels deep, "
                f"or takes more than {yaml_child.CPU_SECONDS} s or too much memory to read"
            )
            raise unreadable(next(file for file in sources if file not in results), cause) from None
        return results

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
                for old in sorted(file.parent.iterdir(), key=lambda path: path.stat().st_mtime)[
                    :-_CACHED_FILES
                ]:
                    old.unlink()


def _is_json(file: str, source: bytes) -> bool:
    """YAML may start with a brace too, but JSON's parser is the faster and has the clearer errors."""
    if not _STARTS_AS_JSON.match(source):
        return False
    if not file.lower().removesuffix(".gz").endswith((".yaml", ".yml")):
        return True
    try:
        orjson.loads(source)
    except orjson.JSONDecodeError:
        return False
    return True
