"""The steps of spectral clustering: from the graph into the embedding, k-means there, and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import INERTIA
from workbench.clustering.spectral.embedding import RESTARTS, Spectrum, best_run, nearest_ids
from workbench.clustering.spectral.figures import (
    EmbeddingView,
    affinity_matrix,
    drawn_vectors,
    vector_colors,
)
from workbench.clustering.spectral.graph import Nodes, edge_lines, merge_surplus
from workbench.core.arrays import Bytes, Floats, Labels
from workbench.core.fitted import ByPoint, Fitted
from workbench.core.labels import all_noise
from workbench.core.pointwise import Pointwise, unclustered, via
from workbench.core.step import Matrix, Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work

TEXTBOOK = Textbook(
    "minimise Σ_{j} cut(C_{j}) / vol(C_{j})",
    "cut is the weight of the edges that leave the cluster C_{j}, and vol that of all its edges. "
    "The unnormalised Laplacian divides by the number of points instead.",
    {
        "graph": "connect near points: the affinity matrix W",
        "laplacian": "L = D − W, with W's row sums in D",
        "eigenvectors": "find the k lowest eigenvectors of L",
        "embed": "use them as each point's k coordinates",
        "start": "choose k centroids there, and repeat:",
        "assign": "  E step: join the nearest centroid",
        "update": "  M step: move each centroid to its mean",
        "label": "give each point the cluster it got there",
    },
    "O(N log N) for the graph of N points, and O(E k) for each iteration of the eigensolver, with "
    "E edges.",
)

_VECTORS_SHOWN = 6
_NULL_VECTORS_SHOWN = 3
_INACCURATE = "The eigensolver did not fully converge, because the eigenvalues are very close."


class _Iteration(NamedTuple):
    centers: Floats
    """Only the coordinates that are drawn."""
    ids: Callable[[Work], Labels]
    """Gives the nearest centroid of each node."""
    inertia: float
    moved_inertia: float


@dataclass(frozen=True)
class SpectralSteps:
    nodes: Nodes
    spectrum: Spectrum
    k: int

    def graph(self, caption: str) -> Iterator[Step]:
        count = self.spectrum.component_count
        caption += " They are the bright cells of the affinity matrix."
        step = self._graph_step(caption, all_noise(len(self.nodes.points)), "in random order")
        yield replace(step, line="graph")
        if count > 1:
            yield self._graph_step(
                f"The graph has {count:,} connected components, each in its own colour. Each one "
                "gives the Laplacian an eigenvalue of zero.",
                self.spectrum.components,
                "ordered by component",
            )

    def keep_components(self, way_to_connect: str, work: Work) -> Iterator[Step]:
        """With k components or more, the embedding is known without solving: k spots."""
        k, ids, count = self.k, self.spectrum.components, self.spectrum.component_count
        ending = (
            "Back in the cloud, each point keeps its cluster from the embedding. The graph has "
            f"{counted(count, 'connected component')} and k is {k:,}, so no edge is cut."
        )
        if count > k:
            ids = merge_surplus(self.nodes.points, ids, k, work)
            ending = (
                f"The graph has {count:,} connected components, but k is {k:,}. Each small one "
                f"joined the closest large one. To avoid that, raise k or {way_to_connect}."
            )
            caption = f"k is only {k:,}, so each small component joins the closest large one."
            yield self._graph_step(caption, ids, "ordered by component")
        for row in range(min(k, _NULL_VECTORS_SHOWN)):
            yield self._vector_step(
                f"Eigenvector {row + 1} of {k:,}, with eigenvalue 0. It is constant on one "
                "component (red), and zero elsewhere (white).",
                self._colors(partial(_indicator, ids, row)),
            )
        heights, vectors = self.spectrum.indicator_heights(ids), drawn_vectors(k, count)
        spots = heights[:, None] * np.eye(k, len(vectors))
        view = EmbeddingView(self.nodes, k, vectors, lambda: spots[ids])
        yield self._embedding_step(
            "All points of a component land on the same spot.",
            view,
            via(self.nodes.of_point, ids),
        )
        yield from self._kmeans_steps(view, [_Iteration(spots, lambda _: ids, 0.0, 0.0)])
        fitted = partial(_fitted_spots, self.nodes, heights, ids)
        yield replace(self._result(ending, lambda _: ids, 0.0), fitted=fitted, nbytes=ids.nbytes)

    def cut(self, seed: int, work: Work) -> Iterator[Step]:
        k, spectrum, first = self.k, self.spectrum, self.spectrum.component_count
        pairs, embedding = spectrum.eigenpairs(k, work), spectrum.embedding(k, work)
        for row in range(first, min(k, first + _VECTORS_SHOWN)):
            step = self._vector_step(
                f"Eigenvector {row + 1} of {k}, with eigenvalue {pairs.values[row - first]:.2g}. "
                "Red (positive) meets blue (negative) where the graph is weakly connected.",
                self._colors(embedding[row].view),
            )
            yield step
        vectors = drawn_vectors(k, first)
        drawn = slice(vectors.start, vectors.stop)
        view = EmbeddingView(self.nodes, k, vectors, embedding[drawn].transpose)
        meaning = f"Strongly connected points come close. Colours show eigenvector {first + 1}."
        yield replace(
            self._embedding_step(meaning, view, step.labelling),
            colors=self._colors(embedding[first].view),
            nbytes=embedding.nbytes,
        )

        work.report(0.9)
        run = [
            _Iteration(centers[:, drawn], partial(nearest_ids, embedding, centers), *inertias)
            for centers, *inertias in best_run(embedding, spectrum.components, seed, work)
        ]
        yield from self._kmeans_steps(view, run)
        ending = (
            f"Back in the cloud, each point keeps its cluster from the embedding. k-means took "
            f"{counted(len(run), 'iteration')} there, in the best of {RESTARTS} runs."
        )
        eigenvalues = np.append(np.zeros(first), pairs.values[: k - first].clip(0))
        yield replace(
            self._result(ending, run[-1].ids, run[-1].inertia),
            fitted=lambda: _fitted(
                eigenvalues, ByPoint(partial(np.transpose, embedding), self.nodes.of_point)
            ),
            approximation="" if pairs.is_accurate else _INACCURATE,
        )

    def _graph_step(self, caption: str, ids: Labels, order: str) -> Step:
        return Step(
            caption,
            via(self.nodes.of_point, ids),
            lines=partial(edge_lines, self.nodes.points, self.spectrum.graph, ids),
            figure=partial(self._matrix, order, lambda _: ids),
            line="laplacian",
        )

    def _vector_step(self, caption: str, colors: Callable[[Work], Bytes]) -> Step:
        return Step(
            caption, unclustered(len(self.nodes.of_point)), colors=colors, line="eigenvectors"
        )

    def _embedding_step(
        self, meaning: str, view: EmbeddingView, labelling: Callable[[Work], Labels]
    ) -> Step:
        return Step(
            f"Each point moves to the embedding, where its coordinates are its values in the "
            f"{counted(self.k, 'eigenvector')}. {meaning}",
            labelling,
            embedding=partial(view.with_centers, None),
            line="embed",
        )

    def _kmeans_steps(self, view: EmbeddingView, run: Sequence[_Iteration]) -> Iterator[Step]:
        yield Step(
            f"k-means starts in the embedding, with {counted(self.k, 'centroid')} far apart.",
            unclustered(len(self.nodes.of_point)),
            embedding=partial(view.with_centers, run[0].centers),
            line="start",
        )
        for number, (centers, ids, inertia, moved_inertia) in enumerate(run, start=1):
            yield Step(
                f"Iteration {number}, assignment (E step): each point joins its nearest centroid "
                "in the embedding, and takes its colour.",
                via(self.nodes.of_point, ids),
                self._metrics(inertia),
                embedding=partial(view.with_centers, centers),
                line="assign",
                nbytes=8 * self.k**2 if len(run) > 1 else 0,
            )
            if number < len(run):
                yield Step(
                    f"Iteration {number}, update (M step): each centroid moves to the mean of its "
                    "points in the embedding.",
                    via(self.nodes.of_point, ids),
                    self._metrics(moved_inertia),
                    embedding=partial(view.with_centers, run[number].centers),
                    line="update",
                )

    def _result(self, caption: str, ids: Callable[[Work], Labels], inertia: float) -> Step:
        return Step(
            caption,
            via(self.nodes.of_point, ids),
            self._metrics(inertia),
            figure=partial(self._matrix, "ordered by cluster", ids),
            line="label",
        )

    def _metrics(self, inertia: float) -> dict[str, float]:
        return {INERTIA: inertia, "pieces": self.spectrum.component_count}

    def _matrix(self, order: str, ids: Callable[[Work], Labels], work: Work) -> Matrix:
        return affinity_matrix(order, self.nodes, self.spectrum.graph, ids(work), work)

    def _colors(self, vector: Callable[[], Floats]) -> Pointwise:
        return via(self.nodes.of_point, lambda _: vector_colors(vector()))


def _indicator(ids: Labels, row: int) -> Floats:
    return np.asarray(ids == row, np.float64)


def _fitted(eigenvalues: Floats, embedding: ByPoint) -> Fitted:
    return {"eigenvalues": eigenvalues, "embedding": embedding}


def _fitted_spots(nodes: Nodes, heights: Floats, ids: Labels) -> Fitted:
    table = partial(_indicators, heights, ids)
    return _fitted(np.zeros(len(heights)), ByPoint(table, nodes.of_point))


def _indicators(heights: Floats, ids: Labels) -> Floats:
    return np.where(ids[:, None] == np.arange(len(heights)), heights, 0.0)
