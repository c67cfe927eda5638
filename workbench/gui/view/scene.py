"""Prepares a cloud for drawing. It needs neither Qt nor OpenGL, so a worker thread can do it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import atan2, degrees, hypot
from typing import Self

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind, Vector, up_text
from workbench.gui.view.camera import Camera
from workbench.gui.view.density import GRADES, SpacingMap, usual_spacing

VERTEX = np.dtype([("position", np.float32, 3), ("row_and_grade", np.uint32)])
"""Its position is in radii from the origin. Then comes its row times `GRADES`, plus its grade."""

_MOST_POINTS = 2**32 // GRADES
_SAMPLE_SIZE = 12_000
_CHUNK = 1 << 16
_MOST_GROUPS = 1 << 18
_FARTHEST = 1e12
"""In radii. Positions are clipped to this, so that float32 arithmetic cannot overflow."""


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A cloud in the form that the view draws. No measure in it is swayed by stray points."""

    positions: Floats
    """(N, 3) as given, rows that are not finite included."""
    order: Indices
    """The finite rows, shuffled so that any prefix is a fair sample."""
    origin: Floats
    radius: float
    """The size of the cloud's main part, and the unit of the vertices."""
    spacing: float
    """The usual distance between neighbouring points."""
    spacing_map: SpacingMap
    landmarks: Floats
    """A sample of the main part, which the opening view frames."""
    has_outskirts: bool
    """Whether the cloud thins out far beyond its main part, as a sweep does."""
    is_flat: bool
    """Whether every point has the same z."""
    up: Vector
    viewpoint: Vector | None
    """Where the depth camera stood, if the cloud is one view of such a camera."""

    @classmethod
    def of(cls, cloud: PointCloud) -> Self:
        """The cloud's positions are kept, not copied."""
        positions, setup, invalid = cloud.positions, cloud.setup, cloud.invalid.rows
        if len(positions) > _MOST_POINTS:
            raise WorkbenchError(f"the window shows at most {_MOST_POINTS:,} points")
        is_finite = _finite_rows(positions)
        rows = _shuffled(int(np.count_nonzero(is_finite)))
        if len(rows) < len(positions):
            rows = np.arange(len(positions), dtype=np.int32)[is_finite][rows]
        measured, count = rows[:_CHUNK], len(cloud) - sum(cloud.invalid.counts.values())
        if invalid is not None and not invalid[measured].all():
            measured = measured[~invalid[measured]]
        sample = positions[measured[:_SAMPLE_SIZE]] if len(rows) else np.zeros((1, 3))
        origin = np.quantile(sample, 0.5, axis=0, method="lower")
        is_solid = bool((sample[:, 2] != origin[2]).any())
        is_scan = len(rows) > _SAMPLE_SIZE and is_solid
        in_main_part, has_outskirts = _main_part(sample - origin, is_scan)
        landmarks = sample[in_main_part]
        radius = float(np.abs(landmarks - origin).max()) or 1.0
        local = _localize(positions[measured], origin, radius).astype(np.float32)
        return cls(
            positions,
            rows,
            origin,
            radius,
            radius * usual_spacing(local[:_SAMPLE_SIZE], count or len(rows)),
            SpacingMap(local),
            landmarks,
            has_outskirts,
            is_flat=not (is_solid or ((positions[:, 2] != origin[2]) & is_finite).any()),
            up=setup.up,
            viewpoint=setup.sensor if setup.kind in (ScanKind.TABLE, ScanKind.DEPTH_VIEW) else None,
        )

    @property
    def up_axis(self) -> str:
        return up_text(self.up)

    def is_seen_like(self, other: "Scene") -> bool:
        """Whether one camera can serve both."""
        return self.is_flat == other.is_flat and bool(np.dot(self.up, other.up) > 0.9)

    def vertices(self, start: int, stop: int) -> AnyArray:
        """A `VERTEX` for each row in this slice of `order`. Only the graphics card keeps them."""
        rows = self.order[start:stop]
        places = self.localize(self.positions.take(rows, axis=0)).astype(np.float32)
        vertices = np.empty(len(rows), VERTEX)
        vertices["position"] = places
        vertices["row_and_grade"] = rows.astype(np.uint32) * GRADES
        vertices["row_and_grade"] += self.spacing_map.grades_at(places)
        return vertices

    def localize(self, positions: Floats) -> Floats:
        """Positions as the vertices have them: near zero, where float32 is precise."""
        return _localize(positions, self.origin, self.radius)

    def opening_camera(self, width: int, height: int) -> Camera:
        return self.opened(Camera(width=width, height=height, up_axis=self.up_axis))

    def opened(self, camera: Camera) -> Camera:
        """The opening view, with this camera's size, projection and up axis.

        It is face-on for flat data, from a little above the sensor for a depth image, and otherwise
        from above with the long side across the view.
        """
        if self.is_flat:
            azimuth = -90.0
            elevation = 90.0 if camera.up_axis.endswith("z") else 0.0
        elif self.viewpoint:
            east, north, up = camera.compass @ (self.viewpoint - self.origin)
            azimuth = degrees(atan2(north, east))
            elevation = min(degrees(atan2(up, hypot(east, north))) + 8, 90)
        else:
            x, y, _ = camera.compass @ self.localize(self.landmarks).T
            x, y = x - x.mean(), y - y.mean()
            long_side = degrees(atan2(2 * x @ y, x @ x - y @ y)) / 2
            azimuth, elevation = long_side - 118, 34.0
        return self.framed(replace(camera, azimuth=azimuth, elevation=elevation))

    def framed(self, camera: Camera) -> Camera:
        """From this camera's direction, the main part fills the view."""
        fill, nearest = 0.88 if self.is_flat else 0.94, self.radius / 2
        camera = camera.fitted(self.landmarks, fill, nearest)
        if camera.orthographic or not self.has_outskirts:
            return camera
        # Perspective gives most of the view to the few points in the foreground: let them go.
        lines = camera.project(self.landmarks)[:, 1]
        return camera.fitted(self.landmarks[lines <= np.quantile(lines, 0.985)], fill, nearest)

    def close_up(self, camera: Camera, positions: Floats) -> Camera:
        """From this camera's direction, `positions` fill most of the view."""
        if len(positions) > _CHUNK:
            # A sample gives the shape, and the furthest along each axis keep the ends in view.
            stride = len(positions) // _SAMPLE_SIZE
            positions = np.vstack([positions[::stride], *_extremes(positions)])
        positions = positions[_finite_rows(positions)]
        if len(positions) == 0:
            return camera
        return camera.fitted(positions, 0.7, nearest=min(40 * self.spacing, self.radius))


