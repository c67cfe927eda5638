"""The minimum spanning tree (MST) under mutual reachability distance, by Borůvka's algorithm.

The mutual reachability distance of two points is the greatest of their distance and their two core
distances. In each round every connected component adds its shortest edge to another, which about
halves their number or better. Equal edges allow several trees, but all of them have the same
components at every length. All lengths here are squared, and points are in tree order.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.shortest_edges import NONE, EdgeSearch, ShortestEdges
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS, counting, filled
from workbench.spatial.packet_search import squared_core_distances
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree
from workbench.spatial.union_find import find_root

_PROGRESS_OF_CORE_DISTANCES, _PROGRESS_OF_ROUNDS = 0.25, 0.85


class Forest(NamedTuple):
    """The state after some rounds. All states share the first three arrays."""

    squared_core: Floats
    ends: Indices
    """(E, 2): the edges so far."""
    squared_lengths: Floats
    first_component: Indices
    """The component of each point after the first round. It is empty before that."""
    ids: Labels
    """The current id of each of those components. In a merge, the largest one keeps its id."""

    @property
    def component_count(self) -> int:
        return len(self.squared_core) - len(self.ends)


def growing_forest(points: Points, min_samples: int, work: Work) -> Iterator[Forest]:
    """Yield the forest after each round. A complete sequence is cached for the next call."""
    kept: list[Forest] = points.remember("spanning tree", list, min_samples)
    if kept:
        yield from kept
        return
    states = []
    for forest in _grow(points.tree(work), min(min_samples, len(points)), work):
        states.append(forest)
        yield forest
    kept[:] = states


def spanning_tree(points: Points, min_samples: int, work: Work) -> Forest:
    (complete,) = deque(growing_forest(points, min_samples, work), maxlen=1)
    return complete


def _grow(tree: BoxTree, min_samples: int, work: Work) -> Iterator[Forest]:
    count = len(tree.rows)
    core = squared_core_distances(tree, min_samples, _PROGRESS_OF_CORE_DISTANCES, work)
    ends, lengths = np.empty((count - 1, 2), np.int32), np.empty(count - 1)
    first_component = new_index = current = ids = np.empty(0, np.int32)
    yield Forest(core, ends[:0], lengths[:0], first_component, ids)

    search = EdgeSearch(tree, core, filled(core.shape, core, work), work)
    sizes = filled((count,), np.int32(1), work)
    while len(sizes) > 1:
        limits = filled(sizes.shape, np.float64(np.inf), work)
        limits[sizes.argmax()] = 0  # The largest component is skipped, as it costs most.
        progress = work.progress + (_PROGRESS_OF_ROUNDS - work.progress) / 4
        shortest = search.find(new_index, limits, progress)
        new_index, edge_count = counting(len(sizes), work), count - len(sizes)
        for part in work.in_turn(len(sizes), POINTS_PER_PASS):
            edge_count = _add_edges(shortest, new_index, ends, lengths, edge_count, *part)
        largest_parts, sizes = _renumber(new_index, sizes, count - edge_count)
        if len(first_component) == 0:
            first_component = new_index
            current = ids = np.arange(len(sizes), dtype=np.int32)
        else:
            current, ids = new_index.take(current), ids.take(largest_parts)
        yield Forest(
            core, ends[:edge_count], lengths[:edge_count], first_component, ids.take(current)
        )


@kernel
def _add_edges(
    shortest: ShortestEdges,
    parent: Indices,
    ends: Indices,
    lengths: Floats,
    edge: int,
    start: int,
    stop: int,
) -> int:
    """Write these components' edges from place `edge` on, and return the next free place."""
    for component in range(start, stop):
        if shortest.ends[component, 0] == NONE:
            continue
        root, other = find_root(parent, component), find_root(parent, shortest.others[component])
        # Edges that would close a cycle are all equally long, so any one of them may be left out.
        if root != other:
            parent[max(root, other)] = min(root, other)
            ends[edge, 0], ends[edge, 1] = shortest.ends[component, 0], shortest.ends[component, 1]
            lengths[edge] = shortest.lengths[component]
            edge += 1
    return edge


@kernel
def _renumber(parent: Indices, sizes: Indices, new_count: int) -> tuple[Indices, Indices]:
    """Turn each parent into a new index. Returns each new component's largest part and size."""
    largest_parts = np.empty(new_count, np.int32)
    new_sizes, count = np.empty(len(largest_parts), np.int32), 0
    # A parent comes before its children, so its new index can take the place of its own parent.
    for component in range(len(sizes)):
        merged = parent[parent[component]]
        if parent[component] == component:
            merged, largest_parts[count], new_sizes[count] = count, component, 0
            count += 1
        parent[component] = merged
        new_sizes[merged] += sizes[component]
        if sizes[component] > sizes[largest_parts[merged]]:
            largest_parts[merged] = component
    return largest_parts, new_sizes
