"""Surface normal estimation."""

from typing import Annotated, Self

from pydantic import Field

from workbench.core.parameters import parameter
from workbench.core.work import Work
from workbench.spatial.normals import (
    MAX_NORMAL_NEIGHBORS,
    Facing,
    estimate_normals,
    likely_facing,
    oriented_normals,
)
from workbench.spatial.ordering import in_input_order
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation, neighbor_halo

NORMAL = "normal"


class Normals(Preparation):
    """Estimates the normal of each point by principal component analysis (PCA) of its neighbours.

    The normal is perpendicular to the least-squares plane through the neighbours, and becomes the
    field `normal`. The cost is one k-nearest-neighbour search per point.

    >>> recipe = wb.Recipe(wb.KMeans(), [wb.Normals(neighbors=30)], features="normal")
    """

    slot = "normals"
    title = "Normal estimation"
    advice = "Estimates the surface normal of each point, which you can then use as a feature."
    derives = (NORMAL,)

    neighbors: Annotated[int, Field(ge=3, le=MAX_NORMAL_NEIGHBORS)] = parameter(
        30,
        "Number of neighbours for each plane fit. More reduce noise, but blur edges",
        title="Neighbours",
        slider=(3, 100),
    )
    facing: Facing | None = parameter(
        None, "Orient normals towards the sensor (origin) or upwards (up)", title="Orientation"
    )

    def halo_in(self, sample: Selection, work: Work) -> float:
        return neighbor_halo(sample.points, sample.points.values, self.neighbors, work)

    def resolved(self, selection: Selection, work: Work) -> Self:
        return self if self.facing else self.replace(facing=likely_facing(selection.points))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.facing is not None
        tree = selection.points.tree(work)
        surface = estimate_normals(tree, self.neighbors, False, work)
        normals = oriented_normals(selection.points, surface, self.facing, work)
        return StageResult(derived={NORMAL: in_input_order(tree.rows, normals, work)})
