"""The single-linkage dendrogram, the condensed tree, and cluster selection by excess of mass.

A *group* is a node of the dendrogram. Equally long edges are added at once, as Campello, Moulavi
and Sander define it, so the groups depend neither on the order of the points nor on which spanning
tree was found.

A *cluster* is a node of the condensed tree. It continues downwards while it loses only groups that
are too small, and ends when it splits into large ones or has none left. Lambda is 1 / level.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.spanning_tree import Forest, spanning_tree
from workbench.core.arrays import Floats, Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE
from workbench.core.pointwise import Pointwise, Some, compressed, in_slices
from workbench.core.work import Work
from workbench.spatial.ordering import (
    POINTS_PER_PASS,
    counting,
    filled,
    row_bits,
    sort_packed,
    stable_order,
    taken,
)
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root


class Dendrogram(NamedTuple):
    """One group for each edge, by ascending level, then the whole cloud at an infinite level."""

    level: Floats
    """The edge length at which the group forms."""
    size: Indices
    """It is 0 for a mere part of a larger group at the same level, which is never a parent."""
    parent: Indices
    first_group: Indices
    """For each input row."""


def dendrogram(points: Points, min_samples: int, work: Work) -> Dendrogram:
    def build() -> Dendrogram:
        return _build(spanning_tree(points, min_samples, work), points.tree(work).rows, work)

    return points.remember("dendrogram", build, min_samples)


def _build(tree: Forest, rows: Indices, work: Work) -> Dendrogram:
    """`rows` gives the input row of each of the tree's points."""
    count, level = len(rows), filled(rows.shape, np.float64(np.inf), work)
    order = _sort_lengths(tree.squared_lengths, level[:-1], work)
    np.sqrt(level, out=level)
    # Here the points count as nodes too, before the groups.
    size, parent = filled((2 * count,), np.int32(1), work), np.empty(2 * count, np.int32)
    size[-1], parent[-2:] = count, count - 1  # The last edge's group lies in the whole cloud.
    sets, node_of_set = counting(count, work), counting(count, work)
    for start, stop in work.in_turn(len(order), POINTS_PER_PASS):
        ends = tree.ends.view(np.int64).take(order[start:stop])
        _add_edges(ends.view(np.int32), start, sets, node_of_set, size, parent)
    size, parent_of_group = (filled((count,), each[count:], work) for each in (size, parent))
    groups = Dendrogram(level, size, parent_of_group, sets)
    for start, stop in work.in_turn(count - 1, POINTS_PER_PASS):
        _fuse_equal_levels(groups, count - 1 - stop, count - 1 - start)
    work.spread(_place_points, count, POINTS_PER_PASS, groups, parent, rows)
    return groups


def _sort_lengths(lengths: Floats, ascending: Floats, work: Work) -> Indices:
    """Fill `ascending` and return the order. No length may be negative."""
    # Such floats sort as integers. Their last bits make room for their places, and seldom matter.
    count, bits = len(lengths), lengths.view(np.int64)
    upper, places = -1 << row_bits(count), counting(count, work)
    keys = in_slices(count, lambda some: bits[some] & upper | places[some], work)
    order = sort_packed(keys, work)

    def gather(start: int, stop: int) -> None:
        ascending[start:stop] = lengths.take(order[start:stop])

    work.spread(gather, count, POINTS_PER_PASS)
    following = ascending[1:]
    is_wrong = in_slices(len(following), lambda some: following[some] < ascending[some], work)
    if len(shared := compressed(keys[:-1], is_wrong, work)):
        is_affected = filled((count + 1,), np.int8(0), work)
        for start, stop in work.in_turn(len(shared), POINTS_PER_PASS):
            part = shared[start:stop]
            part = part[np.diff(part, prepend=shared[start - 1] if start else -1) != 0]
            is_affected[keys.searchsorted(part, "right")] -= 1
            is_affected[keys.searchsorted(part)] += 1
        np.cumsum(is_affected, out=is_affected)
        places = compressed(places, is_affected[:-1].view(np.bool_), work)
        resorted = taken(places, stable_order([taken(ascending, places, work)], work), work)
        for values in order, ascending:
            values[places] = taken(values, resorted, work)
    return order


