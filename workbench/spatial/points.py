"""The input of an algorithm: finite points, and the indexes that have been built over them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import Floats, Indices, read_only
from workbench.core.jit import kernel
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.tree import BoxTree, build_tree

T = TypeVar("T")

LARGEST_VALUE = 1e100
"""Beyond this a coordinate counts as not finite, since squared distances would overflow."""


class Points:
    """One or more points. Keep the object between runs and its indexes are built only once."""

    def __init__(self, values: Floats, work: Work | None = None) -> None:
        # One layout and flag, and three columns for flat data too: kernels then compile once.
        if values.shape[1] < 3:
            values = np.pad(values, ((0, 0), (0, 3 - values.shape[1])))
        self.values = read_only(np.ascontiguousarray(values, dtype=np.float64))
        self.axes = tuple(range(values.shape[1]))
        chunks = (work or Work()).spread(
            _bounds, len(self), POINTS_PER_PASS, self.axes, self.values
        )
        self.low: Floats = np.min(chunks, axis=(0, 1))
        self.high: Floats = np.max(chunks, axis=(0, 1))
        self._remembered: dict[Hashable, tuple[Hashable, Any]] = {}

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_finite(self) -> bool:
        """Algorithms may be given only points for which this holds."""
        return bool((self.low > -LARGEST_VALUE).all() and (self.high < LARGEST_VALUE).all())

    def remember(self, name: str, make: Callable[[], T], settings: Hashable = None) -> T:
        """What `make` returned, kept until it is asked for with other `settings`."""
        entry = self._remembered.get(name)
        if entry is None or entry[0] != settings:
            entry = self._remembered[name] = settings, make()
        value: T = entry[1]
        return value

    def tree(self, work: Work) -> BoxTree:
        return self.remember("tree", lambda: build_tree(self.values, self.low, self.high, work))

    def in_own_axes(self, positions: Sequence[Sequence[float]], name: str) -> Floats:
        """The value of the parameter `name` as (M, D). For flat data, z may be left out."""
        missing = {len(self.axes) - len(position) for position in positions}
        is_flat = len(self.axes) == 3 and self.low[2] == self.high[2]
        if missing != {0} and not (is_flat and missing == {1}):
            raise ParameterError(name, f"each needs {len(self.axes)} coordinates")
        padded = np.pad(np.array(positions), ((0, 0), (0, *missing)), constant_values=self.low[-1])
        if abs(padded).max() >= LARGEST_VALUE:
            raise ParameterError(name, f"coordinates should be less than {LARGEST_VALUE:g}")
        return padded

    def sample_rows(self, count: int) -> Indices:
        """Up to `count` different rows in ascending order, the same ones on every call."""
        rows = np.random.default_rng(0).choice(len(self), min(count, len(self)), replace=False)
        return np.sort(rows).astype(np.int32)


@kernel
def _bounds(axes: Axes, values: Floats, start: int, stop: int) -> Floats:
    """The least and greatest value on each axis; a NaN makes the greatest infinite."""
    bounds = np.empty((2, len(axes)))
    for axis in range(len(axes)):
        least, most = np.inf, -np.inf
        for row in span(start, stop):
            value = values[row, axis]
            if not least <= value <= most:
                least, most = min(least, value), np.inf if np.isnan(value) else max(most, value)
        bounds[0, axis], bounds[1, axis] = least, most
    return bounds
