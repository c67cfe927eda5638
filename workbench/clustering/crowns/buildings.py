"""Buildings and trees in an airborne scan: the parameters and the steps."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from workbench.clustering.crowns.algorithm import Survey, TreeCrowns, class_columns
from workbench.clustering.crowns.raster import MOST_RADIUS
from workbench.clustering.crowns.roofs import (
    PLANE_RADIUS,
    SURE_WIDTHS,
    Roofs,
    find_minima,
    find_planes,
    gather_roofs,
)
from workbench.clustering.crowns.strays import drop_floating, drop_spikes
from workbench.core.arrays import Labels, Mask
from workbench.core.labels import NOISE, all_noise
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import in_slices, unclustered, via
from workbench.core.spill import release
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import padded
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.spatial.points import Points

_LEAST_SHARE_PASSING = 0.01
_SHARE_ON_ROOF = 0.75


class BuildingsAndTrees(TreeCrowns):
    """Classifies an airborne scan by shape and returns: each cluster is a building or a tree.

    A roof is where the lowest points of neighbouring cells lie in a plane, and no pulse passes
    them. Roofs that touch are one building, with its walls and chimneys. The other points are split
    as by `TreeCrowns`. The file's classes are never read. Use it after a ground stage. For (N, 3)
    positions the result has (N,) labels, with -1 for low objects. The cost is a sort of the points.

    >>> roof = [[x / 2, y / 2, 8 - abs(x) / 3] for x in range(-9, 10) for y in range(20)]
    >>> wb.cluster(roof, wb.BuildingsAndTrees()).table["class"].tolist()
    ['building']
    """

    command = "buildings"
    title = "Buildings and trees"
    advice = "Finds buildings by their roofs, and trees by their tops. Remove the ground first."
    textbook = TreeCrowns.textbook._replace(
        objective="a cell is flat ⇔ many lowest points near it lie within t of one plane",
        symbols="t is the roof tolerance. A pulse that passes a cell counts against it.",
        pseudocode={
            "planes": "fit planes to the lowest points of the cells",
            "roofs": "planes that touch are one building",
            **TreeCrowns.textbook.pseudocode,
            "join": "crowns that stand on a roof join it",
        },
    )

    tolerance: Length = parameter(
        0.08,
        "A roof's points are at most this far above or below its plane. Increase it for a noisy "
        "scan, and reduce it if hedges become buildings",
        title="Roof tolerance",
    )
    min_width: Length = parameter(
        3.5, "A building's roof covers at least a square this wide", title="Min. building width"
    )
    margin: Length = parameter(
        1.0,
        "Points within this distance and one cell of a roof belong to the building, as do the "
        "walls beneath them",
        title="Roof margin",
        advanced=True,
    )
    returns: bool | None = parameter(
        None,
        "Use the fields return_number and number_of_returns: no pulse passes a roof",
        title="Use returns",
        advanced=True,
    )

    def resolved(self, points: Points, work: Work) -> Self:
        known = super().resolved(points, work)
        if self.returns is not None:
            return known
        # Many files have the fields, but call every return the only one.
        count = points.field("number_of_returns")
        if count is None or count.dtype.kind not in "iuf":
            return known.replace(returns=False)
        return known.replace(returns=bool(np.mean(count > 1) > _LEAST_SHARE_PASSING))

    @property
    def halo(self) -> float:
        """How far from a point other points can change its class, or its tree.

        A building can be longer, and then has parts that are further apart.
        """
        if self.cell is None:
            return math.inf
        sure = max(SURE_WIDTHS * self.min_width / self.cell, 2 * PLANE_RADIUS + 1)
        roofs = math.sqrt(2) * (sure + 4 * PLANE_RADIUS + 1) + 2 * self._margin_cells
        # Whether a crown is a part of a roof depends on all its cells.
        return super().halo + self.cell * (roofs + 2 * self._rounds)

    @property
    def _margin_cells(self) -> float:
        assert self.cell is not None
        # The margin is often a whole number of cells, which a change of unit must not round down.
        return min(1.01 + self.margin / self.cell, MOST_RADIUS / 4)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        cell, values = self.cell, points.levelled(work).values
        assert cell is not None
        survey = self._survey(points, work)
        cells, (is_flat, roofs) = survey.cells, self._roofs(points, survey, work)
        yield Step(
            "Pale points lie in cells whose lowest point shares a plane with many nearby ones. "
            "That is usual on a roof, and rare in a tree.",
            unclustered(len(cells)),
            {"clusters": 0},
            highlight=via(cells, is_flat),
            line="planes",
        )
        owners, count = via(cells, roofs.buildings)(work), roofs.building_count

        def is_under_roof(some: slice) -> Mask:
            return values[some, 2] <= roofs.ceilings.take(cells[some]) + (self.margin + cell)

        is_built = in_slices(len(cells), is_under_roof, work)
        if survey.has_ground:
            drop_floating(points.levelled(work), survey.heights, is_built, self.max_gap, work)
        # Once the roofs are taken out, a bird above one has nothing to be compared with.
        drop_spikes(survey.raster.cells, survey.neighbors, survey.heights, self.max_gap, work)
        is_wanted = is_built & (survey.heights > -np.inf)
        work.check()
        buildings = np.where(is_wanted, owners, np.int32(NOISE))
        yield Step(
            f"Planes that touch are one roof. That gives {counted(count, 'building')}, each with "
            "the points beneath and beside its roof.",
            lambda _: buildings,
            {"clusters": count},
            columns=class_columns(count, 0),
            line="roofs",
            nbytes=buildings.nbytes,
        )
        np.putmask(survey.heights, is_built, -np.inf)
        for step in self._growth_steps(survey, buildings, count, work):
            yield step
        del survey
        total = int(step.metrics["clusters"])
        ids, joined = _join_roof_structures(step.labelling(work), owners, count, total, work)
        yield Step(
            f"Found {counted(count, 'building')} and {counted(total - count - joined, 'tree')}. "
            "Chimneys and other things that stand on a roof have joined its building.",
            lambda _: ids,
            {**step.metrics, "clusters": total - joined},
            columns=step.columns,
            line="join",
            nbytes=ids.nbytes,
        )

    def finds_buildings(self, points: Points, work: Work) -> bool:
        """It grows no trees, but looks at all the points: a sample would miss a lone house."""
        known = self.resolved(points, work)
        return known._roofs(points, known._survey(points, work), work)[1].building_count > 0

    def _roofs(self, points: Points, survey: Survey, work: Work) -> tuple[Mask, Roofs]:
        """Also tells which cells lie in a plane."""

        def find() -> tuple[Mask, Roofs]:
            cell, values = self.cell, points.levelled(work).values
            assert cell is not None
            is_high = survey.heights >= survey.min_height
            minima = find_minima(survey.raster, values, is_high, self._are_last(points), cell, work)
            release(values)
            planes = find_planes(minima, self.tolerance, bool(self.returns), work)
            sizes = self._margin_cells, self.min_width / cell
            return planes >= 0, gather_roofs(minima, planes, *sizes, work)

        return points.remember("roofs", find, self)

    def _are_last(self, points: Points) -> Mask:
        number, count = points.field("return_number"), points.field("number_of_returns")
        if not self.returns or number is None or count is None:
            return np.ones(len(points), np.bool_)
        return np.asarray(number >= count)


def _join_roof_structures(
    ids: Labels, owners: Labels, buildings: int, total: int, work: Work
) -> tuple[Labels, int]:
    """Give a crown that is mostly over a roof to that building. Also returns how many there are."""
    rows = np.flatnonzero((ids >= buildings) & (owners >= 0))
    work.check()
    sizes = padded(sizes_and_first_rows(ids)[0], total).clip(0)
    # The last entry is for noise.
    is_part = np.append(np.bincount(ids[rows], None, total) > _SHARE_ON_ROOF * sizes, False)
    some_owner = all_noise(total + 1)
    np.maximum.at(some_owner, ids[rows], owners[rows])

    def joined(some: slice) -> Labels:
        crowns, under = ids[some], owners[some]
        return np.where(is_part[crowns], np.where(under < 0, some_owner[crowns], under), crowns)

    return in_slices(len(ids), joined, work), int(is_part.sum())
