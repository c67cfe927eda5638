"""Takes the ground from the file's own classes."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import parameter
from workbench.core.work import Work
from workbench.prepare.selection import HEIGHT, Selection, Verdict
from workbench.prepare.stage import Preparation
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points

_USUAL_NAMES = ("classification", "class", "scalar_classification")
_NEIGHBORS = 4
_POINTS_PER_PASS = 1 << 16


class ClassGround(Preparation):
    """The points of one class are the ground, and have a height of 0.

    Under any other point, the ground's level is the mean of the four nearest ground points on the
    map, weighted by their inverse squared distance.
    """

    slot = "ground"
    method = "class"
    title = "Ground from the file"
    advice = "Sets aside the points that the file already classes as ground."
    derives = (HEIGHT,)

    field: str | None = parameter(None, "Field that holds the classes", advanced=True)
    value: Annotated[int, Field(ge=-(10**9), le=10**9)] = parameter(
        2, "Class of the ground, which is 2 in LAS files", title="Class", slider=(0, 20)
    )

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

    def judge(self, selection: Selection, work: Work) -> Verdict:
        assert self.field is not None
        classes = selection.cloud.field(self.field)
        if classes.ndim > 1 or classes.dtype.kind not in "biuf":
            raise WorkbenchError(f"the field {self.field} does not hold one number per point")
        if not (ground := selection.of_points(classes) == self.value).any():
            raise WorkbenchError(
                f"no point has {self.field} {self.value}; choose another ground method"
            )
        heights = _heights(selection.points.values, ground, work)
        return Verdict(~ground, are_ground=True, derived={HEIGHT: heights})


def _heights(values: Floats, ground: Mask, work: Work) -> Floats:
    on_map = values.compress(ground, axis=0)
    levels, on_map[:, 2] = on_map[:, 2].copy(), 0
    tree, heights = Points(on_map, work).tree(work), np.zeros(len(values))
    for start in range(0, len(values), _POINTS_PER_PASS):
        rows = start + np.flatnonzero(~ground[start : start + _POINTS_PER_PASS])
        nearest, squares = nearest_neighbors(tree, values[rows] * (1, 1, 0), _NEIGHBORS, work)
        # As a share of the nearest one's weight, so that a distance of 0 takes it all.
        weights = np.divide(squares[:, :1], squares, np.ones_like(squares), where=squares > 0)
        rises = values[rows, 2:] - levels[nearest]
        heights[rows] = np.vecdot(weights, rises) / weights.sum(axis=1)
    return heights
