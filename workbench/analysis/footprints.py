"""Building footprints: the outline of a roof's points, regularised to straight, square walls.

The points are drawn on a fine raster, whose gaps are closed. Dynamic programming then divides each
ring of its outline into walls. A wall is parallel or perpendicular to the building's main
direction, unless another direction fits clearly better. All lengths here are in metres.
"""

from typing import Any

import numpy as np
import shapely
import shapely.affinity
from scipy import ndimage

from workbench.analysis.map_plane import plan_spacing
from workbench.core.arrays import Floats, Keys
from workbench.core.jit import kernel

_FINEST_SPACING = 0.2
_WIDEST_GAP, _GAP_SPACINGS = 1.5, 4
"""Gaps between points are closed up to the larger of these two widths."""
_SMALLEST_COURTYARD = 10.0
"""In square metres. Smaller holes are skylights or dark surfaces, which return no points."""
_SMALLEST_STEP, _STEP_SPACINGS = 0.6, 1.5
"""A step in a wall is kept if it is about as deep as the larger of these two."""
_OBLIQUE_COST = 3.0
"""An oblique wall costs as much as this many square ones."""
_MAX_CELLS_ACROSS = 4000
_MAX_RING_POINTS = 3000
_LEAST_IOU = 0.75
_ALONG_X, _ALONG_Y, _OBLIQUE = range(3)


def footprint(plan: Floats) -> Any:
    """A valid polygon or multipolygon for the (N, 2) points, or None if they cover no area."""
    spacing = max(
        plan_spacing(plan, len(plan)),
        _FINEST_SPACING,
        2 * np.ptp(plan, axis=0).max() / _MAX_CELLS_ACROSS,
    )
    step = max(_SMALLEST_STEP, _STEP_SPACINGS * spacing)
    # The raster's square cells blunt the corners, unless they are turned to the building's axes.
    rough = _covered_area(plan, spacing)
    if rough.area < (2 * spacing) ** 2:
        return None
    angle = _main_direction(
        [_sampled(each.exterior, spacing) for each in shapely.get_parts(rough)], step
    )
    cos, sin = np.cos(angle), np.sin(angle)
    outline = _covered_area(plan @ [[cos, -sin], [sin, cos]], spacing)
    parts = []
    for part in shapely.get_parts(outline):
        shell, *holes = (_squared(ring, spacing, step) for ring in shapely.get_rings(part))
        parts.append(shell.difference(shapely.union_all(holes)))
    squared = shapely.union_all(parts)
    return (
        None
        if squared.is_empty
        else shapely.affinity.rotate(squared, angle, (0, 0), use_radians=True)
    )


def _covered_area(plan: Floats, spacing: float) -> Any:
    """The union of the cells that a morphological closing fills, without small parts and holes."""
    cell = spacing / 2
    size = 2 * round(max(_WIDEST_GAP, _GAP_SPACINGS * spacing) / cell / 2) + 1
    corner = plan.min(axis=0) - (size + 0.5) * cell
    columns, rows = ((plan - corner) / cell).astype(np.intp).T
    raster = np.zeros((rows.max() + size + 1, columns.max() + size + 1), np.int8)
    raster[rows, columns] = 1
    raster = ndimage.minimum_filter(ndimage.maximum_filter(raster, size), size)
    # The edges between a full cell and an empty one join into rings.
    edges = []
    for axis in (0, 1):
        is_edge = np.moveaxis(np.diff(raster, axis=axis) != 0, axis, 0)
        across, along = np.nonzero(is_edge)
        ends = np.stack([np.column_stack([along + n, across + 1]) for n in (0, 1)], axis=1)
        edges.append(ends[..., :: 1 - 2 * axis])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(np.concatenate(edges))))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.intp).T
    areas, is_full = shapely.area(faces) * cell**2, raster[rows, columns] > 0
    least = max(_SMALLEST_COURTYARD, (size * cell) ** 2 * 2)
    parts = shapely.get_parts(shapely.coverage_union_all(faces[is_full | (areas < least)]))
    areas = shapely.area(parts) * cell**2
    kept = shapely.multipolygons(parts[areas >= min(least, areas.max())])
    return shapely.transform(kept, lambda places: places * cell + corner)


def _sampled(ring: Any, spacing: float) -> Floats:
    """Evenly spaced points of a ring. The first and the last are at its most distant corner."""
    points = shapely.get_coordinates(ring)[:-1]
    points = np.roll(points, -np.linalg.norm(points - points.mean(axis=0), axis=1).argmax(), axis=0)
    points = np.vstack([points, points[:1]])
    lengths = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    places = np.linspace(0, lengths[-1], int(np.clip(lengths[-1] / spacing, 16, _MAX_RING_POINTS)))
    return np.column_stack([np.interp(places, lengths, axis) for axis in points.T])


