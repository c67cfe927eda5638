"""The condensed tree as a figure, pruned to its largest branches.

A *branch* is a cluster, its largest child, that one's largest child, and so on. They share an id.
A *node* of the figure is a stretch of a branch between two splits that are shown.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.hierarchy import FlatClustering, Hierarchy
from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.labels import all_noise
from workbench.core.step import CondensedTree
from workbench.core.work import Work
from workbench.spatial.ordering import taken

MOST_BRANCHES = 20
_LEVELS_PER_NODE = 64


class _Pruned(NamedTuple):
    """The arrays have an entry for each cluster."""

    is_shown: Mask
    is_split: Mask
    """Whether several of its children are shown."""
    node: Indices
    """For a cluster that is not shown: the node from which its branch splits off."""
    first_clusters: Indices
    """The cluster with which each node starts."""


class TreeFigure:
    """It works nothing out until a step is asked for its figure."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self._hierarchy = hierarchy

    @property
    def splits(self) -> list[int]:
        """The clusters whose splits are shown, with children before their parents."""
        return [int(cluster) for cluster in np.flatnonzero(self._pruned.is_split)[::-1]]

    def draw(self, flat: FlatClustering, distance: float | None, work: Work) -> CondensedTree:
        """The tree with these clusters coloured, and cut at this distance if there is one."""
        pruned, (levels, sizes) = self._pruned, self._outlines
        ids, colored = all_noise(len(levels)), flat.is_selected & pruned.is_shown
        ids[pruned.node[colored]] = flat.id_of_cluster[colored]
        parents = pruned.node[self._hierarchy.tree.parent[pruned.first_clusters]]
        parents[0] = -1
        title, branches = "Condensed tree", int(self._hierarchy.ids.max()) + 1
        if branches > MOST_BRANCHES:
            title += f": the {MOST_BRANCHES} largest of {branches:,} branches"
        level = None if distance is None else float(self._lambdas(np.array(distance)))
        return CondensedTree(title, parents, levels, sizes, ids, self._node_of_points, level)

    @cached_property
    def _pruned(self) -> _Pruned:
        hierarchy, parent = self._hierarchy, self._hierarchy.tree.parent
        # A branch is smaller than the one that it leaves, so the largest ones are connected.
        heads = np.unique(hierarchy.ids, return_index=True)[1]
        largest = np.argsort(-hierarchy.groups.size[hierarchy.tree.top[heads]], kind="stable")
        is_shown = np.isin(hierarchy.ids, largest[:MOST_BRANCHES])
        is_split = np.bincount(parent[1:], is_shown[1:], len(parent)) > 1
        starts_node = is_shown & (is_split[parent] | hierarchy.most_stable().is_selected)
        starts_node[0] = True
        first = np.where(starts_node, np.arange(len(parent)), parent)
        while not starts_node[first].all():
            first = first[first]
        node = (starts_node.cumsum(dtype=np.int32) - 1)[first]
        return _Pruned(is_shown, is_split, node, np.flatnonzero(starts_node).astype(np.int32))

    @cached_property
    def _outlines(self) -> tuple[list[Floats], list[Floats]]:
        """Each node's values of lambda, and its sizes there."""
        groups, tree, pruned = self._hierarchy.groups, self._hierarchy.tree, self._pruned
        is_large = tree.joins_at == np.arange(len(tree.joins_at))
        shown = np.flatnonzero(is_large & pruned.is_shown.take(tree.cluster))[::-1]
        nodes = pruned.node[tree.cluster[shown]].astype(np.int16)
        levels, sizes = [], []
        for own in np.split(shown[nodes.argsort(kind="stable")], np.bincount(nodes).cumsum()[:-1]):
            drawn = own[np.linspace(0, len(own) - 1, min(len(own), _LEVELS_PER_NODE), dtype=int)]
            levels.append(self._lambdas(groups.level[np.append(groups.parent[own[0]], drawn)]))
            sizes.append(groups.size[np.append(own[0], drawn)].astype(np.float64))
        return levels, sizes

    def _lambdas(self, distances: Floats) -> Floats:
        """Duplicates have an infinite lambda. They are drawn at twice the highest finite one."""
        levels = self._hierarchy.groups.level
        least = levels[levels.searchsorted(0, "right")]
        return np.asarray(1 / np.maximum(distances, least / 2 if least < np.inf else 1))

    def _node_of_points(self, work: Work) -> Indices:
        of_group = self._pruned.node.take(self._hierarchy.tree.cluster)
        return taken(of_group, self._hierarchy.groups.first_group, work)
