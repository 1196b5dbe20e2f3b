"""The packages in a workspace. Each is a folder, such as `@packages/npm+yaml@2.8.1/`, of plain files.

It holds `pin.json`, and one bundle for each module of the package that code imports.
"""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from tinsmith.digests import digest_of
from tinsmith.errors import Invalid
from tinsmith.files.base import Files
from tinsmith.packages.specifier import Specifier

FOLDER = "@packages"
_BUNDLE_SUFFIX = ".cjs"
_PIN_FILE = "pin.json"


class Download(BaseModel):
    name: str = Field(description="With its registry, as in npm:yaml")
    version: str = Field(pattern=r"^[\w.+-]+$")
    license: str | None = Field(description="As the package states it")
    integrity: str | None = Field(description="The registry's digest of the download")


class Package(Download):
    format: Literal[1] = 1
    dependencies: list[Download] = []
    digests: dict[str, str] = Field({}, description="The SHA-256 of each bundle, by its file's name")

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{self.name.replace(':', '+').replace('/', '+')}@{self.version}"


def pinned(files: Files) -> dict[str, Package]:
    """The workspace's pinned packages, by name."""
    paths = (f"{entry.path}/{_PIN_FILE}" for entry in files.entries(FOLDER) if entry.is_dir)
    return {(package := _read(files, path)).name: package for path in paths if files.stat(path)}


def is_bundle(path: str) -> bool:
    return path.startswith(f"{FOLDER}/") and path.endswith(_BUNDLE_SUFFIX) and path.count("/") == 2


def digests_by_package(digests: Mapping[str, str]) -> dict[str, set[str]]:
    """The digests of the bundles among a release's files, by names such as `npm:yaml@2.8.1`."""
    found: dict[str, set[str]] = {}
    for path in filter(is_bundle, digests):
        found.setdefault(path.split("/")[1].replace("+", ":", 1).replace("+", "/"), set()).add(digests[path])
    return found


def bundle_path(files: Files, package: Package, specifier: Specifier) -> str | None:
    """Where that module of the package is, if it has been bundled. Raises if it was changed since."""
    name = _bundle_name(specifier)
    if name not in package.digests:
        return None
    path = f"{package.folder}/{name}"
    # git may have changed the line ends, which a bundle is written without.
    if digest_of((files.content(path) or b"").replace(b"\r\n", b"\n")) != package.digests[name]:
        raise _damaged(path, "is not the file that was pinned")
    return path


def pin(files: Files, package: Package, specifier: Specifier, bundle: bytes) -> Package:
    name = _bundle_name(specifier)
    package = package.model_copy(update={"digests": package.digests | {name: digest_of(bundle)}})
    files.write(f"{package.folder}/{name}", bundle)
    files.write(f"{package.folder}/{_PIN_FILE}", f"{package.model_dump_json(indent=2)}\n".encode())
    return package


def _bundle_name(specifier: Specifier) -> str:
    return f"index{specifier.subpath.replace('/', '+')}{_BUNDLE_SUFFIX}"


def _read(files: Files, path: str) -> Package:
    try:
        package = Package.model_validate_json(files.text(path))
    except ValidationError:
        raise _damaged(path, "is not a package's pin") from None
    if path != f"{package.folder}/{_PIN_FILE}":
        raise _damaged(path, "describes another package than its folder names")
    return package


def _damaged(path: str, why: str) -> Invalid:
    return Invalid("damaged_package", f"{path} {why}.", "Delete its folder, and add the package again.")
