"""Sets aside the largest plane, such as a table or a floor."""

from typing import Self

from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.prepare.plane_fit import dominant_plane, heights_above
from workbench.prepare.selection import HEIGHT, Selection, Verdict
from workbench.prepare.stage import Preparation
from workbench.spatial.spacing import usual_spacing

_SPACINGS_THICK = 4


class PlaneGround(Preparation):
    """The ground is the plane with the most points within `distance`, whichever way it faces.

    Planes through three random points compete, and the best is refitted by least squares. Heights
    are positive on the side that has more points over the plane's middle.
    """

    slot = "ground"
    method = "plane"
    title = "Plane"
    advice = "Sets aside the largest plane, such as a table or a floor, whichever way it faces."
    derives = (HEIGHT,)

    distance: Length | None = parameter(None, "Points this near the plane are ground")
    beneath: bool = parameter(
        False, "Count all that is beneath the plane as ground too", title="All beneath it too"
    )
    trials: Count = parameter(
        5000, "The most planes to try; fewer if one is clearly best", advanced=True
    )
    seed: Seed = parameter(0, "Fixes the random draws", advanced=True)

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.distance is not None:
            return self
        spacing = usual_spacing(selection.points, work)
        return self.replace(distance=rounded(_SPACINGS_THICK * spacing, 2))

    def judge(self, selection: Selection, work: Work) -> Verdict:
        assert self.distance is not None
        plane = dominant_plane(selection.points, self.distance, self.trials, self.seed, work)
        heights = heights_above(plane, selection.points.values, work)
        kept = (heights if self.beneath else abs(heights)) > self.distance
        return Verdict(kept, are_ground=True, derived={HEIGHT: heights})
