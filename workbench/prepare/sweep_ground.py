"""The ground under a vehicle's sweep."""

from typing import Annotated

from pydantic import Field

from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.prepare.selection import HEIGHT, Selection, Verdict
from workbench.prepare.stage import Preparation
from workbench.prepare.sweeps.floors import find_floors, raster_over
from workbench.prepare.sweeps.heights import measure
from workbench.prepare.sweeps.surface import ground_surface

_LAYER, _ROOM = 1.5, 10.0
"""In thicknesses: how deep bare ground may lie in one cell, and the clear space above it."""


class SweepGround(Preparation):
    """Spans a surface through the wide, smooth, low patches of a raster.

    It needs neither the sensor's position nor its beams. Points under the surface, which are
    mostly reflections, count as ground. Time and memory are linear in the points.
    """

    slot = "ground"
    method = "sweep"
    title = "Sweep ground"
    advice = "For LiDAR on a vehicle or a robot: follows slopes and kerbs, and spares wheels."
    derives = (HEIGHT,)

    thickness: Length = parameter(0.15, "Points up to this height above the surface are ground")
    max_slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.35, "Steepest ground, as rise over run", title="Steepest slope", slider=(0.05, 1.5)
    )
    foot: Length = parameter(
        0.05,
        "Right under an object, only points up to this height are ground",
        title="Under objects",
        advanced=True,
    )
    cell: Length = parameter(
        0.5, "Width of the cells in which the surface is found", title="Cell size", advanced=True
    )

    def judge(self, selection: Selection, work: Work) -> Verdict:
        points, thickness = selection.points.levelled(work), self.thickness
        raster = raster_over(points, self.cell)
        floors = find_floors(points, raster, _LAYER * thickness, _ROOM * thickness, work)
        surface = ground_surface(raster, floors, self.max_slope, thickness, work)
        heights, is_above = measure(points, raster, surface, thickness, self.foot, work)
        return Verdict(is_above, are_ground=True, derived={HEIGHT: heights})
