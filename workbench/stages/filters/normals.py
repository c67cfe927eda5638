"""Derives the direction in which the surface faces at each point."""

from typing import Annotated, Self

from pydantic import Field

from workbench.core.parameters import parameter
from workbench.core.work import Work
from workbench.spatial.normals import (
    MOST_FITTED,
    Facing,
    fit_surface,
    likely_facing,
    oriented_normals,
)
from workbench.spatial.ordering import in_input_order
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

NORMAL = "normal"


class Normals(Preparation):
    """A point's normal is square to the least-squares plane through its nearest points."""

    slot = "normals"
    title = "Normals"
    advice = "Finds which way the surface faces at each point, as a feature to cluster on."
    derives = (NORMAL,)

    neighbors: Annotated[int, Field(ge=3, le=MOST_FITTED)] = parameter(
        30,
        "Nearest points to fit each plane to; more smooth out both noise and edges",
        title="Neighbours",
        slider=(3, 100),
    )
    facing: Facing | None = parameter(
        None, "Normals point towards the sensor (origin), or up, as for an airborne scan"
    )

    def resolved(self, selection: Selection, work: Work) -> Self:
        return self if self.facing else self.replace(facing=likely_facing(selection.points))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.facing is not None
        tree = selection.points.tree(work)
        surface = fit_surface(tree, self.neighbors, False, work)
        normals = oriented_normals(selection.points, surface, self.facing, work)
        return StageResult(derived={NORMAL: in_input_order(tree.rows, normals, work)})
