"""HDBSCAN, with scikit-learn's numbering and fitted attributes."""

from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from scipy.sparse import csgraph
from sklearn import cluster
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels

from workbench.clustering.hdbscan.hierarchy import Dendrogram, Hierarchy
from workbench.clustering.hdbscan.spanning_tree import spanning_tree
from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.jit import kernel
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.sklearn.fallback import EUCLIDEAN, require, require_parameters, try_fit
from workbench.spatial.packet_search import MAX_NEIGHBORS
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root

_DEFAULT_SELECTION = "eom", False, 0, None


class HDBSCAN(cluster.HDBSCAN):
    """`sklearn.cluster.HDBSCAN`, whose spanning tree takes O(N log N) time instead of O(N²)."""

    labels_: AnyArray
    probabilities_: Floats

    def fit(self, X: Any, y: object = None) -> Self:
        if not try_fit(self, self._fit_points, X):
            super().fit(X, y)
        return self

    def _fit_points(self, table: AnyArray, points: Points, _: RandomState) -> None:
        require_parameters(self, {"metric": EUCLIDEAN, "metric_params": (None, {}), "alpha": (1,)})
        min_samples = int(self.min_samples or self.min_cluster_size)
        most = min(MAX_NEIGHBORS, len(points))
        require(min_samples <= most, f"min_samples is over {most:,}")
        work = Work()
        forest, rows = spanning_tree(points, min_samples, work), points.tree(work).rows
        edges = _away_from_first_row(rows[forest.ends])
        linkage = self._single_linkage_tree_ = _linkage(edges, np.sqrt(forest.squared_lengths))
        self._metric_params: dict[str, object] = {}
        selection = (
            self.cluster_selection_method,
            self.allow_single_cluster,
            self.cluster_selection_epsilon,
            self.max_cluster_size,
        )
        self.labels_, self.probabilities_ = (
            _most_stable(linkage, int(self.min_cluster_size), work)
            if selection == _DEFAULT_SELECTION
            else tree_to_labels(linkage, self.min_cluster_size, *selection)
        )
        if self.store_centers:
            self._weighted_cluster_center(table.astype(np.float64))


def _away_from_first_row(ends: Indices) -> Indices:
    """Direct a tree's edges as Prim's algorithm does, which decides how clusters are numbered."""
    (one, other), count = ends.T, len(ends) + 1
    tree = sparse.csr_array((np.ones(len(ends)), (one, other)), (count, count))
    parents = csgraph.breadth_first_order(tree, 0, directed=False)[1]
    children = np.where(parents[other] == one, other, one)
    return np.column_stack([parents[children], children]).astype(np.int32)


def _linkage(edges: Indices, lengths: Floats) -> AnyArray:
    """As scikit-learn's `_process_mst`, whose union-find is not balanced and so grows faster."""
    order, linkage = lengths.argsort(), np.empty(len(edges), HIERARCHY_dtype)
    merges = _merges(edges.take(order, axis=0), np.arange(len(edges) + 1, dtype=np.int32))
    linkage["left_node"], linkage["right_node"], linkage["cluster_size"] = merges.T
    linkage["value"] = lengths[order]
    return linkage


@kernel
def _merges(edges: Indices, sets: Indices) -> Indices:
    """For each edge: the nodes that it joins, and their total size. Points are the first nodes."""
    count, nodes = len(sets), sets.copy()
    merges = np.empty((len(edges), 3), np.int32)
    for edge in range(len(edges)):
        larger = total = 0
        for side in range(2):
            root = find_root(sets, edges[edge, side])
            node = merges[edge, side] = nodes[root]
            size = 1 if node < count else merges[node - count, 2]
            larger, total = root if size > total else larger, total + size
        for side in range(2):
            sets[find_root(sets, edges[edge, side])] = larger
        nodes[larger], merges[edge, 2] = count + edge, total
    return merges


def _most_stable(linkage: AnyArray, min_cluster_size: int, work: Work) -> tuple[AnyArray, Floats]:
    """As `tree_to_labels`, whose time grows with the square of the number of candidates."""
    count = len(linkage) + 1
    children = np.column_stack([linkage["left_node"], linkage["right_node"]]).astype(np.int32)
    parent = np.full(2 * count, count - 1, np.int32)
    parent[children] = np.arange(count - 1)[:, None]
    level, size = np.append(linkage["value"], np.inf), np.append(linkage["cluster_size"], count)
    groups = Dendrogram(level, size.astype(np.int32), parent[count:], parent[:count])
    hierarchy = Hierarchy(groups, min_cluster_size, work)
    flat, tree = hierarchy.most_stable(), hierarchy.tree

    selected = np.flatnonzero(flat.is_selected)
    places = _breadth_first_places(children - count, groups.size, min_cluster_size)
    selected = selected[places[tree.top[selected]].argsort()]
    label_of_id = np.full(len(tree.parent) + 1, NOISE, np.intp)
    label_of_id[flat.id_of_cluster[selected]] = np.arange(len(selected))
    labels = label_of_id[flat.ids(work)]

    # A probability is the point's lambda over the lambda at which its cluster ends, at most 1.
    ends = np.append(level[tree.bottom[selected]], 0)[labels]
    own = level[tree.joins_at[groups.first_group]]
    probabilities = np.divide(ends, own, out=(labels != NOISE) * 1.0, where=own > ends)
    return labels, probabilities


@kernel
def _breadth_first_places(children: Indices, size: Indices, least_size: int) -> Indices:
    """scikit-learn numbers clusters in this order of the groups. A negative child is a point."""
    places, queue = np.empty_like(size), np.empty_like(size)
    queue[0], done, queued = len(children) - 1, 0, 1
    while done < queued:
        places[queue[done]] = done
        for child in children[queue[done]]:
            if child >= 0 and size[child] >= least_size:
                queue[queued] = child
                queued += 1
        done += 1
    return places
