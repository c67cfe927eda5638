"""Ground removal by the classification that the file already has, such as LAS class 2."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Mask
from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import parameter
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.spatial.interpolation import NEIGHBORS, normalized_heights
from workbench.spatial.points import Points
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation, neighbor_halo

_USUAL_NAMES = ("classification", "class", "scalar_classification")
_WIDEST_GAP = 100
"""In metres: how far beyond its edge a tile looks for ground, at most."""


class ClassGround(Preparation):
    """Takes the points of one class as the ground, and gives them a height of 0.

    Under any other point, the ground elevation is interpolated from the four horizontally nearest
    ground points by inverse distance weighting (IDW) with power 2. This height normalisation costs
    one nearest-neighbour search per point.

    >>> recipe = wb.Recipe(stages=[wb.ClassGround(field="classification", value=2)])
    """

    slot = "ground"
    method = "class"
    title = "Ground removal (by class)"
    advice = "Removes the points that the file already classifies as ground."
    derives = (HEIGHT,)

    field: str | None = parameter(None, "Field that holds the classification", advanced=True)
    value: Annotated[int, Field(ge=-(10**9), le=10**9)] = parameter(
        2, "Class code of the ground, which is 2 in LAS files", title="Ground class", slider=(0, 20)
    )

    @property
    def halo(self) -> float:
        return 0

    def halo_in(self, sample: Selection, work: Work) -> float:
        """The heights need the nearest ground points, which are far away under a large roof."""
        plan, ground = sample.points.levelled(work).values * (1, 1, 0), self._ground(sample)
        widest = _WIDEST_GAP * conversion("m", sample.cloud.setup.unit)
        if not ground.any():
            return widest
        return min(neighbor_halo(Points(plan[ground], work), plan, NEIGHBORS, work), widest)

    def halo_points(self, selection: Selection, work: Work) -> Mask:
        return self._ground(selection)

    @property
    def needs_setup(self) -> bool:
        return False

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.field is not None:
            return self
        names = {name.casefold(): name for name in selection.cloud.attributes}
        for usual in _USUAL_NAMES:
            if usual in names:
                return self.replace(field=names[usual])
        raise WorkbenchError(
            "the cloud has no classification field; name the field that holds its classes, "
            "or choose another ground method"
        )

    def check_counts(self, given: int, kept: int) -> None:
        if given == kept > 0:
            raise WorkbenchError(
                f"no point has {self.field} {self.value}; choose another ground method"
            )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        cloud, ground = selection.cloud, self._ground(selection)
        if not cloud.is_chunk:
            self.check_counts(len(ground), len(ground) - int(np.count_nonzero(ground)))
        elif not cloud.is_tile:  # The heights need the ground of the other chunks too.
            return StageResult(~ground, are_ground=True)
        elif not ground.any():
            return StageResult(~ground, True, derived={HEIGHT: np.full(len(ground), np.nan)})
        heights = normalized_heights(selection.points.levelled(work).values, ground, work)
        return StageResult(~ground, are_ground=True, derived={HEIGHT: heights})

    def _ground(self, selection: Selection) -> Mask:
        assert self.field is not None
        return selection.of_points(selection.cloud.numbers(self.field) == self.value)
