"""A release as one `.tar.gz`: `release.json`, the files under `files/`, and `SHA256SUMS` for both."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import orjson
from pydantic import Field, ValidationError

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid, TinsmithError, TooLarge, first_fault
from tinsmith.files.paths import clean
from tinsmith.files.snapshot import Snapshot
from tinsmith.releases.contents import MAX_RELEASE_BYTES, MAX_RELEASE_FILES, colliding, is_left_out
from tinsmith.workspace.release import Evidence, Release
from tinsmith.workspace.workspaces import ID

_LATER_NEEDS = ("writing_gets",)
MANIFEST, SUMS, FILES = "release.json", "SHA256SUMS", "files/"
# Beside the files: a header, a long name and padding for each, and the manifest.
MAX_BUNDLE_BYTES = MAX_RELEASE_BYTES + (128 << 20)
_HINT = "Nothing in it was used. Ask its author for a fresh export."


class Manifest(Evidence):
    """A bundle's `release.json`.

    It has no number, date or author, so the same content gives the same bytes.
    """

    version: Literal[1] = 1
    workspace: str = Field(pattern=f"^{ID.pattern}$")


@dataclass(frozen=True)
class Bundle:
    """A bundle that has been unpacked."""

    manifest: Manifest
    """What the bundle says of itself. Only its digests have been checked; the rest is its author's word."""
    snapshot: Snapshot


def pack(workspace_id: str, release: Release, snapshot: Snapshot) -> bytes:
    evidence = {name: getattr(release, name) for name in Evidence.model_fields}
    manifest = Manifest(workspace=release.imported_from or workspace_id, **evidence)
    # A field that came after the format's first version is left out if empty, so a bundle keeps its digest.
    unused = {"needs": {name for name in _LATER_NEEDS if not getattr(manifest.needs, name)}}
    members = {MANIFEST: f"{manifest.model_dump_json(indent=2, exclude=unused)}\n".encode()}
    members |= {FILES + path: content for path, content in snapshot.contents.items()}
    members[SUMS] = _sums({name: digest_of(content) for name, content in members.items()})
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0, compresslevel=6) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def read_bundle(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BUNDLE_BYTES:
                raise _too_large()
            return file.read()
    except OSError as error:
        hint = "`tinsmith release export` makes a bundle."
        raise Invalid("bad_bundle", f"{path} cannot be read: {error.strerror}.", hint) from None


def unpack(packed: bytes) -> Bundle:
    """Read a bundle in memory and check all of it, so that nothing of a bad one reaches the disk."""
    try:
        members = _members(_inflated(packed))
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise _bad(f"it is not a whole .tar.gz ({str(error)[:100]})") from None
    if MANIFEST not in members or SUMS not in members:
        raise _bad(f"it lacks {MANIFEST} or {SUMS}")
    sums, text = members.pop(SUMS), members.pop(MANIFEST)
    manifest = _manifest(text)
    _require_plain_tree(members)
    snapshot = Snapshot({name.removeprefix(FILES): content for name, content in members.items()})
    for path in sorted({*manifest.files, *snapshot.manifest}):
        if manifest.files.get(path) != snapshot.manifest.get(path):
            fate = "added" if path not in manifest.files else "changed" if snapshot.stat(path) else "removed"
            raise _tampered(f"{path[:200]!r} was {fate}")
    digests = {MANIFEST: digest_of(text)} | {FILES + path: each for path, each in snapshot.manifest.items()}
    if manifest.digest != snapshot.digest or sums != _sums(digests):
        raise _tampered(f"{MANIFEST} or {SUMS} was changed")
    return Bundle(manifest, snapshot)


def _inflated(packed: bytes) -> bytes:
    inflated = bytearray()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        while chunk := stream.read(1 << 20):
            inflated += chunk
            if len(inflated) > MAX_BUNDLE_BYTES:
                raise _too_large()
    return bytes(inflated)


def _members(inflated: bytes) -> dict[str, bytes]:
    members: dict[str, bytes] = {}
    with tarfile.open(fileobj=io.BytesIO(inflated), mode="r:") as archive:
        for count, info in enumerate(archive):
            name = info.name.removeprefix("./")
            if count > 2 * MAX_RELEASE_FILES:
                raise _too_large()
            if info.isdir() and (name == "." or _is_clean(name)):
                continue
            if not info.isreg() or info.issparse():
                raise _bad(f"{name[:200]!r} is not a plain file")
            if name in members:
                raise _bad(f"it holds {name[:200]!r} twice")
            members[name] = inflated[info.offset_data : info.offset_data + info.size]
        if inflated.count(0, archive.offset) < len(inflated) - archive.offset:
            raise _bad("something follows the end of the archive")
    if len(members) > MAX_RELEASE_FILES + 2:
        raise _too_large()
    return members


def _manifest(text: bytes) -> Manifest:
    try:
        data = orjson.loads(text)
        if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > 1:
            message = f"The bundle has format {data['version']}, from a newer Tinsmith than this one."
            raise Invalid("newer_bundle", message, "Upgrade Tinsmith.")
        return Manifest.model_validate(data)
    except orjson.JSONDecodeError:
        raise _bad(f"{MANIFEST} is not JSON") from None
    except ValidationError as error:
        raise _bad(f"{MANIFEST}: {first_fault(error)}") from None


def _require_plain_tree(names: Collection[str]) -> None:
    """Raise unless a release may hold each file, and any file system can keep them all apart."""
    for name in names:
        path = name.removeprefix(FILES)
        if path == name or not _is_clean(path) or is_left_out(path):
            raise _bad(f"{name[:200]!r} has no place in a release")
    if second := colliding(names):
        raise _bad(f"{second[:200]!r} collides with another of its files")


def _is_clean(path: str) -> bool:
    try:
        return bool(path) and path.isprintable() and clean(path) == path
    except TinsmithError:
        return False


def _sums(digests: dict[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()


def _too_large() -> TooLarge:
    limits = f"{MAX_BUNDLE_BYTES >> 20} MB unpacked, and {MAX_RELEASE_FILES:,} files"
    return TooLarge("bundle_too_large", f"A bundle is at most {limits}.")


def _bad(cause: str) -> Invalid:
    return Invalid("bad_bundle", f"This is not a sound bundle: {cause}.", _HINT)


def _tampered(cause: str) -> Invalid:
    return Invalid("tampered_bundle", f"The bundle does not match its digests: {cause} after export.", _HINT)
