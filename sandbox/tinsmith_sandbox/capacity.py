"""How many more processes this machine, or this container, has room for."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

KEPT_FREE = 1 / 4
PROCESS_BYTES = 20 << 20
# Two for the process, one for its client, one for its API, and as many again for everything else.
DESCRIPTORS_PER_PROCESS = 8
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# By controller: its folder, the files with its limit and its use, and the name of the cache that it can drop.
_LAYOUTS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def spare_processes() -> int:
    """How many could start and leave a quarter of the memory free. Negative when less is free already."""
    machine = psutil.virtual_memory()
    limits = [(machine.total, machine.available), *_container_limits()]
    return int(min(available - total * KEPT_FREE for total, available in limits) // PROCESS_BYTES)


def most_processes() -> int:
    """How many the limit on open files allows."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return descriptors // DESCRIPTORS_PER_PROCESS if descriptors > 0 else 4096


def _container_limits() -> Iterator[tuple[int, int]]:
    """The total and available bytes of each control group with a limit that this process is in or under."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller in _LAYOUTS:
            top, limit, use, cache = _LAYOUTS[controller]
            for group in (path := Path(own.lstrip("/")), *path.parents):
                folder = CGROUPS / top / group
                with suppress(OSError, ValueError):  # no limit is spelt "max"
                    total, used = (int((folder / name).read_text()) for name in (limit, use))
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield total, total - used + int(counts.get(cache, 0))
