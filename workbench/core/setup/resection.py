"""Camera resection from the points alone, which may be in any frame and in any order.

A depth camera's noise moves a point along its ray, so its points still project exactly onto a grid
of pixels. A few neighbours are numbered on that grid and give a first projection. It numbers the
points farther out, which give a better one by the direct linear transform (DLT), and so on.
"""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.guess import Draw
from workbench.core.setup.planes import Plane

_ANCHORS, _SEEDS = 5, 128
_AROUND_AN_ANCHOR = 400
_PATCH_SIZES = 5, 7, 9, 13, 19, 28, 42
_GROWTH, _FITTED = 3, 400
_MOST_OFF_GRID = 0.35
_LEAST_COHERENCE = 0.4
_CHECKED = 50_000
_FARTHEST = 20
_MOST_PIXELS = 2_200_000


def camera_center(draw: Draw, count: int, support: Plane, size: float) -> Floats | None:
    """Find the centre of the pinhole camera that took a scan, or None if none did.

    `draw(count)` gives all its points in a random order. `size` is the width of the scene.
    """
    if not _AROUND_AN_ANCHOR < count < _MOST_PIXELS:
        return None
    points = draw(count)
    some = points[: 10 * _FITTED]
    objects = some[abs(support.heights(some)) > size / 100]
    if len(objects) < _PATCH_SIZES[-1]:
        return None
    for anchor in points[:_ANCHORS]:
        offsets = (points - anchor) / size
        squares = np.einsum("ij,ij->i", offsets, offsets)
        around = np.argpartition(squares, _AROUND_AN_ANCHOR)[:_AROUND_AN_ANCHOR]
        if (camera := _seeded(offsets[around[squares[around].argsort()]])) is None:
            continue
        if (camera := _grown(camera, offsets, squares, squares[around].max())) is None:
            continue
        # A plane alone fits many cameras. A height map fits one that is infinitely far away.
        center = np.linalg.svd(camera)[2][-1]
        is_near = np.linalg.norm(center[:3]) < _FARTHEST * abs(center[3])
        overall, on_objects = (
            _coherence(_pixels(camera, (p - anchor) / size)) for p in (some, objects)
        )
        # Disparities are on a grid too, so other cameras fit them. Those see some points twice.
        seen = _pixels(camera, offsets[:_CHECKED]).round() @ [1, np.pi]
        is_one_to_one = len(np.unique(seen)) > 0.9995 * len(seen)
        if is_near and is_one_to_one and on_objects > max(0.8 * float(overall), _LEAST_COHERENCE):
            return np.asarray(anchor + size * center[:3] / center[3])
    return None


def _seeded(points: Floats) -> Floats | None:
    """Fit an affine camera to the neighbours of each of the first points, and return the best."""
    offsets = points - points[:_SEEDS, None]
    nearest = np.vecdot(offsets, offsets).argsort(axis=1)[:, : _PATCH_SIZES[-1], None]
    offsets = np.take_along_axis(offsets, nearest, axis=1)
    # The steps to the next pixels lead to the nearest point, and to the nearest off that line.
    along, lengths = offsets[:, 1:2], np.linalg.norm(offsets, axis=2)
    is_across = abs(np.vecdot(offsets, along)) < 0.8 * lengths * lengths[:, 1:2]
    across = np.take_along_axis(offsets, is_across.argmax(axis=1)[:, None, None], axis=1)
    maps = np.linalg.pinv(np.hstack([along, across]))
    for count in _PATCH_SIZES:
        near = offsets[:, :count]
        maps = np.linalg.pinv(near.mT @ near, 1e-8, True) @ near.mT @ (near @ maps).round()
    pixels = offsets @ maps
    # A wrong map may put several points on one pixel.
    keys = np.sort(pixels.round() @ [1, np.pi], axis=1)
    scores = _coherence(pixels) * np.diff(keys, axis=1).all(axis=1)
    if scores[best := scores.argmax()] < _LEAST_COHERENCE:
        return None
    return np.vstack([np.c_[maps[best].T, -points[best] @ maps[best]], [0, 0, 0, 1]])


def _grown(camera: Floats, points: Floats, squares: Floats, reach: float) -> Floats | None:
    """Refit a (3, 4) camera to ever larger balls around the origin. `reach` is a squared radius."""
    reach /= _GROWTH
    while True:
        ball = points[np.flatnonzero(squares <= reach)[:_FITTED]]
        for _ in range(2):
            pixels = _pixels(camera, ball)
            fits = (abs(pixels - pixels.round()) < _MOST_OFF_GRID).all(axis=1)
            camera = _direct_linear_transform(ball[fits], pixels[fits].round())
        if not _coherence(_pixels(camera, ball)) > _LEAST_COHERENCE:
            return None
        if reach > 1:
            return camera
        reach *= _GROWTH


def _direct_linear_transform(points: Floats, pixels: Floats) -> Floats:
    """The (3, 4) camera matrix, with 1 as its last entry, that best gives these pixels."""
    terms = np.zeros((len(points), 2, 11))
    terms[:, 0, :4] = terms[:, 1, 4:8] = np.c_[points, np.ones(len(points))]
    terms[:, :, 8:] = -pixels[:, :, None] * points[:, None]
    solution = np.linalg.lstsq(terms.reshape(-1, 11), pixels.ravel(), 1e-7)[0]
    return np.append(solution, 1).reshape(3, 4)


def _pixels(camera: Floats, points: Floats) -> Floats:
    projected = points @ camera[:, :3].T + camera[:, 3]
    return projected[:, :2] / np.maximum(projected[:, 2:], 1e-9)


def _coherence(pixels: Floats) -> Floats:
    """It is 1 if the (..., N, 2) pixels are whole numbers, and about 0 if they are random."""
    return np.asarray(np.cos(2 * np.pi * pixels).mean(axis=-2).min(axis=-1))
