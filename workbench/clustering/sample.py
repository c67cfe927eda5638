"""The sample from which automatic choices are made, and whether its points come from a scan."""

import numpy as np

from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

SAMPLE_SIZE = 4000
MOST_COPIES = 32

_REPEATS_SAMPLED, _FEWEST_DISTINCT = 50, 50
_QUERIES = 400
_NEIGHBORS = 10
# Scans of streets and rooms measure about 2, and scans of vegetation up to 2.5.
_SCAN_DIMENSION = 2.6


def shared_sample(points: Points, work: Work) -> Points:
    """It is the same object for a small cloud, so that the run finds its trees already built."""
    has_copies = copies(points, work) > 1
    if len(points) <= SAMPLE_SIZE and not has_copies:
        return points

    def draw() -> Points:
        values = points.values[points.sample_rows(SAMPLE_SIZE)]
        return Points(np.unique(values, axis=0) if has_copies else values, work)

    return points.remember("shared sample", draw)


def copies(points: Points, work: Work) -> int:
    """How often most points are repeated, as the vertices of a triangle mesh are. Usually 1.

    Such copies say nothing about density. Larger or fewer piles of equal points do, so they give 1.
    """

    def count() -> int:
        rows = points.sample_rows(SAMPLE_SIZE)
        some = points.values[rows[:: 1 + len(rows) // _REPEATS_SAMPLED]]
        found = nearest_neighbors(points.tree(work), some, MOST_COPIES + 1, work)
        repeats = np.sort(np.count_nonzero(found.squared_distances == 0, axis=1))
        usual = int(repeats[len(repeats) // 4])
        return usual if 1 < usual <= min(MOST_COPIES, len(points) // _FEWEST_DISTINCT) else 1

    return points.remember("copies", count)


def source_of_curve(points: Points, sampled: int, extra: int = 0) -> str:
    """What a guide's advice must add about its sample, and about the clusters for outliers."""
    text = f" It uses a sample of {counted(sampled, 'point')}." if sampled < len(points) else ""
    return text + (f" Each k includes {extra} for far outliers." if extra else "")


def dimension(points: Points, work: Work) -> float:
    """The intrinsic dimension: about 1 on lines, 2 on surfaces and 3 in volumes.

    It is estimated from the distances to the nearest neighbours (Levina and Bickel, 2004).
    """
    return _shape(points, work)[0]


def is_scan(points: Points, work: Work) -> bool:
    """Whether the points lie on surfaces or lines in space, and so fill no plane and no volume.

    The density of such points tells more about the sensor than about the objects.
    """
    estimate, is_flat = _shape(points, work)
    return estimate < _SCAN_DIMENSION and not is_flat


def _shape(points: Points, work: Work) -> tuple[float, bool]:
    """The dimension, and whether the points lie in one plane. Too few count as a plane."""
    sample = shared_sample(points, work)

    def measure() -> tuple[float, bool]:
        some = sample.values[:: 1 + len(sample) // _QUERIES]
        found = nearest_neighbors(sample.tree(work), some, _NEIGHBORS + 1, work)
        squares = found.squared_distances[:, 1:]
        squares = squares[squares.all(axis=1)]
        if min(squares.shape) < _NEIGHBORS:
            return 2.0, True
        thickness = np.linalg.svd(some - some.mean(axis=0), compute_uv=False)[2] / len(some) ** 0.5
        growth = float(np.log(squares[:, -1:] / squares[:, :-1]).mean())
        is_flat = bool(thickness < np.median(squares[:, -1]) ** 0.5 / 10)
        return 2 / max(growth, 2 / len(sample.axes)), is_flat

    return sample.remember("shape", measure)
