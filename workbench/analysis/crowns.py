"""Each cluster's top and crown area. They are measured on its points, and follow corrections."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels, Mask, read_only
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, load, maximum, select, store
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
    corners = _octagons(positions, labels, count, _COMPASS.T.ravel()).reshape(2, count, WIDTH)
    corners[np.isinf(corners)] = 0
    octagons = np.concatenate([corners, np.roll(corners, -1, axis=2) - corners]).reshape(4, -1)
    is_outer = np.empty(len(labels), np.bool_)
    work.spread(_mark_outer, len(labels), POINTS_PER_PASS, positions, labels, octagons, is_outer)
    rows = np.flatnonzero(is_outer)
    rows = rows[
        stable_order([positions[rows, 1], positions[rows, 0], labels[rows].astype(float)], work)
    ]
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
def _octagons(positions: Floats, labels: Labels, count: int, compass: Floats) -> Floats:
    """x and y of the farthest point, for each label's eight directions in turn."""
    corners = np.full((3, count * WIDTH), -np.inf)
    xs, ys, reaches, size = corners[0], corners[1], corners[2], corners.shape[1]
    east, north = load(compass, 0, WIDTH, 0.0), load(compass, WIDTH, 2 * WIDTH, 0.0)
    for row, label in enumerate(labels):
        if label >= 0:
            x, y, at = positions[row, 0], positions[row, 1], label * WIDTH
            along, reach = east * x + north * y, load(reaches, at, size, 0.0)
            is_farther = reach < along
            if is_farther:
                store(reaches, at, size, maximum(along, reach))
                store(xs, at, size, select(is_farther, x, load(xs, at, size, 0.0)))
                store(ys, at, size, select(is_farther, y, load(ys, at, size, 0.0)))
    return corners[:2]


@kernel
def _mark_outer(
    positions: Floats, labels: Labels, octagons: Floats, is_outer: Mask, start: int, stop: int
) -> None:
    """`octagons` has four rows: x and y of the corners, and of the sides that begin there."""
    xs, ys, sides_x, sides_y = octagons[0], octagons[1], octagons[2], octagons[3]
    for row in span(start, stop):
        is_outer[row] = False
        if labels[row] >= 0:
            at, size = labels[row] * WIDTH, len(xs)
            x = load(xs, at, size, 0.0) - positions[row, 0]
            y = load(ys, at, size, 0.0) - positions[row, 1]
            turns = load(sides_y, at, size, 0.0) * x - load(sides_x, at, size, 0.0) * y
            is_outer[row] = (turns < 0.0) | ((x == 0.0) & (y == 0.0)) != 0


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
