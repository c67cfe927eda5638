"""Prepares a cloud for drawing. It needs neither Qt nor OpenGL, so a worker thread can do it."""

from dataclasses import dataclass, replace
from math import atan2, degrees
from typing import Self

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Mask
from workbench.gui.view.camera import Camera
from workbench.gui.view.density import SpacingMap, usual_spacing

VERTEX = np.dtype([("position", np.float32, 3), ("spacing", np.float32), ("row", np.uint32)])
"""Its position is in radii from the origin, and its spacing is a multiple of the usual one."""

_SAMPLE_SIZE = 12_000
_CHUNK = 1 << 16
_FARTHEST = 1e12
"""In radii. Positions are clipped to this, so that float32 arithmetic cannot overflow."""


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A cloud in the form that the view draws. No measure in it is swayed by stray points."""

    positions: Floats
    """(N, 3) as given, rows that are not finite included."""
    vertices: AnyArray
    """A `VERTEX` for each finite row, shuffled so that any prefix is a fair sample."""
    origin: Floats
    radius: float
    """The size of the cloud's main part, and the unit of the vertices."""
    spacing: float
    """The usual distance between neighbouring points."""
    landmarks: Floats
    """A sample of the main part, which the opening view frames."""
    has_outskirts: bool
    """Whether the cloud thins out far beyond its main part, as a sweep does."""
    is_flat: bool
    """Whether every point has the same z."""

    @classmethod
    def of(cls, positions: Floats) -> Self:
        """Prepare (N, 3) positions in the file's coordinates. They are kept, not copied."""
        rows = _finite_rows(positions)
        np.random.default_rng(0).shuffle(rows)
        sample = positions[rows[:_SAMPLE_SIZE]] if len(rows) else np.zeros((1, 3))
        origin = np.quantile(sample, 0.5, axis=0, method="lower")
        is_scan = len(rows) > _SAMPLE_SIZE and bool((sample[:, 2] != origin[2]).any())
        in_main_part, has_outskirts = _main_part(sample - origin, is_scan)
        landmarks = sample[in_main_part]
        radius = float(np.abs(landmarks - origin).max()) or 1.0

        def local(chosen: Indices) -> AnyArray:
            return _localize(positions.take(chosen, axis=0), origin, radius).astype(np.float32)

        spacing_map = SpacingMap(local(rows[:_CHUNK]))
        vertices = np.empty(len(rows), VERTEX)
        vertices["row"] = rows
        for start in range(0, len(rows), _CHUNK):
            chunk = vertices[start : start + _CHUNK]
            chunk["position"] = places = local(rows[start : start + _CHUNK])
            chunk["spacing"] = spacing_map.at(places)
        spacing = radius * usual_spacing(vertices["position"][:_SAMPLE_SIZE], len(rows))
        is_flat = not vertices["position"][:, 2].any()
        return cls(positions, vertices, origin, radius, spacing, landmarks, has_outskirts, is_flat)

    def localize(self, positions: Floats) -> Floats:
        """Positions as the vertices have them: near zero, where float32 is precise."""
        return _localize(positions, self.origin, self.radius)

    def opening_camera(self, width: int, height: int) -> Camera:
        """Face-on for flat data, and otherwise from above with the long side across the view."""
        camera = Camera(width=width, height=height)
        if not self.is_flat:
            x, y, _ = self.localize(self.landmarks).T
            x, y = x - x.mean(), y - y.mean()
            long_side = degrees(atan2(2 * x @ y, x @ x - y @ y)) / 2
            camera = replace(camera, azimuth=long_side - 118, elevation=34)
        fill, nearest = 0.88 if self.is_flat else 0.94, self.radius / 2
        camera = camera.fitted(self.landmarks, fill, nearest)
        if not self.has_outskirts:
            return camera
        # Perspective gives most of the view to the few points in the foreground: let them go.
        lines = camera.project(self.landmarks)[:, 1]
        return camera.fitted(self.landmarks[lines <= np.quantile(lines, 0.985)], fill, nearest)


def _finite_rows(positions: Floats) -> Indices:
    finite = np.isfinite(positions)
    return np.arange(len(positions), dtype=np.int32)[finite[:, 0] & finite[:, 1] & finite[:, 2]]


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
