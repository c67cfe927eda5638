"""The openings of the terrain filter, as steps."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.pointwise import Pointwise, Some
from workbench.core.setup.model import level_axes
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.stages.ground.dtm import EMPTY, find_cell_minima
from workbench.stages.ground.smrf import Opening, RasterBlock

_PROFILES = 12
_MOST_SEGMENTS = 20_000
_LOW_OUTLIER, _NEVER = 0, 255
_OBJECT, _NEUTRAL = 0, -1


class TerrainSteps:
    """Records the openings of every block. The surface is kept only along a few profiles."""

    def __init__(self, points: Points, cell: float, tolerance: float, work: Work) -> None:
        self._points, self._tolerance = points, tolerance
        self._level = points.levelled(work)
        cells, self._minima = find_cell_minima(self._level, cell, work)
        self._cell_of = cells.of_points(work)
        self._removed_at = np.full(len(self._minima), _NEVER, np.uint8)
        """For each cell: the radius of the first opening that has marked it as an object."""
        count = len(self._minima)
        self._profile_gap = 1 + max(int(count**0.5) // _PROFILES, count // _MOST_SEGMENTS)
        self._profiles: list[tuple[Floats, list[Floats]]] = []
        """For each block: (S, 2, 3) segments, and how far each opening has lowered their ends."""

    def record(
        self, block: RasterBlock, too_low: Mask, openings: Iterable[Opening], unit: float
    ) -> None:
        """The openings are in multiples of `unit`."""
        is_own = (block.grid != EMPTY) & (block.grid < block.own_count)
        on_profile = (block.origin[0] + np.arange(len(is_own))) % self._profile_gap == 0
        drawn = is_own & ~too_low & on_profile[:, None]
        starts = np.flatnonzero(drawn & np.roll(drawn, -1, axis=1))
        ends = np.column_stack([starts, starts + 1])
        elevations, drops = block.elevations(unit).take(ends), [np.zeros(ends.shape)]
        removed_at = np.where(too_low, _LOW_OUTLIER, _NEVER)
        for radius, opened, objects in openings:
            removed_at[objects & (removed_at == _NEVER)] = radius
            drops.append((elevations - opened.take(ends)) * unit)
        self._removed_at[block.rows[block.grid[is_own]]] = removed_at[is_own]
        self._profiles.append((block.xyz[block.grid.take(ends)], drops))

    def steps(self, ground: Mask) -> Iterator[Step]:
        """`ground` tells which cells are ground in the end."""
        counts = np.bincount(self._removed_at, minlength=_NEVER + 1).tolist()
        outliers = counted(counts[_LOW_OUTLIER], "low outlier")
        yield self._opening(
            "The lowest point of each cell of a grid gives a first surface (brown, with profile "
            "lines). Grey points lie above it."
            + (f" It leaves out {outliers} (dark)." if counts[_LOW_OUTLIER] else ""),
            0,
        )
        for radius in range(1, _NEVER):
            if counts[radius]:
                yield self._opening(
                    f"An opening levels whatever is narrower than {2 * radius + 1} cells. "
                    "Cells that drop too far are objects (coloured), and it adds "
                    f"{counts[radius]:,} (pale).",
                    radius,
                )
        is_changed = ground != (self._removed_at == _NEVER)
        yield Step(
            f"Corrected {counted(int(is_changed.sum()), 'cell')} (pale). Ridges and terrace edges "
            "are ground again (brown), and roofs and spikes are objects (coloured).",
            self._labelling(lambda cells: np.where(ground.take(cells), GROUND, _OBJECT)),
            highlight=self._tint(is_changed, True),
            line="correct",
        )

    def _opening(self, caption: str, radius: int) -> Step:
        id_of_radius = np.where(np.arange(_NEVER + 1) <= radius, _OBJECT, GROUND)
        id_of_radius[_LOW_OUTLIER] = LEFT_OUT
        return Step(
            caption,
            self._labelling(lambda cells: id_of_radius.take(self._removed_at.take(cells))),
            lines=partial(self._surface, radius),
            highlight=self._tint(self._removed_at, radius) if radius else None,
            line="mark" if radius else "minima",
        )

    def _labelling(self, ids_of_cells: Callable[[Indices], AnyArray]) -> Pointwise:
        """In a cell of the ground, the points well above the lowest are not decided yet."""

        def ids_at(some: Some, _: Work) -> Labels:
            cells = self._cell_of[some]
            ids = ids_of_cells(cells).astype(np.int32)
            heights = self._level.values[:, 2][some] - self._minima.values[:, 2][cells]
            ids[(ids == GROUND) & (heights > self._tolerance)] = NOISE
            return ids

        return Pointwise.of(len(self._cell_of), ids_at)

    def _tint(self, of_cell: AnyArray, marked: int) -> Pointwise:
        cells = self._cell_of
        return Pointwise.of(len(cells), lambda some, _: 0.7 * (of_cell.take(cells[some]) == marked))

    def _surface(self, radius: int) -> Lines:
        segments = np.concatenate([segments for segments, _ in self._profiles])
        segments[..., 2] -= np.concatenate([drops[radius] for _, drops in self._profiles])
        axes = level_axes(self._points.setup.up)
        return Lines(segments @ axes, np.full(len(segments), _NEUTRAL, np.int32))
