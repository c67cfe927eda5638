"""Spectral clustering of the nearest-neighbour graph, with scikit-learn's affinity matrix."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn import cluster

from workbench.clustering.spectral.embedding import MAX_VECTORS, Spectrum
from workbench.clustering.spectral.graph import MAX_EDGES, neighbor_graph
from workbench.core.arrays import AnyArray
from workbench.core.work import Work
from workbench.sklearn.fallback import require, require_parameters, try_fit
from workbench.sklearn.kmeans import KMeans
from workbench.spatial.points import Points

_SUPPORTED = {
    "affinity": ("nearest_neighbors",),
    "eigen_solver": (None, "arpack"),
    "assign_labels": ("kmeans",),
}


class SpectralClustering(cluster.SpectralClustering):
    """`sklearn.cluster.SpectralClustering`, which is faster for `affinity="nearest_neighbors"`."""

    def fit(self, X: Any, y: object = None) -> Self:
        if not try_fit(self, self._fit_points, X):
            super().fit(X, y)
        return self

    def _fit_points(self, _: AnyArray, points: Points, random: RandomState) -> None:
        require_parameters(self, _SUPPORTED)
        count, k, work = len(points), self.n_components or self.n_clusters, Work()
        require(k <= MAX_VECTORS and k < count, "there are too many eigenvectors")
        require(
            1 < self.n_neighbors <= min(count, MAX_EDGES // count), "n_neighbors is not supported"
        )

        # In the tree's order, neighbours lie together in memory.
        rows = points.tree(work).rows
        graph = neighbor_graph(Points(points.values[rows]), int(self.n_neighbors), False, work)
        starts, ends = rows.repeat(np.diff(graph.starts)), rows[graph.targets]
        require((starts != ends).all(), "some points are duplicates")
        spectrum = Spectrum(graph, "random-walk", work)
        # Then any k of the components' eigenvectors are as good as any others.
        require(spectrum.component_count <= k, "the graph has more components than eigenvectors")
        # Then each component is one point of the embedding, and only rounding could split it.
        require(
            spectrum.component_count < k or self.n_clusters <= k,
            "the embedding has fewer distinct points than there are clusters",
        )
        require(spectrum.eigenpairs(k, work).is_accurate, "the eigenvectors did not converge")
        if spectrum.component_count > 1:
            warnings.warn("Graph is not fully connected.", stacklevel=4)
        embedding = np.empty((count, k))
        embedding[rows] = spectrum.embedding(k, work).T

        random.uniform(size=count)  # scikit-learn draws these for ARPACK's start.
        kmeans = KMeans(self.n_clusters, n_init=self.n_init, random_state=random)
        self.labels_ = kmeans.fit(embedding).labels_
        edges = sparse.csr_matrix((graph.weights, (starts, ends)), (count, count))
        self.affinity_matrix_ = edges + sparse.identity(count, format="csr")
