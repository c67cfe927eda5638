"""The scale of a cloud."""

import numpy as np

from workbench.core.work import Work
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF

_SAMPLE = 500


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
