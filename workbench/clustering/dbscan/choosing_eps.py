"""Helps to choose eps: the k-distance graph with its knee, and a sweep over all values of eps.

The sweep is exact, and comes from HDBSCAN's minimum spanning tree. An edge of that tree is at most
eps long exactly when it joins two core points within eps. So the number of clusters is the number
of core points minus the number of such edges.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.spanning_tree import (
    NONE,
    EdgeSearch,
    find_shortest_edges,
    spanning_tree,
)
from workbench.core.arrays import Floats
from workbench.core.guide import Guide
from workbench.core.wording import counted, rounded
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.packet_search import MAX_NEIGHBORS
from workbench.spatial.points import Points, median_spacing, outlier_count, useful_lengths
from workbench.spatial.tree import BoxTree

CURVE_SAMPLE = 2000
# At the knee itself about 10% of the points are not core points, which breaks up thin shapes.
_MARGIN = 1.25
_MIN_K, _MAX_K = 5, 200
_RADII = 300
_MAX_POINTS = 5_000_000
_MAX_EFFORT = _MAX_POINTS * 100**2  # It counts points times min_samples squared.


def k_distances(points: Points, k: int, work: Work) -> Floats:
    """The sorted distances to the k-th nearest neighbour, for a sample of the points."""

    def measure() -> Floats:
        sample = points.values[points.sample_rows(CURVE_SAMPLE)]
        found = nearest_neighbors(points.tree(work), sample, k, work)
        return np.sort(np.sqrt(found.squared_distances[:, -1]))

    return points.remember("k-distances", measure, k)


def curve_k(min_samples: int) -> int:
    return min(max(min_samples, _MIN_K), _MAX_K)


def suggest_radius(points: Points, min_samples: int, work: Work) -> float:
    """Choose eps a little above the knee (elbow), where the curve is furthest below its chord."""
    k = curve_k(min_samples)
    curve = k_distances(points, k, work)
    # The last few values would decide the chord's slope by themselves.
    curve = curve[: len(curve) - max(len(curve) // 200, outlier_count(curve, len(curve)))]
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    # Above the largest k, assume a surface, where the count grows with the radius squared.
    radius = _MARGIN * knee * max(1.0, min(min_samples, len(points)) / k) ** 0.5
    return rounded(max(radius or median_spacing(points, work), 1e-99), 2)


class EpsSweep(NamedTuple):
    radii: Floats
    clusters: Floats
    noise_fraction: Floats


def is_affordable(points: Points, min_samples: int) -> bool:
    return len(points) <= _MAX_POINTS and len(points) * min_samples**2 <= _MAX_EFFORT


def eps_sweep(points: Points, min_samples: int, work: Work) -> EpsSweep:
    """`min_samples` is at most the number of points."""

    def sweep() -> EpsSweep:
        least, most = np.clip(useful_lengths(points, work), 1e-99, 1e99)
        radii = np.unique([rounded(radius) for radius in np.geomspace(least, most, _RADII)])

        def count_within(squares: Floats) -> Floats:
            work.check()
            return np.array(np.sort(squares).searchsorted(radii * radii, "right"), np.float64)

        spanning = spanning_tree(points, min_samples, work)
        clusters = count_within(spanning.squared_core) - count_within(spanning.squared_lengths)
        attached = count_within(_smallest_eps(points.tree(work), spanning.squared_core, work))
        return EpsSweep(radii, clusters, 1 - attached / len(points))

    return points.remember("eps sweep", sweep, min_samples)


def _smallest_eps(tree: BoxTree, squared_core: Floats, work: Work) -> Floats:
    """For each point, the smallest squared eps at which it is a core point or a border point.

    That is its shortest edge, ignoring its own core distance, or that core distance if it is less.
    """
    count = len(squared_core)
    alone, partners = np.arange(count, dtype=np.int32), np.full(count, NONE, np.int32)
    state = EdgeSearch(squared_core, alone, np.zeros(count), partners)
    find_shortest_edges(tree, state, squared_core, 1.0, work)
    return state.bound


def k_distance_guide(points: Points, parameter: str, k: int, work: Work) -> Iterator[Guide]:
    """Yield nothing if `k` is too large, or if every point has `k` duplicates."""
    if k > min(len(points), MAX_NEIGHBORS):
        return
    distances = k_distances(points, k, work)
    percentiles = 100 * np.arange(1, len(distances) + 1) / len(distances)
    usable = distances > 0
    if usable.any():
        sampled = "a sample of the points" if len(distances) < len(points) else "each point"
        yield Guide(
            "k-distance",
            f"The radius that holds {counted(k, 'point')}, for {sampled}. Choose a value just "
            "above the knee.",
            parameter,
            distances[usable],
            {"points %": percentiles[usable]},
            upright=True,
        )


def eps_sweep_guide(
    points: Points, parameter: str, min_samples: int, work: Work
) -> Iterator[Guide]:
    """Yield nothing if the sweep would take too long, or if there can be no core point."""
    if min_samples > min(len(points), MAX_NEIGHBORS) or not is_affordable(points, min_samples):
        return
    found = eps_sweep(points, min_samples, work)
    yield Guide(
        "Radius sweep",
        "The exact result at every radius. Choose a radius where the number of clusters is stable.",
        parameter,
        found.radii,
        {"clusters": found.clusters, "noise %": 100 * found.noise_fraction},
        along_slider=True,
    )
