"""Furniture segmentation: its parameters and its steps."""

from collections.abc import Iterator

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.furniture.parts import Parts, find_parts
from workbench.clustering.furniture.rules import HIGHEST_SEAT, RULES, are_strays
from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import Pointwise, in_slices
from workbench.core.setup.model import Vector, as_vector, level_axes
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.patches import make_surfels
from workbench.spatial.points import Points

_SLACK = 1.2
_MOST_ROUNDS = 6
_LOWEST_STOREY = 1.5


class Furniture(Algorithm):
    """Parts the contents of a room into furniture, people and things, also where they touch.

    The points are cut into flat faces and curved parts. Rules on height, footprint and support then
    join the parts: faces that end at one height, a back and its seat, a top and its legs. What
    stands by itself on the floor or on a table stays separate. Neighbourhoods grow where the scan
    is sparse. Heights come from a ground stage, or else from the lowest point. For (N, 3) positions
    the result has (N,) labels. The cost is that of sorting the points.

    >>> table = [[x / 50, y / 50, 0.74] for x in range(60) for y in range(40)]
    >>> side = [[0, y / 50, z / 50] for y in range(40) for z in range(37)]
    >>> screen = [[x / 50, 0.4, z / 50] for x in range(20, 45) for z in range(38, 55)]
    >>> wb.cluster(table + side + screen, wb.Furniture()).cluster_count
    2
    """

    command = "furniture"
    title = "Furniture"
    advice = "Separates the furniture, people and things in a room, also where they touch."
    metric = "clusters"
    needs_positions = True
    textbook = Textbook(
        "two parts join ⇔ they touch, and a rule allows it",
        "The rules compare heights, footprints and support, such as those of a top and its legs.",
        {
            "parts": "cut the points into faces and curved parts",
            "each": "for each rule, in order:",
            "join": "  join the parts that it allows",
            "label": "scattered points in the air are noise",
        },
        "O(N log N) time, for sorting the points into voxels.",
    )

    voxel: Length = parameter(
        0.03,
        "Edge length of the voxels. Parts touch if they are within about two of them",
        title="Voxel size",
    )
    seat: Length = parameter(
        HIGHEST_SEAT,
        "A level face below this height can be a seat with a back, and a higher one is a table. "
        "The other sizes expected of furniture are in proportion to it",
        title="Highest seat",
        advanced=True,
    )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        metre = self.seat / HIGHEST_SEAT
        surfels = make_surfels(_upright(points, metre, work), self.voxel / metre, _SLACK, work)
        surfels = surfels._replace(centers=surfels.centers + surfels.origin * (0, 0, 1))
        parts, of_point = find_parts(surfels, self.voxel / metre, work), surfels.of_point
        ids = np.arange(len(parts.areas), dtype=np.int32)
        first_parts, first_areas = parts.of_surfel, parts.areas

        def step(caption: str, parts: Parts, line: str, is_noise: Mask | bool = False) -> Step:
            # A cluster keeps the id, and so the colour, of its largest part.
            owners, largest = np.empty_like(ids), np.empty(len(parts.areas), np.int32)
            owners[first_parts] = parts.of_surfel
            order = first_areas.argsort(kind="stable")
            largest[owners[order]] = order
            chosen: Labels = np.where(is_noise, np.int32(NOISE), largest)[owners]
            return Step(
                caption,
                Pointwise.of(len(of_point), lambda some, _: chosen[first_parts[of_point[some]]]),
                {"clusters": len(largest) - int(np.count_nonzero(is_noise))},
                line=line,
                nbytes=chosen.nbytes,
            )

        yield step(
            f"Cut the points into {counted(len(ids), 'part')}: flat faces, and the curved or thin "
            "pieces between them.",
            parts,
            "parts",
        )
        for rule in RULES:
            for _ in range(_MOST_ROUNDS):
                work.check()
                if not (allowed := rule.allows(parts)).any():
                    break
                parts = parts.merged(allowed)
            left = counted(len(parts.areas), "cluster")
            yield step(f"{rule.caption} That leaves {left}.", parts, "join")
        strays = are_strays(parts, np.bincount(parts.of_surfel, np.bincount(of_point)))
        groups = counted(int(strays.sum()), "group")
        caption = f"Turned {groups} of scattered points in the air into noise."
        yield step(caption, parts, "label", strays)


def _upright(points: Points, metre: float, work: Work) -> Points:
    """In metres, with the height above the floor as z, and with any storeys side by side."""
    stride = 1 + len(points) // 2000
    middle = np.quantile(points.values[::stride], 0.5, 0, method="lower")
    offsets = in_slices(len(points), lambda some: (points.values[some] - middle) / metre, work)

    def turned_to(up: Vector) -> Floats:
        axes = level_axes(up).T
        return in_slices(len(points), lambda some: offsets[some] @ axes, work)

    up, heights = np.array(points.setup.up), points.field(HEIGHT)
    if heights is None or heights.ndim > 1 or not np.isfinite(heights).all():
        turned = turned_to(points.setup.up)
        turned[:, 2] -= turned[:, 2].min()
        return Points(turned, work)
    heights = heights / metre
    floors = offsets @ up - heights
    levels = np.sort(floors[::stride])
    storeys = (levels[1:][np.diff(levels) > _LOWEST_STOREY] - _LOWEST_STOREY / 2).searchsorted(
        floors
    )
    # The floor knows the vertical better than the set-up does, if the points span a volume.
    lowest = np.flatnonzero(storeys == 0)[::stride]
    sample = offsets[lowest] - offsets[lowest].mean(axis=0)
    rise = up - np.linalg.lstsq(sample, floors[lowest], rcond=0.02)[0]
    if 0.9 < (length := np.linalg.norm(rise)) < 1.1:
        up = rise / length
    turned = turned_to(as_vector(up))
    turned[:, 0] += storeys * (2 * np.ptp(turned[::stride, 0]) + 10)
    turned[:, 2] = heights
    return Points(turned, work)
