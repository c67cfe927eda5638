"""Chooses eps: the most stable radius or the knee of the k-distance graph, and their plots.

The radius sweep is exact, and comes from HDBSCAN's minimum spanning tree. An edge of that tree is
at most eps long exactly when it joins two core points within eps. So the number of clusters is the
number of core points minus the number of such edges.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.stability import Stability, stability_by_radius
from workbench.clustering.hdbscan.hierarchy import dendrogram
from workbench.clustering.hdbscan.shortest_edges import EdgeSearch
from workbench.clustering.hdbscan.spanning_tree import spanning_tree
from workbench.clustering.sample import SAMPLE_SIZE, copies, is_scan, shared_sample, source_of_curve
from workbench.core.arrays import Floats
from workbench.core.guide import Guide
from workbench.core.wording import counted, rounded
from workbench.core.work import Share, Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.packet_search import MAX_NEIGHBORS, squared_core_distances
from workbench.spatial.points import Points, median_spacing, outlier_count, useful_lengths
from workbench.spatial.tree import BoxTree

CURVE_SAMPLE = SAMPLE_SIZE
"""The automatic radius depends only on these points and their neighbours, as tiles require."""
SURFACE_NEIGHBORS = 10
"""A surface stays connected only if each point has about this many neighbours in the radius."""

# Uniform noise and single blobs stay below this stability.
_CHANCE = 0.06
_NEARLY_ALL = 0.9
# At the knee itself about 10% of the points are not core points, which breaks up thin shapes.
_MARGIN = 1.25
_MIN_K, _MAX_K = 5, 200
_RADII = 300
_MAX_POINTS = 5_000_000
_MAX_EFFORT = _MAX_POINTS * 100**2  # It counts points times min_samples squared.


def k_distances(points: Points, k: int, work: Work) -> Floats:
    """The sorted distances to the k-th nearest neighbour, for a sample of the points.

    If most points are repeated, their copies count as one.
    """
    k = min(k * copies(points, work), MAX_NEIGHBORS)

    def measure() -> Floats:
        if len(points) <= CURVE_SAMPLE:  # A search from all points at once is faster.
            tree, rank = points.tree(work), min(k, len(points))
            return np.sort(np.sqrt(squared_core_distances(tree, rank, work.progress, work)))
        sample = points.values[points.sample_rows(CURVE_SAMPLE)]
        found = nearest_neighbors(points.tree(work), sample, k, work)
        return np.sort(np.sqrt(found.squared_distances[:, -1]))

    return points.remember("k-distances", measure, k)


def curve_k(min_samples: int) -> int:
    return min(max(min_samples, _MIN_K), _MAX_K)


def suggest_radius(points: Points, min_samples: int, work: Work) -> float:
    """The most stable radius if there is one, and else the one at the knee."""
    if found := stable_radii(points, min_samples, work):
        return float(found.radii[found.scores.argmax()])
    return knee_radius(points, _neighbors(min_samples), work)


def _neighbors(min_samples: int) -> int:
    """If every point is a core point, the radius still has to connect them."""
    return SURFACE_NEIGHBORS if min_samples == 1 else min_samples


def stable_radii(points: Points, min_samples: int, work: Work) -> Stability | None:
    """The stability of the radii that may be chosen, or None if none beats chance."""

    def measure() -> Stability | None:
        sample, k = shared_sample(points, work), curve_k(_neighbors(min_samples))
        # A sample of a scan shows neither its narrow gaps nor its small objects.
        if min_samples > _MAX_K or (sample is not points and is_scan(points, work)):
            return None
        typical = float(np.median(k_distances(points, k, work)))
        in_sample = float(np.median(k_distances(sample, k, work)))
        if not 1e-90 < typical < 1e90:
            return None
        # With its border points, a cluster that counts has at least ten points.
        least_size = max(2, SURFACE_NEIGHBORS + 1 - min_samples)
        groups = dendrogram(sample, min_samples, Share(work, 0, 10))
        found = stability_by_radius(groups, in_sample, least_size)
        # The same density lies at a smaller radius in the whole cloud than in its sample.
        radii = np.array([rounded(radius) for radius in found.radii * (typical / in_sample)])
        # The sparse parts of a scan are objects too, and Euclidean clustering has no noise.
        least = _NEARLY_ALL if min_samples == 1 or is_scan(points, work) else 0
        allowed = found.clustered >= least
        if sample is not points:  # A sample of a regular grid has chance gaps that the grid lacks.
            whole = k_distances(points, min_samples, work)
            allowed &= whole.searchsorted(radii, "right") >= found.clustered * len(whole) / 2
        if found.scores[allowed].max(initial=0) < _CHANCE:
            return None
        # Rounding errors must not choose among the radii of one flat stretch.
        return Stability(radii[allowed], found.scores[allowed].round(2), found.clustered[allowed])

    return points.remember("stable radii", measure, min_samples)


def knee_radius(points: Points, min_samples: int, work: Work) -> float:
    """Choose eps a little above the knee (elbow), where the curve is furthest below its chord."""
    k = curve_k(min_samples)
    curve = k_distances(points, k, work)
    # The last few values would decide the chord's slope by themselves.
    curve = curve[: len(curve) - max(len(curve) // 200, outlier_count(curve, len(curve)))]
    place = int(np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve))
    if place < len(curve) // 2 and is_scan(points, work):
        # The spacing grows evenly with the range, so there is no knee. Most of a scan is no noise.
        place = int(_NEARLY_ALL * len(curve))
    knee = curve[place]
    # Above the largest k, assume a surface, where the count grows with the radius squared.
    radius = _MARGIN * knee * max(1.0, min(min_samples, len(points)) / k) ** 0.5
    return rounded(max(radius or median_spacing(points, work), 1e-99))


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
    search = EdgeSearch(tree, squared_core, np.zeros(len(squared_core)), work)
    return search.find(np.empty(0, np.int32), squared_core.copy(), 1.0).lengths


def radius_guides(points: Points, parameter: str, min_samples: int, work: Work) -> Iterator[Guide]:
    """The first plot is the one from which the automatic radius comes."""
    sampled = "a sample of the points" if len(points) > CURVE_SAMPLE else "each point"
    if stable := stable_radii(points, min_samples, work):
        yield Guide(
            "Stability",
            "Choose the radius where the curve is highest. There the clusters best survive a "
            f"larger radius.{source_of_curve(points, CURVE_SAMPLE)}",
            parameter,
            stable.radii,
            {"stability": stable.scores},
        )
    # There is no k-distance graph if k is too large, or if every point has k duplicates.
    k = max(_neighbors(min_samples), 2 if stable else _MIN_K)
    if k <= min(len(points), MAX_NEIGHBORS) and (distances := k_distances(points, k, work)).any():
        noun = "distinct point" if copies(points, work) > 1 else "point"
        percentiles = 100 * np.arange(1, len(distances) + 1) / len(distances)
        yield Guide(
            "k-distance",
            f"The radius that holds {counted(k, noun)}, for {sampled}. "
            + (
                "Points above the mark lie in sparse areas."
                if stable
                else "Choose a value just above the knee."
            ),
            parameter,
            distances[distances > 0],
            {"points %": percentiles[distances > 0]},
            upright=True,
        )
    if min_samples <= min(len(points), MAX_NEIGHBORS) and is_affordable(points, min_samples):
        found = eps_sweep(points, min_samples, work)
        yield Guide(
            "Radius sweep",
            "The exact number of clusters and the noise at every radius.",
            parameter,
            found.radii,
            {"clusters": found.clusters, "noise %": 100 * found.noise_fraction},
            along_slider=True,
        )
