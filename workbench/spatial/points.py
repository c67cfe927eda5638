"""The input of an algorithm: finite points, and the indexes that have been built over them.

The scale of a cloud.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, read_only
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import Setup, Z, levelled
from workbench.core.setup.validity import LARGEST_VALUE
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.tree import LEAF, BoxTree, bounds_of, build_tree

T = TypeVar("T")

_LARGE = 5_000_000
_SAMPLE = 500


class Points:
    """Keep the object between runs and its indexes are built only once."""

    def __init__(
        self, values: Floats, work: Work | None = None, scan: PointCloud | None = None
    ) -> None:
        """`scan` is the cloud of which these are some of the positions."""
        self._scan = scan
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
    def setup(self) -> Setup:
        return Setup() if self._scan is None else self._scan.setup

    def levelled(self, work: Work) -> "Points":
        """Turned so that z is up; these themselves if it already is."""
        if (up := self.setup.up) == Z:
            return self
        return self.remember("levelled", lambda: Points(levelled(self.values, up), work))

    @property
    def are_finite(self) -> bool:
        """Algorithms may be given only points for which this holds, and at least one."""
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


def usual_spacing(points: Points, work: Work) -> float:
    """The median distance from a point to the nearest one that is not in the same place."""

    def measure() -> float:
        tree, sample = points.tree(work), points.values[points.sample_rows(_SAMPLE)]
        squares = nearest_neighbors(tree, sample, 8, work).squared_distances
        nearest = squares.min(axis=1, where=squares > 0, initial=np.inf)
        if np.isinf(nearest).all():
            # Every point has many copies, but the tree's boxes still show how far apart those are.
            diagonals = ((tree.high - tree.low)[tree.child != LEAF] ** 2).sum(axis=1)
            nearest = diagonals[diagonals > 0] / 16
        nearest = nearest[np.isfinite(nearest)]
        return float(np.sqrt(np.median(nearest))) if len(nearest) else 1.0

    return points.remember("spacing", measure)


def useful_lengths(points: Points, work: Work) -> tuple[float, float]:
    """The range of a slider for a length: from under the spacing to a good part of the cloud."""
    if len(points) == 0:
        return 0.01, 10.0
    spacing = usual_spacing(points, work)
    low, high = np.quantile(points.values[points.sample_rows(_SAMPLE)], [0.02, 0.98], axis=0)
    return spacing / 2, max(float(np.linalg.norm(high - low)) / 4, 10 * spacing)
