"""Spreads searches whose cost cannot be foreseen, yet keeps them quick to cancel."""

from collections.abc import Callable
from typing import Any

from workbench.core.work import Work

EFFORT_PER_SLICE = 1 << 22
"""In operations on eight lanes, each of about a nanosecond."""


def spread_in_slices(
    work: Work, progress: float, search: Callable[..., int], items: int, chunk: int, *arguments: Any
) -> None:
    """As `work.spread`, for a kernel that stops once its effort is spent and returns where.

    Effort is counted, not timed, so the slices are the same on every run. `work.progress` rises to
    `progress` on the way.
    """
    before = work.progress

    def finish(start: int, stop: int) -> None:
        while start < stop:
            work.report(max(work.progress, before + (progress - before) * start / items))
            start = search(*arguments, start, stop)

    work.spread(finish, items, chunk)
    work.report(max(before, progress))
