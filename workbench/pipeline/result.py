"""What a run has found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import rgba
from workbench.analysis.ranking import Ranking, cluster_means, labels_from
from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, PaintedLabels
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.features import FeatureSpace
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike, as_cloud
from workbench.pipeline.recipe import Recipe
from workbench.prepare.selection import finite_rows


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
    def noise_count(self) -> int:
        return int(np.count_nonzero(self.labels == NOISE))

    @cached_property
    def ground_count(self) -> int:
        return int(np.count_nonzero(self.labels == GROUND))

    @cached_property
    def left_out_count(self) -> int:
        return int(np.count_nonzero(self.labels == LEFT_OUT))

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
        """(N, 3): the colours in which the window first shows this result."""
        by_label = Ranking(np.arange(self.cluster_count, dtype=np.int32), self.sizes)
        colored = Coloring(self.cloud.positions).of_result(self.labels, by_label, Work())
        return rgba(colored.swatches, self.labels)[:, :3]

    def predict(self, cloud: CloudLike) -> Labels:
        """The labels of new points, given in the same coordinates as the cloud's."""
        if self._predict is None:
            raise WorkbenchError(
                f"{self.algorithm.title} has no model with which to label new points"
            )
        new = as_cloud(cloud)
        values = self.space.values(
            PointCloud(new.xyz, new.colors, new.attributes, self.cloud.source)
        )
        kept, work = finite_rows(values), Work()
        ids = np.full(len(values), LEFT_OUT, np.int32)
        if kept.any():
            padding = ((0, 0), (0, max(0, 3 - values.shape[1])))
            ids[kept] = self._predict(np.pad(values[kept], padding), work)
        # A centre that won no points has no label.
        ids[(ids >= 0) & ~np.isin(ids, self.ranking.ids)] = NOISE
        return labels_from(ids, self.ranking, work)

    def painted(self, colors: Bytes | None = None) -> PaintedLabels:
        """What an export adds to the cloud, in the given colours or else in `self.colors`."""
        return PaintedLabels(self.labels, self.colors if colors is None else colors, self.fields)

    def __repr__(self) -> str:
        return f"<Result of {self.algorithm.title}: {', '.join(summary(self.labels))}>"


def summary(labels: Labels) -> list[str]:
    """The counts of points, clusters and the rest, each in words."""
    noise, *others = (np.count_nonzero(labels == kind) for kind in (NOISE, GROUND, LEFT_OUT))
    share = f" ({noise / len(labels):.1%})" if noise else ""
    clusters = counted(max(int(labels.max()) + 1, 0), "cluster")
    parts = [counted(len(labels), "point"), clusters, f"{noise:,} noise{share}"]
    return parts + [
        f"{n:,} {kind}" for n, kind in zip(others, ("ground", "left out"), strict=True) if n
    ]
