"""What a run has found."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import rgba
from workbench.analysis.ranking import Ranking, cluster_means
from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import Bytes, Floats, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.labels import LEFT_OUT, NOISE, PaintedLabels
from workbench.core.wording import counted
from workbench.core.work import Work


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    cloud: PointCloud
    algorithm: Algorithm
    """With the values that were used in place of automatic ones."""
    labels: Labels
    """One per row of the cloud: clusters from 0, largest first; -1 noise; -3 left out."""
    sizes: Indices
    """The number of points with each label from 0 up."""
    caption: str
    metrics: Mapping[str, float]
    _own_centers: Floats | None

    @property
    def cluster_count(self) -> int:
        return len(self.sizes)

    @cached_property
    def noise_count(self) -> int:
        return int(np.count_nonzero(self.labels == NOISE))

    @cached_property
    def left_out_count(self) -> int:
        return int(np.count_nonzero(self.labels == LEFT_OUT))

    @cached_property
    def centers(self) -> Floats:
        """Row i belongs to label i: the algorithm's own centre if it has one, else the mean."""
        if self._own_centers is not None:
            return self._own_centers
        return cluster_means(self.cloud.xyz, self.labels, self.cluster_count)

    @cached_property
    def colors(self) -> Bytes:
        """(N, 3): the colours in which the window first shows this result."""
        ranking = Ranking(np.arange(self.cluster_count, dtype=np.int32), self.sizes)
        colored = Coloring(self.cloud.xyz).of_result(self.labels, ranking, Work())
        return rgba(colored.swatches, self.labels)[:, :3]

    def painted(self, colors: Bytes | None = None) -> PaintedLabels:
        """What an export adds to the cloud, in the given colours or else in `self.colors`."""
        return PaintedLabels(self.labels, self.colors if colors is None else colors)

    def summary(self) -> list[str]:
        """The counts, each in words."""
        parts = [counted(len(self.labels), "point"), counted(self.cluster_count, "cluster")]
        share = f" ({self.noise_count / len(self.labels):.1%})" if self.noise_count else ""
        parts.append(f"{self.noise_count:,} noise{share}")
        if self.left_out_count:
            parts.append(f"{self.left_out_count:,} left out")
        return parts

    def __repr__(self) -> str:
        return f"<Result of {self.algorithm.title}: {', '.join(self.summary())}>"
