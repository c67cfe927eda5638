"""The input of an algorithm: finite points, and the indexes that have been built over them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, read_only
from workbench.core.work import Work
from workbench.spatial.bounds import bounds_of
from workbench.spatial.tree import BoxTree, build_tree

T = TypeVar("T")

LARGEST_VALUE = 1e100
"""Beyond this a coordinate counts as not finite, since squared distances would overflow."""

_LARGE = 5_000_000


class Points:
    """One or more points. Keep the object between runs and its indexes are built only once."""

    def __init__(self, values: Floats, work: Work | None = None) -> None:
        # One layout and flag, and three columns for flat data too: kernels then compile once.
        if values.shape[1] < 3:
            values = np.pad(values, ((0, 0), (0, 3 - values.shape[1])))
        self.values = read_only(np.ascontiguousarray(values, dtype=np.float64))
        self.axes = tuple(range(values.shape[1]))
        self.low, self.high = bounds_of(self.values, work or Work())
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

    def release_large_tree(self) -> None:
        """Before building another index. In a large cloud, memory matters more than reuse."""
        if len(self) > _LARGE:
            self._remembered.pop("tree", None)

    def sample_rows(self, count: int) -> Indices:
        """Up to `count` different rows in ascending order, the same ones on every call."""
        return sample_of(len(self), count).astype(np.int32)


def sample_of(total: int, count: int) -> Keys:
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))
