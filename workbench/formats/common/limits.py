"""Checks what a header claims before anything is allocated for it."""

from workbench.core.errors import WorkbenchError
from workbench.core.machine import free_memory

_TOO_SMALL_TO_ASK = 1 << 26


def cut_off(promised: int, found: int, what: str = "points") -> WorkbenchError:
    return WorkbenchError(
        f"the file is cut off: it promises {promised:,} {what} but holds {found:,}"
    )


def miscounted(promised: int, room: int) -> WorkbenchError:
    """For a mesh, in which so many vertices fit before the faces."""
    return WorkbenchError(
        f"it is cut off or miscounted: it promises {promised:,} vertices, "
        f"but its faces leave room for {max(room, 0):,}"
    )


def require_records(count: int, record_size: int, available: int, what: str = "points") -> None:
    """Refuse a claim of more records than the `available` bytes can hold."""
    if count * record_size > max(available, 0):
        raise cut_off(count, max(available, 0) // record_size, what)


def require_memory(points: int, size: int) -> None:
    """Refuse a cloud of `size` bytes that the free memory cannot hold."""
    if size > _TOO_SMALL_TO_ASK and size > (free := free_memory()):
        raise WorkbenchError(
            f"its {points:,} points need {size / 1e9:,.1f} GB of memory, "
            f"but only {free / 1e9:,.1f} GB is free; "
            "--tiled clusters LAS, LAZ and binary PLY files of any size"
        )


def parse_count(word: str, what: str) -> int:
    """A header's number of `what`."""
    if not (word.isascii() and word.isdigit() and len(word) < 20):
        raise WorkbenchError(f"the header gives {word[:30]!r} as the number of {what}")
    return int(word)
