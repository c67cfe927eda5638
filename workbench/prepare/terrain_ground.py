"""Finds the ground in a scan from the air."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Mask
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import Length, parameter
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.prepare.selection import HEIGHT, Selection, Verdict
from workbench.prepare.stage import Preparation
from workbench.prepare.terrain.floors import find_floors, spacing_on_map
from workbench.prepare.terrain.nearby import NEIGHBORS, find_nearby_ground
from workbench.prepare.terrain.opening import find_raised
from workbench.prepare.terrain.pits import find_pits
from workbench.prepare.terrain.surface import Surface, measure_heights
from workbench.prepare.terrain.tiles import Tile, Tiling
from workbench.prepare.terrain.walks import Gait, extend_ground

_USUAL_CELLS_ACROSS = 60
_MOST_CELLS_ACROSS = 256
_SPACINGS_PER_CELL = 0.7
_PIT_TOLERANCES = 10


class TerrainGround(Preparation):
    """SMRF's progressive opening of the lowest points, mended where that is known to fail.

    Low outliers are set aside before it. After it, the ridges, banks and terrace edges that it cut
    off are won back, since one can walk onto them. The ground is then the points near the local
    planes through what remains.
    """

    slot = "ground"
    method = "terrain"
    title = "Terrain"
    advice = "Finds the ground under buildings and trees in a scan from the air."
    derives = (HEIGHT,)

    max_width: Length = parameter(
        60.0, "Buildings up to this wide are told from the ground", title="Widest building"
    )
    tolerance: Length = parameter(
        0.3, "Greatest distance of a ground point from smooth, level ground"
    )
    slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.15,
        "Height over half its width at which something stands out from the ground",
        slider=(0.02, 1),
    )
    cell: Length | None = parameter(
        None, "Side of the squares whose lowest points are tried as ground", advanced=True
    )

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.cell is not None:
            return self
        finest = rounded(self.max_width / _USUAL_CELLS_ACROSS, 2)
        cell = _SPACINGS_PER_CELL * spacing_on_map(selection.points.levelled(work), finest, work)
        return self.replace(cell=max(finest, rounded(cell, 2)))

    def judge(self, selection: Selection, work: Work) -> Verdict:
        cell = self.cell
        assert cell is not None
        if self.max_width > _MOST_CELLS_ACROSS * cell:
            raise WorkbenchError(
                f"the widest building may span {_MOST_CELLS_ACROSS} cells at most; "
                "raise the terrain's cell or lower its max_width"
            )
        floors = find_floors(selection.points.levelled(work), cell, work)
        radius = max(round(self.max_width / cell / 2), 1)
        tiling = Tiling(floors.points, cell, 2 * radius, work)
        ground = np.empty(len(floors.points), np.bool_)
        nearby = np.empty((len(ground), NEIGHBORS), np.int32)

        def judge_tile(number: int, _: int) -> None:
            tile = tiling[number]
            found = self._ground_of(tile, cell, radius, work)
            ground[tile.rows[: tile.own_count]] = found[: tile.own_count]
            find_nearby_ground(tile, found, 2 * radius, nearby, work)

        work.spread(judge_tile, len(tiling), 1)
        surface = Surface(floors.points.values, nearby, cell, self.tolerance)
        heights, is_off = measure_heights(
            selection.points.levelled(work), floors.cells, surface, ground, work
        )
        return Verdict(is_off, are_ground=True, derived={HEIGHT: heights})

    def _ground_of(self, tile: Tile, cell: float, radius: int, work: Work) -> Mask:
        levels = tile.levels()
        pits = find_pits(levels, max(radius // 3, 4), _PIT_TOLERANCES * self.tolerance)
        levels[pits] = np.inf
        raised, bumps = find_raised(levels, radius, self.slope * cell, work)
        # The foot of a bank bends up more than the ground elsewhere. So does a shrub, a bump.
        bends = np.where(tile.of_floors(bumps & ~pits), self.slope, 2 * self.slope)
        gait = Gait(cell, self.tolerance / 3, bends, tile.of_floors(pits))
        return extend_ground(tile, tile.of_floors(~raised & ~pits), gait, work)