@kernel
def _add_edges(
    ends: Indices, first: int, sets: Indices, node_of_set: Indices, size: Indices, parent: Indices
) -> None:
    """`ends` has the two points of each edge from `first` on."""
    for place in range(len(ends) // 2):
        root, other = find_root(sets, ends[2 * place]), find_root(sets, ends[2 * place + 1])
        node, other_node = np.uint32(node_of_set[root]), np.uint32(node_of_set[other])
        larger = root + (other - root) * (size[node] < size[other_node])
        parent[node] = parent[other_node] = first + place
        sets[root] = sets[other] = larger
        merged = node_of_set[larger] = len(sets) + first + place
        size[merged] = size[node] + size[other_node]


@kernel
def _fuse_equal_levels(groups: Dendrogram, start: int, stop: int) -> None:
    """The groups from `stop` on must be done."""
    size, parent = groups.size, groups.parent
    for group in range(stop - 1, start - 1, -1):
        parent[group] = _whole_group(groups, parent[group])
        size[group] *= groups.level[parent[group]] != groups.level[group]


@kernel
def _place_points(
    groups: Dendrogram, parent_of_point: Indices, rows: Indices, start: int, stop: int
) -> None:
    for point in range(start, stop):
        groups.first_group[rows[point]] = _whole_group(groups, parent_of_point[point])


@inline
def _whole_group(groups: Dendrogram, group: int) -> int:
    """The group itself, or the larger one of which it is a mere part."""
    return int(group + (groups.parent[group] - group) * (groups.size[group] == 0))


class ClusterTree(NamedTuple):
    """The condensed tree. Cluster 0 is the whole cloud. A cluster's parent comes before it."""

    cluster: Indices
    """For each group: the first cluster that its points are in."""
    joins_at: Indices
    """For each group: the group at whose level its points enter that cluster."""
    parent: Indices
    bottom: Indices
    """For each cluster: its smallest group."""
    top: Indices
    """For each cluster: its largest group."""
    stability: Floats
    """For each cluster: its size, integrated over the range of lambda in which it exists."""


class Hierarchy:
    def __init__(self, groups: Dendrogram, min_cluster_size: int, work: Work) -> None:
        self.groups = groups
        # Each cluster except the root has a sibling, and the leaves share no points.
        capacity = 1 + 2 * (len(groups.level) // min_cluster_size)
        cluster, joins_at, large_parts = np.zeros((3, len(groups.level)), np.int32)
        parent, bottom, top = np.zeros((3, capacity), np.int32)
        stability = np.zeros(capacity)
        tree = ClusterTree(cluster, joins_at, parent, bottom, top, stability)
        whole, count = len(groups.level) - 1, 1
        joins_at[whole] = bottom[0] = top[0] = whole
        for start, stop in work.in_turn(whole, POINTS_PER_PASS):
            _count_large_parts(groups, min_cluster_size, large_parts, start, stop)
        for start, stop in work.in_turn(whole, POINTS_PER_PASS):
            below = whole - stop, whole - start
            count = _condense(groups, min_cluster_size, tree, large_parts, count, *below)
        self.tree = ClusterTree(
            cluster, joins_at, parent[:count], bottom[:count], top[:count], stability[:count]
        )
        self.ids, self._is_stable = _excess_of_mass(groups, self.tree)
        self.candidate_count = count - 1
        self.nbytes = large_parts.nbytes + sum(each.nbytes for each in tree)

    def at_level(self, level: float) -> "FlatClustering":
        """Cut the dendrogram at this edge length, and select the groups that are large enough."""
        formed = int(self.groups.level.searchsorted(level, "right"))
        return self._select(self.tree.bottom < formed, formed)

    def most_stable(self) -> "FlatClustering":
        """Select the disjoint clusters with the greatest total stability, but never the root."""
        return self._select(self._is_stable, len(self.groups.level))

    def stable_from(self, first: int) -> "FlatClustering":
        """The selection once the clusters from `first` on are compared with their children."""
        eligible = self._is_stable.copy()
        eligible[self.tree.parent[self.tree.parent < first]] = False
        return self._select(eligible, len(self.groups.level))

    def only(self, cluster: int) -> "FlatClustering":
        return self._select(np.arange(len(self.ids)) == cluster, len(self.groups.level))

    def _select(self, eligible: Mask, formed: int) -> "FlatClustering":
        ids, count = _ids_of_highest(self.tree.parent, self.ids, eligible)
        return FlatClustering(self.groups, self.tree, ids, formed, count)


class FlatClustering(NamedTuple):
    groups: Dendrogram
    tree: ClusterTree
    id_of_cluster: Labels
    formed: int
    """The number of groups, from the lowest, that count as formed."""
    cluster_count: int

    @property
    def is_selected(self) -> Mask:
        """For each cluster. Those below a selected one have its id, but are not selected."""
        has_id = self.id_of_cluster != NOISE
        return np.append(has_id[0], has_id[1:] & ~has_id[self.tree.parent[1:]])

    @property
    def ids(self) -> Pointwise:
        """For each input row."""
        first_group = self.groups.first_group
        return Pointwise(
            lambda some, _: self._ids_of_groups(first_group[some]),
            lambda work: taken(self._ids_of_groups(slice(None)), first_group, work),
        )

    def _ids_of_groups(self, groups: Some) -> Labels:
        ids = self.id_of_cluster.take(self.tree.cluster[groups])
        ids[self.tree.joins_at[groups] >= self.formed] = NOISE
        return ids


@kernel
def _count_large_parts(
    groups: Dendrogram, least_size: int, large_parts: Indices, start: int, stop: int
) -> None:
    for group in range(start, stop):
        if groups.size[group] >= least_size:
            large_parts[groups.parent[group]] += 1


@kernel
def _condense(
    groups: Dendrogram,
    least_size: int,
    tree: ClusterTree,
    large_parts: Indices,
    count: int,
    start: int,
    stop: int,
) -> int:
    """The groups from `stop` on have made `count` clusters. Returns the new count."""
    for group in range(stop - 1, start - 1, -1):
        parent = groups.parent[group]
        cluster, joins_at = tree.cluster[parent], tree.joins_at[parent]
        if groups.size[group] >= least_size:
            if large_parts[parent] > 1:
                tree.parent[count], tree.top[count], cluster = cluster, group, count
                count += 1
            tree.bottom[cluster] = joins_at = group
            if groups.level[group] < groups.level[parent]:  # Two levels of 0 would give NaN.
                densities = 1 / groups.level[group] - 1 / groups.level[parent]
                tree.stability[cluster] += groups.size[group] * densities
        tree.cluster[group], tree.joins_at[group] = cluster, joins_at
    return count


@kernel
def _excess_of_mass(groups: Dendrogram, tree: ClusterTree) -> tuple[Labels, Mask]:
    """Give each cluster its largest child's id, and test if it is more stable than those below."""
    count = len(tree.parent)
    ids, is_stable = np.zeros(count, np.int32), np.zeros(count, np.bool_)
    largest_child, stability_below = np.zeros(count, np.int32), np.zeros(count)
    id_count = 0
    for cluster in range(count - 1, 0, -1):
        if largest_child[cluster] == 0:
            ids[cluster] = id_count
            id_count += 1
        parent, size = tree.parent[cluster], groups.size[tree.top[cluster]]
        if size > largest_child[parent]:
            largest_child[parent], ids[parent] = size, ids[cluster]
        is_stable[cluster] = tree.stability[cluster] >= stability_below[cluster]
        stability_below[parent] += max(tree.stability[cluster], stability_below[cluster])
    return ids, is_stable


@kernel
def _ids_of_highest(parent: Indices, own_ids: Labels, eligible: Mask) -> tuple[Labels, int]:
    """Give each cluster the id of its highest eligible ancestor or itself, and count those."""
    ids, count = np.empty(len(parent), np.int32), 0
    ids[0] = NOISE
    for cluster in range(len(parent)):
        ids[cluster] = ids[parent[cluster]]
        if ids[cluster] == NOISE and eligible[cluster]:
            ids[cluster] = own_ids[cluster]
            count += 1
    return ids, count
