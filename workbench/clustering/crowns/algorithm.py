"""Individual tree segmentation from above: its parameters and its steps."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.crowns.canopy import CANOPY_RADIUS, Front, find_canopy, grow_crowns
from workbench.clustering.crowns.raster import (
    MOST_RADIUS,
    Raster,
    neighbors_of,
    rasterize,
    suitable_cell,
    with_margin,
)
from workbench.clustering.crowns.strays import drop_floating
from workbench.clustering.crowns.tops import MOST_WINDOW, SUMMIT_STEPS, find_tops
from workbench.core.arrays import AnyArray, Floats, Indices, Labels
from workbench.core.cloud import HEIGHT
from workbench.core.labels import NOISE, all_noise
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import Pointwise, Some, in_slices
from workbench.core.setup.validity import LARGEST_VALUE
from workbench.core.spill import release
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import CLASS
from workbench.spatial.points import Points

BUILDING, VEGETATION = "building", "vegetation"

_WINDOW_PER_HEIGHT = 0.02
_SIGMA = 0.64
"""In cells."""


class Survey(NamedTuple):
    """The points, with each one's cell and height."""

    raster: Raster
    neighbors: Indices
    cells: Indices
    heights: Floats
    """It is -inf for a point that belongs to no tree, such as one below the ground."""
    min_height: float

    @property
    def has_ground(self) -> bool:
        """Without a ground stage the heights are elevations, which say nothing of size."""
        return self.min_height > 0


