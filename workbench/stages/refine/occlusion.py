"""Merges the parts of an object that occlusion or self-occlusion separates in a single view."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Labels
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.parameters import Length, parameter
from workbench.core.setup.model import ORIGIN, as_vector, level_axes
from workbench.core.setup.planes import principal_axes
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered, sizes_and_first_rows
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.normals import MAX_NORMAL_NEIGHBORS, cached_normals
from workbench.spatial.ordering import taken
from workbench.spatial.points import Points
from workbench.spatial.visibility import Side, likely_side, normals_towards
from workbench.stages.refine.vessels import SurfacePatch, vessel_parts
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_MAX_RAYS = 100_000


class RangeImage:
    """A range image without a pixel grid, made of a sample of the rays of the scan.

    Positions are relative to the sensor.
    """

    def __init__(self, cloud: PointCloud, sensor: Floats, work: Work) -> None:
        stride, invalid = 1 + len(cloud) // _MAX_RAYS, cloud.invalid.rows
        sample = cloud.positions[::stride]
        sample = sample if invalid is None else sample.compress(~invalid[::stride], axis=0)
        directions, self._ranges = _polar(sample - sensor)
        self._rays = Points(directions, work).tree(work)

    def clearances(self, positions: Floats, work: Work) -> Floats:
        """How far the sensor saw beyond each position. It is negative for an occluded one."""
        directions, ranges = _polar(positions)
        nearest = nearest_neighbors(self._rays, directions, 1, work).rows[:, 0]
        return self._ranges[nearest] - ranges


def _polar(positions: Floats) -> tuple[Floats, Floats]:
    ranges = np.sqrt(np.einsum("ij,ij->i", positions, positions))
    return positions / np.maximum(ranges, 1e-300)[:, None], ranges


_SAME_FACE = np.cos(np.radians(15))
_PARALLEL = np.cos(np.radians(8))
_MIN_FACE_FRACTION = 0.12
_LINES, _STEPS = 48, 16
"""Occlusion is tested along this many lines between two faces, at this many steps on each."""
_MAX_FREE_SPACE = 0.15
_MAX_NORMAL_ERROR = 1.0
"""This distance between unit normals is 60 degrees. The wall of another object has twice that."""


class PlanarFace(NamedTuple):
    patch: int
    points: Floats
    normal: Floats


def _occluded_faces(
    patches: list[SurfacePatch], make_image: Callable[[], RangeImage], tolerance: float, work: Work
) -> Iterator[tuple[int, int]]:
    """The pairs of patches with coplanar faces, where the space between the faces is occluded."""
    faces = [face for each in enumerate(patches) for face in _planar_faces(*each, tolerance, work)]
    if not faces:
        return
    owners, normals = np.array([face.patch for face in faces]), np.array([f.normal for f in faces])
    centers = np.array([face.points.mean(axis=0) for face in faces])
    offsets = np.vecdot(centers[:, None] - centers, normals[:, None] + normals) / 2
    are_coplanar = (normals @ normals.T > _PARALLEL) & (abs(offsets) < tolerance)
    image = None
    for first, second in np.argwhere(are_coplanar & (owners[:, None] < owners)):
        image = image or make_image()
        starts, ends = (np.resize(faces[each].points, (_LINES, 1, 3)) for each in (first, second))
        positions = starts + (ends[::-1] - starts) * np.linspace(0, 1, _STEPS)[:, None]
        clearances = image.clearances(positions.reshape(-1, 3), work).reshape(_LINES, _STEPS)
        # At a grazing angle, the same distance from the face is a longer distance along the ray.
        incidence = abs(normals[first] @ centers[first]) / (np.linalg.norm(centers[first]) or 1)
        free_space = (clearances.max(axis=1) * incidence > tolerance).mean()
        occluded = (clearances.min(axis=1) * incidence < -tolerance).mean()
        if free_space < _MAX_FREE_SPACE and occluded > 0.5:
            yield int(owners[first]), int(owners[second])


def _planar_faces(
    number: int, patch: SurfacePatch, tolerance: float, work: Work
) -> Iterator[PlanarFace]:
    """The planar parts of a patch, largest first."""
    work.check()
    agree = patch.normals @ patch.normals.T > _SAME_FACE
    agree &= abs(_plane_offsets(patch)) < 2 * tolerance
    while (votes := agree.sum(axis=1)).max() > _MIN_FACE_FRACTION * len(agree):
        members = agree[votes.argmax()].copy()
        agree[members] = agree[:, members] = False
        points, normal = patch.points[members], patch.normals[members].mean(axis=0)
        # A plane through the points is more precise than their normals, unless they form a line.
        fitted = principal_axes(points)[1][:, 0]
        normal = fitted * (fitted @ normal) if abs(fitted @ normal) > _SAME_FACE else normal
        yield PlanarFace(number, points, normal / np.linalg.norm(normal))


def _hollow_objects(
    patches: list[SurfacePatch], tolerance: float, work: Work
) -> Iterator[tuple[int, int]]:
    """The pairs of a concave patch, such as the inside of a cup, and the outside that fits it."""
    for number, inside in enumerate(patches):
        work.check()
        if not _is_concave(inside, tolerance):
            continue
        # On a cylinder or a sphere, the normal is a linear function of the position.
        center, mean_normal = inside.points.mean(axis=0), inside.normals.mean(axis=0)
        shape_operator = np.linalg.lstsq(inside.points - center, inside.normals - mean_normal)[0]
        width = 2 * np.linalg.norm(inside.points - center, axis=1).max()
        gaps = {}
        for other, outside in enumerate(patches):
            expected = mean_normal + (outside.points - center) @ shape_operator
            if np.median(np.linalg.norm(expected + outside.normals, axis=1)) < _MAX_NORMAL_ERROR:
                gaps[other] = np.linalg.norm(inside.points[:, None] - outside.points, axis=2).min()
        if gaps and min(gaps.values()) < width / 2:
            yield number, min(gaps, key=gaps.__getitem__)


def _is_concave(patch: SurfacePatch, tolerance: float) -> bool:
    """Whether many of its points are in front of its own tangent planes, and few are behind."""
    distances = _plane_offsets(patch)
    return bool((distances > tolerance).mean() > 0.1 + 3 * (distances < -tolerance).mean())


def _plane_offsets(patch: SurfacePatch) -> Floats:
    """The signed distance of point j from the tangent plane at point i."""
    points = patch.points - patch.points[0]
    return np.asarray(patch.normals @ points.T - np.vecdot(patch.normals, points)[:, None])


_MAX_CLUSTERS = 64
_SAMPLE = 128


class Rejoin(Refinement):
    """Merges the clusters of one object that occlusion separates in one view of a depth camera.

    Two clusters merge if they have coplanar faces and the space between them is occluded. They also
    merge if one is concave and the other continues its curve from the outside, as with a cup or a
    bowl. After a ground stage, an upright vessel also gets the other pieces of its wall, its bottom
    and its handle. Only the 64 largest clusters take part, so the cost is mostly that of normal
    estimation.

    >>> recipe = wb.Recipe(wb.RegionGrowing(), [wb.PlaneGround(), wb.Rejoin()])
    """

    slot = "rejoin"
    title = "Merge occluded parts"
    advice = "For a table scene. Merges a partly hidden box, or the sides and the handle of a mug."

    tolerance: Length = parameter(
        0.004, "Maximum offset between two parts of the same face", title="Plane tolerance"
    )
    neighbors: Annotated[int, Field(ge=3, le=MAX_NORMAL_NEIGHBORS)] = parameter(
        30,
        "Number of nearest neighbours used to estimate each normal. With the same number as region "
        "growing, its normals are used again",
        title="Neighbours",
        advanced=True,
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids, cloud = clusters.ids, selection.cloud
        sensor = np.array(cloud.setup.sensor or ORIGIN)
        is_fused = likely_side(selection.points) == "outside"
        side: Side = "outside" if is_fused else "origin"
        patches = _sample_clusters(selection, ids, self.neighbors, side, sensor, work)
        numbers, samples = list(patches), list(patches.values())
        large = [each for each in samples if each.size >= _SAMPLE]
        pairs = list(_hollow_objects(large, self.tolerance, work))
        if not is_fused:
            image = partial(RangeImage, cloud, sensor, work)
            pairs += _occluded_faces(large, image, self.tolerance, work)
        pairs += vessel_parts(_levelled(samples, selection, sensor), self.tolerance)
        renamed = np.arange(ids.max() + 1, dtype=np.int32)
        merges = 0
        for pair in pairs:
            kept, dropped = (renamed[numbers[each]] for each in sorted(pair))
            renamed[renamed == dropped] = kept
            merges += int(kept != dropped)
        return Refined(
            clusters.with_ids(renumbered(ids, renamed, work)),
            f"Merged {counted(merges, 'pair')} of clusters that are parts of one occluded face, or "
            "of one hollow object.",
        )


def _sample_clusters(
    selection: Selection, ids: Labels, k: int, side: Side, sensor: Floats, work: Work
) -> dict[int, SurfacePatch]:
    """The patches by cluster id, largest first, with the sensor as their origin."""
    tree = selection.points.tree(work)
    in_tree_order = taken(selection.of_points(ids), tree.rows, work)
    sizes, _ = sizes_and_first_rows(in_tree_order)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_CLUSTERS]
    surface = cached_normals(selection.points, k, work)
    normals, patches = normals_towards(side, selection.points, surface, work), {}
    for cluster in largest[sizes[largest] >= k].tolist():
        work.check()
        members = np.flatnonzero(in_tree_order == cluster)
        members = members[np.linspace(0, len(members) - 1, _SAMPLE, dtype=int)]
        positions = surface.centers[members] + (tree.origin - sensor)
        patches[cluster] = SurfacePatch(positions, normals[members], int(sizes[cluster]))
    return patches


def _levelled(
    patches: list[SurfacePatch], selection: Selection, sensor: Floats
) -> list[SurfacePatch]:
    """The patches with z as the height above the ground stage's plane, or none without one."""
    if HEIGHT not in selection.derived:
        return []
    rows = selection.points.sample_rows(_SAMPLE)
    places = selection.points.values[rows] - sensor
    heights, middle = selection.of_points(selection.derived[HEIGHT])[rows], places.mean(axis=0)
    up = np.linalg.lstsq(places - middle, np.nan_to_num(heights - heights.mean()))[0]
    if not 0.9 < np.linalg.norm(up) < 1.1:
        return []
    axes, lift = level_axes(as_vector(up / np.linalg.norm(up))), [0, 0, heights.mean()]
    return [
        SurfacePatch((points - middle) @ axes.T + lift, normals @ axes.T, size)
        for points, normals, size in patches
    ]
