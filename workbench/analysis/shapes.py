"""Each cluster's top as a point, and its outline in the top view as a polygon."""

from collections.abc import Iterator, Mapping

import numpy as np
import shapely

from workbench.analysis.crowns import cluster_tops, hull_candidates
from workbench.analysis.footprints import footprint
from workbench.analysis.map_plane import MapPlane
from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.work import Work
from workbench.formats.las.classes import is_building
from workbench.formats.vector import Shapes, mended
from workbench.segmentation.model import CLASS

_HULLS_PER_CHUNK = 2000
_THINNEST = 0.01
"""In metres: the width of the outline of a single point, or of points in a line."""


def cluster_shapes(
    columns: Mapping[str, AnyArray],
    xyz: Floats,
    heights: Floats | None,
    ranks: Labels,
    plane: MapPlane,
    work: Work,
) -> Shapes:
    """A building gets its squared footprint, and every other cluster its convex hull.

    `xyz` are map coordinates, and `ranks` give each point's row in the table's `columns`.
    """
    count, metre = len(columns[CLASS]), plane.scale[:2] * plane.metre
    tops = (
        np.full((count, 4), np.nan) if heights is None else cluster_tops(xyz, heights, ranks, count)
    )
    if np.isnan(tops).any():
        highest = cluster_tops(xyz, np.ascontiguousarray(xyz[:, 2]), ranks, count)
        tops = np.where(np.isnan(tops), highest, tops)
    outlines = _convex_hulls(xyz, ranks, count, work)
    is_thin = shapely.area(outlines) < (_THINNEST * metre / 100).prod()
    outlines[is_thin] = _widened(outlines[is_thin], metre)
    for rank, rows in _members(ranks, buildings := is_building(columns[CLASS])):
        work.check()
        top = tops[rank, :2]
        local = (xyz[rows, :2] - top) / metre
        # Too few points for walls get the smallest rectangle.
        squared = footprint(local) or shapely.multipoints(local).oriented_envelope
        if squared.area > _THINNEST**2:
            outlines[rank] = shapely.transform(squared, lambda xy, top=top: xy * metre + top)
    outlines[buildings] = mended(outlines[buildings])
    return Shapes(columns, shapely.points(tops[:, :2]), outlines, plane.crs)


def _convex_hulls(xyz: Floats, ranks: Labels, count: int, work: Work) -> AnyArray:
    plan, first = hull_candidates(xyz, ranks, count, work)
    # A line is much quicker to make than its points would be, but it needs at least two.
    plan = np.insert(plan, first[:-1], plan[first[:-1]], axis=0)
    lines = shapely.linestrings(plan, indices=np.repeat(np.arange(count), np.diff(first) + 1))
    hulls = np.empty(count, object)

    def enclose(start: int, stop: int) -> None:
        hulls[start:stop] = shapely.convex_hull(lines[start:stop])

    work.spread(enclose, count, _HULLS_PER_CHUNK)
    return hulls


def _widened(hulls: AnyArray, metre: Floats) -> AnyArray:
    local = shapely.transform(hulls, lambda xy: xy / metre)
    wide = shapely.convex_hull(shapely.buffer(local, _THINNEST / 2, quad_segs=1))
    return np.asarray(shapely.transform(wide, lambda xy: xy * metre))


def _members(ranks: Labels, is_wanted: Mask) -> Iterator[tuple[int, Keys]]:
    """The rank and the rows of each cluster that is wanted."""
    if is_wanted.any():
        rows = np.flatnonzero(np.append(is_wanted, [False] * 3)[ranks])
        rows = rows[np.argsort(ranks[rows], kind="stable")]
        for members in np.split(rows, np.flatnonzero(np.diff(ranks[rows])) + 1):
            yield int(ranks[members[0]]), members
