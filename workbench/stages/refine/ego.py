"""Leaves out the ego vehicle: the returns from whatever carries the sensor."""

import numpy as np

from workbench.core.cloud import HEIGHT
from workbench.core.labels import LEFT_OUT
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.stages.refine.objects.sweep import Sweep
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

# These three are fractions of the radius.
_MOUNT, _CLEARANCE, _MIRROR = 1 / 8, 1 / 6, 0.4
_LARGEST_FACE = 0.16
"""The upright area of a part at the sensor, over the radius squared. It is 0 at the radius."""


class RemoveEgo(Refinement):
    """Leaves out the clusters and noise points that are parts of the sensor's own vehicle.

    A part lies wholly within `radius` of the sensor in plan. Either it reaches to the sensor's
    mount, or it is a shallow piece below the sensor and clear of the ground, such as the bonnet or
    a mirror. So a pedestrian or a car right beside the vehicle stays, which a crop would cut. The
    recipe needs a ground stage. Time is linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.RemoveEgo(radius=3)])
    """

    slot = "ego"
    title = "Remove ego vehicle"
    advice = "For LiDAR on a vehicle or robot. Leaves out the returns from its own roof and bonnet."
    needs_ground = True
    keeps_centers = True

    radius: Length = parameter(
        2.5, "How far the vehicle extends from the sensor, in plan", title="Vehicle radius"
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        sweep = Sweep.of(selection, work)
        places = np.flatnonzero(sweep.image.ranges < self.radius)
        points, ranges = sweep.image.rows[places], sweep.image.ranges[places]
        rows, zs = sweep.rows[points], sweep.image.slopes[places] * ranges
        ids, count = clusters.ids[rows], clusters.id_count
        parts = np.where(ids < 0, count + rows, ids)  # Each noise point is a part of its own.
        order = parts.argsort()
        own, starts, inside = np.unique(parts[order], return_index=True, return_counts=True)
        x, y = selection.cloud.levelled[rows, :2].T
        values = np.array([x, y, zs, ranges, selection.derived[HEIGHT][rows]])[:, order]
        lows, highs = (each.reduceat(values, starts, axis=1) for each in (np.minimum, np.maximum))
        (along_x, along_y, depths), (nearest, bottoms) = (highs - lows)[:3], lows[3:]
        faces = depths * np.hypot(along_x, along_y).clip(_MIRROR * self.radius)
        is_ego = faces < _LARGEST_FACE * self.radius * (self.radius - nearest)
        is_ego &= (highs[2] < 0) & (bottoms > _CLEARANCE * self.radius)
        is_ego |= nearest < _MOUNT * self.radius
        # A cluster that goes on beyond the radius has more points than those within it.
        each_point = clusters.ids
        if selection.representatives is not None:
            each_point = selection.of_points(each_point)
        sizes = np.append(sizes_and_first_rows(each_point)[0], 1)
        is_ego &= inside == sizes[own.clip(max=len(sizes) - 1)]
        if not is_ego.any():
            return Refined(clusters, "Found no returns from the sensor's own vehicle.")
        left_out = np.zeros(len(clusters.ids), np.bool_)
        left_out[rows[order[is_ego.repeat(inside)]]] = True
        if selection.representatives is not None:
            left_out = left_out.take(selection.representatives)
        ids = clusters.ids.copy()
        ids[left_out] = LEFT_OUT
        total = counted(int(np.count_nonzero(left_out)), "point")
        return Refined(clusters.with_ids(ids), f"Left out {total} of the sensor's own vehicle.")
