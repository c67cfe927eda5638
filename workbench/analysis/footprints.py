"""Building footprints: the outline of a roof's points, regularised to straight, square walls.

The points are drawn on a fine raster, whose gaps are closed. Dynamic programming then divides each
ring of its outline into walls. A wall is parallel or perpendicular to the building's main
direction, unless another direction fits clearly better.

Lengths are in metres. Points are complex numbers x + iy, so a rotation is a multiplication.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from workbench.analysis.map_plane import plan_spacing
from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.jit import kernel

Plan = NDArray[np.complex128]

_FINEST_SPACING = 0.2
_WIDEST_GAP, _GAP_SPACINGS = 1.5, 4
"""Gaps between points are closed up to the larger of these two widths."""
_SMALLEST_COURTYARD = 10.0
"""In square metres. Smaller holes are skylights or dark surfaces, which return no points."""
_SMALLEST_STEP, _STEP_SPACINGS = 0.75, 1.6
"""A step in a wall is kept if it is about as deep as the larger of these two."""
_OBLIQUE_COST = 3.0
"""An oblique wall costs as much as this many square ones."""
_SAME_DIRECTION = np.radians(8)
_MAX_SPACINGS_ACROSS = 2000
_LEAST_IOU = 0.75
_ALONG_X, _ALONG_Y, _OBLIQUE = range(3)


class _Wall(NamedTuple):
    points: Plan
    kind: int

    @property
    def moment(self) -> complex:
        """Its argument is twice the direction of the line that fits the points."""
        offsets = self.points - self.points.sum() / len(self.points)
        return complex(offsets @ offsets)


def footprint(xy: Floats) -> Any:
    """A valid polygon or multipolygon for the (N, 2) points, or None if they cover no area."""
    plan = xy[:, 0] + 1j * xy[:, 1]
    extent = max(np.ptp(plan.real), np.ptp(plan.imag))
    spacing = max(plan_spacing(xy, len(xy)), _FINEST_SPACING, extent / _MAX_SPACINGS_ACROSS)
    step = max(_SMALLEST_STEP, _STEP_SPACINGS * spacing)
    if not (rings := _outline(plan, spacing)):
        return None
    # The raster's square cells blunt the corners, unless they are turned to the building's axes.
    direction, whole = _main_direction(rings, spacing, step), shapely.Polygon()
    for ring in _outline(plan / direction, spacing):
        part = _squared(ring, spacing, step, direction)
        whole = part if whole.is_empty else whole | part if _area(ring) > 0 else whole - part
    return None if whole.is_empty else whole


def _outline(plan: Plan, spacing: float) -> list[Plan]:
    """The rings around the cells that a morphological closing fills, largest first.

    Holes run clockwise. Each ring begins at its most distant corner.
    """
    cell, gap = spacing / 2, max(_WIDEST_GAP, _GAP_SPACINGS * spacing)
    size, corner = (
        round(gap / cell),
        complex(plan.real.min(), plan.imag.min()) - (1.5 + 1.5j) * cell,
    )
    columns, rows = (_as_xy(plan - corner) / cell).astype(np.intp).T
    raster = np.zeros((rows.max() + 2 * size, columns.max() + 2 * size), np.bool_)
    raster[rows, columns] = True
    shifts = np.diff(np.minimum(2 ** np.arange(size.bit_length() + 1), size + 1)).tolist()
    for view, shift in ((view, shift) for view in (raster, raster.T) for shift in shifts):
        view[shift:] |= view[:-shift]
    for view, shift in ((view, shift) for view in (raster, raster.T) for shift in shifts):
        view[:-shift] &= view[shift:]
    corners, ends = _trace(raster)
    rings = [ring[::2] * cell + corner for ring in np.split(corners, ends[:-1]) if len(ring) > 16]
    rings.sort(key=lambda ring: -abs(_area(ring)))
    least = max(_SMALLEST_COURTYARD, 2 * gap**2)
    rings[1:] = [ring for ring in rings[1:] if abs(_area(ring)) >= least]
    return [np.roll(ring, -abs(ring - ring.mean()).argmax()) for ring in rings]


@kernel
def _trace(raster: Mask) -> tuple[Plan, Keys]:
    """Follow each boundary with the full cells on the left. Gives its corners and where it ends."""
    corners, ends, is_done = [0j][:0], [0][:0], np.zeros_like(raster)
    for row in range(raster.shape[0]):
        for column in range(1, raster.shape[1]):
            if raster[row, column] and not (raster[row, column - 1] or is_done[row, column]):
                x, y, dx, dy = column, row + 1, 0, -1
                while not (dy < 0 and is_done[y - 1, x]):
                    if dy < 0:
                        is_done[y - 1, x] = True
                    x, y = x + dx, y + dy
                    corners.append(complex(x, y))
                    if not raster[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2]:
                        dx, dy = -dy, dx
                    elif raster[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2]:
                        dx, dy = dy, -dx
                ends.append(len(corners))
    return np.array(corners), np.array(ends)


def _walls(ring: Plan, spacing: float, step: float, oblique_cost: float) -> list[_Wall]:
    ring = np.append(ring, ring[0])
    starts, kinds = _segment(ring, step**3 / spacing, oblique_cost)
    walls, stop = [], len(ring) - 1
    while stop > 0:
        walls.append(_Wall(ring[starts[stop] : stop + 1], int(kinds[stop])))
        stop = starts[stop]
    return walls[::-1]


@kernel
def _segment(ring: Plan, wall_cost: float, oblique_cost: float) -> tuple[Keys, Keys]:
    """For each point, the start and the kind of the last wall in the best division up to there.

    The best one has the least sum of squared distances from the walls, plus a cost for each wall.
    """
    costs = np.zeros(len(ring))
    starts, kinds = np.zeros(len(ring), np.int64), np.zeros(len(ring), np.int64)
    for stop in range(1, len(ring)):
        costs[stop], total, moment, spread = np.inf, 0j, 0j, 0.0
        for start in range(stop - 1, -1, -1):
            offset, share = ring[start] - ring[stop], 1 / (stop + 1 - start)
            total, moment = total + offset, moment + offset * offset
            spread += offset.real**2 + offset.imag**2
            both = spread - (total.real**2 + total.imag**2) * share
            excess = moment - total * total * share
            least = (both - np.sqrt(excess.real**2 + excess.imag**2)) / 2
            # A wall that begins earlier cannot do better than one that is divided here.
            if costs[start] + least > costs[stop] + oblique_cost * wall_cost:
                break
            oblique = least + (oblique_cost - 1) * wall_cost
            misfits = (both - excess.real) / 2, (both + excess.real) / 2, oblique
            for kind in range(3):
                cost = costs[start] + misfits[kind] + wall_cost
                if cost < costs[stop]:
                    costs[stop], starts[stop], kinds[stop] = cost, start, kind
    return starts, kinds


def _main_direction(rings: list[Plan], spacing: float, step: float) -> complex:
    """The direction, up to a right angle, that most of the length of the walls has."""
    walls = [wall for ring in rings for wall in _walls(ring, spacing, step, 1.0)]
    moments = np.array([wall.moment for wall in walls])
    # Four times the angle is the same for walls that are parallel or perpendicular.
    turns = np.exp(2j * np.angle(moments))
    agree = (turns[:, None] * turns.conj()).real > np.cos(4 * _SAME_DIRECTION)
    chosen = agree[(agree @ [len(wall.points) ** 2 for wall in walls]).argmax()]
    return complex(np.exp(0.25j * np.angle((turns * abs(moments))[chosen].sum())))


def _squared(ring: Plan, spacing: float, step: float, direction: complex) -> Any:
    """The area within the walls that fit a ring, turned back by the main direction.

    A ring that is too small or too ragged for walls gets its bounding box, or is only simplified.
    """
    rough = _polygon(ring * direction)
    corners = _corners(_walls(ring, spacing, step, _OBLIQUE_COST), step)
    box = shapely.get_coordinates(shapely.linestrings(_as_xy(ring)).envelope) @ (1, 1j)
    for polygon in (_polygon(each * direction) for each in (corners, box) if len(each) > 2):
        shared = (polygon & rough).area
        if shared > _LEAST_IOU * (polygon.area + rough.area - shared):
            return polygon
    return rough.simplify(spacing / 2)


def _corners(walls: list[_Wall], step: float) -> Plan:
    lines = []
    for wall in walls:
        along = np.exp(0.5j * np.angle(wall.moment)) if wall.kind == _OBLIQUE else 1j**wall.kind
        # The median is not drawn inwards by a blunt corner.
        across = np.sort((wall.points / along).imag)[len(wall.points) // 2]
        lines.append((1j * across * along, along, wall.points[0]))
    # The ring may have begun in the middle of a wall.
    if (
        len(lines) > 1
        and lines[0][1] == lines[-1][1]
        and abs(lines[0][0] - lines[-1][0]) < step / 2
    ):
        lines[0] = lines.pop()
    corners = []
    for (before, along, _), (after, onwards, joint) in zip(
        [lines[-1], *lines], lines, strict=False
    ):
        sine, reach = (onwards / along).imag, (onwards * np.conj(after - before)).imag
        if abs(sine) > 1e-9 and abs(before + along * reach / sine - joint) < 4 * step:
            corners.append(before + along * reach / sine)
        else:  # A short wall joins two that are parallel, or that would meet far away.
            corners.append(before + along * ((joint - before) / along).real)
            corners.append(after + onwards * ((joint - after) / onwards).real)
    return np.array(corners, np.complex128)


def _polygon(ring: Plan) -> Any:
    polygon = shapely.polygons(_as_xy(ring))
    if polygon.is_valid:
        return polygon
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _area(ring: Plan) -> float:
    return float((np.vdot(ring[:-1], ring[1:]) + ring[-1].conjugate() * ring[0]).imag / 2)


def _as_xy(plan: Plan) -> Floats:
    return np.ascontiguousarray(plan).view(np.float64).reshape(-1, 2)
