"""Everything that decides where things land in the picture."""

from dataclasses import dataclass, field
from math import log

import numpy as np

from workbench.core.arrays import Floats
from workbench.gui.view.camera import Camera
from workbench.gui.view.scene import Scene


@dataclass(frozen=True)
class Shot:
    """A picture stays good for as long as its shot is equal to the view's."""

    scene: Scene
    camera: Camera
    pixel_ratio: float
    point_size: float
    lighting: bool
    is_light: bool
    """Whether the background is."""
    hidden: bytes = field(repr=False)
    """A bit for each row, in 32-bit words; empty when no row is hidden."""

    @property
    def size(self) -> tuple[int, int]:
        """In device pixels, rounded as Qt rounds them."""
        width, height = self.camera.size
        return int(width * self.pixel_ratio + 0.5), int(height * self.pixel_ratio + 0.5)

    @property
    def matrix(self) -> Floats:
        return self.camera.matrix(self.scene.origin, self.scene.radius)

    def diameters(self, count: int) -> Floats:
        """Of a point at the pivot's depth, then the least and the most, in device pixels.

        They grow when only `count` of the points are drawn, so that surfaces stay nearly closed.
        """
        total = max(len(self.scene.order), 1)
        # Less than the square root that would cover as much, for that would be as slow to fill.
        thinning = (total / max(count, 1)) ** 0.35
        gap = self.scene.spacing * thinning * self.camera.focal_length / self.camera.distance
        # A few points make a scatter plot, whose dots keep their size; many make surfaces.
        few_to_many = log(2_000), log(40_000)
        least = np.interp(log(total), few_to_many, (6.0, 1.9))
        most = np.interp(log(total), few_to_many, (7.5, 13.0))
        return np.asarray(np.array([1.5 * gap, least, most]) * self.point_size * self.pixel_ratio)
