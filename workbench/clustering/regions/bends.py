"""How sharply the surface bends at each point, in degrees."""

import math

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.surface import Surface

_LINKS_PER_CHUNK = 1 << 18


def points_per_chunk(surface: Surface) -> int:
    return int(_LINKS_PER_CHUNK // surface.neighbors.shape[1])


def measure_bends(surface: Surface, concave_only: bool, work: Work) -> Floats:
    """The root mean square angle by which the surface turns from a point to its neighbours.

    For `concave_only` the normals must face outwards.
    """
    bends = np.empty(len(surface.normals))
    work.spread(_measure, len(bends), points_per_chunk(surface), surface, concave_only, bends)
    return bends


@kernel
def _measure(surface: Surface, concave_only: bool, bends: Floats, start: int, stop: int) -> None:
    normals, centers = surface.normals, surface.centers
    for point in span(start, stop):
        total = weight = 0.0
        for neighbor in surface.neighbors[point]:
            other = np.uint32(neighbor)
            rise = other_rise = square = 0.0
            for axis in range(3):
                offset = centers[other, axis] - centers[point, axis]
                rise += normals[point, axis] * offset
                other_rise -= normals[other, axis] * offset
                square += offset * offset
            # On a convex surface neither point rises above the other's tangent plane; at a crease
            # or a step one does. A chord rises by half of the angle through which its arc turns.
            fall = 0.0 if concave_only else -min(rise, other_rise)
            total += (2 * max(rise, other_rise, fall)) ** 2
            weight += square
        bends[point] = math.degrees(math.sqrt(total / weight)) if weight > 0 else 0.0
