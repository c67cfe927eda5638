"""Where the sensor of a sweep stood."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.spatial.points import Points

_SAMPLE = 1000
# A sensor is at most this many cloud radii away: it does not scan only one small, distant spot.
_FARTHEST_SENSOR = 5


def likely_sensor(points: Points) -> Floats:
    """The set-up's sensor position. If unknown, the origin, or the centre of a far-away cloud."""
    if points.setup.sensor:
        return np.array(points.setup.sensor)
    sample = points.values[points.sample_rows(_SAMPLE)]
    middle = np.sort(sample, axis=0)[len(sample) // 2]
    spread = np.sort(np.linalg.norm(sample - middle, axis=1))[len(sample) * 9 // 10]
    return middle if np.linalg.norm(middle) > _FARTHEST_SENSOR * spread else np.zeros(3)
