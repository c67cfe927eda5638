"""Finds the medoid of one cluster: the member with the smallest sum of distances to the others.

As in trimed (Newling and Fleuret, 2017), evaluating one member gives lower bounds for all others.
The sum is convex, so its tangent plane is such a bound, and it rules out about half of the
remaining members each time. In three dimensions a few dozen evaluations are enough for any cluster.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.sums import accumulate
from workbench.clustering.kmedoids.minkowski import (
    TINY,
    distances,
    distances_per_chunk,
    magnitudes,
    offsets,
    power,
)
from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.pointwise import POINTS_AT_ONCE
from workbench.core.simd import WIDTH, broadcast, lane_sum, load, maximum, select
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distance

# In many dimensions the bounds rule out little, and a full search would take quadratic time.
_MIN_MEASUREMENTS = 100
_VALUES_PER_CLUSTER = 1 << 24
# Rounding errors must not move the medoid back and forth between equally good members.
_SAFELY_LESS = 1 - 1e-12
_EVERY_LANE = (1 << WIDTH) - 1


class Medoid(NamedTuple):
    member: int
    """A column of `coords`, or `UNCHANGED`."""
    is_proven: bool
    """Whether every other member was ruled out."""


UNCHANGED = -1


class _Search(NamedTuple):
    members: Indices
    """The members that are not yet ruled out come first."""
    bounds: Floats
    """Lower bounds on their sums of distances."""
    probe: Floats
    """(D, 1): the position that is being evaluated."""


def best_member(
    coords: Floats, start: int, stop: int, current: Floats, p: float, work: Work
) -> Medoid:
    """Search the columns from `start` up to `stop`, one of which lies at `current`."""
    axes, count = tuple(range(len(coords))), stop - start
    probe = current[:, None].copy()
    search = _Search(np.arange(start, stop, dtype=np.int32), np.zeros(count), probe)
    member, best, least = UNCHANGED, UNCHANGED, np.inf
    chunk = distances_per_chunk(len(axes), p)
    for _ in range(max(_MIN_MEASUREMENTS, _VALUES_PER_CLUSTER // max(count * len(axes), 1))):
        plane = np.zeros(len(axes) + 1)
        for first in range(start, stop, chunk):
            work.check()
            _add_to_plane(axes, coords, probe, p, plane, first, min(first + chunk, stop))
        if plane[-1] < least:
            best, least = member, plane[-1] * _SAFELY_LESS
        parts, count = work.in_turn(count, POINTS_AT_ONCE), 0
        for part in parts:
            count = _rule_out(axes, coords, search, count, plane, least, *part)
        if count == 0:
            return Medoid(best, True)
        member = _move_probe(axes, coords, search.members[:count], probe)
    return Medoid(best, False)


@kernel
def _add_to_plane(
    axes: Axes, coords: Floats, probe: Floats, p: float, plane: Floats, start: int, stop: int
) -> None:
    """`plane` holds the gradient of the sum at the probe, followed by the sum itself."""
    slopes, total = np.zeros((len(axes), WIDTH)), broadcast(0.0)
    for point in range(start, stop, WIDTH):
        found = distances(axes, coords, point, stop, probe, 0, p)
        total, scale = total + found, broadcast(-1.0) / maximum(found, TINY)
        for axis in range(len(axes)):
            ratios = offsets(coords, axis, point, stop, probe[axis, 0]) * scale
            if p != 2:
                steepness = select(ratios == 0.0, 0.0, power(magnitudes(ratios), p - 1))
                ratios = select(ratios < 0.0, steepness * -1.0, steepness)
            accumulate(slopes[axis], _EVERY_LANE, ratios)
    for axis in range(len(axes)):
        plane[axis] += lane_sum(load(slopes[axis], 0, WIDTH, 0.0))
    plane[len(axes)] += lane_sum(total)


@kernel
def _rule_out(
    axes: Axes,
    coords: Floats,
    search: _Search,
    kept: int,
    plane: Floats,
    least: float,
    start: int,
    stop: int,
) -> int:
    """Put those of these members that may still beat `least` after the `kept`, and count all."""
    for i in span(start, stop):
        member, bound = search.members[i], plane[len(axes)]
        for axis in range(len(axes)):
            bound += plane[axis] * (coords[axis, np.uint32(member)] - search.probe[axis, 0])
        bound = max(bound, search.bounds[i])
        search.members[kept], search.bounds[kept] = member, bound
        kept += bound < least
    return kept


@kernel
def _move_probe(axes: Axes, coords: Floats, members: Indices, probe: Floats) -> int:
    """Move the probe to the member nearest to their mean, estimated from a few hundred of them."""
    some = members[:: 1 + len(members) // (64 * len(axes) ** 2)]
    for axis in range(len(axes)):
        probe[axis, 0] = 0.0
        for member in some:
            probe[axis, 0] += coords[axis, member] / len(some)
    nearest, least = some[0], np.inf
    for member in some:
        square = squared_distance(axes, coords, member, probe, 0)
        if square < least:
            nearest, least = member, square
    for axis in range(len(axes)):
        probe[axis, 0] = coords[axis, nearest]
    return int(nearest)
