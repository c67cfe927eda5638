"""Draws points with numpy alone, as the view does with OpenGL.

Shading is deferred here too: a projection knows the row at each pixel, so it can be coloured in
many ways without drawing a point again.
"""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Keys, Mask
from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.rendering.camera import Camera
from workbench.rendering.scene import RenderState, Scene

OVERSAMPLING = 2
"""A projection has this many pixels along each of the camera's, so that edges can be smoothed."""

_CHUNK = 1 << 16
_NOTHING = np.iinfo(np.int64).max
_DEEPEST = 1e30
"""Depths are kept as float32."""
_VIEW_SIDE = 1100
"""Dots have the view's size in a picture this large, and shrink with it."""
_THINNEST = 1.2
_OUTLINES, _HOLLOWS = (1, 0.09), (4, 0.09)
"""For eye-dome lighting: how many pixels away a neighbour is, and the most shade that it gives."""


@dataclass(frozen=True, eq=False)
class Projection:
    camera: Camera
    rows: Indices
    """The row that each pixel shows, or -1."""
    light: AnyArray | None = None
    """From 0 to 1 for each pixel. Flat data has none."""

    @classmethod
    def of_picture(cls, cloud: PointCloud, camera: Camera) -> Self:
        return cls(camera, _pixels_of_picture(cloud, camera))

    @classmethod
    def of(cls, scene: Scene, camera: Camera, hidden: Mask | None, work: Work) -> Self:
        nearest = _nearest_points(scene, camera, hidden, work)
        keys = _as_dots(nearest, scene, camera)
        rows = np.where(keys == _NOTHING, -1, keys.astype(np.int32))
        return cls(camera, rows, None if scene.is_flat else _eye_dome_light(keys, camera))

    def pixels(self, colors: Bytes, background: str) -> Bytes:
        """(height, width, 4), from the (N, 4) colours of the rows, on a background as #rrggbb."""
        is_covered = self.rows >= 0
        seen = colors.take(self.rows[is_covered], axis=0)
        if self.light is not None:
            seen[:, :3] = seen[:, :3] * self.light[is_covered][:, None]
        behind = np.frombuffer(bytes.fromhex(f"{background[1:]}ff"), np.uint32)
        packed = np.full(self.rows.shape, behind[0])
        packed[is_covered] = seen.view(np.uint32)[:, 0]
        return packed.view(np.uint8).reshape(*packed.shape, 4)


def _pixels_of_picture(cloud: PointCloud, camera: Camera) -> Indices:
    """A picture's points are squares that touch."""
    assert cloud.source.grid is not None
    first, last = camera.project(cloud.positions[[0, -1]]) * OVERSAMPLING
    counts = np.array(cloud.source.grid[::-1])
    side = np.abs(last - first).max() / max(counts.max() - 1, 1) or OVERSAMPLING * camera.height
    steps = np.where(last < first, -side, side)
    across, down = (
        np.floor((np.arange(OVERSAMPLING * size) + 0.5 - start) / step + 0.5).astype(np.int32)
        for size, start, step in zip(camera.size, first, steps, strict=True)
    )
    is_inside = ((down >= 0) & (down < counts[1]))[:, None] & (across >= 0) & (across < counts[0])
    return np.where(is_inside, down[:, None] * counts[0] + across, -1).astype(np.int32)


def _nearest_points(scene: Scene, camera: Camera, hidden: Mask | None, work: Work) -> Keys:
    """A depth buffer. Each key has a depth in its upper half, and the row in its lower half."""
    width, height = (OVERSAMPLING * side for side in camera.size)
    keys, to_clip = np.full(height * width, _NOTHING), camera.matrix(scene.origin, 1.0)
    for start, stop in work.in_turn(len(scene.positions), _CHUNK):
        with np.errstate(all="ignore"):  # Rows that are not finite fail the test below.
            offsets = scene.positions[start:stop] - scene.origin
            x, y, depth, w = to_clip[:, :3] @ offsets.T + to_clip[:, 3:]
            x, y = (1 + x / w) * (width / 2), (1 - y / w) * (height / 2)
            is_seen = (depth > 0) & (depth < _DEEPEST)
            is_seen &= (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if hidden is not None:
            is_seen &= ~hidden[start : start + _CHUNK]
        seen = np.flatnonzero(is_seen)
        # The bits of positive floats are in the order of their values.
        order = depth[seen].astype(np.float32).view(np.int32).astype(np.int64)
        places = y[seen].astype(np.intp) * width + x[seen].astype(np.intp)
        np.minimum.at(keys, places, order << 32 | seen + start)
    return keys.reshape(height, width)


def _depths(keys: Keys) -> Floats:
    """In distances of the camera from its pivot. They are NaN where there is no point."""
    return np.asarray((keys >> 32).astype(np.int32).view(np.float32))


def _as_dots(nearest: Keys, scene: Scene, camera: Camera) -> Keys:
    """Widen each point to a disc, which is larger if it is nearer."""
    state = RenderState(scene, camera, OVERSAMPLING, 1.0, True, False, b"", None)
    typical, least, most = state.diameters(len(scene.order))
    shrinking = min(max(camera.size) / _VIEW_SIDE, 1) ** 0.5
    least, most = (max(each * shrinking, _THINNEST * OVERSAMPLING) for each in (least, most))
    padded = np.pad(nearest, reach := ceil(most / 2), constant_values=_NOTHING)
    keys = padded.ravel()
    places = np.flatnonzero(keys != _NOTHING)
    own = keys[places]
    squared_radii = ((typical / _depths(own)).clip(least, most) / 2) ** 2
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    squares, shifts = down**2 + right**2, down * padded.shape[1] + right
    for square in np.unique(squares)[1:]:
        if not (reaches := squared_radii >= square).all():
            places, own, squared_radii = places[reaches], own[reaches], squared_radii[reaches]
        for shift in shifts[squares == square]:
            np.minimum.at(keys, places + shift, own)
    return padded[reach:-reach, reach:-reach]


def _eye_dome_light(keys: Keys, camera: Camera) -> AnyArray:
    """A pixel is darker the further it lies behind its neighbours (Boucheny, 2009)."""
    margin = _HOLLOWS[0] * OVERSAMPLING
    depths = np.pad(_depths(keys), margin, constant_values=np.nan)
    is_covered = ~np.isnan(depths)
    places, flat = np.flatnonzero(is_covered), depths.ravel()
    own, shade = flat[places], np.zeros(len(places), np.float32)
    for distance, weight in _OUTLINES, _HOLLOWS:
        for shift in 1, -1, depths.shape[1], -depths.shape[1]:
            other = flat[places + shift * distance * OVERSAMPLING]
            slope = np.fmax(1 - other / own, 0) * (camera.focal_length / distance)
            shade += weight * slope / (slope + 3)
    light = np.ones(depths.shape, np.float32)
    light[is_covered] = 1 - shade
    return light[margin:-margin, margin:-margin]
