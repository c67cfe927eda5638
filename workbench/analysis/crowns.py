"""Each cluster's top and crown area. They are measured on its points, so they follow corrections."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels, Mask, read_only
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, stable_order

_COMPASS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)], float)


def cluster_tops(positions: Floats, heights: Floats, labels: Labels, count: int) -> Floats:
    """Row i is x, y, z and the height of label i's highest point, or NaN if no height is known.

    Ties are broken by position, so the order of the points does not matter.
    """
    tops = np.full((count, 4), -np.inf)
    _find_tops(read_only(positions), read_only(heights), read_only(labels), tops)
    tops[~np.isfinite(tops[:, 3])] = np.nan
    return tops


def hull_areas(positions: Floats, labels: Labels, count: int, work: Work) -> Floats:
    """The area of each label's convex hull in x and y."""
    return _monotone_chain(*hull_candidates(positions, labels, count, work))


def hull_candidates(
    positions: Floats, labels: Labels, count: int, work: Work
) -> tuple[Floats, Indices]:
    """x and y of the points that may be on a hull, sorted by label, and where each label starts."""
    positions, labels = read_only(positions), read_only(labels)
    # Only the few points outside the octagon of a cluster's extremes need sorting.
    octagons, is_outer = _octagons(positions, labels, count), np.empty(len(labels), np.bool_)
    work.spread(_mark_outer, len(labels), POINTS_PER_PASS, positions, labels, octagons, is_outer)
    rows = np.flatnonzero(is_outer)
    rows = rows[stable_order([positions[rows, 1], positions[rows, 0], labels[rows] + 0.0], work)]
    first = labels[rows].searchsorted(np.arange(count + 1)).astype(np.int32)
    return positions[rows, :2], first


@kernel
def _find_tops(positions: Floats, heights: Floats, labels: Labels, tops: Floats) -> None:
    for row, label in enumerate(labels):
        if label >= 0 and heights[row] >= tops[label, 3]:
            top = heights[row], positions[row, 0], positions[row, 1], positions[row, 2]
            if top > (tops[label, 3], tops[label, 0], tops[label, 1], tops[label, 2]):
                tops[label, 3], tops[label, 0], tops[label, 1], tops[label, 2] = top


@kernel
def _octagons(positions: Floats, labels: Labels, count: int) -> Floats:
    """For each label and direction: x and y of the farthest point, and how far it is."""
    corners = np.full((count, len(_COMPASS), 3), -np.inf)
    for row, label in enumerate(labels):
        if label >= 0:
            x, y = positions[row, 0], positions[row, 1]
            for i in range(len(_COMPASS)):
                along = x * _COMPASS[i, 0] + y * _COMPASS[i, 1]
                if along > corners[label, i, 2]:
                    corners[label, i, 0], corners[label, i, 1], corners[label, i, 2] = x, y, along
    return corners


@kernel
def _mark_outer(
    positions: Floats, labels: Labels, octagons: Floats, is_outer: Mask, start: int, stop: int
) -> None:
    for row in span(start, stop):
        is_outer[row] = False
        if labels[row] >= 0:
            corners, x, y = octagons[labels[row]], positions[row, 0], positions[row, 1]
            # Most points lie in the rectangle within the four diagonal extremes.
            if max(corners[3, 0], corners[5, 0]) < x < min(corners[1, 0], corners[7, 0]) and (
                max(corners[5, 1], corners[7, 1]) < y < min(corners[1, 1], corners[3, 1])
            ):
                continue
            for i in range(len(_COMPASS)):
                is_corner = x == corners[i, 0] and y == corners[i, 1]
                is_outer[row] |= is_corner or _turn(corners, i - 1, i, x, y) < 0


@kernel
def _monotone_chain(plan: Floats, first: Indices) -> Floats:
    """Andrew's algorithm, on points that are sorted by label, x and y."""
    areas, chain = np.zeros(len(first) - 1), np.empty(len(plan), np.int64)
    for label in range(len(areas)):
        start, stop = first[label], first[label + 1]
        for side in (1.0, -1.0):
            size = 0
            for point in range(start, stop):
                x, y = plan[point, 0], plan[point, 1]
                while size > 1 and side * _turn(plan, chain[size - 2], chain[size - 1], x, y) <= 0:
                    size -= 1
                chain[size] = point
                size += 1
            for i in range(2, size):
                x, y = plan[chain[i], 0], plan[chain[i], 1]
                areas[label] += side * _turn(plan, start, chain[i - 1], x, y) / 2
    return areas


@inline
def _turn(plan: Floats, first: int, second: int, x: float, y: float) -> float:
    """Twice the area of the triangle of two points and (x, y). It is positive for a left turn."""
    along_x, along_y = plan[second, 0] - plan[first, 0], plan[second, 1] - plan[first, 1]
    return float(along_x * (y - plan[first, 1]) - along_y * (x - plan[first, 0]))
