"""The tracker's outline of a cluster, as a discrete oriented polytope (10-DOP).

A *hull* is a (2, 5) array of the least and the greatest coordinates along `AXES`. It is coarser
than those of the street stages, and knows which point lies on each side.
"""

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels
from workbench.core.jit import kernel

_DIAGONAL = 0.5**0.5
AXES = np.array(
    [[1, 0, 0], [0, 1, 0], [0, 0, 1], [_DIAGONAL, _DIAGONAL, 0], [_DIAGONAL, -_DIAGONAL, 0]]
)


@kernel
def enclose(points: Floats, ids: Labels, axes: Floats, count: int) -> tuple[Floats, Keys]:
    """The hulls along these five axes, and the row of the point on each side."""
    hulls, rows = np.empty((count, 2, 5)), np.empty((count, 2, 5), np.int64)
    for each in range(count):
        for axis in range(5):
            hulls[each, 0, axis], hulls[each, 1, axis] = np.inf, -np.inf
    for row, each in enumerate(ids):
        if each >= 0:
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            for axis in range(5):
                along = x * axes[axis, 0] + y * axes[axis, 1] + z * axes[axis, 2]
                if along < hulls[each, 0, axis]:
                    hulls[each, 0, axis], rows[each, 0, axis] = along, row
                if along > hulls[each, 1, axis]:
                    hulls[each, 1, axis], rows[each, 1, axis] = along, row
    return hulls, rows


def shifted(hulls: Floats, shifts: Floats) -> Floats:
    return np.asarray(hulls + (shifts @ AXES.T)[..., None, :])


def centers(hulls: Floats) -> Floats:
    """In plan."""
    return (hulls[:, 0, :2] + hulls[:, 1, :2]) / 2


def gaps(first: Floats, second: Floats) -> Floats:
    """The distances between hulls, which are negative where they overlap."""
    return np.asarray(
        np.maximum(first[:, 0] - second[:, 1], second[:, 0] - first[:, 1]).max(axis=1)
    )


def overlaps(first: Floats, second: Floats, padding: float) -> Floats:
    """The mean over the axes of the intersection over union."""
    least, most = np.minimum(first, second), np.maximum(first, second)
    shares = (least[:, 1] - most[:, 0] + padding) / (most[:, 1] - least[:, 0] + padding)
    return np.asarray(np.maximum(shares, 0).sum(axis=1) / len(AXES))


def common_shifts(offsets: Floats) -> Floats:
    """Along each axis, how far both sides of a hull have moved in the same direction."""
    low, high = offsets[:, 0], offsets[:, 1]
    return np.asarray(np.maximum(np.minimum(low, high), 0) + np.minimum(np.maximum(low, high), 0))
