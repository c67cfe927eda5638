"""What a run has found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from workbench.analysis.boxes import up_direction
from workbench.analysis.heights import interpolated_heights
from workbench.analysis.map_plane import MapPlane
from workbench.analysis.rasters import Raster, Surface, SurfacePoints
from workbench.analysis.scores import (
    Score,
    claimed_labels,
    mean_silhouette,
    sample_rows,
    score,
    true_labels,
)
from workbench.analysis.table import ClusterTable
from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.cloud import HEIGHT, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.fitted import Fitted
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, summary
from workbench.core.setup.model import Vector
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.formats.options import RasterOptions
from workbench.pipeline.auto import Choice
from workbench.pipeline.features import XYZ_SPACE, FeatureSpace
from workbench.pipeline.fitted import FittedValues
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike, as_cloud
from workbench.pipeline.recipe import Recipe
from workbench.segmentation.colors import Coloring, mean_colors
from workbench.segmentation.model import CLASS, SWATCH, Segmentation
from workbench.segmentation.ranking import Ranking, cluster_means, labels_from

if TYPE_CHECKING:
    from PIL.Image import Image

NEEDS_GROUND = "needs the ground; use a recipe with a ground stage, such as airborne"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A cloud's clusters, and how they came about.

    `labels` is (N,) and `colors` (N, 3), with a row for each of the cloud's. `sizes`, `centers` and
    `table` have a row for each cluster. All but `labels` are computed when they are first used.
    """

    cloud: PointCloud
    _clusters: Segmentation
    """Colours cost time, so they are chosen only when `segmentation` is asked for."""
    recipe: Recipe = field(default_factory=Recipe)
    """With the values that were used in place of automatic ones, in the cloud's unit."""
    space: FeatureSpace = XYZ_SPACE
    caption: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    approximation: str = ""
    """Empty if the result is exact."""
    _fitted: Fitted = field(default_factory=dict)
    _own_centers: Floats | None = None
    """By id."""
    _predict: Callable[[Floats, Work], Labels] | None = None
    _up: Vector | None = None
    choice: Choice | None = None
    """After `auto`: what it chose and assumed, and the alternatives."""

    @cached_property
    def segmentation(self) -> Segmentation:
        return self._clusters.colored(self.cloud.positions, Work())

    @property
    def is_from_run(self) -> bool:
        """If not, the clusters came from a file or a script, and `recipe` did not make them."""
        return bool(self.caption)

    @property
    def ids(self) -> Labels:
        return self._clusters.ids

    @property
    def labels(self) -> Labels:
        """One per row: clusters from 0, largest first; -1 noise; -2 ground; -3 left out."""
        return self._clusters.labels

    @property
    def ranking(self) -> Ranking:
        return self._clusters.ranking

    @property
    def fields(self) -> Mapping[str, AnyArray]:
        """Further outputs, one value per row, such as a mixture's probability."""
        return self._clusters.fields

    @property
    def columns(self) -> dict[str, AnyArray]:
        """What the algorithm and the stages say of each cluster, in the order of the labels."""
        return {name: values[self.ranking.ids] for name, values in self._clusters.columns.items()}

    @cached_property
    def up(self) -> Vector:
        """The direction in which boxes stand."""
        return self._up or up_direction(self.cloud)

    def with_colors(self, coloring: Coloring, work: Work) -> "Result":
        swatches = coloring.of_result(self.ids, self.ranking, work)
        return replace(self, _clusters=self._clusters.with_column(SWATCH, swatches))

    def stripped(self) -> "Result":
        """Without the arrays that can be worked out again."""
        return replace(self.with_clusters(replace(self.segmentation)), _up=self.up)

    def on(self, cloud: PointCloud) -> "Result":
        """The same clusters on a cloud with the same rows, such as the scan that an array is of."""
        own = self.cloud
        is_same = np.array_equal(cloud.xyz, own.xyz, equal_nan=True)
        adds_nothing = (
            cloud.source in (own.source, Source())
            and cloud.attributes.keys() <= own.attributes.keys()
            and (cloud.colors is None or cloud.colors is own.colors)
        )
        if is_same and adds_nothing:
            return self
        if is_same and self.features == {"xyz": 1}:
            return replace(self.with_clusters(self._clusters), cloud=cloud)
        return Result(cloud, self._clusters)

    def with_clusters(self, clusters: Segmentation) -> "Result":
        """After corrections, which the algorithm's own model no longer describes."""
        return replace(self, _clusters=clusters, _fitted={}, _own_centers=None, _predict=None)

    @property
    def algorithm(self) -> Algorithm:
        return self.recipe.algorithm

    @property
    def features(self) -> Mapping[str, float]:
        """What was clustered, with the weights that were used."""
        return self.space.weights

    @property
    def sizes(self) -> Indices:
        """The number of points in each cluster, in the order of the labels."""
        return self.ranking.sizes

    def class_of(self, rank: int) -> str:
        """One row of `table["class"]`, without the cost of the table."""
        return self._clusters.text_of(CLASS, int(self.ranking.ids[rank]))

    @property
    def cluster_count(self) -> int:
        return len(self.sizes)

    @property
    def group_sizes(self) -> Mapping[int, int]:
        """The number of points with each negative label."""
        return self._clusters.group_sizes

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
        """(K, 3): each cluster's centre as the algorithm has it, or else its centroid."""
        if FURTHER_COLUMNS in self.features:
            return self.feature_centers
        axes = 0 if self._own_centers is None else self.space.position_axes
        centers = np.empty((self.cluster_count, 3))
        if axes < 3:
            centers = cluster_means(self.cloud.positions, self._clusters.ranks, self.cluster_count)
        if axes > 0:
            centers[:, :axes] = self.feature_centers[:, :axes]
        return self.cloud.frame.to_source(centers)

    @cached_property
    def feature_centers(self) -> Floats:
        """As `centers`, but with a column for each column of the features."""
        if self._own_centers is not None:
            return self.space.unweighted(self._own_centers[self.ranking.ids])
        values, ranks = self.space.values(self.cloud), self._clusters.ranks
        return self.space.unweighted(cluster_means(values, ranks, self.cluster_count))

    @property
    def fitted(self) -> FittedValues:
        """The model's own arrays and numbers by name, such as `covariances`, in label order.

        Positions have the columns of `feature_centers`. It is empty if the algorithm has no model,
        after corrections, and after any refinement other than the cluster size filter.
        """
        return FittedValues(self._fitted, self.ranking.ids, self.space)

    @property
    def colors(self) -> Bytes:
        """(N, 3), from the window's palette, and different for neighbouring clusters."""
        return self.segmentation.colors

    @cached_property
    def mean_colors(self) -> Bytes:
        """(K, 3): the mean of each cluster's own colours. For a picture, this is its palette."""
        if self.cloud.colors is None:
            raise WorkbenchError("the cloud has no colours")
        return mean_colors(self.cloud.colors, self._clusters.ranks, self.cluster_count)

    @cached_property
    def table(self) -> ClusterTable:
        """Each cluster's size, centroid, oriented box, colour, name and class."""
        return self.make_table(Work())

    def make_table(self, work: Work) -> ClusterTable:
        cloud = self.cloud
        if HEIGHT not in cloud.attributes and self.heights is not None:
            cloud = cloud.with_attributes({HEIGHT: self.heights})
        return ClusterTable.of(cloud, self.segmentation, self.up, work)

    @cached_property
    def heights(self) -> Floats | None:
        """(N,) heights above the ground, or None if there is no ground. Some left out have NaN.

        They are the ground stage's or the file's, or else interpolated from the ground points.
        """
        own = self.cloud.attributes.get(HEIGHT, self.fields.get(HEIGHT))
        if own is not None and own.ndim == 1 and own.dtype.kind in "iuf":
            return np.asarray(own, np.float64)
        return interpolated_heights(self.cloud, self.ids, self.up) if self.ground_count else None

    def terrain(self, cell: float | None = None) -> Raster:
        """The digital terrain model (DTM). The cell size is in the cloud's unit, or automatic.

        result.terrain().save("dtm.tif")
        """
        return self.raster("terrain", cell)

    def canopy(self, cell: float | None = None) -> Raster:
        """The canopy height model (CHM), without pits, on the same cells as `terrain`."""
        return self.raster("canopy", cell)

    def raster(self, surface: Surface, cell: float | None) -> Raster:
        cell = RasterOptions(raster_cell=cell).raster_cell
        if self.heights is None:
            raise WorkbenchError(f"a {surface} model {NEEDS_GROUND}")
        plane = MapPlane.of(self.cloud, self.up)
        points = SurfacePoints.of(self.cloud, self._clusters, self.heights, plane)
        return Raster(surface, points, plane, cell)

    @cached_property
    def silhouette(self) -> float | None:
        """Of a sample of the clustered points, from -1 to 1. None if it is undefined."""
        rows = sample_rows(self.labels)
        return mean_silhouette(self.space.values_at(self.cloud, rows), self.labels[rows])

    def score(self, truth: str | ArrayLike) -> Score:
        """Against the true labels in a field of the cloud, or in an array."""
        name, values = (truth, self.cloud.field(truth)) if isinstance(truth, str) else ("", truth)
        found = score(
            true_labels(np.asarray(values), name), self.labels, claimed_labels(self._clusters)
        )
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

    @property
    def has_own_centers(self) -> bool:
        """Whether `centers` are places that the algorithm has fitted, and not mere centroids."""
        return self._own_centers is not None and self.space.position_axes > 0

    def picture(self, size: tuple[int, int] = (640, 440), light: bool = False) -> "Image":
        """A Pillow image of the clusters, as the window first shows them. It needs no display.

        result.picture().save("clusters.png")
        """
        from workbench.rendering.pictures import result_picture

        return result_picture(self, size, light)

    def _repr_html_(self) -> str:
        from workbench.rendering.notebook import result_html

        return result_html(self)

    def summary(self) -> list[str]:
        """The counts of points, clusters and the rest, each in words."""
        return summary(
            self.cluster_count, self.group_sizes, len(self.ids), self.cloud.invalid.counts
        )

    def __str__(self) -> str:
        return ", ".join(self.summary())

    def __repr__(self) -> str:
        return (
            f"<Result of {self.algorithm.title}: {self}>"
            if self.is_from_run
            else f"<Result: {self}>"
        )
