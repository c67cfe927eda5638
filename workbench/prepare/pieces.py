"""Tells whether two clusters are pieces of one surface, from a sample of each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.prepare.sight import Sight

_SAME_FACE = np.cos(np.radians(15))
_PARALLEL = np.cos(np.radians(8))
_LEAST_FACE_SHARE = 0.12
_CHORDS, _STOPS = 48, 16
_MOST_SEEN_THROUGH = 0.15
_MOST_MISFIT = 1.0
"""Between unit normals, so 60 degrees. The wall of another object is off by twice that."""


class Piece(NamedTuple):
    points: Floats
    normals: Floats
    """They face the sensor."""


class Face(NamedTuple):
    piece: int
    points: Floats
    normal: Floats


def split_faces(
    pieces: list[Piece], make_sight: Callable[[], Sight], tolerance: float, work: Work
) -> Iterator[tuple[int, int]]:
    """Pairs with faces in one plane, where something in front hides the stretch between them."""
    faces = [face for each in enumerate(pieces) for face in _faces(*each, tolerance, work)]
    if not faces:
        return
    owners, normals = np.array([face.piece for face in faces]), np.array([f.normal for f in faces])
    centers = np.array([face.points.mean(axis=0) for face in faces])
    steps = np.vecdot(centers[:, None] - centers, normals[:, None] + normals) / 2
    are_level = (normals @ normals.T > _PARALLEL) & (abs(steps) < tolerance)
    sight = None
    for first, second in np.argwhere(are_level & (owners[:, None] < owners)):
        sight = sight or make_sight()
        starts, ends = (np.resize(faces[each].points, (_CHORDS, 1, 3)) for each in (first, second))
        places = starts + (ends[::-1] - starts) * np.linspace(0, 1, _STOPS)[:, None]
        clearances = sight.clearances(places.reshape(-1, 3), work).reshape(_CHORDS, _STOPS)
        # Along a ray that meets the face at a slant, the same error is a longer way.
        slant = abs(normals[first] @ centers[first]) / (np.linalg.norm(centers[first]) or 1)
        seen_through = (clearances.max(axis=1) * slant > tolerance).mean()
        hidden = (clearances.min(axis=1) * slant < -tolerance).mean()
        if seen_through < _MOST_SEEN_THROUGH and hidden > 0.5:
            yield int(owners[first]), int(owners[second])


def _faces(number: int, piece: Piece, tolerance: float, work: Work) -> Iterator[Face]:
    """The flat parts of a piece, largest first."""
    work.check()
    agree = (piece.normals @ piece.normals.T > _SAME_FACE) & (abs(_rises(piece)) < 2 * tolerance)
    while (votes := agree.sum(axis=1)).max() > _LEAST_FACE_SHARE * len(agree):
        members = agree[votes.argmax()].copy()
        agree[members] = agree[:, members] = False
        normal = piece.normals[members].sum(axis=0)
        yield Face(number, piece.points[members], normal / np.linalg.norm(normal))


def split_vessels(pieces: list[Piece], tolerance: float, work: Work) -> Iterator[tuple[int, int]]:
    """Pairs of a hollow piece, like the inside of a cup's far wall, and the near wall's outside."""
    for number, inside in enumerate(pieces):
        work.check()
        if not _is_hollow(inside, tolerance):
            continue
        # On a cylinder or a sphere the normal is linear in the position, all the way round.
        center, mean_normal = inside.points.mean(axis=0), inside.normals.mean(axis=0)
        turning = np.linalg.lstsq(inside.points - center, inside.normals - mean_normal)[0]
        width = 2 * np.linalg.norm(inside.points - center, axis=1).max()
        gaps = {}
        for other, outside in enumerate(pieces):
            expected = mean_normal + (outside.points - center) @ turning
            if np.median(np.linalg.norm(expected + outside.normals, axis=1)) < _MOST_MISFIT:
                gaps[other] = np.linalg.norm(inside.points[:, None] - outside.points, axis=2).min()
        if gaps and min(gaps.values()) < width / 2:
            yield number, min(gaps, key=gaps.__getitem__)


def _is_hollow(piece: Piece, tolerance: float) -> bool:
    """Whether a good part of it is in front of its own tangent planes, and little behind them."""
    rises = _rises(piece)
    return bool((rises > tolerance).mean() > 0.1 + 3 * (rises < -tolerance).mean())


def _rises(piece: Piece) -> Floats:
    """How far point j lies in front of the tangent plane at point i."""
    points = piece.points - piece.points[0]
    return np.asarray(piece.normals @ points.T - np.vecdot(piece.normals, points)[:, None])
