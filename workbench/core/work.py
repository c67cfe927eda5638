"""Spreads chunks of work over the cores, with progress and cancellation between chunks.

Spreads searches whose cost cannot be foreseen, yet keeps them quick to cancel.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from workbench.core.errors import CancelledError
from workbench.core.machine import keep_freed_memory, usable_cores

T = TypeVar("T")

CORES = usable_cores()
EFFORT_PER_SLICE = 1 << 22
"""Effort is counted in operations on eight SIMD lanes. Each takes about a nanosecond."""


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child does not inherit its parent's threads."""
    keep_freed_memory()
    return ThreadPoolExecutor(CORES, thread_name_prefix="workbench")


class Work:
    """One job's link to whoever waits for it, who may read `progress` or call `cancel`."""

    def __init__(self, threads: int = CORES) -> None:
        self.threads = threads
        self.progress = 0.0
        """The share of the job that is done, from 0 to 1."""
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        """Raise CancelledError if asked to stop. Call it at least every 20 ms or so."""
        if self._cancelled:
            raise CancelledError

    def report(self, progress: float) -> None:
        self.progress = progress
        self.check()

    def in_turn(self, count: int, chunk: int) -> Iterator[tuple[int, int]]:
        """The start and stop of each chunk, for a job that takes them in order on one thread."""
        for start in range(0, count, chunk):
            self.check()
            yield start, min(start + chunk, count)

    def spread(
        self, function: Callable[..., T], items: int | range, chunk: int, *arguments: Any
    ) -> list[T]:
        """Call `function(*arguments, start, stop)` for each chunk of `items`, on all threads.

        The chunks do not depend on the number of threads and the results come in chunk order, so
        sums over them repeat to the last bit. The caller takes chunks too: a single chunk costs
        no hand-over, and a busy pool cannot block it.
        """
        span = range(items) if isinstance(items, int) else items
        starts = span[::chunk]
        untaken = iter(starts)
        results: dict[int, T] = {}

        def take_chunks() -> None:
            try:
                for start in untaken:
                    self.check()
                    results[start] = function(*arguments, start, min(start + chunk, span.stop))
            finally:
                for _ in untaken:  # After a failure the other threads stop too.
                    pass

        helper_count = min(self.threads, len(starts)) - 1
        helpers = [_pool(os.getpid()).submit(take_chunks) for _ in range(helper_count)]
        try:
            take_chunks()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return [results[start] for start in starts]


class Share(Work):
    """`span` of `count` equal parts of another job. Its own progress runs from 0 to 1."""

    def __init__(self, whole: Work, index: int, count: int, span: int = 1) -> None:
        super().__init__(whole.threads)
        self._whole, self._index, self._count, self._span = whole, index, count, span

    def check(self) -> None:
        self._whole.check()

    def report(self, progress: float) -> None:
        self.progress = max(self.progress, progress)
        self._whole.report((self._index + self._span * self.progress) / self._count)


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
