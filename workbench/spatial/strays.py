"""Finds the few points that lie far from all the rest, and must not decide an automatic value."""

import numpy as np

from workbench.core.arrays import Floats, Keys
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points

_SAMPLE = 600
_FEWEST_POINTS = 8
_POINTS_PER_STRAY = 100


def stray_count(ascending: Floats, total: int) -> int:
    """How many of the last distances lie beyond a jump to double. They are of `total` points."""
    most = max(total // _POINTS_PER_STRAY, 1) if total >= _FEWEST_POINTS else 0
    last = ascending[-most - 1 :]
    jumps = np.flatnonzero((last[1:] > 2 * last[:-1]) & (last[:-1] > 0))
    return len(last) - 1 - int(jumps[0]) if len(jumps) else 0


def stray_rows(points: Points, work: Work) -> Keys:
    """At most one in a hundred: those over twice as far from the median as any of the rest."""

    def search() -> Keys:
        sample = points.values[points.sample_rows(_SAMPLE)]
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
        return rows.compress(ranges > ascending[-1 - stray_count(ascending, len(points))])

    return points.remember("strays", search)


def sample_without_strays(points: Points, count: int, work: Work) -> Points:
    rows = np.setdiff1d(points.sample_rows(count), stray_rows(points, work), assume_unique=True)
    return Points(points.values[rows], work)
