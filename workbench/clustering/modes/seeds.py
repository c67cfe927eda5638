"""Where mean shift starts, and the radius that suits a cloud."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.spacing import usual_spacing
from workbench.spatial.tree import BoxTree

_SAMPLE = 500
_SHARE_IN_REACH, _SHARE_OF_POINTS = 0.05, 0.9
_FREE = -1
_SCRAMBLE = 0x2545_F491_4F6C_DD1D


class Seeds(NamedTuple):
    """(D, S) arrays, relative to the tree's origin."""

    places: Floats
    members: Floats
    """A point from each seed's bin."""


def suggest_radius(points: Points, work: Work) -> float:
    """The radius within which nine points in ten find a twentieth of the cloud.

    That is wide enough to hold sparse groups together, yet tells a dozen or more apart.
    """

    def measure() -> float:
        sample = Points(points.values[points.sample_rows(_SAMPLE)], work)
        k = 2 + int(_SHARE_IN_REACH * len(sample))
        squares = nearest_neighbors(sample.tree(work), sample.values, k, work).squared_distances
        square = np.quantile(squares[:, -1], _SHARE_OF_POINTS, method="lower")
        radius = float(np.sqrt(square)) or usual_spacing(points, work)
        return rounded(min(max(radius, 1e-99), 1e99), 2)

    return points.remember("mean shift radius", measure)


def binned_seeds(tree: BoxTree, radius: float, work: Work) -> Seeds:
    """The middle of each occupied bin, `radius` wide; or the points, if no two share a bin.

    One bin is centred on the cloud's median, so neither an offset nor a stray point moves the bins.
    """
    count = len(tree.rows)
    median, bins = np.empty((len(tree.axes), 1)), np.empty(tree.coords.shape)
    for axis, values in enumerate(tree.coords):
        work.check()
        median[axis] = np.partition(values, count // 2)[count // 2]
        bins[axis] = np.rint((values - median[axis]) / radius) + 0.0  # Adding 0 mends -0.
    table, is_first = np.full(2 << count.bit_length(), _FREE, np.int32), np.zeros(count, np.bool_)
    for start in range(0, count, POINTS_PER_PASS):
        work.check()
        stop = min(start + POINTS_PER_PASS, count)
        _mark_first_in_bin(bins.view(np.int64), table, is_first, start, stop)
    members = tree.coords.compress(is_first, axis=1)
    if is_first.all():
        return Seeds(members.copy(), members)
    return Seeds(bins.compress(is_first, axis=1) * radius + median, members)


@kernel
def _mark_first_in_bin(bins: Keys, table: Indices, is_first: Mask, start: int, stop: int) -> None:
    """By a hash table, as the bins of many axes, or of a tiny radius, have no 64-bit key."""
    for point in span(start, stop):
        if point > 0 and _share_a_bin(bins, point, point - 1):
            continue
        code = 0
        for axis in range(len(bins)):
            code = (code ^ bins[axis, point] ^ bins[axis, point] >> 32) * _SCRAMBLE
            code ^= code >> 32
        slot = code & len(table) - 1
        while table[slot] != _FREE and not _share_a_bin(bins, point, table[slot]):
            slot = slot + 1 & len(table) - 1
        if table[slot] == _FREE:
            table[slot], is_first[point] = point, True


@inline
def _share_a_bin(bins: Keys, point: int, other: int) -> bool:
    differences = 0
    for axis in range(len(bins)):
        differences |= bins[axis, point] ^ bins[axis, other]
    return differences == 0