class TreeCrowns(Algorithm):
    """Individual tree segmentation of a scan from above: each cluster is a tree.

    Treetops are the local maxima of a canopy height model that is smoothed, and weighted by the
    density of its top layer, and the apexes of pointed crowns. The window grows with the height
    (Popescu and Wynne, 2004). Crowns then grow down from the tops, and take all the points beneath
    them. Use it after a ground stage; without one, every point counts as canopy. For (N, 3)
    positions the result has (N,) labels, with -1 for low vegetation in the open and for birds. The
    cost is a sort of the points.

    >>> cone = [[x / 4, y / 4, 9 - abs(x) - abs(y)] for x in range(-6, 7) for y in range(-6, 7)]
    >>> wb.cluster(cone + [[x + 3.25, y, z] for x, y, z in cone], wb.TreeCrowns()).cluster_count
    2
    """

    command = "crowns"
    title = "Tree crowns"
    advice = "Finds each tree of an airborne scan by its top. Remove the ground first."
    metric = "cells reached"
    needs_positions = True
    textbook: ClassVar[Textbook] = Textbook(
        "c is a treetop ⇔ S(c) ≥ S(b) wherever ‖b − c‖ ≤ w + 0.02 h",
        "S is the smoothed canopy height model, weighted by its density. w is the window radius, "
        "and h the height of the cell c.",
        {
            "canopy": "make the canopy height model",
            "tops": "find its local maxima and pointed apexes",
            "repeat": "up to the maximum crown radius:",
            "grow": "  grow each crown by one cell",
            "label": "each point joins the crown above it",
        },
        "O(N log N) time, for sorting the points into cells.",
    )

    window: Length = parameter(
        1.0,
        "A treetop is the highest place within this radius, plus 2% of its height. Increase it if "
        "trees are split, and reduce it if they are merged",
        title="Window radius",
    )
    min_height: Length = parameter(
        2.0, "Anything lower is noise, unless it lies under a crown", title="Min. height"
    )
    max_radius: Length = parameter(
        10.0,
        "A crown grows at most this far from its top",
        title="Max. crown radius",
        advanced=True,
    )
    max_gap: Length = parameter(
        10.0,
        "A lone point this far above its surroundings is noise, such as a bird. So is a flock or a "
        "cloud that is five times as far above them",
        title="Max. gap",
        advanced=True,
    )
    top_layer: Length = parameter(
        2.0,
        "The density of the points within this depth of the canopy helps to find the tops",
        advanced=True,
    )
    cell: Length | None = parameter(
        None, "Cell size of the canopy height model", title="Cell size", advanced=True
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.cell is not None:
            return self
        choose = partial(suitable_cell, points.levelled(work), self.window / 2, work)
        return self.replace(cell=points.remember("canopy cell", choose, self.window))

    @property
    def halo(self) -> float:
        """How far from a point other points can change its cluster."""
        if self.cell is None:
            return math.inf
        cells = self._rounds + CANOPY_RADIUS + 2 * SUMMIT_STEPS + 1
        # A flock is judged within its own square. Only in theory does that add to the rest.
        return max(self.cell * (math.sqrt(2) * cells + MOST_WINDOW), math.sqrt(2) * self.max_gap)

    @property
    def _rounds(self) -> int:
        assert self.cell is not None
        return max(round(min(self.max_radius / self.cell, MOST_RADIUS)), 1)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        survey = self._survey(points, work)
        if survey.has_ground:
            drop_floating(points.levelled(work), survey.heights, False, self.max_gap, work)
        no_buildings = np.broadcast_to(np.int32(NOISE), len(points))
        for step in self._growth_steps(survey, no_buildings, 0, work):
            yield step
        found = counted(int(step.metrics["clusters"]), "tree")
        caption = f"Found {found}. Low vegetation in the open is noise (grey)."
        yield replace(step, caption=caption, line="label")

    def _survey(self, points: Points, work: Work) -> Survey:
        assert self.cell is not None
        level, heights = points.levelled(work), points.field(HEIGHT)
        raster, neighbors, cells = level.remember(
            "canopy raster", partial(_raster, level, self.cell, work), self.cell
        )
        work.check()
        if heights is None or heights.ndim != 1 or heights.dtype.kind not in "iuf":
            heights = in_slices(len(level), lambda some: level.values[some, 2].copy(), work)
            min_height = -LARGEST_VALUE
        else:
            valid = partial(_valid_heights, heights)
            heights, min_height = in_slices(len(heights), valid, work), self.min_height
        return Survey(raster, neighbors, cells, heights, min_height)

    def _growth_steps(
        self, survey: Survey, buildings: Labels, first: int, work: Work
    ) -> Iterator[Step]:
        """`buildings` has the ids below `first`, for the points that are in no tree."""
        (raster, neighbors, cells, heights, min_height), cell = survey, self.cell
        assert cell is not None
        # A sparse scan needs more smoothing, but its trees are no larger.
        sigma = min(_SIGMA * (self.window / 2 / cell) ** 0.75, 2 * _SIGMA)
        sizes = min_height, self.top_layer, self.max_gap, sigma
        canopy = find_canopy(raster, neighbors, heights, *sizes, work)

        count, surface, is_in_tree = len(cells), canopy.surface, heights > -np.inf

        def surface_at(some: Some) -> Floats:
            return np.where(is_in_tree[some], surface.take(cells[some]), -np.inf)

        def brightness(some: Some, _: Work) -> Floats:
            ascending = np.sort(surface_at(slice(None, None, 1 + count // 1000)))
            return (ascending.searchsorted(surface_at(some)) / len(ascending)) ** 2

        yield Step(
            f"The canopy height model has cells of {cell:g}. It is pale where it is high and its "
            "top layer is dense, as in the middle of a crown.",
            Pointwise.of(count, lambda some, _: np.array(buildings[some])),
            {"clusters": first},
            highlight=Pointwise.of(count, brightness),
            columns=class_columns(first, 0),
            line="canopy",
            nbytes=surface.nbytes,
        )
        growth = _WINDOW_PER_HEIGHT if survey.has_ground else 0
        tops = find_tops(canopy, (self.window + growth * canopy.heights.clip(0)) / cell, cell, work)
        fronts: list[Front] = []

        @lru_cache(maxsize=1)
        def crowns_after(rounds: int) -> Labels:
            crowns = all_noise(len(surface))
            for front in fronts[: rounds + 1]:
                crowns[front.cells] = first + front.crowns
            return crowns

        def ids_at(rounds: int, some: Some, _: Work) -> Labels:
            crowns = crowns_after(rounds).take(cells[some])
            return np.where(is_in_tree[some], crowns, buildings[some])

        for number, front in enumerate(grow_crowns(canopy, tops, cell, self._rounds)):
            fronts.append(front)
            work.report(number / self._rounds)
            yield Step(
                f"Round {number}: each crown grew by a cell. Climbing costs more than going down, "
                "so crowns meet in the valleys."
                if number
                else f"Found {counted(len(tops), 'treetop')}, each the highest in its window.",
                Pointwise.of(count, partial(ids_at, number)),
                {"clusters": first + len(tops), self.metric: len(front.cells)},
                columns=class_columns(first, len(tops)),
                line="grow" if number else "tops",
            )


def _valid_heights(heights: AnyArray, some: slice) -> Floats:
    part = heights[some].astype(np.float64)
    return np.where((part >= 0) & (part < LARGEST_VALUE), part, -np.inf)


def _raster(points: Points, cell: float, work: Work) -> tuple[Raster, Indices, Indices]:
    occupied = rasterize(points, cell, work)
    release(points.values)
    work.check()
    raster = with_margin(occupied)
    return raster, neighbors_of(raster, work), raster.cells.of_points(work)


def class_columns(buildings: int, trees: int) -> Callable[[Work], dict[str, AnyArray]]:
    return lambda _: {CLASS: np.array([BUILDING, VEGETATION], object).repeat([buildings, trees])}
