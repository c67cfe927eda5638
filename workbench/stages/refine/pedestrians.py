"""Splits clusters of pedestrians who stand or walk close together (under-segmentation)."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.cloud import HEIGHT
from workbench.core.jit import inline, kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.stages.refine.objects.grouping import grouped, sizes_of
from workbench.stages.refine.objects.sweep import SensorFrame
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_MAX_GROUP_SIZE = 8
_MIN_POINTS = 10
_STRIDE = 31
_CLUSTERS_PER_CHUNK = 4096
_CHEST, _CHIN = 0.62, 0.9
"""As fractions of a pedestrian's height."""
_HEAD, _TORSO, _BESIDE_HEAD, _SLIMMEST = 0.28, 0.36, 0.42, 0.08
"""Radii in plan as fractions of `width`: three about a head's top, and a torso's least RMS."""
_MOST_STRAY = 0.1
"""The share of the points above the chests that may belong to no pedestrian."""


class PartPeople(Refinement):
    """Splits a cluster among its heads, which are narrow peaks between the two heights.

    Each head must be over a body, and the bodies must account for nearly all that is above chest
    height. A point goes to the nearest body. What is out of reach of them all, such as a pram,
    becomes a cluster of its own. The recipe needs a ground stage, which gives the heights above
    ground. Time is linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.PartPeople()])
    """

    slot = "people"
    title = "Split pedestrians"
    advice = "For street scenes. Splits groups of pedestrians by finding their heads."
    needs_ground = True

    width: Length = parameter(0.9, "Maximum width of one pedestrian", title="Pedestrian width")
    min_height: Length = parameter(
        1.35, "Minimum height of a pedestrian", title="Minimum height", advanced=True
    )
    max_height: Length = parameter(
        2.1, "Maximum height of a pedestrian", title="Maximum height", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        frame, count, ids = SensorFrame.of(selection), clusters.id_count, clusters.ids
        sizes, sample = sizes_of(ids, count), slice(None, None, _STRIDE)
        # A sample is enough to rule out most of what is too tall, and that is most of the points.
        tall = ids[sample].compress(selection.derived[HEIGHT][sample] > self.max_height)
        could_be = sizes >= 2 * _MIN_POINTS
        could_be[tall[tall >= 0]] = False
        points, first, rows = grouped(selection, frame, ids, sizes, could_be)
        limits = (each * frame.metres for each in (self.width, self.min_height, self.max_height))
        parts, heads = np.empty(len(rows), np.int32), np.zeros(count, np.int32)
        work.spread(_split, count, _CLUSTERS_PER_CHUNK, points, first, *limits, parts, heads)
        if not heads.any():
            return Refined(clusters, "Found no cluster that looks like a group of pedestrians.")
        split = clusters.ids.copy()
        for group in np.flatnonzero(heads):
            own = slice(first[group], first[group + 1])
            split[rows[own]] = np.where(parts[own] > 0, count - 1 + parts[own], group)
            count += int(parts[own].max())
        groups = counted(int(np.count_nonzero(heads)), "cluster")
        return Refined(
            clusters.with_ids(split), f"Split {groups} into {heads.sum():,} pedestrians."
        )


@kernel
def _split(
    points: Floats,
    first: Indices,
    width: float,
    shortest: float,
    tallest: float,
    parts: Labels,
    heads: Indices,
    start: int,
    stop: int,
) -> None:
    """For each group, write the number of its pedestrians, and each point's part from 0."""
    bodies = np.empty((_MAX_GROUP_SIZE, 3))
    for cluster in range(start, stop):
        own = slice(first[cluster], first[cluster + 1])
        count = _find_bodies(points[own], width, shortest, tallest, bodies)
        if count > 1 and _assign(points[own], bodies[:count], width / 2, parts[own]):
            heads[cluster] = count


@inline
def _find_bodies(
    points: Floats, width: float, shortest: float, tallest: float, bodies: Floats
) -> int:
    """Write the x, y and height of each pedestrian, tallest first, and return how many."""
    for count in range(_MAX_GROUP_SIZE if len(points) >= 2 * _MIN_POINTS else 0):
        head, height = -1, shortest
        for i in range(len(points)):
            if points[i, 3] > tallest:
                return 0
            if points[i, 3] >= height and _nearest(points, i, bodies[:count])[1] > (width / 2) ** 2:
                head, height = i, points[i, 3]
        if head < 0:
            return count
        if not _is_pedestrian(points, head, width, bodies[: count + 1]):
            return count
    return 0


@inline
def _is_pedestrian(points: Floats, head: int, width: float, bodies: Floats) -> bool:
    """Whether this point tops a narrow head over a wider body. It fills `bodies[-1]`."""
    height, x, y, squares, in_head, beside, in_body = points[head, 3], 0.0, 0.0, 0.0, 0, 0, 0
    for i in range(len(points)):
        dx, dy = points[i, 0] - points[head, 0], points[i, 1] - points[head, 1]
        square = (dx * dx + dy * dy) / width**2
        if points[i, 3] > _CHIN * height:
            in_head += square < _HEAD**2
            if _HEAD**2 <= square < _BESIDE_HEAD**2:
                beside += _nearest(points, i, bodies[:-1])[1] > (_TORSO * width) ** 2
        elif points[i, 3] > _CHEST * height and square < _TORSO**2:
            x, y, squares, in_body = x + dx, y + dy, squares + square, in_body + 1
    x, y = x / max(in_body, 1), y / max(in_body, 1)
    bodies[-1, 0], bodies[-1, 1], bodies[-1, 2] = points[head, 0] + x, points[head, 1] + y, height
    is_wide = squares / max(in_body, 1) - (x * x + y * y) / width**2 > _SLIMMEST**2
    return is_wide and in_body > in_head > 2 and 4 * beside <= in_head


@inline
def _nearest(points: Floats, point: int, bodies: Floats) -> tuple[int, float]:
    """The nearest body in plan, and its squared distance."""
    nearest, least = 0, np.inf
    for body in range(len(bodies)):
        dx, dy = points[point, 0] - bodies[body, 0], points[point, 1] - bodies[body, 1]
        if dx * dx + dy * dy < least:
            nearest, least = body, dx * dx + dy * dy
    return nearest, least


@inline
def _assign(points: Floats, bodies: Floats, radius: float, parts: Labels) -> bool:
    """Write each point's part, and tell whether the bodies explain the cluster."""
    chest, upper, stray, others = (_CHEST + 0.1) * bodies[0, 2], 0, 0, 0
    for i in range(len(points)):
        parts[i], square = _nearest(points, i, bodies)
        upper += points[i, 3] > chest
        stray += points[i, 3] > chest and square > radius**2
        others += square > (1.2 * radius) ** 2
    for i in range(len(points) if others >= _MIN_POINTS else 0):
        if _nearest(points, i, bodies)[1] > (1.2 * radius) ** 2:
            parts[i] = len(bodies)
    for body in range(len(bodies)):
        size = 0
        for i in range(len(points)):
            size += parts[i] == body
        if size < _MIN_POINTS:
            return False
    return stray <= _MOST_STRAY * upper
