"""Spectral clustering: its parameters and its steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.assignment import INERTIA
from workbench.clustering.kmeans.choosing_k import best_trial
from workbench.clustering.sample import is_scan
from workbench.clustering.spectral import graph as graphs
from workbench.clustering.spectral.embedding import (
    MAX_DENSE_NODES,
    MAX_VECTORS,
    LaplacianKind,
    Spectrum,
)
from workbench.clustering.spectral.graph import Nodes, choose_nodes, neighborhood_radius
from workbench.clustering.spectral.steps import TEXTBOOK, SpectralSteps
from workbench.core.errors import WorkbenchError
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points


class Spectral(Algorithm):
    """Spectral clustering: cuts a similarity graph into k parts where it is weakly connected.

    It runs k-means on the k lowest eigenvectors of the graph Laplacian (Shi and Malik, 2000; von
    Luxburg, 2007). Duplicate points count as one. If the graph has more than k connected
    components, the k largest become the clusters, and each other one joins the closest of them. For
    (N, D) points the result has (N,) labels. At most `landmarks` points enter the graph, so beyond
    that the result is approximate and time is close to linear in N.

    >>> lines = [[x, y] for y in (1, 9) for x in range(4)]
    >>> wb.cluster(lines, wb.Spectral(k=2, neighbors=3)).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    command = "spectral"
    title = "Spectral"
    advice = (
        "Cuts a neighbour graph where it is weakly connected. Best for a few intertwined shapes."
    )
    textbook = TEXTBOOK
    metric = INERTIA

    k: Count | None = parameter(None, "Number of clusters", title="Clusters (k)", slider=(1, 64))
    graph: Literal["nearest", "mutual", "radius", "gaussian"] = parameter(
        "nearest",
        "Similarity (affinity) graph: k nearest neighbours, mutual nearest neighbours, all points "
        "within a radius, or a Gaussian (RBF) kernel",
    )
    neighbors: Annotated[int, Field(ge=2, le=1000)] = parameter(
        10,
        "Number of nearest neighbours that each point is connected to, including the point itself",
        title="Neighbours",
        slider=(2, 100),
        only_if={"graph": ("nearest", "mutual")},
    )
    radius: Length | None = parameter(
        None, "Points within this distance are connected", only_if={"graph": ("radius",)}
    )
    sigma: Length | None = parameter(
        None,
        "Standard deviation of the Gaussian (RBF) kernel that turns a distance into an edge weight",
        title="Sigma",
        only_if={"graph": ("gaussian",)},
    )
    laplacian: LaplacianKind = parameter(
        "random-walk",
        "The normalised Laplacians (random-walk, symmetric) give a normalised cut, and the "
        "unnormalised one gives a ratio cut",
    )
    landmarks: Annotated[int, Field(ge=10, le=200_000)] = parameter(
        20_000,
        "A larger cloud is approximated by a random sample of this many points. The Gaussian "
        f"graph uses at most {MAX_DENSE_NODES:,}",
        slider=(1000, 200_000),
        advanced=True,
    )
    seed: Seed = parameter(0, "Seed of the k-means initialisation", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        filled, nodes = self, self._nodes(points, work).points
        if self.graph == "radius" and self.radius is None:
            filled = self.replace(radius=neighborhood_radius(nodes, 0.9, work))
        if self.graph == "gaussian" and self.sigma is None:
            filled = self.replace(sigma=neighborhood_radius(nodes, 0.5, work))
        if self.k is None:
            spectrum = filled._spectrum(nodes, work)
            gaps = spectrum.gaps(_eigenvalues_needed(points, nodes, work), work)[:MAX_VECTORS]
            k = 1 + int(gaps.argmax()) if gaps.any() else spectrum.component_count
            filled = filled.replace(k=k)
        return filled

    @property
    def reach(self) -> float | None:
        return {"radius": self.radius, "gaussian": self.sigma}.get(self.graph)

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        assert self.k is not None
        nodes = self._nodes(points, work).points
        spectrum = self._spectrum(nodes, work)
        needed = max(self.k + 1, _eigenvalues_needed(points, nodes, work))
        curves = {
            "eigenvalue": spectrum.eigenvalues(needed, work)[:MAX_VECTORS],
            "gap": spectrum.gaps(needed, work)[:MAX_VECTORS],
        }
        components = counted(spectrum.component_count, "connected component")
        advice = (
            "Choose the k with the highest gap: the last k before the eigenvalues jump, measured "
            "as a ratio. Each connected component gives a zero."
            if curves["gap"].any()
            else f"There is no gap to choose. The graph has {components}."
        )
        if len(points) > self._most_nodes:
            advice += f" It uses {self._most_nodes:,} landmarks."
        yield Guide("Eigenvalues", advice, "k", np.arange(1.0, len(curves["gap"]) + 1), curves)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        nodes = self._nodes(points, work)
        spectrum, k = self._spectrum(nodes.points, work), min(self.k, len(nodes.points))
        if k > max(spectrum.component_count, MAX_VECTORS):
            raise WorkbenchError(
                f"spectral clustering cuts a graph into at most {MAX_VECTORS} parts; "
                "lower k, or use k-means"
            )
        work.report(max(work.progress, 0.2))
        sampling = (
            f"Clustered {self._most_nodes:,} landmarks, a random sample of the {len(points):,} "
            "points. Every other point takes the label of its nearest landmark."
            if len(points) > self._most_nodes
            else ""
        )
        steps = SpectralSteps(nodes, spectrum, k)
        yield from steps.graph(self._describe_graph(spectrum, bool(sampling)))
        if k <= spectrum.component_count:
            rest = steps.keep_components(self._way_to_connect, work)
        else:
            rest = steps.cut(self.seed, work)
        for step in rest:
            if sampling and step.line == "label":
                step = replace(step, approximation=f"{sampling} {step.approximation}".strip())
            yield step

    @property
    def _most_nodes(self) -> int:
        return min(self.landmarks, MAX_DENSE_NODES) if self.graph == "gaussian" else self.landmarks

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
        """Never connect all nodes, or every cut would cost the same.

        An image may have few colours.
        """
        return self.neighbors if self.neighbors < nodes else min(max(nodes // 2, 2), nodes)

    def _describe_graph(self, spectrum: Spectrum, is_sampled: bool) -> str:
        others = self._neighbors_among(len(spectrum.components)) - 1
        partners = {
            "nearest": f"its {counted(others, 'nearest neighbour')}",
            "mutual": f"its mutual neighbours among the {others:,} nearest",
            "radius": f"all points within {self.radius or 0:g}",
            "gaussian": f"all others, with Gaussian weights of sigma {self.sigma or 0:g}",
        }
        edges = len(spectrum.graph.targets) // 2
        drawn = ", of which only some are drawn" if edges > graphs.MAX_DRAWN else ""
        node = "landmark" if is_sampled else "point"
        return (
            f"Connected each {node} to {partners[self.graph]}. The graph has "
            f"{counted(edges, 'edge')}{drawn}."
        )

    @property
    def _way_to_connect(self) -> str:
        return {"radius": "the radius", "gaussian": "sigma"}.get(self.graph, "the neighbour count")


def _eigenvalues_needed(points: Points, nodes: Points, work: Work) -> int:
    """Each one is costly, so go beyond the first few only if k-means sees that many clusters."""
    return 1 if is_scan(nodes, work) else len(best_trial(points, work).centers) + 2
