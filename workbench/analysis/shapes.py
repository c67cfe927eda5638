"""Each cluster's top as a point, and its outline in the top view as a polygon."""

from collections.abc import Mapping

import numpy as np

from workbench.analysis.crowns import cluster_tops, hull_candidates
from workbench.analysis.map_plane import MapPlane
from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import Vector
from workbench.core.work import Work
from workbench.formats.vector import Shapes
from workbench.segmentation.model import CLASS

_HULLS_PER_CHUNK = 2000
_THINNEST = 0.01
"""In metres: the width of the outline of a single point, or of points in a line."""


def cluster_shapes(
    columns: Mapping[str, AnyArray],
    cloud: PointCloud,
    heights: Floats | None,
    ranks: Labels,
    up: Vector,
    work: Work,
) -> Shapes:
    """`ranks` give each point's row in the table's `columns`.

    A building gets its squared footprint, and every other cluster its convex hull.
    """
    import shapely

    plane = MapPlane.of(cloud, up)
    xyz, count, scale = plane.points(cloud), len(columns[CLASS]), plane.scale[:2]
    tops = cluster_tops(xyz, heights, ranks, count) if heights is not None else None
    if tops is None or np.isnan(tops).any():
        highest = cluster_tops(xyz, np.ascontiguousarray(xyz[:, 2]), ranks, count)
        tops = highest if tops is None else np.where(np.isnan(tops), highest, tops)
    outlines = _convex_hulls(xyz, ranks, count, work)
    for row in np.flatnonzero(
        shapely.area(outlines) < 1e-6 * (_THINNEST * plane.metre) ** 2 * scale.prod()
    ):
        widened = shapely.transform(outlines[row], lambda plan: plan / scale).buffer(
            _THINNEST * plane.metre / 2, cap_style="square", join_style="mitre"
        )
        outlines[row] = shapely.transform(widened, lambda plan: plan * scale)

    is_building = np.append(columns[CLASS] == "building", [False] * 3)
    rows = np.flatnonzero(is_building[ranks])
    rows = rows[np.argsort(ranks[rows], kind="stable")]
    for members in np.split(rows, np.flatnonzero(np.diff(ranks[rows])) + 1) if len(rows) else ():
        from workbench.analysis.footprints import footprint  # It loads SciPy.

        work.check()
        rank, size = ranks[members[0]], scale * plane.metre
        origin = tops[rank, :2]
        if squared := footprint((xyz[members, :2] - origin) / size):
            outlines[rank] = shapely.affinity.affine_transform(
                squared, [size[0], 0, 0, size[1], *origin]
            )
    return Shapes(columns, shapely.points(tops[:, :2]), outlines, plane.crs)


def _convex_hulls(xyz: Floats, ranks: Labels, count: int, work: Work) -> AnyArray:
    import shapely

    plan, first = hull_candidates(xyz, ranks, count, work)
    # A line is much quicker to make than its points would be, but it needs at least two.
    plan, first = (
        np.insert(plan, first[:-1], plan[first[:-1]], axis=0),
        first + np.arange(count + 1),
    )
    lines = shapely.from_ragged_array(shapely.GeometryType.LINESTRING, plan, [first])
    hulls = np.empty(count, object)

    def enclose(start: int, stop: int) -> None:
        hulls[start:stop] = shapely.convex_hull(lines[start:stop])

    work.spread(enclose, count, _HULLS_PER_CHUNK)
    return hulls
