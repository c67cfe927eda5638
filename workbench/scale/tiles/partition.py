"""Partitions a survey for out-of-core DBSCAN, which keeps tiles and halos apart on disk."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.scale.tiles.scratch import POINT, Scratch

# With this many samples, only one tile in some thousands exceeds its limit at the planned fill.
_SAMPLES_PER_TILE = 250
_PLANNED_FILL = 0.8


class KdCuts(NamedTuple):
    """A kd-tree. A point goes left if its (coordinate, row) is less than that of the cut.

    Comparing the rows too lets the tree split even a set of identical points.
    """

    axis: Keys
    value: Floats
    row: Keys
    children: Keys
    """(C, 2): the index of another cut, or `~number` for a tile."""
    tile_count: int


class Tile(NamedTuple):
    number: int
    bounds: Floats
    """(2, 3): no point of another tile lies strictly inside this box."""
    spans: Keys
    """(S, 3): the chunk, start and stop of each run of its points in the sorted chunks."""

    def points(self, store: Scratch) -> AnyArray:
        """Loads its points, in the order of their rows."""
        return np.concatenate([store.sorted.load(*span) for span in self.spans.tolist()])

    def margins(self, xyz: Floats) -> Floats:
        """The distance to the nearest cut. Even after rounding, no other tile is nearer."""
        margins = np.full(len(xyz), np.inf)
        for side, axis in np.argwhere(np.isfinite(self.bounds)):
            np.minimum(margins, abs(xyz[:, axis] - self.bounds[side, axis]), out=margins)
        return margins


def sample_fraction(tile_points: int) -> float:
    return min(1.0, _SAMPLES_PER_TILE / tile_points)


def plan_cuts(sample: AnyArray, tile_points: int) -> tuple[KdCuts, list[Floats]]:
    """Gives the kd-tree and the bounds of each tile."""
    cuts: list[tuple[int, float, int]] = []
    children: list[tuple[int, int]] = []
    tiles: list[Floats] = []

    def divide(points: AnyArray, count: int, bounds: Floats) -> int:
        if count <= 1:
            tiles.append(bounds)
            return ~(len(tiles) - 1)
        # Quantiles keep outliers from deciding the axis.
        low, high = np.quantile(points["xyz"], [0.1, 0.9], axis=0)
        axis, share = int(np.argmax(high - low)), count // 2
        points = points[np.lexsort([points["row"], points["xyz"][:, axis]])]
        place = len(points) * share // count
        value = points["xyz"][place, axis]
        left, right = bounds.copy(), bounds.copy()
        left[1, axis] = right[0, axis] = value
        halves = divide(points[:place], share, left), divide(points[place:], count - share, right)
        cuts.append((axis, value, points["row"][place]))
        children.append(halves)
        return len(cuts) - 1

    per_tile = max(1.0, _PLANNED_FILL * sample_fraction(tile_points) * tile_points)
    divide(sample, math.ceil(len(sample) / per_tile), np.full((3, 2), [-np.inf, np.inf]).T)
    table = np.array(cuts, [("axis", np.int64), ("value", np.float64), ("row", np.int64)])
    axes, values, rows = (table[name].copy() for name in ("axis", "value", "row"))
    branches = np.array(children, np.int64).reshape(-1, 2)
    return KdCuts(axes, values, rows, branches, len(tiles)), tiles


def sort_chunk(store: Scratch, cuts: KdCuts, number: int, first_row: int, work: Work) -> Keys:
    """Sorts by tile. Gives (S, 4): the tile, chunk, start and stop of each run of points."""
    points = store.kept.load(number)
    order, starts = _order_by_tile(cuts, points["xyz"], points["row"])
    points = points.view(f"V{POINT.itemsize}").take(order).view(POINT)
    store.sorted.save(number, points)
    store.order.save(number, points["row"] - first_row)
    tiles = np.flatnonzero(np.diff(starts))
    return np.column_stack([tiles, np.full(len(tiles), number), starts[tiles], starts[tiles + 1]])


def tiles_of(bounds: Sequence[Floats], runs: Sequence[Keys]) -> list[Tile]:
    """`runs` are the results of `sort_chunk`. No tile is empty, since each holds sample points."""
    table = np.concatenate(runs)
    table = table[np.argsort(table[:, 0], kind="stable")]
    spans = np.split(table[:, 1:], np.flatnonzero(np.diff(table[:, 0])) + 1)
    return [Tile(number, *each) for number, each in enumerate(zip(bounds, spans, strict=True))]


@kernel
def _order_by_tile(cuts: KdCuts, xyz: Floats, rows: Keys) -> tuple[Indices, Keys]:
    """A stable counting sort. Also gives the position at which each tile starts."""
    tiles = np.empty(len(rows), np.int32)
    starts = np.zeros(cuts.tile_count + 1, np.int64)
    for point in range(len(rows)):
        node = len(cuts.axis) - 1  # This is the root, or tile 0 if there are no cuts.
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


_ROUNDING = 1 + 1e-9
_NO_BOX = np.full((3, 2), [np.inf, -np.inf]).T


class Density(NamedTuple):
    """The eps and min_samples of DBSCAN."""

    radius: float
    min_samples: int

    @property
    def reach(self) -> float:
        """An upper bound on the offset of a neighbour along any axis, allowing for rounding."""
        return self.radius * _ROUNDING


class Halo(NamedTuple):
    """Where to find the boundary points of other tiles that are within eps of a tile."""

    box: Floats
    """(2, 3): the bounding box of the tile's own boundary points."""
    reach: float
    neighbors: Keys
    slice_points: int

    def slices(self, boundary_of: Callable[[int], AnyArray], work: Work) -> Iterator[AnyArray]:
        """Loads the halo in slices, because in a dense area it can be larger than many tiles."""
        held: list[AnyArray] = []
        for neighbor in self.neighbors.tolist():
            work.check()
            boundary = boundary_of(neighbor)
            near = boundary[_in_reach(self.box, boundary["xyz"], boundary["xyz"], self.reach)]
            if held and _total(held) + len(near) > self.slice_points:
                yield np.concatenate(held)
                held = []
            held += [near] if len(near) else []
        if held:
            yield np.concatenate(held)


def save_boundary(store: Scratch, tile: Tile, reach: float, work: Work) -> Floats:
    """Saves the boundary points of a tile, and gives their bounding box."""
    points = tile.points(store)
    boundary = points[tile.margins(points["xyz"]) <= reach]
    store.boundaries.save(tile.number, boundary)
    xyz = boundary["xyz"]
    return np.array([xyz.min(axis=0), xyz.max(axis=0)]) if len(xyz) else _NO_BOX


def halos_of(boxes: Sequence[Floats], reach: float, slice_points: int) -> list[Halo]:
    low, high = np.array(boxes).transpose(1, 0, 2)
    halos = []
    for number, box in enumerate(boxes):
        near = np.flatnonzero(_in_reach(box, low, high, reach))
        halos.append(Halo(box, reach, near[near != number], slice_points))
    return halos


def _in_reach(box: Floats, low: Floats, high: Floats, reach: float) -> Mask:
    near = np.ones(len(low), np.bool_)
    for axis in range(3):
        near &= (low[:, axis] - box[1, axis] <= reach) & (box[0, axis] - high[:, axis] <= reach)
    return near


def _total(arrays: Iterable[AnyArray]) -> int:
    return sum(map(len, arrays))
