"""Makes a cloud of any stored points of a survey, without the copies in overlapping files."""

from typing import NamedTuple

import numpy as np

from workbench.analysis.map_plane import MapPlane
from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.cloud import PointCloud, Source
from workbench.core.setup.model import Setup
from workbench.formats.common.fields import Fields

_COPY_DECIMALS = 6
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class Context(NamedTuple):
    """What makes a cloud of stored points, as they would be in the whole survey."""

    source: Source
    setup: Setup
    fields: frozenset[str]
    """The stored fields that every file has."""
    file_starts: Keys
    """The first row of each file."""
    file_boxes: Floats | None
    """(F, 2, 2): the extent of each file in plan. None if copies of a point all count."""

    @property
    def plane(self) -> MapPlane:
        empty = self.cloud({"xyz": np.empty((0, 3))}, with_copies=True)[0]
        return MapPlane.of(empty, self.setup.up)

    def cloud(self, points: Fields, with_copies: bool = False) -> tuple[PointCloud, Keys | None]:
        """Leaves out the copies of points. If there are any, also gives each point's original."""
        attributes = {name[1:]: each for name, each in points.items() if name in self.fields}
        colors = points.get("colors")
        cloud = PointCloud.adopt(points["xyz"], colors, attributes, self.source)
        cloud = cloud.as_chunk(self.setup, False, is_tile=True)
        if with_copies or (originals := self._originals(cloud, points["row"])) is None:
            return cloud, None
        cloud = cloud.take(np.flatnonzero(originals == np.arange(len(cloud))))
        return cloud.as_chunk(self.setup, False, is_tile=True), originals

    def _originals(self, cloud: PointCloud, rows: Keys) -> Keys | None:
        """Where files have buffers, a point is in several. The one in the first file counts."""
        bounds = rows.searchsorted([*self.file_starts, np.iinfo(np.int64).max])
        if self.file_boxes is None or len(files := np.flatnonzero(np.diff(bounds))) < 2:
            return None
        overlaps = np.zeros(len(rows), np.bool_)
        boxes, margin = self.file_boxes[files], 0.1**_COPY_DECIMALS
        for place, file in enumerate(files):
            part = slice(bounds[file], bounds[file + 1])
            for other in set(touching(boxes, boxes[place], margin)) - {place}:
                overlaps[part] |= within(cloud.levelled[part], boxes[other], margin)
        places = np.flatnonzero(overlaps)
        exact = np.rint(cloud.positions[places] * 10**_COPY_DECIMALS)
        keys = (exact.clip(-9e18, 9e18).astype(np.int64).view(np.uint64) * _HASH_FACTORS).sum(
            axis=1
        )
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        firsts, file_of = firsts[groups], bounds.searchsorted(places, "right")
        is_copy = (file_of[firsts] != file_of) & (exact[firsts] == exact).all(axis=1)
        if not is_copy.any():
            return None
        originals = np.arange(len(rows))
        originals[places[is_copy]] = places[firsts[is_copy]]
        return originals


def within(plan: Floats, box: Floats, margin: float = 0) -> Mask:
    """Tests the first two coordinates. `box` is (2, 2): the lowest and the highest corner."""
    (west, south), (east, north), x, y = box[0] - margin, box[1] + margin, plan[:, 0], plan[:, 1]
    return np.asarray((x >= west) & (x <= east) & (y >= south) & (y <= north))


def box_around(plan: Floats) -> Floats:
    axes = plan[:, 0], plan[:, 1]
    return np.array([[v.min(initial=np.inf) for v in axes], [v.max(initial=-np.inf) for v in axes]])


def touching(boxes: Floats, box: Floats, margin: float = 0) -> Keys:
    """The indices of the (B, 2, 2) boxes that are within the margin of this one."""
    is_near = (boxes[:, 0] <= box[1] + margin) & (boxes[:, 1] >= box[0] - margin)
    return np.flatnonzero(is_near.all(axis=1))
