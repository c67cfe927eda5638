"""The k-distance curve, and the radius that it suggests.

What DBSCAN finds at every radius at once, exactly, from one spanning tree.

A link of the tree is no longer than eps just when it joins two core points in reach of each other.
So there are as many clusters as core points, less such links.

The plots that help to choose a radius.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.spanning_tree import (
    NONE,
    Outlook,
    find_shortest_links,
    spanning_tree,
)
from workbench.core.arrays import Floats
from workbench.core.guide import Guide
from workbench.core.wording import counted, rounded
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.packet_search import MOST_NEIGHBORS
from workbench.spatial.points import Points, useful_lengths, usual_spacing
from workbench.spatial.strays import stray_count
from workbench.spatial.tree import BoxTree

CURVE_SAMPLE = 2000
# At the knee itself about one point in ten is not core, which is enough to cut thin shapes.
_MARGIN = 1.25
_LEAST_K, _GREATEST_K = 5, 200
_RADII = 300
_MOST_POINTS = 5_000_000
_MOST_EFFORT = _MOST_POINTS * 100**2  # Points times min_samples squared.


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


class EpsSweep(NamedTuple):
    radii: Floats
    clusters: Floats
    noise_share: Floats


def is_affordable(points: Points, min_samples: int) -> bool:
    return len(points) <= _MOST_POINTS and len(points) * min_samples**2 <= _MOST_EFFORT


def landscape(points: Points, min_samples: int, work: Work) -> EpsSweep:
    """`min_samples` is at most the number of points."""

    def survey() -> EpsSweep:
        least, most = np.clip(useful_lengths(points, work), 1e-99, 1e99)
        radii = np.unique([rounded(radius) for radius in np.geomspace(least, most, _RADII)])

        def count_within(squares: Floats) -> Floats:
            work.check()
            return np.array(np.sort(squares).searchsorted(radii * radii, "right"), np.float64)

        spanning = spanning_tree(points, min_samples, work)
        clusters = count_within(spanning.squared_core) - count_within(spanning.squared_lengths)
        attached = count_within(_attachments(points.tree(work), spanning.squared_core, work))
        return EpsSweep(radii, clusters, 1 - attached / len(points))

    return points.remember("landscape", survey, min_samples)


def _attachments(tree: BoxTree, squared_core: Floats, work: Work) -> Floats:
    """For each point, the least squared radius at which it is core or has a core point in reach.

    That is its shortest link if its own core distance does not count, or else that distance.
    """
    count = len(squared_core)
    alone, partners = np.arange(count, dtype=np.int32), np.full(count, NONE, np.int32)
    outlook = Outlook(squared_core, alone, np.zeros(count), partners)
    find_shortest_links(tree, outlook, squared_core, 1.0, work)
    return outlook.floor


def k_distance_guide(points: Points, parameter: str, k: int, work: Work) -> Iterator[Guide]:
    """Nothing if `k` is too large, or every point has `k` copies."""
    if k > min(len(points), MOST_NEIGHBORS):
        return
    distances = k_distances(points, k, work)
    shares = 100 * np.arange(1, len(distances) + 1) / len(distances)
    usable = distances > 0
    if usable.any():
        sampled = "a sample of the points" if len(distances) < len(points) else "each point"
        yield Guide(
            "k-distance",
            f"The radius that holds {counted(k, 'point')}, for {sampled}: choose just above the "
            "bend.",
            parameter,
            distances[usable],
            {"points %": shares[usable]},
            upright=True,
        )


def landscape_guide(
    points: Points, parameter: str, min_samples: int, work: Work
) -> Iterator[Guide]:
    """Nothing if it would take too long, or no point can be core."""
    if min_samples > min(len(points), MOST_NEIGHBORS) or not is_affordable(points, min_samples):
        return
    found = landscape(points, min_samples, work)
    yield Guide(
        "Landscape",
        "The exact outcome at every radius: choose where the number of clusters stays level.",
        parameter,
        found.radii,
        {"clusters": found.clusters, "noise %": 100 * found.noise_share},
        along_slider=True,
    )
