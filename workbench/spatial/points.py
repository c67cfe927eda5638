"""The input of an algorithm: its points, their cached indexes, their spacing and far outliers."""

from collections.abc import Callable, Hashable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Keys, read_only
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import Setup, Z, levelled
from workbench.core.setup.validity import LARGEST_VALUE
from workbench.core.spill import LARGE_CLOUD
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.tree import LEAF, BoxTree, bounds_of, build_tree

T = TypeVar("T")

_SPACING_SAMPLE = 500
_SLABS, _POINTS_PER_SLAB = 4, 200_000
_OUTLIER_SAMPLE = 600
_MIN_POINTS = 8
_POINTS_PER_OUTLIER = 100


class Points:
    """Finite (N, D) points. Keep the object between runs, and its indexes are built only once."""

    def __init__(
        self, values: Floats, work: Work | None = None, scan: PointCloud | None = None
    ) -> None:
        """`scan` is the cloud from which these positions come."""
        self._scan = scan
        # With one layout, one flag and three columns even for 2D data, kernels compile only once.
        if values.shape[1] < 3:
            values = np.pad(values, ((0, 0), (0, 3 - values.shape[1])))
        self.values = read_only(np.ascontiguousarray(values, dtype=np.float64))
        self.axes = tuple(range(values.shape[1]))
        self.low, self.high = bounds_of(self.values, work or Work())
        self.field: Callable[[str], AnyArray | None] = lambda _: None
        """Gives these points' values of a field of the file or of a stage, if there is one."""
        self._remembered: dict[Hashable, tuple[Hashable, Any]] = {}

    def __len__(self) -> int:
        return len(self.values)

    @property
    def setup(self) -> Setup:
        return Setup() if self._scan is None else self._scan.setup

    def to_source(self, positions: Floats) -> Floats:
        """These positions in the coordinates of the file."""
        return positions if self._scan is None else self._scan.frame.to_source(positions)

    def with_fields(self, field: Callable[[str], AnyArray | None]) -> "Points":
        """A copy with these fields, which shares the indexes."""
        changed = copy(self)
        changed.field = field
        return changed

    def levelled(self, work: Work) -> "Points":
        """The points rotated so that z is up, or this same object if it already is."""
        if (up := self.setup.up) == Z:
            return self
        return self.remember("levelled", lambda: Points(levelled(self.values, up), work))

    @property
    def are_finite(self) -> bool:
        """An algorithm needs at least one point, and this must be true."""
        return bool((self.low > -LARGEST_VALUE).all() and (self.high < LARGEST_VALUE).all())

    def remember(self, name: str, make: Callable[[], T], settings: Hashable = None) -> T:
        """Cache the result of `make` until it is asked for with different `settings`."""
        entry = self._remembered.get(name)
        if entry is None or entry[0] != settings:
            entry = self._remembered[name] = settings, make()
        value: T = entry[1]
        return value

    def forget(self) -> None:
        self._remembered.clear()

    def tree(self, work: Work) -> BoxTree:
        return self.remember("tree", lambda: build_tree(self.values, self.low, self.high, work))

    def sample_rows(self, count: int) -> Indices:
        """Up to `count` different rows in ascending order, the same ones on every call."""
        return sample_of(len(self), count).astype(np.int32)


def sample_of(total: int, count: int) -> Keys:
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def median_spacing(points: Points, work: Work) -> float:
    """The median distance from a point to its nearest neighbour, ignoring duplicates."""

    def measure() -> float:
        tree, sample = points.tree(work), points.values[points.sample_rows(_SPACING_SAMPLE)]
        squares = nearest_neighbors(tree, sample, 8, work).squared_distances
        nearest = squares.min(axis=1, where=squares > 0, initial=np.inf)
        if np.isinf(nearest).all():
            # Every point has many duplicates, but the tree's boxes still show the spacing.
            diagonals = ((tree.high - tree.low)[tree.child != LEAF] ** 2).sum(axis=1)
            nearest = diagonals[diagonals > 0] / 16
        nearest = nearest[np.isfinite(nearest)]
        return float(np.sqrt(np.median(nearest))) if len(nearest) else 1.0

    return points.remember("spacing", measure)


def useful_lengths(points: Points, work: Work) -> tuple[float, float]:
    """The range of a length slider: from half the spacing to a quarter of the cloud's size."""
    if len(points) == 0:
        return 0.01, 10.0
    if len(points) < LARGE_CLOUD:
        spacing = median_spacing(points, work)
    else:  # Not every algorithm needs a tree of all the points.
        spacing = points.remember("slabs", lambda: median_spacing(_slabs(points, work), work))
    low, high = np.quantile(
        points.values[points.sample_rows(_SPACING_SAMPLE)], [0.02, 0.98], axis=0
    )
    return spacing / 2, max(float(np.linalg.norm(high - low)) / 4, 10 * spacing)


def _slabs(points: Points, work: Work) -> Points:
    """A few slices across the cloud's longest axis, at their full density."""
    sample = points.values[points.sample_rows(_POINTS_PER_SLAB // 10)]
    axis = int(np.ptp(np.quantile(sample, [0.02, 0.98], axis=0), axis=0).argmax())
    starts = (np.arange(_SLABS) + 0.5) / _SLABS
    shares = np.minimum([starts, starts + _POINTS_PER_SLAB / len(points)], 1)
    limits = np.quantile(sample[:, axis], shares, method="lower").T

    def inside(start: int, stop: int) -> Floats:
        values = points.values[start:stop]
        along = values[:, axis].copy()
        is_inside = np.any([(low <= along) & (along <= high) for low, high in limits], axis=0)
        return values.compress(is_inside, axis=0)

    return Points(np.concatenate(work.spread(inside, len(points), POINTS_PER_PASS)), work)


def outlier_count(ascending: Floats, total: int) -> int:
    """Count the last distances that follow a jump by a factor of two: at most 1% of `total`."""
    most = max(total // _POINTS_PER_OUTLIER, 1) if total >= _MIN_POINTS else 0
    last = ascending[-most - 1 :]
    jumps = np.flatnonzero((last[1:] > 2 * last[:-1]) & (last[:-1] > 0))
    return len(last) - 1 - int(jumps[0]) if len(jumps) else 0


def outlier_rows(points: Points, work: Work) -> Keys:
    """Find the outliers, at most 1%, that are over twice as far from the median as the rest.

    They must not influence any automatic parameter value.
    """

    def search() -> Keys:
        sample = points.values[points.sample_rows(_OUTLIER_SAMPLE)]
        middle = np.median(sample, axis=0)

        def distances(values: Floats) -> Floats:
            offsets = values - middle
            return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))

        near = np.quantile(distances(sample), 0.95, method="lower")
        if np.linalg.norm(np.maximum(points.high - middle, middle - points.low)) <= 2 * near:
            return np.empty(0, np.int64)

        def outer_rows(start: int, stop: int) -> Keys:
            return start + np.flatnonzero(distances(points.values[start:stop]) >= near)

        rows = np.concatenate(work.spread(outer_rows, len(points), POINTS_PER_PASS // 4))
        ranges = distances(points.values[rows])
        ascending = np.sort(ranges)
        return rows.compress(ranges > ascending[-1 - outlier_count(ascending, len(points))])

    return points.remember("far outliers", search)


def sample_without_outliers(points: Points, count: int, work: Work) -> Points:
    rows = np.setdiff1d(points.sample_rows(count), outlier_rows(points, work), assume_unique=True)
    return Points(points.values[rows], work)
