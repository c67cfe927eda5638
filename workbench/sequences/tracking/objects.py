"""A frame that waits for the later ones, and the joining of its clusters into objects."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels, Mask
from workbench.pipeline.result import Result
from workbench.sequences.tracking import hulls
from workbench.sequences.tracking.observation import Shapes
from workbench.sequences.tracking.street import Views
from workbench.sequences.tracking.tracker import Links
from workbench.spatial.union_find import flattened
from workbench.stages.selection import Selection

_FRAGMENT = 1 / 3
"""The most points that a fragment has, as a share of the main part's."""
_SPEED_TOLERANCE = 0.35


@dataclass(frozen=True, eq=False)
class LinkedFrame:
    number: int
    time: float
    pose: Floats
    """From the `Scene`'s coordinates to the tracker's world."""
    result: Result
    selection: Selection
    views: Views | None
    """Of the clusters of `result`. What follows is of the clusters after parting."""
    ids: Labels
    sources: Keys
    """For each id, the cluster's label in `result`."""
    shapes: Shapes
    links: Links

    @property
    def are_parted(self) -> Mask:
        return np.asarray(np.bincount(self.sources)[self.sources] > 1)


class Objects:
    """A row for each cluster. The largest of those that are joined is their *leader*."""

    def __init__(self, shapes: Shapes, tracks: Keys, velocities: Floats, cell: float) -> None:
        self.tracks, self.velocities = tracks, velocities
        self.speeds = np.linalg.norm(velocities, axis=1)
        self._shapes, self._cell = shapes, cell
        self._by_size = np.argsort(-shapes.sizes, kind="stable")
        self._ranks = np.argsort(self._by_size)
        self.leaders = np.arange(len(tracks))
        _, first, groups = np.unique(tracks[self._by_size], return_index=True, return_inverse=True)
        self.join(self._by_size, self._by_size[first][groups])

    @property
    def are_leaders(self) -> Mask:
        return np.asarray(self.leaders == np.arange(len(self.leaders)))

    @property
    def have_fragments(self) -> Mask:
        return np.bincount(self.leaders, minlength=len(self.leaders)) > 1

    def join(self, parts: Keys, wholes: Keys) -> None:
        """Only a leader is joined, and only to a larger cluster. The last of its pairs counts."""
        is_valid = self.are_leaders[parts] & (self._ranks[parts] > self._ranks[wholes])
        self.leaders[parts[is_valid]] = wholes[is_valid]
        self.leaders = flattened(self.leaders.astype(np.int32)).astype(np.int64)

    def move_alike(self, first: Keys, second: Keys) -> Mask:
        fastest = np.maximum(self.speeds[first], self.speeds[second])
        differences = np.linalg.norm(self.velocities[first] - self.velocities[second], axis=1)
        return np.asarray(differences < self._cell + _SPEED_TOLERANCE * fastest)

    def join_moving(self, may_stand_alone: Mask | None = None) -> None:
        """Join the small pieces that move along with a larger one and touch it.

        Clusters of like size stay apart, since two people may walk abreast.
        """
        rows, (sizes, _, outlines, *_) = self._by_size[self.speeds[self._by_size] > 0], self._shapes
        large, small = (rows[each] for each in np.triu_indices(len(rows), 1))
        is_part = (sizes[small] <= _FRAGMENT * sizes[large]) & self.move_alike(small, large)
        is_part &= hulls.gaps(outlines[small], outlines[large]) < self._cell
        if may_stand_alone is not None:
            is_part &= ~may_stand_alone[small]
        self.join(small[is_part][::-1], large[is_part][::-1])
