"""Tests whether two dense sets of points come within a distance (bichromatic closest pair)."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH
from workbench.core.work import Work
from workbench.spatial.geometry import (
    Axes,
    fit_box,
    halve,
    squared_diagonal,
    squared_distance,
    squared_distances,
)

# This margin exceeds any rounding error, so a pair at exactly the radius is never dropped.
_SAFELY_MORE = 1 + 1e-9
_ROUNDING_PER_AXIS = 4e-15
_FEW_POINTS = 4 * WIDTH
_SCATTERED = 4
_POINTS_PER_SLICE = 1 << 16
_MOST_PENDING = 256
_TOUCHING = -1
_WORTH_A_FIT = 1 << 10
_FIT_SAMPLE = 128


def sets_touch(
    coords: Floats, members: Indices, split: int, squared_radius: float, work: Work
) -> bool:
    """The sets are the columns `members[:split]` and `members[split:]`, which get reordered.

    Trying every pair is quadratic for sets that just miss each other. So drop the points that a
    lower bound rules out, halve one of the sets, and repeat.
    The gap between bounding boxes would not do as that bound, since those of tilted or curved
    surfaces come far too close. One bound here is tight for flat surfaces, and the other wherever
    one set is narrow, as is a clump inside a shell.
    """
    # This is seldom needed, so it is compiled once for any number of axes.
    axes = cast(Axes, np.arange(len(coords)))
    ours, theirs = members[:split], members[split:]
    if len(members) > _WORTH_A_FIT:
        ours, theirs = _keep_by_fitted_shapes(coords, ours, theirs, np.sqrt(squared_radius), work)
    pending = [(coords, ours, theirs)] if len(ours) and len(theirs) else []
    while pending:
        work.check()
        coords, ours, theirs = pending.pop()
        members = np.concatenate([ours, theirs])
        if coords.shape[1] > _SCATTERED * len(members):  # A copy has far fewer cache misses.
            coords, members = coords.take(members, axis=1), np.arange(len(members), dtype=np.int32)
        stack = np.empty((_MOST_PENDING, 4), np.int64)
        stack[0] = 0, len(ours), len(ours), len(members)
        count = _narrow(axes, coords, members, stack, squared_radius)
        if count == _TOUCHING:
            return True
        pending += [(coords, members[a:b], members[c:d]) for a, b, c, d in stack[:count].tolist()]
    return False


def _keep_by_fitted_shapes(
    coords: Floats, ours: Indices, theirs: Indices, radius: float, work: Work
) -> tuple[Indices, Indices]:
    """Rule out points by their distance from a plane, a line or a sphere's centre, fitted to a set.

    Two points differ in that distance by no more than they are apart. So any fit is safe, and a
    good one decides two sheets, a line in a pipe or a clump in a shell without a search.
    """
    sets = ours, theirs
    samples = [coords.T[each[:: 1 + len(each) // _FIT_SAMPLE]] for each in sets]
    for center, across in (shape for sample in samples for shape in _fitted_shapes(sample)):
        inner, outer = sorted((_ranges(each, center, across) for each in samples), key=np.min)
        if outer.min() - inner.max() <= radius:
            continue
        first, second = (_all_ranges(coords, each, center, across, work) for each in sets)
        # Rounding grows with the distance from the centre. The margin is a million times that.
        farthest = np.linalg.norm(np.vstack(samples) - center, axis=1).max()
        reach = radius + (_SAFELY_MORE - 1) * (radius + farthest)
        return (
            ours[(first >= second.min() - reach) & (first <= second.max() + reach)],
            theirs[(second >= first.min() - reach) & (second <= first.max() + reach)],
        )
    return sets


def _fitted_shapes(points: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The least-squares plane, line and sphere: a point, and orthonormal columns across each."""
    mean = points.mean(axis=0)
    offsets = points - mean
    directions = np.linalg.eigh(offsets.T @ offsets).eigenvectors
    yield mean, directions[:, :1]
    yield mean, directions[:, :-1]
    squares = np.vecdot(offsets, offsets)
    yield mean + np.linalg.lstsq(2 * offsets, squares - squares.mean())[0], directions


def _ranges(points: Floats, center: Floats, across: Floats) -> Floats:
    offsets = (points - center) @ across
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))


def _all_ranges(
    coords: Floats, members: Indices, center: Floats, across: Floats, work: Work
) -> Floats:
    def measure(start: int, stop: int) -> Floats:
        return _ranges(coords.take(members[start:stop], axis=1).T, center, across)

    return np.concatenate(work.spread(measure, len(members), _POINTS_PER_SLICE))


