"""The clusters as they stand: a run's result, or one that was stored or corrected."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakMethod

import numpy as np

from workbench.analysis.palette import COLORS
from workbench.analysis.ranking import Ranking
from workbench.analysis.table import ClusterTable, cluster_table
from workbench.core.arrays import AnyArray, Bytes, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, PaintedLabels
from workbench.core.setup.model import Vector
from workbench.core.work import Work
from workbench.document.drawing import Drawing
from workbench.pipeline.result import Result

GROUP_NAMES = {NOISE: "Noise", GROUND: "Ground", LEFT_OUT: "Left out"}


@dataclass(frozen=True, eq=False)
class Base:
    """The clusters that corrections start from. It holds no more than undoing them needs."""

    cloud: PointCloud
    """With any fields that stages derived."""
    ids: Labels
    swatches: Indices
    up: Vector
    fields: Mapping[str, AnyArray]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Ids stay with their clusters through corrections, whereas labels follow their sizes."""

    base: Base
    ids: Labels
    swatches: Indices
    ranking: Ranking
    labels: Labels
    group_sizes: Mapping[int, int]
    """Of noise, ground and left out."""
    summary: list[str]
    drawing: Drawing
    names: Mapping[int, str] = field(default_factory=dict)
    """By id."""
    result: Result | None = None
    """If this is just what a run found."""
    highlight: WeakMethod[Callable[[Work], AnyArray | None]] | None = None
    """Of the run's last step, which is not kept alive for this, as it holds the run's indexes."""

    def label_of(self, cluster: int) -> int:
        return cluster if cluster < 0 else int(np.flatnonzero(self.ranking.ids == cluster)[0])

    def title_of(self, cluster: int) -> str:
        return (
            GROUP_NAMES.get(cluster)
            or self.names.get(cluster)
            or f"Cluster {self.label_of(cluster)}"
        )

    def painted(self, colors: Bytes) -> PaintedLabels:
        return PaintedLabels(self.labels, colors[:, :3], self.base.fields)

    def table(self, work: Work) -> ClusterTable:
        ids, sizes = self.ranking
        colors = COLORS[self.swatches[ids]]
        table = cluster_table(self.base.cloud, self.labels, sizes, colors, self.base.up, work)
        named = np.flatnonzero(np.isin(ids, list(self.names))).tolist()
        return replace(table, names={label: self.names[ids[label]] for label in named})
