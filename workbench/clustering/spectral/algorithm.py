"""Spectral clustering (Shi and Malik, 2000; von Luxburg, 2007)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.spectral import graph as graphs
from workbench.clustering.spectral.embedding import (
    MOST_DENSE_NODES,
    MOST_VECTORS,
    RESTARTS,
    LaplacianKind,
    Spectrum,
    best_run,
    nearest_ids,
)
from workbench.clustering.spectral.graph import Nodes, choose_nodes, neighborhood_radius
from workbench.core.arrays import Bytes, Floats, Labels
from workbench.core.errors import WorkbenchError
from workbench.core.guide import Guide
from workbench.core.labels import all_noise
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

_VECTORS_SHOWN = 6
_BLUE_TO_RED = np.array([[40, 100, 220], [235, 235, 235], [220, 50, 40]])


class Spectral(Algorithm):
    """Joins near points into a graph, and cuts that into k parts where its links are weakest.

    The cut comes from k-means on the k lowest eigenvectors of the graph's Laplacian. Points in the
    same place count as one. If the graph falls into more than k pieces by itself, the k largest
    become the clusters, and each other piece joins the closest of them.
    """

    command = "spectral"
    title = "Spectral"
    advice = "Cuts a graph of neighbours at its weakest links. Best for a few intertwined shapes."
    metric = "squared error"

    k: Count | None = parameter(None, "Number of clusters", title="Clusters (k)", slider=(1, 50))
    graph: Literal["nearest", "mutual", "radius", "gaussian"] = parameter(
        "nearest",
        "Join nearest neighbours, only mutual ones, points within a radius, or all by distance",
    )
    neighbors: Annotated[int, Field(ge=2, le=1000)] = parameter(
        10,
        "Nearest points, itself included, to which each point is joined",
        title="Neighbours",
        slider=(2, 100),
        only_if={"graph": ("nearest", "mutual")},
    )
    radius: Length | None = parameter(
        None, "Points within this distance are joined", only_if={"graph": ("radius",)}
    )
    sigma: Length | None = parameter(
        None,
        "Standard deviation of the Gaussian by which an edge weakens with its length",
        title="Width (sigma)",
        only_if={"graph": ("gaussian",)},
    )
    laplacian: LaplacianKind = parameter(
        "random-walk",
        "The first two balance clusters by their edges (normalised cut), the last by their points",
    )
    landmarks: Annotated[int, Field(ge=10, le=200_000)] = parameter(
        20_000,
        "A larger cloud is approximated by so many of its points; "
        f"the Gaussian graph takes at most {MOST_DENSE_NODES:,}",
        slider=(1000, 200_000),
        advanced=True,
    )
    seed: Seed = parameter(0, "Another seed gives other k-means starts", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        filled, nodes = self, self._nodes(points, work).points
        if self.graph == "radius" and self.radius is None:
            filled = self.replace(radius=neighborhood_radius(nodes, 0.9, work))
        if self.graph == "gaussian" and self.sigma is None:
            filled = self.replace(sigma=neighborhood_radius(nodes, 0.5, work))
        if self.k is None:
            filled = filled.replace(k=filled._spectrum(nodes, work).widest_gap(work))
        return filled

    @property
    def reach(self) -> float | None:
        return {"radius": self.radius, "gaussian": self.sigma}.get(self.graph)

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        assert self.k is not None
        spectrum = self._spectrum(self._nodes(points, work).points, work)
        values = spectrum.eigenvalues(self.k + 1, work)[: MOST_VECTORS + 1]
        source = f" From {self._most_nodes:,} landmarks." if len(points) > self._most_nodes else ""
        advice = (
            "Choose the last k before a jump. Each separate piece of the graph gives a zero."
            if values[-1] > 0
            else f"All are zero, since the graph has {counted(spectrum.piece_count, 'piece')}."
        )
        ranks = np.arange(1.0, len(values) + 1)
        yield Guide("Eigenvalues", advice + source, "k", ranks, {"eigenvalue": values})

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        nodes = self._nodes(points, work)
        spectrum, k = self._spectrum(nodes.points, work), min(self.k, len(nodes.points))
        if k > max(spectrum.piece_count, MOST_VECTORS):
            raise WorkbenchError(
                f"spectral clustering cuts a graph into at most {MOST_VECTORS} parts; "
                "lower k, or use k-means"
            )
        work.report(max(work.progress, 0.2))
        sampling = (
            f"Clustered {self._most_nodes:,} landmarks drawn at random from the {len(points):,} "
            "points; every other point follows its nearest landmark."
            if len(points) > self._most_nodes
            else ""
        )
        yield _graph_step(self._describe_graph(spectrum, bool(sampling)), nodes, spectrum, None)
        if spectrum.piece_count > 1:
            caption = (
                f"The graph falls into {spectrum.piece_count:,} separate pieces. Each gives the "
                "Laplacian an eigenvalue of zero, and costs nothing to cut off."
            )
            yield _graph_step(caption, nodes, spectrum, spectrum.pieces)
        if k <= spectrum.piece_count:
            rest = iter([self._keep_pieces(nodes, spectrum, k, work)])
        else:
            rest = self._cut(nodes, spectrum, k, work)
        for step in rest:
            yield replace(step, approximation=f"{sampling} {step.approximation}".strip())

    @property
    def _most_nodes(self) -> int:
        return min(self.landmarks, MOST_DENSE_NODES) if self.graph == "gaussian" else self.landmarks

    def _nodes(self, points: Points, work: Work) -> Nodes:
        most = min(self._most_nodes, len(points))
        return points.remember("graph nodes", partial(choose_nodes, points, most, work), most)

    def _spectrum(self, nodes: Points, work: Work) -> Spectrum:
        def build() -> graphs.Graph:
            if self.reach is None:
                neighbors = self._neighbors_among(len(nodes))
                return graphs.neighbor_graph(nodes, neighbors, self.graph == "mutual", work)
            by_distance = graphs.radius_graph if self.graph == "radius" else graphs.gaussian_graph
            return by_distance(nodes, self.reach, work)

        settings = self.graph, self.reach or self.neighbors
        graph = nodes.remember("graph", build, settings)
        return nodes.remember(
            "spectrum", partial(Spectrum, graph, self.laplacian, work), (settings, self.laplacian)
        )

    def _neighbors_among(self, nodes: int) -> int:
        """Never all, or every cut would cost the same. A picture may have only a few colours."""
        return self.neighbors if self.neighbors < nodes else min(max(nodes // 2, 2), nodes)

    def _describe_graph(self, spectrum: Spectrum, is_sampled: bool) -> str:
        others = self._neighbors_among(len(spectrum.pieces)) - 1
        partners = {
            "nearest": f"its {counted(others, 'nearest neighbour')}",
            "mutual": f"those of its {others:,} nearest that choose it too",
            "radius": f"all others within {self.radius or 0:g}",
            "gaussian": f"all others, more weakly the further they are beyond {self.sigma or 0:g}",
        }
        edges = len(spectrum.graph.targets) // 2
        drawn = ", some of them drawn" if edges > graphs.MOST_DRAWN else ""
        node = "landmark" if is_sampled else "point"
        return f"Joined each {node} to {partners[self.graph]}: {counted(edges, 'edge')}{drawn}."

    def _keep_pieces(self, nodes: Nodes, spectrum: Spectrum, k: int, work: Work) -> Step:
        ids, count = spectrum.pieces, spectrum.piece_count
        caption = f"The graph has {counted(count, 'piece')} and k is {k:,}, so no edge need be cut."
        if count > k:
            ids = graphs.merge_surplus(nodes.points, ids, k, work)
            caption = (
                f"The graph has {count:,} pieces, but k is {k:,}: the smallest joined the closest "
                f"large one. Raise k, or {self._way_to_connect} to connect them."
            )
        metrics = {self.metric: 0.0, "pieces": count}
        return Step(caption, lambda _: ids[nodes.of_point], metrics, nbytes=ids.nbytes)

    @property
    def _way_to_connect(self) -> str:
        return {"radius": "the radius", "gaussian": "the width"}.get(self.graph, "the neighbours")

    def _cut(self, nodes: Nodes, spectrum: Spectrum, k: int, work: Work) -> Iterator[Step]:
        pairs, embedding = spectrum.eigenpairs(k, work), spectrum.embedding(k, work)
        first = spectrum.piece_count
        for row in range(first, min(k, first + _VECTORS_SHOWN)):
            yield Step(
                f"Eigenvector {row + 1} of {k}, with eigenvalue {pairs.values[row - first]:.2g}: "
                "it changes little along edges, so red and blue meet where the graph is weak.",
                partial(_unlabelled, nodes),
                colors=partial(_vector_colors, nodes, embedding[row]),
                nbytes=embedding.nbytes if row == first else 0,
            )

        work.report(0.9)
        run = best_run(embedding, spectrum.pieces, self.seed, work)
        doubt = "The eigenvalues lie so close together that their vectors did not fully settle."
        for number, (centers, error) in enumerate(run, start=1):
            yield Step(
                f"k-means, iteration {number}: the {k} eigenvectors give each point {k} new "
                "coordinates, in which it joins the nearest centre."
                if number < len(run)
                else f"k-means on the {k} eigenvectors ended after {counted(number, 'iteration')}, "
                f"in the best of {RESTARTS} runs.",
                partial(_nearest_in_embedding, nodes, embedding, centers),
                {self.metric: error, "pieces": spectrum.piece_count},
                approximation="" if pairs.is_accurate else doubt,
                nbytes=centers.nbytes,
            )


def _graph_step(caption: str, nodes: Nodes, spectrum: Spectrum, ids: Labels | None) -> Step:
    shown = all_noise(len(nodes.points)) if ids is None else ids
    lines = partial(graphs.edge_lines, nodes.points, spectrum.graph, shown)
    return Step(caption, lambda _: shown[nodes.of_point], lines=lines)


def _unlabelled(nodes: Nodes, _: Work) -> Labels:
    return all_noise(len(nodes.of_point))


def _nearest_in_embedding(nodes: Nodes, embedding: Floats, centers: Floats, work: Work) -> Labels:
    return nearest_ids(embedding, centers, work)[nodes.of_point]


def _vector_colors(nodes: Nodes, vector: Floats, _: Work) -> Bytes:
    """The square root keeps the broad, faint side of a lopsided vector visible."""
    strengths = np.sign(vector) * np.sqrt(abs(vector) / abs(vector).max())
    channels = [np.interp(strengths, (-1, 0, 1), channel) for channel in _BLUE_TO_RED.T]
    return np.column_stack(channels).astype(np.uint8).take(nodes.of_point, axis=0)
