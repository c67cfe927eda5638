"""The cluster table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from workbench.analysis.boxes import Boxes, fit_boxes
from workbench.analysis.crowns import cluster_tops, hull_areas
from workbench.analysis.map_plane import MapPlane
from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.setup.model import Vector, levelled
from workbench.core.work import Work
from workbench.formats.reports import SHAPE_SUFFIXES, check_table_path, write_table
from workbench.formats.vector import Shapes, write_shapes
from workbench.segmentation.colors import COLORS
from workbench.segmentation.model import (
    BOOKKEEPING,
    BOX,
    CLASS,
    LABEL,
    NAME,
    REASON,
    SWATCH,
    Segmentation,
)
from workbench.segmentation.ranking import cluster_means


@dataclass(frozen=True, eq=False, repr=False)
class ClusterTable:
    """A row per cluster, in the order of the labels. `table["length"]` gives a column."""

    _columns: Mapping[str, AnyArray]
    boxes: Boxes
    shapes: Callable[[Work], Shapes]
    """Computes the rows' tops and outlines, as a GIS needs them."""

    @classmethod
    def of(
        cls, cloud: PointCloud, segmentation: Segmentation, up: Vector, work: Work
    ) -> "ClusterTable":
        (ids, sizes), ranks = segmentation.ranking, segmentation.ranks
        to_source = cloud.frame.to_source
        boxes = fit_boxes(cloud.positions, ranks, sizes, up, work)
        if segmentation.columns.keys() >= set(BOX):
            boxes = boxes.replaced(np.column_stack([segmentation.column(n)[ids] for n in BOX]))

        def split(names: str, values: AnyArray) -> dict[str, AnyArray]:
            return dict(zip(names.split(), values.T, strict=True))

        columns = {
            "cluster": segmentation.column(LABEL)[ids].astype(np.int64),
            NAME: segmentation.column(NAME)[ids],
            "points": sizes,
            **split("x y z", to_source(cluster_means(cloud.positions, ranks, len(sizes)))),
            **split("length width height", boxes.sizes),
            "yaw": boxes.yaws,
            **split("box_x box_y box_z", to_source(boxes.centers)),
            **split("red green blue", COLORS[segmentation.columns[SWATCH][ids]]),
            CLASS: segmentation.column(CLASS)[ids],
            **split("up_x up_y up_z", np.tile(up, (len(ids), 1))),
        }
        heights = cloud.attributes.get(HEIGHT, segmentation.fields.get(HEIGHT))
        is_number = heights is not None and heights.ndim == 1 and heights.dtype.kind in "iuf"
        if (heights := np.asarray(heights, float) if is_number else None) is not None:
            tops = cluster_tops(cloud.positions, heights, ranks, len(ids))
            columns |= split("top_x top_y", to_source(tops[:, :3])[:, :2])
            columns["top_height"] = tops[:, 3]
        # A part that is split off has no class, and a user may class a tree by its species.
        # A sweep, whose classes have reasons, sees too little of a crown.
        if "vegetation" in segmentation.column(CLASS) and REASON not in segmentation.columns:
            areas = hull_areas(levelled(cloud.positions, up), ranks, len(ids), work)
            columns["crown_area"] = np.where(columns[CLASS] == "building", np.nan, areas)
        added = [name for name in segmentation.columns if name not in (*columns, *BOOKKEEPING)]
        columns |= {name: segmentation.columns[name][ids] for name in added}
        return cls(columns, boxes, partial(_shapes, columns, cloud, heights, ranks, up))

    def __len__(self) -> int:
        return len(self["cluster"])

    def __getitem__(self, name: str) -> AnyArray:
        if name not in self._columns:
            raise KeyError(f"there is no column {name!r}; there are {', '.join(self._columns)}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        """The names of the columns, as with a pandas DataFrame."""
        return iter(self._columns)

    def columns(self) -> dict[str, AnyArray]:
        """By name, as `save` writes them; `pandas.DataFrame` takes this too."""
        return dict(self._columns)

    def save(self, path: str | PathLike[str], work: Work | None = None) -> None:
        """As CSV or JSON, or with shapes as GeoPackage (.gpkg) or GeoJSON, by the suffix."""
        check_table_path(path := Path(path))
        if path.suffix.lower() in SHAPE_SUFFIXES:
            write_shapes(path, [self.shapes(work := work or Work())], work)
        else:
            write_table(path, self._columns, work or Work())

    def __repr__(self) -> str:
        return f"<ClusterTable of {len(self):,} rows: {', '.join(self._columns)}>"


def _shapes(
    columns: Mapping[str, AnyArray],
    cloud: PointCloud,
    heights: Floats | None,
    ranks: Labels,
    up: Vector,
    work: Work,
) -> Shapes:
    from workbench.analysis.shapes import cluster_shapes  # It loads shapely.

    plane = MapPlane.of(cloud, up)
    return cluster_shapes(columns, plane.points(cloud), heights, ranks, plane, work)
