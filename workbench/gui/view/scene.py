"""Prepares a cloud for drawing. It needs neither Qt nor OpenGL, so a worker thread can do it."""

from dataclasses import dataclass, replace
from math import atan2, degrees, pi, sqrt
from typing import Self

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.gui.view.camera import Camera

VERTEX = np.dtype([("position", np.float32, 3), ("row", np.uint32)])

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
    is_flat: bool
    """Whether every point has the same z."""

    @classmethod
    def of(cls, positions: Floats) -> Self:
        """Prepare (N, 3) positions in the file's coordinates. They are kept, not copied."""
        rows = _finite_rows(positions)
        np.random.default_rng(0).shuffle(rows)
        sample = positions[rows[:_SAMPLE_SIZE]] if len(rows) else np.zeros((1, 3))
        is_flat = bool(np.count_nonzero(positions[:, 2] == sample[0, 2]) >= len(rows))
        origin = np.quantile(sample, 0.5, axis=0, method="lower")
        is_scan = not is_flat and len(rows) > _SAMPLE_SIZE
        landmarks = sample[_main_part(sample - origin, is_scan)]
        radius = float(np.abs(landmarks - origin).max()) or 1.0

        vertices = np.empty(len(rows), VERTEX)
        for start in range(0, len(rows), _CHUNK):
            chunk, chosen = vertices[start : start + _CHUNK], rows[start : start + _CHUNK]
            chunk["position"] = _localize(positions.take(chosen, axis=0), origin, radius)
            chunk["row"] = chosen
        spacing = radius * _spacing(vertices["position"][:_SAMPLE_SIZE], len(rows))
        return cls(positions, vertices, origin, radius, spacing, landmarks, is_flat)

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
        return camera.fitted(self.landmarks, 0.88 if self.is_flat else 0.94, self.radius / 2)


def _finite_rows(positions: Floats) -> Indices:
    finite = np.isfinite(positions)
    return np.arange(len(positions), dtype=np.int32)[finite[:, 0] & finite[:, 1] & finite[:, 2]]


def _localize(positions: Floats, origin: Floats, radius: float) -> Floats:
    limit = _FARTHEST * radius
    return np.asarray((positions - origin).clip(-limit, limit) / radius)


def _main_part(offsets: Floats, is_scan: bool) -> AnyArray:
    """Marks all offsets but the strays and, if a scan thins out over a long way, its outskirts."""
    ranges = np.hypot(np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2])
    apart = ranges[ranges > 0]
    if len(apart) == 0:
        return ranges == 0
    dense, nearly_all = np.quantile(apart, [0.9, 0.98], method="lower")
    main = ranges <= 5 * nearly_all
    has_outskirts = is_scan and ranges[main].max() > 2 * dense
    return np.asarray(ranges <= 1.1 * dense if has_outskirts else main)


def _spacing(sample: AnyArray, total: int) -> float:
    """The spacing of `total` points on surfaces, judged from a fair sample of them."""
    neighbors = min(6, len(sample) - 1)
    if neighbors < 1:
        return 1.0
    columns = np.ascontiguousarray(sample.T)
    squares = (np.square(columns - probe[:, None]).sum(axis=0) for probe in sample[:200])
    reach_squared = np.array([np.partition(each, neighbors)[neighbors] for each in squares])
    if not reach_squared.any():
        return 1.0
    # Above the median, so that the thinner surfaces close up too.
    area = pi * float(np.quantile(reach_squared[reach_squared > 0], 0.65)) / neighbors
    return min(sqrt(area * len(sample) / total), 1.0)
