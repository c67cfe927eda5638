"""Takes the ground from the file's own classes."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import parameter
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS, morton_order
from workbench.spatial.points import Points
from workbench.spatial.tree import bounds_of
from workbench.stages.selection import HEIGHT, Selection, StageResult
from workbench.stages.stage import Preparation

_USUAL_NAMES = ("classification", "class", "scalar_classification")
_NEIGHBORS = 4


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

    def is_ground(self, cloud: PointCloud) -> Mask:
        assert self.field is not None
        return np.asarray(cloud.numbers(self.field) == self.value)

    def apply(self, selection: Selection, work: Work) -> StageResult:
        if not (ground := selection.of_points(self.is_ground(selection.cloud))).any():
            raise WorkbenchError(
                f"no point has {self.field} {self.value}; choose another ground method"
            )
        heights = _heights(selection.points.levelled(work).values, ground, work)
        return StageResult(~ground, are_ground=True, derived={HEIGHT: heights})


def _heights(values: Floats, ground: Mask, work: Work) -> Floats:
    on_map = values.compress(ground, axis=0)
    levels, on_map[:, 2] = on_map[:, 2].copy(), 0
    tree, heights = Points(on_map, work).tree(work), np.zeros(len(values))
    # Along a curve, each search finds in the cache what the one before it has read.
    order, _ = morton_order(values, *bounds_of(values, work), work)

    def measure(start: int, stop: int) -> None:
        rows = order[start:stop][~ground[order[start:stop]]]
        places = values.take(rows, axis=0)
        nearest, squares = nearest_neighbors(tree, places * (1, 1, 0), _NEIGHBORS, Work(threads=1))
        # As a share of the nearest one's weight, so that a distance of 0 takes it all.
        weights = np.divide(squares[:, :1], squares, np.ones_like(squares), where=squares > 0)
        heights[rows] = np.vecdot(weights, places[:, 2:] - levels[nearest]) / weights.sum(axis=1)

    work.spread(measure, len(values), POINTS_PER_PASS // 4)
    return heights
