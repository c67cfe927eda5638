"""The points that become the nodes of the graph."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points

_VALUES_AT_ONCE = 1 << 19
_SAMPLE = 1000
_NEIGHBORS = 10


class Nodes(NamedTuple):
    points: Points
    """All in different places, and with near ones together, which suits the processor's cache."""
    of_point: Indices
    """The nearest node to each point of the cloud."""


def choose_nodes(points: Points, most: int, work: Work) -> Nodes:
    """The distinct points of the cloud, or of a random sample if it has more than `most`.

    Copies of a point would be each other's nearest neighbours, and form an island of their own.
    """
    sample = Points(points.values[points.sample_rows(most)], work) if len(points) > most else points
    nearest, rows = _nearest(sample, points.values, work), sample.tree(work).rows
    # Of several copies the search always finds the same one, so the others are nobody's nearest.
    is_found = np.zeros(len(sample), np.bool_)
    is_found[nearest] = True
    rows = rows[is_found[rows]]
    node_of_row = np.empty(len(sample), np.int32)
    node_of_row[rows] = np.arange(len(rows))
    return Nodes(Points(sample.values[rows], work), node_of_row[nearest])


def neighborhood_radius(nodes: Points, share: float, work: Work) -> float:
    """The radius within which this share of the nodes have ten nodes, themselves included."""
    sample = nodes.values[nodes.sample_rows(_SAMPLE)]
    squares = nearest_neighbors(nodes.tree(work), sample, _NEIGHBORS, work).squared_distances
    radius = float(np.quantile(squares[:, -1], share, method="lower")) ** 0.5
    return float(np.clip(rounded(radius) or 1.0, 1e-100, 1e100))


def _nearest(among: Points, queries: Floats, work: Work) -> Indices:
    tree, size = among.tree(work), _VALUES_AT_ONCE // queries.shape[1]
    parts = (queries[start : start + size] for start in range(0, len(queries), size))
    return np.concatenate([nearest_neighbors(tree, part, 1, work).rows[:, 0] for part in parts])
