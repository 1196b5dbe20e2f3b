"""Has Deno download a package and bundle it. None of the package's code runs here."""

import asyncio
import json
import logging
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from deno import find_deno_bin

from tinsmith.config import Config
from tinsmith.errors import Forbidden, Invalid, NotFound, TooLarge, Unavailable
from tinsmith.packages.pins import Download, Package
from tinsmith.packages.relay import JSR, NPM, Relay, open_relay
from tinsmith.packages.specifier import Specifier

log = logging.getLogger(__name__)

MAX_BUNDLE_BYTES = 8 << 20
MAX_SECONDS = 180
# Scripts run only with --allow-scripts and a node_modules folder.
_FLAGS = (
    "--quiet",
    "--no-config",
    "--lock=lock.json",
    "--node-modules-dir=none",
    "--allow-import=jsr.invalid",
)
_BUNDLING = ("--platform=browser", "--format=cjs", "--sourcemap=external", "--output=bundle.js")


async def fetch(config: Config, specifier: Specifier) -> tuple[Package, bytes]:
    """The package, and a CommonJS module whose export `namespace` is what the specifier imports."""
    with tempfile.TemporaryDirectory(prefix="tinsmith-package-") as name:
        folder = Path(name).resolve()
        _prepare(folder, config, specifier)
        try:
            async with asyncio.timeout(MAX_SECONDS), open_relay(config.environ) as relay:
                bundle = await _bundle(folder, relay, specifier)
                return await _describe(folder, relay, specifier), bundle
        except TimeoutError:
            raise Unavailable(
                "no_registry", f"{specifier} took over {MAX_SECONDS} seconds to fetch."
            ) from None


def _prepare(folder: Path, config: Config, specifier: Specifier) -> None:
    (folder / "entry.js").write_text(f'import * as namespace from "{specifier}";\nexport {{ namespace }};\n')
    # Deno gets its bundler from the npm registry, and keeps it in `dl`. Only that outlives a download.
    (kept := config.state / "bundler").mkdir(exist_ok=True)
    (folder / "deno").mkdir()
    (folder / "deno" / "dl").symlink_to(kept)


async def _bundle(folder: Path, relay: Relay, specifier: Specifier) -> bytes:
    if complaint := await _deno(folder, relay, "cache"):
        why = complaint.splitlines()[0].removeprefix("error: ").replace(NPM, "").replace(JSR, "")[:300]
        hint = "Check its name, its version and the path in it."
        raise relay.failure or NotFound("no_such_package", f"{specifier} could not be fetched: {why}", hint)
    if complaint := await _deno(folder, relay, "bundle", *_BUNDLING):
        # It may quote any file that the package tried to import, so code is not told.
        log.warning("%s could not be bundled: %s", specifier, complaint[:2000])
        hint = "Check the path in it, or use a package that runs in a browser. The server's log says more."
        raise relay.failure or Invalid("bad_package", f"{specifier} could not be bundled.", hint)
    if (folder / "bundle.js").stat().st_size > MAX_BUNDLE_BYTES:
        raise TooLarge("package_too_large", f"{specifier} is over {MAX_BUNDLE_BYTES >> 20} MB of code.")
    return await asyncio.to_thread(_checked_bundle, folder, specifier)


def _checked_bundle(folder: Path, specifier: Specifier) -> bytes:
    """Read the bundle, and raise if it took in a file from outside the download.

    The bundler follows any path that a package imports, also to a file of this machine.
    """
    bundle = (folder / "bundle.js").read_bytes()
    sources = json.loads((folder / "bundle.js.map").read_bytes())["sources"]
    # A file with no code of its own, such as JSON, may be missing from the map. It is named above its part.
    sources += [line[3:].decode() for line in bundle.split(b"\n") if line.startswith((b"// ../", b"// /"))]
    for source in sources:
        if source != "entry.js" and not (folder / source).resolve().is_relative_to(folder):
            raise Forbidden("outside_package", f"{specifier} imports a file from outside its download.")
    return bundle


async def _deno(folder: Path, relay: Relay, command: str, *arguments: str) -> str:
    """Run a Deno command on the entry file.

    Gives its complaint if it failed, and otherwise an empty string.
    """
    environment = {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), relay.url),
        **dict.fromkeys(("NO_COLOR", "DENO_NO_UPDATE_CHECK", "DENO_NO_PACKAGE_JSON"), "1"),
        "NPM_CONFIG_REGISTRY": NPM,
        "JSR_URL": JSR,
        "DENO_DIR": str(folder / "deno"),
        "HOME": str(folder),
    }
    process = await asyncio.create_subprocess_exec(
        *(find_deno_bin(), command, *_FLAGS, *arguments, "entry.js"),
        cwd=folder,
        env=environment,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        _, said = await process.communicate()
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with the bundler that it started
        raise
    return (said.decode(errors="replace").strip() or "Deno failed.") if process.returncode else ""


async def _describe(folder: Path, relay: Relay, specifier: Specifier) -> Package:
    lock = json.loads((folder / "lock.json").read_bytes())
    downloads = {}
    for registry in ("jsr", "npm"):
        for key, entry in lock.get(registry, {}).items():
            name, version = _name_and_version(key)
            manifest = _npm_manifest(folder, name, version) if registry == "npm" else await _jsr(relay, key)
            stated = manifest.get("license")
            downloads[f"{registry}:{name}", version] = Download(
                name=f"{registry}:{name}",
                version=version,
                license=stated[:200] if isinstance(stated, str) else None,
                integrity=entry.get("integrity"),
            )
    asked = f"{specifier.package}@{specifier.versions or '*'}"
    # The lock file spells some ranges its own way.
    resolved = {
        key: value for key, value in lock["specifiers"].items() if key.startswith(f"{specifier.package}@")
    }
    version = (resolved.get(asked) or next(iter(resolved.values()))).partition("_")[0]
    own = downloads.pop((specifier.package, version))
    return Package(**dict(own), dependencies=list(downloads.values()))


def _name_and_version(key: str) -> tuple[str, str]:
    """Split a key of the lock file. There, `_` and the package's peers may follow the version."""
    at = key.index("@", 1)
    return key[:at], key[at + 1 :].partition("_")[0]


def _npm_manifest(folder: Path, name: str, version: str) -> dict[str, Any]:
    path = folder / "deno" / "npm" / "npm.invalid" / name / version / "package.json"
    return _object(path.read_bytes()) if path.is_file() else {}


async def _jsr(relay: Relay, key: str) -> dict[str, Any]:
    for file in ("deno.json", "jsr.json"):
        response = await relay.get(f"{JSR}{'/'.join(_name_and_version(key))}/{file}")
        if response.status == 200 and isinstance(response.body, bytes):
            return _object(response.body)
    return {}


def _object(text: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}
