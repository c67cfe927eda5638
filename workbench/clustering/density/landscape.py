"""What DBSCAN finds at every radius at once, exactly, from one spanning tree.

A link of the tree is no longer than eps just when it joins two core points in reach of each other.
So there are as many clusters as core points, less such links.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.hierarchy.shortest_links import NONE, Outlook, find_shortest_links
from workbench.clustering.hierarchy.spanning_tree import spanning_tree
from workbench.core.arrays import Floats
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.spacing import useful_lengths
from workbench.spatial.tree import BoxTree

_RADII = 300
_MOST_POINTS = 5_000_000
_MOST_EFFORT = _MOST_POINTS * 100**2  # Points times min_samples squared.


class Landscape(NamedTuple):
    radii: Floats
    clusters: Floats
    noise_share: Floats


def is_affordable(points: Points, min_samples: int) -> bool:
    return len(points) <= _MOST_POINTS and len(points) * min_samples**2 <= _MOST_EFFORT


def landscape(points: Points, min_samples: int, work: Work) -> Landscape:
    """`min_samples` is at most the number of points."""

    def survey() -> Landscape:
        least, most = np.clip(useful_lengths(points, work), 1e-99, 1e99)
        radii = np.unique([rounded(radius) for radius in np.geomspace(least, most, _RADII)])

        def count_within(squares: Floats) -> Floats:
            work.check()
            return np.array(np.sort(squares).searchsorted(radii * radii, "right"), np.float64)

        spanning = spanning_tree(points, min_samples, work)
        clusters = count_within(spanning.squared_core) - count_within(spanning.squared_lengths)
        attached = count_within(_attachments(points.tree(work), spanning.squared_core, work))
        return Landscape(radii, clusters, 1 - attached / len(points))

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
