"""The cluster table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from workbench.analysis.boxes import Boxes, fit_boxes
from workbench.analysis.ranking import cluster_means
from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.frame import Frame
from workbench.core.setup.model import Vector
from workbench.core.work import Work
from workbench.formats.reports.tables import write_table


@dataclass(frozen=True, eq=False, repr=False)
class ClusterTable:
    """Row i belongs to label i."""

    colors: Bytes
    points: Indices
    centers: Floats
    """The mean of each cluster's points, in the source's coordinates."""
    boxes: Boxes
    frame: Frame
    names: Mapping[int, str] = field(default_factory=dict)
    """By label, for the clusters that have been given one."""

    def __len__(self) -> int:
        return len(self.points)

    def columns(self) -> dict[str, AnyArray]:
        """By name, as `save` writes them; `pandas.DataFrame` takes this too."""
        boxes, names = self.boxes, np.full(len(self), "", object)
        names[list(self.names)] = list(self.names.values())
        return {
            "cluster": np.arange(len(self)),
            "name": names,
            "points": self.points,
            **dict(zip(("x", "y", "z"), self.centers.T, strict=True)),
            **dict(zip(("length", "width", "height"), boxes.sizes.T, strict=True)),
            "yaw": np.degrees(boxes.yaws),
            **dict(
                zip(("box_x", "box_y", "box_z"), self.frame.to_source(boxes.centers).T, strict=True)
            ),
            **dict(zip(("red", "green", "blue"), self.colors.T, strict=True)),
        }

    def save(self, path: str | PathLike[str], work: Work | None = None) -> None:
        """As CSV or JSON, by the suffix."""
        write_table(Path(path), self.columns(), work or Work())

    def __repr__(self) -> str:
        return f"<ClusterTable of {len(self):,} rows>"


def cluster_table(
    cloud: PointCloud, labels: Labels, sizes: Indices, colors: Bytes, up: Vector, work: Work
) -> ClusterTable:
    """`sizes` and `colors` have a row per label."""
    centers = cloud.frame.to_source(cluster_means(cloud.positions, labels, len(sizes)))
    boxes = fit_boxes(cloud.positions, labels, sizes, up, work)
    return ClusterTable(colors, sizes, centers, boxes, cloud.frame)
