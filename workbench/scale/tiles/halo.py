"""A tile's rim is what other tiles may reach; its halo is what it may reach of their rims."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.work import Work
from workbench.scale.tiles.partition import Tile
from workbench.scale.tiles.store import Store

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
