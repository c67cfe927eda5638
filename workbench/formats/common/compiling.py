"""Decides when a job is large enough to wait for the file kernels to load or compile."""

import threading

import numpy as np

_WORTH_THE_WAIT = 2_000_000
_warm = threading.Event()


def worthwhile(size: int) -> bool:
    """Whether to use a kernel on `size` bytes. The result is the same either way."""
    return size > _WORTH_THE_WAIT or _warm.is_set()


def warm_up() -> None:
    """Load or compile the kernels. From then on small files are better off with them too."""
    from workbench.formats.common.rows.parsing import parse_numbers
    from workbench.formats.common.rows.spelling import format_numbers
    from workbench.formats.pcd.lzf import expand

    nothing, output = np.frombuffer(b"", np.uint8), np.empty(0, np.uint8)
    table, whole = np.empty((1, 0)), np.ones(1, np.bool_)
    parse_numbers(nothing, 0, 0, 1, whole, table, whole)
    expand(nothing, output, 0, 0, 0)
    format_numbers(table, table.view(np.int64), whole, 0, output)
    _warm.set()
