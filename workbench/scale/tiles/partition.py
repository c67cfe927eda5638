"""Cuts space into tiles of about equally many points, and sorts each part's points into them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Keys
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.scale.tiles.store import POINT, Store

# With so many, a tile that is planned to be four fifths full overflows once in some thousands.
_SAMPLES_PER_TILE = 250
_PLANNED_FILL = 0.8


class Cuts(NamedTuple):
    """A kd-tree. A point goes left if its coordinate, and then its row, is less than the cut's.

    The rows let even a heap of points in one place be cut.
    """

    axis: Keys
    value: Floats
    row: Keys
    children: Keys
    """(C, 2): the number of another cut, or `~number` of a tile."""
    tile_count: int


class Tile(NamedTuple):
    number: int
    bounds: Floats
    """(2, 3): no point of another tile lies strictly within."""
    spans: Keys
    """(S, 3): the part, the start and the stop of each run of its points among the sorted ones."""

    def points(self, store: Store) -> AnyArray:
        """In the order of their rows."""
        return np.concatenate([store.sorted.load(*span) for span in self.spans.tolist()])

    def depths(self, xyz: Floats) -> Floats:
        """No point of another tile is nearer than this, as rounding is monotonic."""
        depths = np.full(len(xyz), np.inf)
        for side, axis in np.argwhere(np.isfinite(self.bounds)):
            np.minimum(depths, abs(xyz[:, axis] - self.bounds[side, axis]), out=depths)
        return depths


def sample_share(tile_points: int) -> float:
    return min(1.0, _SAMPLES_PER_TILE / tile_points)


def plan_cuts(sample: AnyArray, tile_points: int) -> tuple[Cuts, list[Floats]]:
    """The cuts, and the bounds of each tile."""
    cuts: list[tuple[int, float, int]] = []
    children: list[tuple[int, int]] = []
    tiles: list[Floats] = []

    def divide(points: AnyArray, count: int, bounds: Floats) -> int:
        if count <= 1:
            tiles.append(bounds)
            return ~(len(tiles) - 1)
        # Stray points must not decide the direction.
        low, high = np.quantile(points["xyz"], [0.1, 0.9], axis=0)
        axis, share = int(np.argmax(high - low)), count // 2
        points = points[np.lexsort([points["row"], points["xyz"][:, axis]])]
        place = len(points) * share // count
        value = points["xyz"][place, axis]
        left = bounds.copy()
        right = bounds.copy()
        left[1, axis] = right[0, axis] = value
        halves = divide(points[:place], share, left), divide(points[place:], count - share, right)
        cuts.append((axis, value, points["row"][place]))
        children.append(halves)
        return len(cuts) - 1

    per_tile = max(1.0, _PLANNED_FILL * sample_share(tile_points) * tile_points)
    divide(sample, math.ceil(len(sample) / per_tile), np.full((3, 2), [-np.inf, np.inf]).T)
    table = np.array(cuts, [("axis", np.int64), ("value", np.float64), ("row", np.int64)])
    axes, values, rows = (table[name].copy() for name in ("axis", "value", "row"))
    return Cuts(axes, values, rows, np.array(children, np.int64).reshape(-1, 2), len(tiles)), tiles


def sort_part(store: Store, cuts: Cuts, number: int, first_row: int, work: Work) -> Keys:
    """(S, 4): the tile, the part, the start and the stop of each run of sorted points."""
    points = store.kept.load(number)
    order, starts = _order_by_tile(cuts, points["xyz"], points["row"])
    points = points.view(f"V{POINT.itemsize}").take(order).view(POINT)
    store.sorted.save(number, points)
    store.order.save(number, points["row"] - first_row)
    tiles = np.flatnonzero(np.diff(starts))
    return np.column_stack([tiles, np.full(len(tiles), number), starts[tiles], starts[tiles + 1]])


def tiles_of(bounds: Sequence[Floats], runs: Sequence[Keys]) -> list[Tile]:
    """`runs` are what `sort_part` gave for each part. No tile is empty: each holds its sample."""
    table = np.concatenate(runs)
    table = table[np.argsort(table[:, 0], kind="stable")]
    spans = np.split(table[:, 1:], np.flatnonzero(np.diff(table[:, 0])) + 1)
    return [Tile(number, *each) for number, each in enumerate(zip(bounds, spans, strict=True))]


@kernel
def _order_by_tile(cuts: Cuts, xyz: Floats, rows: Keys) -> tuple[Indices, Keys]:
    """A stable counting sort, and where each tile starts in it."""
    tiles = np.empty(len(rows), np.int32)
    starts = np.zeros(cuts.tile_count + 1, np.int64)
    for point in range(len(rows)):
        node = len(cuts.axis) - 1  # The root; with no cut at all this is tile 0.
        while node >= 0:
            value, cut = xyz[point, cuts.axis[node]], cuts.value[node]
            goes_right = (value > cut) | ((value == cut) & (rows[point] >= cuts.row[node]))
            node = cuts.children[node, int(goes_right)]
        tiles[point] = ~node
        starts[~node + 1] += 1
    starts = starts.cumsum()
    order, filled = np.empty(len(rows), np.int32), starts.copy()
    for point, tile in enumerate(tiles):
        order[filled[tile]] = point
        filled[tile] += 1
    return order, starts
