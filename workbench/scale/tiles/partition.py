"""Cuts space into tiles of about equally many points, and sorts each part's points into them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import DType
from workbench.formats.common.records import load_records
from workbench.formats.common.saving import replacing

POINT = np.dtype([("xyz", "<f8", 3), ("row", "<i8")])
"""A position, and its row in the whole survey."""
INTEGER = np.dtype("<i4")


class Shelf(NamedTuple):
    """A numbered array of one type for each part, or for each tile."""

    folder: Path
    name: str
    dtype: DType

    def save(self, number: int, values: AnyArray) -> None:
        """Whole or not at all, since a worker that was given up for lost may still be writing."""
        with failures_of("write in", self.folder.parent), replacing(self._path(number)) as file:
            file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)

    def load(self, number: int, start: int = 0, stop: int | None = None) -> AnyArray:
        path = self._path(number)
        with failures_of("read", path):
            stop = path.stat().st_size // self.dtype.itemsize if stop is None else stop
            return load_records(path, 0, self.dtype, start, stop)

    def mapped(self, number: int) -> AnyArray:
        """For looking up a few entries of a large array."""
        return np.asarray(np.memmap(self._path(number), self.dtype, "r"))

    def discard(self, number: int) -> None:
        self._path(number).unlink(missing_ok=True)

    def _path(self, number: int) -> Path:
        return self.folder / f"{self.name}-{number}"


RIM_POINT = np.dtype(
    [
        *POINT.descr,
        ("place", INTEGER),  # In its tile.
        ("piece", INTEGER),
        ("is_core", "?"),
        ("anchor_row", "<i8"),  # Of the nearest core point in reach.
        ("anchor_square", "<f8"),  # The squared distance to that; infinite if there is none.
    ],
    align=True,
)


class Store:
    """A *piece* is as much of a cluster as hangs together within one tile."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By part:
        self.fates = Shelf(folder, "fates", np.dtype(np.int8))
        """For each row GROUND, LEFT_OUT, or NOISE if it is to be clustered."""
        self.kept = Shelf(folder, "kept", POINT)
        self.sorted = Shelf(folder, "sorted", POINT)
        """The kept points, tile after tile."""
        self.order = Shelf(folder, "order", INTEGER)
        """The row within the part of each sorted point."""
        # By tile:
        self.rims = Shelf(folder, "rim", POINT)
        """The points that another tile may reach."""
        self.clustered_rims = Shelf(folder, "clustered-rim", RIM_POINT)
        self.own_pieces = Shelf(folder, "own-pieces", INTEGER)
        """For each point, counted within the tile."""
        self.pieces = Shelf(folder, "pieces", INTEGER)
        """For each point, counted over all tiles."""
        # Just one:
        self.labels = Shelf(folder, "labels", INTEGER)
        """For each piece, and last NOISE, which so is its own label."""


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


_ROUNDING = 1 + 1e-9
_NO_BOX = np.full((3, 2), [np.inf, -np.inf]).T


class Density(NamedTuple):
    """What makes a point core."""

    radius: float
    min_samples: int

    @property
    def reach(self) -> float:
        """Along any axis, no neighbour is further than this, however the distance was rounded."""
        return self.radius * _ROUNDING


class Halo(NamedTuple):
    box: Floats
    """(2, 3): around the tile's own rim."""
    reach: float
    neighbors: Keys
    slice_points: int

    def slices(self, rim_of: Callable[[int], AnyArray], work: Work) -> Iterator[AnyArray]:
        """Never all at once: where points crowd within the radius, a halo is many tiles' worth."""
        held: list[AnyArray] = []
        for neighbor in self.neighbors.tolist():
            work.check()
            rim = rim_of(neighbor)
            near = rim[_in_reach(self.box, rim["xyz"], rim["xyz"], self.reach)]
            if held and _total(held) + len(near) > self.slice_points:
                yield np.concatenate(held)
                held = []
            held += [near] if len(near) else []
        if held:
            yield np.concatenate(held)


def save_rim(store: Store, tile: Tile, reach: float, work: Work) -> Floats:
    """Gives the box around it."""
    points = tile.points(store)
    rim = points[tile.depths(points["xyz"]) <= reach]
    store.rims.save(tile.number, rim)
    return np.array([rim["xyz"].min(axis=0), rim["xyz"].max(axis=0)]) if len(rim) else _NO_BOX


def halos_of(rim_boxes: Sequence[Floats], reach: float, slice_points: int) -> list[Halo]:
    low, high = np.array(rim_boxes).transpose(1, 0, 2)
    halos = []
    for number, box in enumerate(rim_boxes):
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
