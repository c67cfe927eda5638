"""Finds where a depth camera stood, from the points of its one view."""

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.setup.model import as_vector, level_axes
from workbench.core.setup.planes import Plane

_WIDEST_SLOPE = 1.5
"""Of a ray to the optical axis: a field of view of 113 degrees."""
_CELLS = 12
_POINTS_PER_PIXEL = 5
_FIRST_TRIALS, _ROUNDS, _TRIALS = 96, 6, 12


def is_optical_frame(sample: Floats) -> bool:
    """Whether the points fill a narrow frustum along +z that has its tip at the origin.

    A survey with a local origin far beneath it fits in such a frustum too. But it is spread evenly
    over x and y, whereas a camera's points are spread evenly over its image.
    """
    inside = sample[(np.abs(sample[:, :2]) < _WIDEST_SLOPE * sample[:, 2:]).all(axis=1)]
    if len(inside) < 0.995 * len(sample):
        return False
    image = inside[:, :2] / inside[:, 2:]
    is_round_the_axis = (image.min(axis=0) < -0.1).all() and (image.max(axis=0) > 0.1).all()
    return bool(is_round_the_axis and _evenness(image) > 1.1 * _evenness(inside[:, :2]))


def _evenness(places: Floats) -> float:
    """The share of their bounding rectangle that 2D places fill, in effect."""
    shares = np.histogram2d(places[:, 0], places[:, 1], bins=_CELLS)[0] / len(places)
    return float(1 / np.square(shares).sum() / shares.size)


def viewpoint(sample: Floats, support: Plane, size: float) -> Floats:
    """The place over `support` from which the points make the best depth image.

    Seen from anywhere else, some hide others and the shadows of things open up as holes. It is
    the origin unless another place is clearly better.
    """
    axes, middle = level_axes(as_vector(support.normal)), np.median(sample, axis=0)
    sample = sample[abs(sample - middle).max(axis=1) < size]
    points = np.ascontiguousarray((axes @ (sample - middle).T / size).astype(np.float32))
    count = np.arange(_FIRST_TRIALS) + 0.5
    # Azimuth, elevation and the logarithm of the range, spread evenly over the sky.
    trials = np.c_[count * 2.399963, np.arcsin(0.2 + 0.8 * count / _FIRST_TRIALS), 0 * count]
    random, step = np.random.default_rng(0), np.array([0.15, 0.15, 0.3])
    for _ in range(_ROUNDS + 1):
        turn, tilt, reach = trials.T
        eyes = np.exp(reach) * [
            np.cos(turn) * np.cos(tilt),
            np.sin(turn) * np.cos(tilt),
            np.sin(tilt),
        ]
        faults = np.array([_faults(points, eye) for eye in eyes.T])
        best, step = trials[faults.argmin()], 0.7 * step
        trials = np.vstack([best, best + random.normal(0, step, (_TRIALS, 3))])
    origin = axes @ -middle / size
    if origin[2] > 0.05 and _faults(points, origin) < 1.1 * faults.min():
        return np.zeros(3)
    return np.asarray(middle + size * eyes[:, faults.argmin()] @ axes)


def _faults(points: AnyArray, eye: Floats) -> float:
    """How unevenly the (3, N) points cover the image from `eye`: 1 is as even as chance allows."""
    back = eye / np.linalg.norm(eye)
    seen = level_axes(as_vector(back)).astype(np.float32) @ points
    depths = np.maximum(np.float32(np.linalg.norm(eye)) - seen[2], 0.05)
    image = seen[:2] / depths
    image -= image.mean(axis=1, keepdims=True)
    # Whitened, so that every view has about as many pixels.
    spread = np.linalg.cholesky(np.cov(image) + 1e-6 * np.eye(2))
    image = np.linalg.inv(spread).astype(np.float32) @ image
    per_unit = np.sqrt(len(depths) / _POINTS_PER_PIXEL / 12)
    side = int(6 * per_unit)
    column, row = (image * per_unit + side / 2).clip(0, side - 1).astype(np.intp)
    counts = np.bincount(row * side + column, minlength=side * side).reshape(side, side)
    down, across = np.diff(counts, axis=0), np.diff(counts, axis=1)
    return float((np.vdot(down, down) + np.vdot(across, across)) / (4 * len(depths)))
