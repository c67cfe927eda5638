"""Recognises what a depth camera saw, in that camera's own coordinates."""

import numpy as np

from workbench.core.arrays import Floats

_FEWEST_POINTS = 1_000
_WIDEST_SLOPE = 1.5
"""Of a ray to the optical axis: a field of view of 113 degrees."""
_CELLS = 12


def is_depth_image(sample: Floats) -> bool:
    """Whether the points fill a narrow frustum along +z that has its tip at the origin.

    A survey with a local origin far beneath it fits in such a frustum too. But it is spread evenly
    over x and y, whereas a camera's points are spread evenly over its image.
    """
    depths = sample[:, 2:]
    if len(sample) < _FEWEST_POINTS or (depths < 0).any():
        return False
    sample, depths = sample[sample.any(axis=1)], depths[sample.any(axis=1)]  # Zeros are no returns.
    if len(sample) < _FEWEST_POINTS or (np.abs(sample[:, :2]) >= _WIDEST_SLOPE * depths).any():
        return False
    image = sample[:, :2] / depths
    is_round_the_axis = (image.min(axis=0) < -0.1).all() and (image.max(axis=0) > 0.1).all()
    return bool(is_round_the_axis and _evenness(image) > 1.1 * _evenness(sample[:, :2]))


def _evenness(places: Floats) -> float:
    """The share of their bounding rectangle that 2D places fill, in effect."""
    shares = np.histogram2d(places[:, 0], places[:, 1], bins=_CELLS)[0] / len(places)
    return float(1 / np.square(shares).sum() / shares.size)