def _walls(ring: Floats, step: float, oblique_cost: float) -> list[tuple[Floats, int]]:
    """Each wall's points and kind."""
    ring_step = np.linalg.norm(np.diff(ring, axis=0), axis=1).mean()
    x, y = (ring - ring[0]).T
    sums = np.cumsum(np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y]), axis=0)
    starts, kinds = _segment(np.vstack([np.zeros(6), sums]), step**3 / ring_step, oblique_cost)
    walls, stop = [], len(ring) - 1
    while stop > 0:
        walls.append((ring[starts[stop] : stop + 1], int(kinds[stop])))
        stop = starts[stop]
    return walls[::-1]


@kernel
def _segment(sums: Floats, wall_cost: float, oblique_cost: float) -> tuple[Keys, Keys]:
    """For each point, the start and the kind of the last wall in the best division up to there.

    The best one has the least sum of squared distances from the walls, plus a cost for each wall.
    """
    count = len(sums) - 1
    costs, starts, kinds = np.zeros(count), np.zeros(count, np.int64), np.zeros(count, np.int64)
    for stop in range(1, count):
        costs[stop] = np.inf
        for start in range(stop - 1, -1, -1):
            last, first = sums[stop + 1], sums[start]
            n, x, y = last[0] - first[0], last[1] - first[1], last[2] - first[2]
            xx, yy = last[3] - first[3] - x * x / n, last[4] - first[4] - y * y / n
            xy = last[5] - first[5] - x * y / n
            least = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
            if least > costs[stop]:
                break
            for kind, misfit in enumerate((yy, xx, least + (oblique_cost - 1) * wall_cost)):
                if costs[start] + misfit + wall_cost < costs[stop]:
                    costs[stop], starts[stop], kinds[stop] = (
                        costs[start] + misfit + wall_cost,
                        start,
                        kind,
                    )
    return starts, kinds


def _moment(points: Floats) -> complex:
    """Its argument is twice the direction of the line that fits the points."""
    offsets = (points - points.mean(axis=0)) @ (1, 1j)
    return complex((offsets * offsets).sum())


def _main_direction(rings: list[Floats], step: float) -> float:
    """The direction, up to a right angle, that most of the length of the walls has."""
    walls = [points for ring in rings for points, _ in _walls(ring, step, 1.0)]
    moments, lengths = np.array([*map(_moment, walls)]), np.array([*map(len, walls)])
    turns = np.exp(2j * np.angle(moments))
    agree = (turns[:, None] * turns.conj()).real > np.cos(np.radians(4 * 8))
    chosen = agree[(agree @ lengths**2).argmax()]
    return float(np.angle((turns * abs(moments))[chosen].sum()) / 4)


def _squared(ring: Any, spacing: float, step: float) -> Any:
    """The area within the walls that fit a ring, or the simplified ring if none fit."""
    walls, rough = _walls(_sampled(ring, spacing), step, _OBLIQUE_COST), shapely.Polygon(ring)
    if len(walls) > 1 and walls[0][1] == walls[-1][1] != _OBLIQUE:
        (first, kind), (last, _) = walls[0], walls[-1]
        if abs(np.median(first[:, 1 - kind]) - np.median(last[:, 1 - kind])) < step / 2:
            walls = [(np.vstack([last, first]), kind), *walls[1:-1]]
    lines = []
    for points, kind in walls:
        direction = (1, 1j, np.exp(0.5j * np.angle(_moment(points))))[kind]
        # The median is not drawn inwards by a blunt corner.
        across = np.median((points @ (1, 1j) / direction).imag)
        lines.append((1j * across * direction, direction, points[0] @ (1, 1j)))
    corners = []
    for (before, along, _), (after, onwards, joint) in zip(
        [lines[-1], *lines], lines, strict=False
    ):
        sine = (onwards / along).imag
        crossing = (
            before + along * (onwards * np.conj(after - before)).imag / sine
            if abs(sine) > 1e-9
            else np.inf
        )
        if abs(crossing - joint) < 4 * step:
            corners.append(crossing)
        else:  # A short wall joins two that are parallel, or that would meet far away.
            corners += [
                at + way * ((joint - at) / way).real
                for at, way in ((before, along), (after, onwards))
            ]
    plan = (
        np.array([*corners, corners[0]] * (1 if len(corners) > 2 else 2), complex)
        .view(np.float64)
        .reshape(-1, 2)
    )
    squared = shapely.make_valid(shapely.Polygon(plan), method="structure", keep_collapsed=False)
    if squared.intersection(rough).area > _LEAST_IOU * squared.union(rough).area:
        return squared
    box = rough.envelope
    return box if rough.area > _LEAST_IOU * box.area else rough.simplify(spacing)
