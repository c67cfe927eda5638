"""The k-distance curve, and the radius that it suggests."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.spacing import usual_spacing
from workbench.spatial.strays import stray_count

CURVE_SAMPLE = 2000
# At the knee itself about one point in ten is not core, which is enough to cut thin shapes.
_MARGIN = 1.25
_LEAST_K, _GREATEST_K = 5, 200


def k_distances(points: Points, k: int, work: Work) -> Floats:
    """For a sample of the points, ascending: the least radius that holds `k` points."""

    def measure() -> Floats:
        sample = points.values[points.sample_rows(CURVE_SAMPLE)]
        found = nearest_neighbors(points.tree(work), sample, k, work)
        return np.sort(np.sqrt(found.squared_distances[:, -1]))

    return points.remember("k-distances", measure, k)


def curve_k(min_samples: int) -> int:
    return min(max(min_samples, _LEAST_K), _GREATEST_K)


def suggest_radius(points: Points, min_samples: int, work: Work) -> float:
    """A little above the knee of the k-distance curve, where it hangs furthest below its chord."""
    k = curve_k(min_samples)
    curve = k_distances(points, k, work)
    # The last few would set the chord's slope all by themselves.
    curve = curve[: len(curve) - max(len(curve) // 200, stray_count(curve, len(curve)))]
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    # Beyond the greatest k, assume a surface: the count goes with the radius squared.
    radius = _MARGIN * knee * max(1.0, min(min_samples, len(points)) / k) ** 0.5
    return rounded(max(radius or usual_spacing(points, work), 1e-99), 2)
