"""The cores and memory that this process may use, within a container's or a batch job's limits.

Those are set by control groups (cgroups), on the process's own group or on any above it. psutil
ignores them, and joblib and Dask look only at the top of the hierarchy and are slow to import.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_KEPT_BYTES = 32 << 20
_MEMBERSHIP = Path("/proc/self/cgroup")
_HIERARCHIES = Path("/sys/fs/cgroup")

# Each of these has version 2 first, and then version 1.
_CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def usable_cores() -> int:
    """Threads beyond a CPU quota would only have the whole process throttled."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for group in _groups("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):  # The other version, or "max" for no limit.
                quota, period = map(int, _words(group, *names))
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def keep_freed_memory() -> None:
    """Have glibc reuse the arrays of one run for the next, instead of asking the system again.

    It keeps up to twice the largest block that the program has freed. On a sweep, fresh pages take
    a quarter of DBSCAN's time. This block is never written, so it takes no memory and no time.
    """
    bytes(_KEPT_BYTES // 2)


def free_memory() -> int:
    """In bytes. Cached files count as free, since the system drops them before it runs out."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for group in _groups("memory"):
        for *names, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = map(int, _words(group, *names))
                free = min(free, max(limit - used + _cached_bytes(group, prefix), 0))
    return free


def _cached_bytes(group: Path, prefix: str) -> int:
    try:
        words = _words(group, "memory.stat")
    except OSError:
        return 0
    sizes = dict(zip(words[::2], words[1::2], strict=True))
    return sum(int(sizes.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))


def _groups(controller: str) -> Iterator[Path]:
    """Not all of these exist: a container may see its own group as the top."""
    try:
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, own = _HIERARCHIES / (controllers and controller), Path(name.lstrip("/"))
            yield from (top / each for each in (own, *own.parents))


def _words(group: Path, *names: str) -> list[str]:
    return [word for name in names for word in (group / name).read_text().split()]
