"""What a run has found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from workbench.analysis.boxes import up_direction
from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import COLORS, rgba
from workbench.analysis.ranking import Ranking, cluster_means, labels_from
from workbench.analysis.scores import Score, mean_silhouette, sample_rows, score, true_labels
from workbench.analysis.table import ClusterTable, cluster_table
from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, PaintedLabels
from workbench.core.setup.validity import finite_rows, in_words
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.features import FeatureSpace
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike, as_cloud
from workbench.pipeline.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    cloud: PointCloud
    recipe: Recipe
    """With the values that were used in place of automatic ones, in the cloud's unit."""
    space: FeatureSpace
    labels: Labels
    """One per row: clusters from 0, largest first; -1 noise; -2 ground; -3 left out."""
    ranking: Ranking
    caption: str
    metrics: Mapping[str, float]
    fields: Mapping[str, AnyArray]
    """Further outputs, one value per row, such as a mixture's probability."""
    approximation: str
    """Empty if the result is exact."""
    _own_centers: Floats | None
    _predict: Callable[[Floats, Work], Labels] | None

    @property
    def algorithm(self) -> Algorithm:
        return self.recipe.algorithm

    @property
    def features(self) -> Mapping[str, float]:
        """What was clustered, with the weights that were used."""
        return self.space.weights

    @property
    def sizes(self) -> Indices:
        """The number of points with each label from 0 up."""
        return self.ranking.sizes

    @property
    def cluster_count(self) -> int:
        return len(self.sizes)

    @cached_property
    def group_sizes(self) -> Mapping[int, int]:
        """The number of points with each negative label."""
        return group_sizes(self.labels)

    @property
    def noise_count(self) -> int:
        return self.group_sizes[NOISE]

    @property
    def ground_count(self) -> int:
        return self.group_sizes[GROUND]

    @property
    def left_out_count(self) -> int:
        return self.group_sizes[LEFT_OUT]

    @cached_property
    def centers(self) -> Floats:
        """Row i belongs to label i: the algorithm's own centre if it has one, else the mean."""
        if FURTHER_COLUMNS in self.features:
            return self.feature_centers
        axes = 0 if self._own_centers is None else self.space.position_axes
        centers = np.empty((self.cluster_count, 3))
        if axes < 3:
            centers = cluster_means(self.cloud.positions, self.labels, self.cluster_count)
        if axes > 0:
            centers[:, :axes] = self.feature_centers[:, :axes]
        return self.cloud.frame.to_source(centers)

    @cached_property
    def feature_centers(self) -> Floats:
        """As `centers`, but with a column for each column of the features."""
        centers = self._own_centers
        if centers is None:
            centers = cluster_means(self.space.values(self.cloud), self.labels, self.cluster_count)
        return self.space.unweighted(centers)

    @cached_property
    def colors(self) -> Bytes:
        """(N, 3), from the window's palette, and different for neighbouring clusters."""
        return rgba(self._swatches, self.labels)[:, :3]

    @cached_property
    def table(self) -> ClusterTable:
        """Each cluster's colour, size, mean and oriented box."""
        colors, up = COLORS[self._swatches], up_direction(self.cloud)
        return cluster_table(self.cloud, self.labels, self.sizes, colors, up, Work())

    @cached_property
    def silhouette(self) -> float | None:
        """Of a sample of the clustered points, from -1 to 1. None if it cannot be told."""
        rows = sample_rows(self.labels)
        return mean_silhouette(self.space.values_at(self.cloud, rows), self.labels[rows])

    def score(self, truth: str | ArrayLike) -> Score:
        """Against the true labels in a field of the cloud, or in an array."""
        name, values = (truth, self.cloud.field(truth)) if isinstance(truth, str) else ("", truth)
        found = score(true_labels(np.asarray(values), name), self.labels)
        if np.isnan(found.adjusted_rand_index):
            raise WorkbenchError("none of the points that were clustered has a true label")
        return found

    def predict(self, cloud: CloudLike) -> Labels:
        """The labels of new points in the cloud's coordinates. No stage crops or filters them."""
        if self._predict is None:
            if self.cluster_count == 0:
                raise WorkbenchError("there are no clusters with which to label new points")
            for stage in self.recipe.refinements:
                if not stage.keeps_centers:
                    raise WorkbenchError(
                        f"after the {stage.slot} stage no model is left to label new points"
                    )
            raise WorkbenchError(
                f"{self.algorithm.title} has no model with which to label new points"
            )
        new = replace(as_cloud(cloud), source=self.cloud.source)
        values = self.space.values(new)
        kept, work = finite_rows(values), Work()
        if new.invalid.rows is not None:
            kept &= ~new.invalid.rows
        ids = np.full(len(values), LEFT_OUT, np.int32)
        if kept.any():
            padding = ((0, 0), (0, max(0, 3 - values.shape[1])))
            ids[kept] = self._predict(np.pad(values[kept], padding), work)
        # A centre that won no points has no label.
        ids[(ids >= 0) & ~np.isin(ids, self.ranking.ids)] = NOISE
        return labels_from(ids, self.ranking, work)

    def painted(self) -> PaintedLabels:
        """What an export adds to the cloud."""
        return PaintedLabels(self.labels, self.colors, self.fields)

    @cached_property
    def _swatches(self) -> Indices:
        by_label = Ranking(np.arange(self.cluster_count, dtype=np.int32), self.sizes)
        return Coloring(self.cloud.positions).of_result(self.labels, by_label, Work()).swatches

    def __str__(self) -> str:
        return ", ".join(
            summary(
                self.cluster_count, self.group_sizes, len(self.labels), self.cloud.invalid.counts
            )
        )

    def __repr__(self) -> str:
        return f"<Result of {self.algorithm.title}: {self}>"


def group_sizes(labels: Labels) -> dict[int, int]:
    return {group: int(np.count_nonzero(labels == group)) for group in (NOISE, GROUND, LEFT_OUT)}


def summary(
    clusters: int, groups: Mapping[int, int], points: int, invalid: Mapping[str, int]
) -> list[str]:
    """The counts of points, clusters and the rest, each in words. `invalid` is by reason."""
    share = f" ({groups[NOISE] / points:.1%})" if groups[NOISE] else ""
    parts = [
        counted(points, "point"),
        counted(clusters, "cluster"),
        f"{groups[NOISE]:,} noise{share}",
    ]
    if groups[GROUND]:
        parts.append(f"{groups[GROUND]:,} ground")
    if groups[LEFT_OUT]:
        # Stored or corrected labels need not leave out what a run would.
        why = f" ({in_words(invalid)})" if 0 < sum(invalid.values()) <= groups[LEFT_OUT] else ""
        if list(invalid.values()) == [groups[LEFT_OUT]]:
            why = f" ({next(iter(invalid))})"
        parts.append(f"{groups[LEFT_OUT]:,} left out{why}")
    return parts
