"""Joins the pieces of objects that a single view shows apart."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.cloud import PointCloud
from workbench.core.parameters import Length, parameter
from workbench.core.setup.model import ORIGIN
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.normals import oriented_normals, shared_surface
from workbench.spatial.points import Points
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_MOST_RAYS = 100_000


class Sight:
    """A depth image that needs no grid: the rays of a sample of the scan.

    Places count from the sensor.
    """

    def __init__(self, cloud: PointCloud, sensor: Floats, work: Work) -> None:
        stride, invalid = 1 + len(cloud) // _MOST_RAYS, cloud.invalid.rows
        sample = cloud.positions[::stride]
        sample = sample if invalid is None else sample.compress(~invalid[::stride], axis=0)
        directions, self._ranges = _polar(sample - sensor)
        self._rays = Points(directions, work).tree(work)

    def clearances(self, places: Floats, work: Work) -> Floats:
        """How far beyond each place the sensor saw; negative where something hides the place."""
        directions, ranges = _polar(places)
        nearest = nearest_neighbors(self._rays, directions, 1, work).rows[:, 0]
        return self._ranges[nearest] - ranges


def _polar(positions: Floats) -> tuple[Floats, Floats]:
    ranges = np.sqrt(np.einsum("ij,ij->i", positions, positions))
    return positions / np.maximum(ranges, 1e-300)[:, None], ranges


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


_MOST_PIECES = 64
_SAMPLE = 128
_NEIGHBORS = 30


class Rejoin(Refinement):
    """For one view from one sensor. Only the 64 largest clusters take part.

    Two clusters join if they have faces in one plane and the sensor could not see between them, or
    if one is hollow and the other continues its curve from the outside, as with a cup or a bowl.
    """

    slot = "rejoin"
    title = "Rejoin pieces"
    advice = "Joins what one view shows apart: a half-hidden box, or a cup's inside and outside."

    tolerance: Length = parameter(0.004, "How far out of line two pieces of one face may be")

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        cloud = selection.cloud
        sensor = np.array(cloud.setup.sensor or ORIGIN)
        pieces = _sample_pieces(selection, ids, sensor, work)
        numbers, samples = list(pieces), list(pieces.values())
        faces = split_faces(samples, lambda: Sight(cloud, sensor, work), self.tolerance, work)
        renamed = np.arange(ids.max() + 1, dtype=np.int32)
        joins = 0
        for pair in (*faces, *split_vessels(samples, self.tolerance, work)):
            kept, dropped = (renamed[numbers[each]] for each in sorted(pair))
            renamed[renamed == dropped] = kept
            joins += int(kept != dropped)
        return Refined(
            clusters.with_ids(renumbered(ids, renamed, work)),
            f"Joined {counted(joins, 'piece')} to the rest of an object: across a hidden stretch "
            "of a face, or over the rim of something hollow.",
        )


def _sample_pieces(
    selection: Selection, ids: Labels, sensor: Floats, work: Work
) -> dict[int, Piece]:
    """By id, largest first, with the sensor as their origin."""
    tree = selection.points.tree(work)
    in_tree_order = selection.of_points(ids).take(tree.rows)
    sizes = np.bincount(np.maximum(in_tree_order + 1, 0))[1:]
    largest = np.argsort(-sizes, kind="stable")[:_MOST_PIECES]
    surface = shared_surface(selection.points, _NEIGHBORS, work)
    normals, pieces = oriented_normals(selection.points, surface, "origin", work), {}
    for cluster in largest[sizes[largest] >= _SAMPLE].tolist():
        work.check()
        members = np.flatnonzero(in_tree_order == cluster)
        members = members[np.linspace(0, len(members) - 1, _SAMPLE, dtype=int)]
        pieces[cluster] = Piece(surface.centers[members] + (tree.origin - sensor), normals[members])
    return pieces