def _shuffled(count: int) -> Indices:
    """The numbers below `count`, dealt in rounds of one from each group of consecutive ones.

    Any prefix is as fair as after a full shuffle, which would miss the cache at every step.
    """
    random, size = np.random.default_rng(0), count // _MOST_GROUPS + 1
    groups = count // size
    firsts = size * random.permutation(groups).astype(np.int32)
    members = random.integers(size, size=groups, dtype=np.int32)
    order = np.arange(count, dtype=np.int32)  # The few that fill no group stay at the end.
    rounds = order[: size * groups].reshape(size, groups)
    for dealt, shift in zip(rounds, random.permutation(size).tolist(), strict=True):
        dealt[:] = firsts + (members + shift) % size
    return order


def _extremes(positions: Floats) -> Iterator[Floats]:
    for start in range(0, len(positions), _CHUNK):
        chunk = positions[start : start + _CHUNK]
        columns = np.ascontiguousarray(chunk.T)
        if not np.isfinite(columns).all():
            chunk = chunk[_finite_rows(chunk)]
            columns = chunk.T
        if len(chunk):
            yield chunk[[*columns.argmin(axis=1), *columns.argmax(axis=1)]]


def _finite_rows(positions: Floats) -> Mask:
    finite = np.isfinite(positions)
    return np.asarray(finite[:, 0] & finite[:, 1] & finite[:, 2])


def _localize(positions: Floats, origin: Floats, radius: float) -> Floats:
    limit = _FARTHEST * radius
    return np.asarray((positions - origin).clip(-limit, limit) / radius)


def _main_part(offsets: Floats, is_scan: bool) -> tuple[Mask, bool]:
    """Marks all offsets but the strays and any outskirts, and says whether there are outskirts."""
    ranges = np.hypot(np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2])
    apart = ranges[ranges > 0]
    if len(apart) == 0:
        return np.ones(len(ranges), bool), False
    dense, nearly_all = np.quantile(apart, [0.95, 0.98], method="lower")
    main = ranges <= 5 * nearly_all
    has_outskirts = is_scan and bool(ranges[main].max() > 1.6 * dense)
    return (ranges <= dense if has_outskirts else main), has_outskirts
