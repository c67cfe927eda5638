"""Time and peak memory, and how they grow with the points. Memory is read from Linux's /proc."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Mapping
from itertools import pairwise
from math import log10
from pathlib import Path
from typing import NamedTuple

from benchmarks.race import Figure

_MOST_TIME_GROWTH, _MOST_MEMORY_GROWTH = 15, 12
_CLOUD_BYTES_PER_POINT = 32
_MOST_REPEATS, _SECONDS_WORTH_REPEATING = 5, 0.5


class Cost(NamedTuple):
    seconds: float
    bytes: int
    """At the peak, beyond what was in use before."""


def cost_of(act: Callable[[], object]) -> Cost:
    gc.collect(1)
    ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would be used again, and not counted.
    Path("/proc/self/clear_refs").write_text("5")
    before, started = _peak_memory(), time.perf_counter()
    act()
    return Cost(time.perf_counter() - started, _peak_memory() - before)


def least_cost(measure: Callable[[], Cost]) -> Cost:
    costs = [measure()]
    while len(costs) < _MOST_REPEATS and sum(e.seconds for e in costs) < _SECONDS_WORTH_REPEATING:
        costs.append(measure())
    return Cost(min(each.seconds for each in costs), max(each.bytes for each in costs))


def growth(case: str, costs: Mapping[int, Cost]) -> Figure:
    """The memory that grows includes the cloud's, so that a job which needs none has a ratio."""
    seconds = _steepest({count: cost.seconds for count, cost in costs.items()})
    memory = _steepest({n: cost.bytes + _CLOUD_BYTES_PER_POINT * n for n, cost in costs.items()})
    each = "".join(f"{cost.seconds / count * 1e9:>10,.0f}" for count, cost in costs.items())
    text = f"{case:<58}{each} ns a point, {costs[max(costs)].bytes / max(costs):4.0f} bytes"
    return Figure(
        f"{text}; growth {seconds:4.1f} and {memory:4.1f}",
        seconds <= _MOST_TIME_GROWTH and memory <= _MOST_MEMORY_GROWTH,
    )


def _steepest(values: Mapping[int, float]) -> float:
    """The greatest factor for ten times the points."""
    factors = [(values[b] / values[a]) ** (1 / log10(b / a)) for a, b in pairwise(values)]
    return float(max(factors))


def _peak_memory() -> int:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024