@kernel
def _narrow(
    axes: Axes, coords: Floats, members: Indices, stack: Keys, squared_radius: float
) -> int:
    """Work through the stack for a while, and count the rows that remain.

    Each row has two ranges of `members`. All ranges are nested or disjoint, so reordering one
    leaves the others' contents alone.
    """
    low, high = np.empty((2, len(axes))), np.empty((2, len(axes)))
    centers, few = np.empty((len(axes), 2)), np.empty((len(axes), _FEW_POINTS))
    pending, effort = 1, 0
    while 0 < pending < len(stack) and effort < _POINTS_PER_SLICE:
        pending -= 1
        row = stack[pending]
        side = 2 * (row[1] - row[0] < row[3] - row[2])
        our_start, their_start = row[side], row[2 - side]
        ours, theirs = members[our_start : row[side + 1]], members[their_start : row[3 - side]]
        count = len(ours) + len(theirs)
        effort += count
        if len(theirs) <= _FEW_POINTS:
            if _any_pair_touches(axes, coords, ours, theirs, few, squared_radius):
                return _TOUCHING
            continue
        fit_box(coords, ours, low, high, 0)
        fit_box(coords, theirs, low, high, 1)
        for axis in range(len(axes)):
            for box in range(2):
                centers[axis, box] = (low[box, axis] + high[box, axis]) / 2
        kept = _keep_near_center(axes, coords, ours, theirs, low, high, centers, 0, squared_radius)
        ours = ours[:kept]
        if kept == 0:
            continue
        kept = _keep_near_center(axes, coords, theirs, ours, low, high, centers, 1, squared_radius)
        theirs = theirs[:kept]
        if kept == 0:
            continue

        other = _nearest(axes, coords, theirs, ours[0])
        point = _nearest(axes, coords, ours, other)
        other = _nearest(axes, coords, theirs, point)
        gap = squared_distance(axes, coords, point, coords, other)
        if gap <= squared_radius:
            return _TOUCHING
        reach = np.sqrt(gap) * np.sqrt(squared_radius) * _SAFELY_MORE
        ours = ours[: _keep_by_projection(axes, coords, ours, theirs, point, other, reach)]
        theirs = theirs[: _keep_by_projection(axes, coords, theirs, ours, other, point, reach)]
        if len(theirs) == 0:
            continue
        row[0], row[1] = our_start, our_start + len(ours)
        row[2], row[3] = their_start, their_start + len(theirs)
        pending += 1
        if 2 * (len(ours) + len(theirs)) < count:  # With smaller boxes the bounds are tighter.
            continue
        fit_box(coords, ours, low, high, 0)
        fit_box(coords, theirs, low, high, 1)
        our_size = squared_diagonal(axes, low, high, 0)
        their_size = squared_diagonal(axes, low, high, 1)
        if our_size == 0 or their_size == 0:  # One point can represent a set of duplicates.
            side = 2 * (our_size != 0)
            row[side + 1] = row[side] + 1
            continue
        box = int(our_size * len(ours) ** 2 < their_size * len(theirs) ** 2)
        cut = row[2 * box] + halve(coords, theirs if box else ours, low, high, box)
        for end in range(4):
            stack[pending, end] = row[end]
        row[2 * box + 1] = stack[pending, 2 * box] = cut
        pending += 1
    return pending


@inline
def _any_pair_touches(
    axes: Axes, coords: Floats, ours: Indices, theirs: Indices, few: Floats, squared_radius: float
) -> bool:
    """`few` has room for the coordinates of `theirs`."""
    for axis in range(len(axes)):
        for i in range(len(theirs)):
            few[axis, i] = coords[axis, theirs[i]]
    for member in ours:
        for start in range(0, len(theirs), WIDTH):
            if squared_distances(axes, few, start, len(theirs), coords, member) <= squared_radius:
                return True
    return False


@inline
def _keep_near_center(
    axes: Axes,
    coords: Floats,
    ours: Indices,
    theirs: Indices,
    low: Floats,
    high: Floats,
    centers: Floats,
    box: int,
    squared_radius: float,
) -> int:
    """Move to the front, and count, our points that may touch theirs, judged from box centres.

    With p in our box about a, and q in theirs about b,
    |p - q|² = |p - b|² + |q - a|² - |a - b|² - 2 (p - a)·(q - b).
    Only the last term needs a bound, and it is at most the product of the boxes' sizes.
    """
    their_box, their_least = 1 - box, np.inf
    for member in theirs:
        their_least = min(their_least, squared_distance(axes, coords, member, centers, box))
    limit = squared_radius + squared_distance(axes, centers, 0, centers, 1)
    margin = 1 + _ROUNDING_PER_AXIS * len(axes)
    kept = 0
    for i in range(len(ours)):
        member, product = ours[i], 0.0
        for axis in range(len(axes)):
            center = centers[axis, their_box]
            half = max(high[their_box, axis] - center, center - low[their_box, axis])
            product += abs(coords[axis, member] - centers[axis, box]) * half
        squares = squared_distance(axes, coords, member, centers, their_box) + their_least
        ours[i], ours[kept] = ours[kept], member
        kept += squares <= (limit + 2 * product) * margin
    return kept


@inline
def _nearest(axes: Axes, coords: Floats, members: Indices, point: int) -> int:
    nearest, least = members[0], np.inf
    for member in members:
        distance = squared_distance(axes, coords, point, coords, member)
        if distance < least:
            nearest, least = member, distance
    return int(nearest)


@inline
def _keep_by_projection(
    axes: Axes, coords: Floats, ours: Indices, theirs: Indices, tail: int, tip: int, reach: float
) -> int:
    """Move to the front, and count, our points that are near theirs when projected onto a line."""
    their_front = np.inf
    for member in theirs:
        their_front = min(their_front, _projection(axes, coords, member, tail, tip))
    kept = 0
    for i in range(len(ours)):
        member = ours[i]
        ours[i], ours[kept] = ours[kept], member
        kept += their_front - _projection(axes, coords, member, tail, tip) <= reach
    return kept


@inline
def _projection(axes: Axes, coords: Floats, point: int, tail: int, tip: int) -> float:
    """Project a point onto the vector from `tail` to `tip`, without normalising the vector."""
    total = 0.0
    for axis in range(len(axes)):
        start = coords[axis, tail]
        total += (coords[axis, point] - start) * (coords[axis, tip] - start)
    return total
