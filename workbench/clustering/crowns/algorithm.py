"""Individual tree segmentation from above: its parameters and its steps."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.crowns.canopy import (
    SMOOTHING_RADIUS,
    Front,
    find_canopy,
    find_tops,
    grow_crowns,
)
from workbench.clustering.crowns.raster import MOST_RADIUS, pulse_spacing, rasterize
from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.labels import all_noise
from workbench.core.parameters import Length, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import CLASS
from workbench.spatial.points import Points

HEIGHT = "height_above_ground"
VEGETATION = "vegetation"

_WINDOW_PER_HEIGHT = 0.02
_LEAST_WINDOW, _MOST_WINDOW = 1.5, 8
"""In cells."""


class TreeCrowns(Algorithm):
    """Individual tree segmentation of a scan from above: each cluster is a tree.

    Treetops are the local maxima of a canopy height model that is smoothed, and weighted by the
    density of its top layer. The window grows with the height (Popescu and Wynne, 2004). Crowns
    then grow down from the tops, and take all the points beneath them. Use it after a ground
    stage; without one, every point counts as canopy. For (N, 3) positions the result has (N,)
    labels, with -1 for low vegetation in the open. The cost is a sort of the points.

    >>> cone = [[x / 4, y / 4, 9 - abs(x) - abs(y)] for x in range(-6, 7) for y in range(-6, 7)]
    >>> wb.cluster(cone + [[x + 3.25, y, z] for x, y, z in cone], wb.TreeCrowns()).cluster_count
    2
    """

    command = "crowns"
    title = "Tree crowns"
    advice = "Finds each tree of an airborne scan by its top. Remove the ground first."
    metric = "clusters"
    needs_positions = True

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
        # With few values to choose from, a part of a survey gets the same one as the whole.
        finest = self.window / 2
        spacing = self._spacing(points, work)
        return self.replace(cell=finest * 2 ** max(round(math.log2(0.9 * spacing / finest)), 0))

    def _spacing(self, points: Points, work: Work) -> float:
        measure = partial(pulse_spacing, points.levelled(work), self.window / 2, work)
        return points.remember("pulse spacing", measure, self.window)

    @property
    def halo(self) -> float:
        """How far from a point other points can change its cluster."""
        if self.cell is None:
            return math.inf
        # A cell's own width, and its neighbours' heights, add a cell each.
        return (
            math.sqrt(2) * self.cell * (self._rounds + SMOOTHING_RADIUS + 2)
            + self.cell * _MOST_WINDOW
        )

    @property
    def _rounds(self) -> int:
        assert self.cell is not None
        return math.ceil(min(self.max_radius / self.cell, MOST_RADIUS))

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        yield from self._tree_steps(points, points.field(HEIGHT), work)

    def _tree_steps(self, points: Points, heights: AnyArray | None, work: Work) -> Iterator[Step]:
        cell, level = self.cell, points.levelled(work)
        assert cell is not None
        raster = rasterize(level, cell, work, with_margin=True)
        has_ground = heights is not None
        heights = np.array(level.values[:, 2] if heights is None else heights, np.float64)
        lowest = self.min_height if has_ground else np.finfo(float).min
        canopy = find_canopy(raster, heights, lowest, self.top_layer, work)
        cells = raster.cell_of_points()

        def top_layer(_: Work) -> Floats:
            depths = (canopy.heights.take(cells) - heights) / self.top_layer
            return np.where(depths >= 0, 1 - depths, 0).clip(0)

        yield Step(
            f"The canopy height model has cells of {cell:g}. Pale points are its top layer, which "
            "is highest and densest in the middle of a crown.",
            lambda _: all_noise(len(cells)),
            {"clusters": 0},
            highlight=top_layer,
        )
        radii = (self.window + _WINDOW_PER_HEIGHT * has_ground * canopy.heights.clip(0)) / cell
        tops = find_tops(canopy, radii.clip(_LEAST_WINDOW, _MOST_WINDOW), work)

        def labelling(fronts: list[Front], _: Work) -> Labels:
            crowns = all_noise(raster.size)
            for front in fronts:
                crowns[front.cells] = front.crowns
            return crowns.take(cells)

        def step(caption: str) -> Step:
            return Step(
                caption,
                partial(labelling, fronts.copy()),
                {"clusters": len(tops)},
                columns=lambda _: {CLASS: np.full(len(tops), VEGETATION, object)},
            )

        fronts: list[Front] = []
        for number, front in enumerate(grow_crowns(canopy, tops, cell, self._rounds)):
            fronts.append(front)
            work.report(number / (self._rounds + 1))
            yield step(
                f"Round {number}: each crown grew by a cell. Climbing costs more than going down, "
                "so crowns meet in the valleys."
                if number
                else f"Found {counted(len(tops), 'treetop')}, each the highest place in its window."
            )
        yield step(
            f"Found {counted(len(tops), 'tree')}. Low vegetation in the open is noise (grey)."
        )
