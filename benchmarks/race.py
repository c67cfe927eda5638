"""Times us and our peers in one run, and reports the ratio."""

import os
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import workbench as wb
from workbench.core.arrays import Floats
from workbench.core.wording import duration

T = TypeVar("T")

_MOST_REPEATS = 9
_SECONDS_PER_CONTESTANT = 3.0
_REST = 0.25  # The threads of OpenMP and BLAS spin for a while after a call.


class Timed(NamedTuple, Generic[T]):
    seconds: float
    answer: T


def timed(run: Callable[[Any], T], fresh_input: Callable[[], Any] = lambda: None) -> Timed[T]:
    """The median of up to nine calls, after one to warm up. Each gets its own `fresh_input()`."""
    time.sleep(_REST)
    times: list[float] = []
    while len(times) < 2 or (len(times) <= _MOST_REPEATS and sum(times) < _SECONDS_PER_CONTESTANT):
        given = fresh_input()
        started = time.perf_counter()
        answer = run(given)
        times.append(time.perf_counter() - started)
    return Timed(statistics.median(times[1:]), answer)


@contextmanager
def silenced() -> Iterator[None]:
    """Some peers print from C++, past `sys.stdout`."""
    sys.stdout.flush()
    saved, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(nowhere)


def bytes_per_point(xyz: Floats, algorithm: wb.Algorithm) -> float:
    """At the peak, beyond the input."""
    wb.cluster(xyz, algorithm)
    return peak_allocated(lambda: wb.cluster(xyz, algorithm)) / len(xyz)


def peak_allocated(act: Callable[[], object]) -> int:
    """tracemalloc sees the allocations of both numpy and numba."""
    tracemalloc.start()
    try:
        act()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class Race:
    case: str
    ours: float
    peer: str
    theirs: float
    bar: float
    """The least ratio that will do."""
    check: str
    """What comparing the answers showed."""
    is_right: bool

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def passed(self) -> bool:
        return self.is_right and self.ratio >= self.bar

    def __str__(self) -> str:
        return (
            f"{self.case}: {duration(self.ours)}, {self.peer} {duration(self.theirs)}, "
            f"{self.ratio:.3g}x (bar {self.bar:.3g}x); {self.check}"
        )


@dataclass(frozen=True)
class Figure:
    """A measurement that is not a race."""

    text: str
    passed: bool

    def __str__(self) -> str:
        return self.text


Outcome = Race | Figure
