"""Voxel downsampling, also called the voxel grid filter, subsampling, decimation or thinning."""

from typing import Self

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import median_spacing
from workbench.spatial.voxels import Voxels, group_by_voxel
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

_SPACINGS_PER_VOXEL = 4


class VoxelThin(Preparation):
    """Voxel downsampling: each voxel keeps the point that is nearest to its centroid.

    This representative is a real point with all its fields, and the other points of the voxel get
    its label. The grid has a corner at the origin, so adjacent files share one grid. The cost is
    that of sorting the points.

    >>> recipe = wb.Recipe(stages=[wb.VoxelThin(size=0.1)])
    """

    slot = "thin"
    title = "Voxel downsampling"
    advice = "Clusters only one point per voxel, which is faster and makes the density more even."

    size: Length | None = parameter(
        None, "Edge length of the voxels (cubes). Each voxel keeps one point", title="Voxel size"
    )

    @property
    def halo(self) -> float:
        return np.inf if self.size is None else self.size * 3**0.5

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.size is not None:
            return self
        size = _SPACINGS_PER_VOXEL * median_spacing(selection.points, work)
        return self.replace(size=rounded(size, 2))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.size is not None
        points = selection.points.levelled(work)
        voxels = group_by_voxel(points, (self.size,) * 3, work)
        kept, representatives = np.zeros(len(points), np.bool_), np.empty(len(points), np.int32)

        def choose(start: int, stop: int) -> None:
            _choose_representatives(
                points.values, voxels, kept, representatives, *voxels.holding(start, stop)
            )

        work.spread(choose, len(points), POINTS_PER_PASS)
        return StageResult(kept, representatives=representatives)


@kernel
def _choose_representatives(
    values: Floats, voxels: Voxels, kept: Mask, representatives: Indices, first: int, last: int
) -> None:
    for voxel in span(first, last):
        members = span(voxels.first[voxel], voxels.first[voxel + 1])
        # Offsets from one of the points stay precise even with large map coordinates.
        anchor = chosen = voxels.rows[voxels.first[voxel]]
        if len(members) > 2:
            x = y = z = 0.0
            for member in members:
                x += values[voxels.rows[member], 0] - values[anchor, 0]
                y += values[voxels.rows[member], 1] - values[anchor, 1]
                z += values[voxels.rows[member], 2] - values[anchor, 2]
            x, y, z, least = x / len(members), y / len(members), z / len(members), np.inf
            for member in members:
                row = voxels.rows[member]
                square = (values[row, 0] - values[anchor, 0] - x) ** 2
                square += (values[row, 1] - values[anchor, 1] - y) ** 2
                square += (values[row, 2] - values[anchor, 2] - z) ** 2
                chosen, least = row if square < least else chosen, min(square, least)
        kept[chosen] = True
        for member in members:
            representatives[voxels.rows[member]] = chosen
