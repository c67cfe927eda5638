"""What the stages for street scenes know of a sweep, whatever its clusters are."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels, Mask
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import levelled
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.spatial.sensor import likely_sensor
from workbench.spatial.sweep_image import SweepImage, roughness, sweep_image
from workbench.stages.selection import Selection

# These three are in metres.
_RANGE_NOISE = 0.04
_FULL_RANGE = 45.0
_FAR = 15.0
_LOWEST_TOP_BEAM = np.radians(2)


class SensorFrame(NamedTuple):
    """Metres from the sensor, along `level_axes`. Measurements and boxes are in this frame."""

    cloud: PointCloud
    origin: Floats
    """The sensor among the cloud's levelled positions."""
    metres: float
    """In one unit of the cloud."""

    @classmethod
    def of(cls, selection: Selection) -> "SensorFrame":
        cloud = selection.cloud
        origin = levelled(likely_sensor(selection.points), cloud.setup.up)
        return cls(cloud, origin, conversion(cloud.setup.unit, "m"))


class Sweep(NamedTuple):
    frame: SensorFrame
    image: SweepImage
    rows: Keys
    """The cloud's row for each of the selection's points."""
    top_slope: float
    """Of the highest beam."""
    tested_rows: Keys
    is_smooth: Mask
    """Whether each tested row is in line with its neighbours along the beam."""

    @classmethod
    def of(cls, selection: Selection, work: Work) -> "Sweep":
        def make() -> Sweep:
            frame, kept = SensorFrame.of(selection), selection.kept
            image = sweep_image(selection.points, likely_sensor(selection.points), work)
            rows = np.arange(len(selection.cloud)) if kept is None else np.flatnonzero(kept)
            tested, errors = roughness(image, _FULL_RANGE / frame.metres, work)
            is_far = image.ranges.take(tested) > _FAR / frame.metres
            top = float((image.slopes.take(tested) * is_far).max(initial=_LOWEST_TOP_BEAM))
            is_smooth = errors < _RANGE_NOISE / frame.metres
            return cls(frame, image, rows, top, rows.take(image.rows.take(tested)), is_smooth)

        return selection.points.remember("sweep", make)

    def smooth_counts(self, ids: Labels, count: int) -> tuple[Keys, Keys]:
        """For each id from 0, the number of its tested points that are smooth, and that are not."""
        own = np.maximum(ids.take(self.tested_rows) + 1, 0)
        counts = np.bincount(2 * own + self.is_smooth, minlength=2 * count + 2)
        return counts[3::2], counts[2::2]
