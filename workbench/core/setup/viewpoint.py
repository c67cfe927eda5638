"""Finds where a depth camera stood, from the points of its one view."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.core.arrays import AnyArray, Floats
from workbench.core.setup.model import Vector, as_vector, level_axes
from workbench.core.setup.planes import Plane

_WIDEST_SLOPE = 1.5
"""The largest slope of a ray to the optical axis. It gives a field of view of 113 degrees."""
_STEPS, _FEWEST_PIXELS, _ON_PIXELS = 1 << 15, 30, 0.15
_MOST_HIDDEN = 0.08
_IN_LINE = np.cos(np.radians(20))
_CELLS = 12
_POINTS_PER_PIXEL = 5
_FIRST_TRIALS, _ROUNDS, _TRIALS = 96, 6, 12


def is_optical_frame(sample: Floats) -> bool:
    """Whether the points fill a narrow frustum along +z that has its tip at the origin.

    A survey with a local origin far beneath it fits in such a frustum too. But it is spread evenly
    over x and y, whereas a camera's points are spread evenly over its image. A camera that faces a
    wall, or looks straight down, gives both. It is then recognised by its grid of pixels.
    """
    inside = sample[(np.abs(sample[:, :2]) < _WIDEST_SLOPE * sample[:, 2:]).all(axis=1)]
    if len(inside) < 0.995 * len(sample):
        return False
    image = inside[:, :2] / inside[:, 2:]
    is_round_the_axis = (image.min(axis=0) < -0.1).all() and (image.max(axis=0) > 0.1).all()
    if is_round_the_axis and _evenness(image) > 1.1 * _evenness(inside[:, :2]):
        return True
    return all(_is_on_pixels(inside[:, axis], inside[:, 2]) for axis in range(2))


def _is_on_pixels(across: Floats, depths: Floats) -> bool:
    """Whether the rays' slopes are evenly spaced, and more so than the coordinates themselves.

    Those are evenly spaced too if they are rounded, or are a raster of land.
    """
    slopes = across / depths
    # Waves as long as the image itself say only that it is narrow.
    slowest = 2 * _WIDEST_SLOPE * _FEWEST_PIXELS / max(np.ptp(slopes), 1e-9)
    if slowest > _STEPS / 8:
        return False
    bands = np.exp(np.arange(np.log(slowest), np.log(_STEPS / 4), 0.1)).astype(np.intp)

    def waves(values: Floats) -> Floats:
        """Return the peak amplitude in each frequency band. It is 1 for exactly even spacing."""
        steps = (values * _STEPS / (2 * _WIDEST_SLOPE)).round().astype(np.intp) % _STEPS
        spectrum = abs(np.fft.rfft(np.bincount(steps, minlength=_STEPS)))[: _STEPS // 4]
        return np.asarray(np.maximum.reduceat(spectrum, bands) / len(values))

    if (in_image := waves(slopes)).max() < _ON_PIXELS:
        return False
    in_plan = sliding_window_view(np.pad(waves(across / np.median(depths)), 2), 5).max(axis=1)
    return bool((in_image > np.maximum(1.02 * in_plan, _ON_PIXELS))[1:-1].any())


def _evenness(places: Floats) -> float:
    """Return the effective fraction of their bounding rectangle that the 2D points fill."""
    shares = np.histogram2d(places[:, 0], places[:, 1], bins=_CELLS)[0] / len(places)
    return float(1 / np.square(shares).sum() / shares.size)


def viewpoint(sample: Floats, support: Plane, size: float) -> Floats | None:
    """Estimate the position above `support` from which the points make the best depth image.

    From any other position, some points occlude others, and the objects' shadows appear as holes.
    The direction is good to about 15 degrees, but the range is rough, so the origin is preferred if
    it fits. The result is None for a scan that was fused from several views.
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
        scores = np.array([_unevenness(points, eye) for eye in eyes.T])
        best, step = trials[scores.argmin()], 0.7 * step
        trials = np.vstack([best, best + random.normal(0, step, (_TRIALS, 3))])
    origin, eye = axes @ -middle / size, eyes[:, scores.argmin()]
    is_in_line = origin[2] > 0.05 and np.dot(_direction(origin), _direction(eye)) > _IN_LINE
    is_origin = is_in_line and _unevenness(points, origin) < 1.1 * scores.min()
    found = np.zeros(3) if is_origin else middle + size * eye @ axes
    return found if _is_one_view(sample, support, found, size) else None


def _is_one_view(sample: Floats, support: Plane, eye: Floats, size: float) -> bool:
    """Whether `eye` sees nearly all points of the objects. In a fused model, many are occluded."""
    seen = (sample - eye) @ level_axes(_direction(eye - np.median(sample, axis=0))).T
    depths = np.maximum(-seen[:, 2], size / 20)
    image = seen[:, :2] / depths[:, None]
    # Two points to a pixel, if they filled a rectangle.
    side = np.sqrt(24 * image.std(axis=0).prod() / len(image))
    pixels = np.unique(image // side @ [1 << 20, 1], return_inverse=True)[1]
    nearest = np.full(len(depths), np.inf)
    np.minimum.at(nearest, pixels, depths)
    is_hidden = (depths > nearest[pixels] + size / 50)[support.heights(sample) > size / 100]
    return bool(is_hidden.sum() <= _MOST_HIDDEN * len(is_hidden))


def _direction(vector: Floats) -> Vector:
    return as_vector(vector / np.linalg.norm(vector))


def _unevenness(points: AnyArray, eye: Floats) -> float:
    """Measure how unevenly the (3, N) points cover the image from `eye`. Random points give 1."""
    seen = level_axes(_direction(eye)).astype(np.float32) @ points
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
