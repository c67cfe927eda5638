"""Spills a large cloud's rarely used arrays to disk, as memory-mapped temporary files.

A spilled array is an ordinary read-only one. Its pages take memory only from when they are read
until they are released, and the system can drop them at any time. The files have no name, so they
vanish with the process.
"""

import ctypes
import mmap
import platform
import sys
import tempfile
import threading
from contextlib import suppress
from weakref import WeakSet

import numpy as np

from workbench.core.arrays import AnyArray, freeze, owner_of
from workbench.core.jit import cache_folder
from workbench.core.pointwise import POINTS_AT_ONCE
from workbench.core.work import Work

LARGE_CLOUD = 5_000_000
"""From this many points on, the window spends a little time to save memory."""

_MAPS: WeakSet[mmap.mmap] = WeakSet()
_LOCK = threading.Lock()


def spilled(array: AnyArray, work: Work) -> AnyArray:
    """A frozen copy on disk. The array stays as it is if it is not numeric or the disk is full."""
    if array.size == 0 or array.dtype.kind not in "biuf" or _map_of(array) is not None:
        return array
    with suppress(OSError):
        # The system's temporary folder is often in memory.
        (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            for start, stop in work.in_turn(len(array), POINTS_AT_ONCE):
                file.write(np.ascontiguousarray(array[start:stop]).data)
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with _LOCK:
            _MAPS.add(pages)
        return freeze(np.ndarray(array.shape, array.dtype, pages))
    return array


def release(*arrays: AnyArray) -> None:
    """Give back the memory that reading these arrays has taken, if they are spilled."""
    for array in arrays:
        if (pages := _map_of(array)) is not None:
            _release(pages)


def release_all() -> None:
    """Also gives back the freed memory that glibc holds on to, which can be hundreds of MB."""
    with _LOCK:
        maps = list(_MAPS)
    for pages in maps:
        _release(pages)
    if maps and sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _map_of(array: AnyArray) -> mmap.mmap | None:
    base = owner_of(array).base
    return base if isinstance(base, mmap.mmap) and base in _MAPS else None


def _release(pages: mmap.mmap) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):  # Windows trims a process's pages by itself.
        pages.madvise(mmap.MADV_DONTNEED)
