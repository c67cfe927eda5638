"""Points that the user paints on a blank canvas."""

from dataclasses import dataclass, field
from math import ceil, log10

import numpy as np

from workbench.core.arrays import Floats, Keys
from workbench.core.cloud import PointCloud
from workbench.document.document import Document

MOST_POINTS = 20_000
_DIGITS = 4
"""A painted point is rounded to the last of so many significant digits of the brush's radius."""


@dataclass(frozen=True, eq=False)
class Sketch:
    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    serials: Keys = field(default_factory=lambda: np.empty(0, np.int64))
    """An ascending number for each point, which stays with it when others are erased."""
    painted: int = 0
    """The next serial."""

    @classmethod
    def of(cls, cloud: PointCloud) -> "Sketch":
        return cls(cloud.xyz[:, :2], np.arange(len(cloud)), len(cloud))

    def __len__(self) -> int:
        return len(self.points)

    def sprayed(
        self, path: Floats, radius: float, count: int, random: np.random.Generator
    ) -> "Sketch":
        """With points about the line between `path`'s two ends, most of them within the radius."""
        if (count := min(count, MOST_POINTS - len(self))) == 0:
            return self
        along = path[0] + random.random((count, 1)) * (path[1] - path[0])
        added = along + random.normal(0, radius / 2.5, (count, 2))
        added = added.round(_DIGITS - ceil(log10(radius)))
        serials = np.append(self.serials, self.painted + np.arange(count))
        return Sketch(np.vstack([self.points, added]), serials, self.painted + count)

    def erased(self, path: Floats, radius: float) -> "Sketch":
        """Without the points within the radius of the line between `path`'s two ends."""
        offsets, step = self.points - path[0], path[1] - path[0]
        shares = (offsets @ step / (step @ step or 1)).clip(0, 1)
        kept = np.linalg.norm(offsets - shares[:, None] * step, axis=1) > radius
        return self if kept.all() else Sketch(self.points[kept], self.serials[kept], self.painted)

    def cleared(self) -> "Sketch":
        return Sketch(painted=self.painted) if len(self) else self

    def rows_in(self, other: "Sketch") -> Keys:
        """The row that each point has in another state of this sketch, or -1."""
        rows = other.serials.searchsorted(self.serials)
        return np.where(np.append(other.serials, -1)[rows] == self.serials, rows, -1)


def can_paint_on(cloud: PointCloud) -> bool:
    """Whether it is few enough plain 2D points."""
    if len(cloud) > MOST_POINTS or cloud.is_picture:
        return False
    return not cloud.xyz[:, 2].any() and np.array_equal(cloud.xyz, cloud.positions)


class SketchDocument(Document):
    def __init__(self, sketch: Sketch) -> None:
        super().__init__(PointCloud(sketch.points))

    @property
    def name(self) -> str:
        return "Canvas"

    @property
    def stem(self) -> str:
        return "canvas"
