"""Starts Deno behind every wall that this machine has."""

import asyncio
import logging
import resource
import socket
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from deno import find_deno_bin

log = logging.getLogger(__name__)

Child = subprocess.Popen[bytes]

RUNNER = Path(__file__).resolve().parent / "runner"
FLAGS = (
    *("--no-prompt", "--no-config", "--no-lock", "--no-remote", "--no-npm", "--cached-only"),
    *(f"--deny-{right}" for right in ("read", "write", "net", "env", "sys", "run", "ffi", "import")),
)
# V8 does not know of the kernel's cap, and left to itself lets garbage grow past it.
# A small young generation keeps a busy process under 20 MB, which decides how many calls can be in flight.
HEAP_FLAGS = "--max-semi-space-size=1,--heap-growing-percent=20,--expose-gc"
# The pool has far more processes than the machine has cores, so V8's helper threads only get in the way.
THREAD_FLAG = "--single-threaded"
# An idle Deno already counts this much against RLIMIT_DATA, nearly all of it reserved code space.
IDLE_DATA_MB = 560
# Deno's code cache stops growing after this many runs.
PRIMING_RUNS = 3
LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class Launcher:
    """Starts and kills Deno processes.

    It starts them all from one thread, since Landlock confines a thread and whatever that starts.
    """

    def __init__(self, cache_dir: Path) -> None:
        self._deno = str(Path(find_deno_bin()).resolve())
        self._cache = cache_dir.resolve()
        self._cache.mkdir(parents=True, exist_ok=True)
        # With a file where their folder would go, localStorage and caches cannot reach the disk.
        (self._cache / "location_data").touch()
        self._environment = {
            "DENO_DIR": str(self._cache),
            "DENO_NO_UPDATE_CHECK": "1",
            "DENO_NO_PACKAGE_JSON": "1",
            "NO_COLOR": "1",
            "TZ": "UTC",
        }
        # Children join this shell's process group. Its input ends when we do, however that happens.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            env={},
            process_group=0,
        )
        self._spawner = ThreadPoolExecutor(1, "sandbox-spawner")
        self._reaper = ThreadPoolExecutor(1, "sandbox-reaper")
        self._landlock = self._spawner.submit(_confine_thread, Path(self._deno), self._cache)

    def walls(self) -> dict[str, bool]:
        landlock_abi = self._landlock.result()
        return {
            "no_permissions": True,
            "dies_with_server": self._watchdog.poll() is None,
            "kernel_memory_cap": sys.platform == "linux",
            "landlock_files": landlock_abi >= 1,
            "landlock_network": landlock_abi >= 4,
            "landlock_signals": landlock_abi >= 6,
        }

    def launch(
        self, channel: socket.socket, stderr: socket.socket, memory_mb: int, *, rehearse: bool
    ) -> Future[Child]:
        """Start a process, which takes the two sockets over.

        With `rehearse`, the runner loads ahead what a first call needs.
        """

        def spawn() -> Child:
            with channel, stderr:
                child = self._spawn(memory_mb, ["rehearse"] * rehearse, channel.fileno(), stderr.fileno())
            _limit(child, memory_mb)
            return child

        return self._spawner.submit(spawn)

    def kill(self, launch: Future[Child]) -> Future[int]:
        """Kill a process, or do so once it has been launched. The future gives its exit status."""
        launch.add_done_callback(_kill)
        return self._reaper.submit(lambda: launch.result().wait())

    async def prime(self, memory_mb: int) -> None:
        """Fills Deno's code cache, which Landlock makes read-only. These runs get no job."""
        for _ in range(PRIMING_RUNS):
            child = self._spawn(memory_mb, ["rehearse"], subprocess.DEVNULL, subprocess.DEVNULL)
            await asyncio.to_thread(child.wait)

    def close(self) -> None:
        """Kill every process, and block until all are gone."""
        self._spawner.shutdown()
        self._watchdog.communicate()
        self._reaper.shutdown()

    def _spawn(self, memory_mb: int, arguments: list[str], channel: int, stderr: int) -> Child:
        v8 = f"--v8-flags=--max-old-space-size={memory_mb},{HEAP_FLAGS},{THREAD_FLAG}"
        return subprocess.Popen(
            [self._deno, "run", *FLAGS, v8, str(RUNNER / "main.js"), *arguments],
            stdin=channel,
            stdout=channel,
            stderr=stderr,
            env=self._environment,
            cwd="/",
            process_group=self._watchdog.pid,
        )


def _kill(launch: Future[Child]) -> None:
    if not launch.exception():
        launch.result().kill()


def _limit(child: Child, memory_mb: int) -> None:
    if sys.platform == "linux":
        data = (IDLE_DATA_MB + memory_mb) << 20
        with suppress(ProcessLookupError):
            resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(child.pid, resource.RLIMIT_DATA, (data, data))


def _confine_thread(deno: Path, cache: Path) -> int:
    """Put this thread under Landlock. Returns the ABI version now in force, or 0."""
    if sys.platform != "linux":
        log.warning("Landlock and the kernel's memory cap need Linux; Deno's permissions are the only wall.")
        return 0
    from py_landlock import AccessFs, Landlock, LandlockError, get_abi_version

    programs = [deno, *(folder for folder in map(Path, LIBRARY_FOLDERS) if folder.exists())]
    try:
        rules = Landlock(strict=False)
        rules.add_path_rule(*programs, access=AccessFs.READ_FILE | AccessFs.EXECUTE)
        rules.add_path_rule(RUNNER, cache, access=AccessFs.READ_FILE | AccessFs.READ_DIR)
        version = int(get_abi_version())
        rules.apply()
    except (LandlockError, OSError) as error:
        log.warning("Landlock is not available (%s), so the sandbox runs without that second wall.", error)
        return 0
    return version
