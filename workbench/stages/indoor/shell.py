"""Labels the points of the shell of a room: its floor, its walls and its ceiling."""

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.cloud import HEIGHT
from workbench.core.labels import GROUND, NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.patches import (
    LOOSE,
    NONE,
    Surfels,
    connected_components,
    fit_planes,
    grow_coarser,
    grow_patches,
    make_surfels,
)
from workbench.stages.indoor.faces import CEILING, are_faces, room_faces
from workbench.stages.indoor.frame import HEADROOM, Scan, floor_frame, floor_levels
from workbench.stages.indoor.zones import Zones, find_zones, label_points
from workbench.stages.selection import Finished, Selection, StageResult
from workbench.stages.stage import Preparation

_UNEVENNESS = 0.08
"""A storey begins this many metres under its floor's plane."""


class RoomShell(Preparation):
    """Takes the floor as the ground, and makes a cluster of each wall and of the ceiling.

    Planar patches grow over voxels, and again over larger voxels where the scan is sparse or noisy.
    The lowest large level patch is the floor. The ceiling is overhead with nothing above it, and a
    wall is upright and reaches the ceiling, or has nothing behind it. Each follows the local warp
    and noise of the scan. Their clusters have the class `wall` or `ceiling`, and later stages and
    the algorithm do not see them. The cost is that of sorting the points.

    >>> recipe = wb.Recipe(wb.Euclidean(distance=0.05), [wb.RoomShell()], unit="m")
    """

    slot = "ground"
    method = "room"
    title = "Floor, walls and ceiling"
    advice = "Removes the floor of a room as ground, and sets its walls and ceiling aside."
    derives = (HEIGHT,)

    distance: Length = parameter(
        0.015,
        "Points within this distance of a surface belong to it. It widens where the scan is noisy",
        title="Inlier distance",
    )
    voxel: Length = parameter(
        0.075, "Edge length of the voxels in which planes are sought", title="Voxel size"
    )
    headroom: Length = parameter(
        HEADROOM,
        "A ceiling is higher than this. The sizes expected of walls are in proportion to it",
        advanced=True,
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points, metre = selection.points, self.headroom / HEADROOM
        surfels = make_surfels(points, self.voxel, LOOSE, work).scaled(1 / metre)
        distance, voxel = self.distance / metre, self.voxel / metre
        sensor = points.setup.sensor and (points.setup.sensor - surfels.origin) / metre
        patches = _patches(surfels, distance, voxel, work)
        planes = fit_planes(surfels.centers, surfels.areas, patches)
        base, rotation = floor_frame(planes, surfels.centers, points.setup, sensor)
        work.check()
        scan = _levelled(surfels, patches, base, rotation)
        faces = room_faces(scan, None if sensor is None else rotation @ (sensor - base), work)
        zones = find_zones(faces, scan, distance, voxel, work)

        owners, heights = np.empty(len(points), np.int32), np.empty(len(points))
        frame = np.vstack([rotation / metre, surfels.origin + base * metre])
        arguments = points.values, surfels.of_point, frame, zones, owners, heights
        work.spread(label_points, len(points), POINTS_PER_PASS, *arguments)
        _absorb_remnants(owners, surfels, zones)
        work.check()

        (found,) = np.nonzero(sizes_and_first_rows(owners)[0])
        ids = np.full(owners.max(initial=0) + 1 - GROUND, NOISE, np.int32)
        ids[found] = np.arange(len(found))
        classes = tuple("ceiling" if owner == CEILING else "wall" for owner in found)
        return StageResult(
            owners == NONE,
            are_ground=True,
            derived={HEIGHT: heights * metre},
            finished=Finished(ids.take(owners), classes),
        )


def _patches(surfels: Surfels, distance: float, voxel: float, work: Work) -> Labels:
    # Centroids are less noisy than points, and a voxel on the edge of a picture halves its step.
    patches = grow_patches(surfels, 0.6 * distance, work)
    planes = fit_planes(surfels.centers, surfels.areas, patches)
    # Noise that is thicker than a voxel breaks a surface into small patches at random angles.
    is_face = are_faces(planes) & ((planes.sides[:, 0] < voxel) | (planes.areas > 1.5))
    (rest,) = np.nonzero(~np.append(is_face, False)[patches])
    more = grow_coarser(surfels, rest, 2.5 * voxel, 2 * distance, work)
    return np.where(more == NONE, patches, more + len(is_face))


def _levelled(surfels: Surfels, patches: Labels, base: Floats, rotation: Floats) -> Scan:
    centers, samples = (
        each @ rotation.T - rotation @ base for each in (surfels.centers, surfels.samples)
    )
    levels = floor_levels(fit_planes(centers, surfels.areas, patches), centers, surfels.areas)
    storeys = (levels[1:] - _UNEVENNESS).searchsorted(centers[:, 2])
    patches = np.where(patches == NONE, NONE, patches * len(levels) + storeys).astype(np.int32)
    heights = centers[:, 2] - levels[storeys]
    return Scan(centers, samples, surfels.radii, surfels.areas, patches, storeys, heights)


def _absorb_remnants(owners: Labels, surfels: Surfels, zones: Zones) -> None:
    """Give a face what lies wholly along it: its own noise, or trim such as a skirting board."""
    (rows,) = np.nonzero(owners == NONE)
    voxels, groups = surfels.of_point.take(rows), np.full(len(zones.trim), NONE, np.int32)
    groups[voxels] = 0
    parts = connected_components(surfels.neighbors, groups)
    (left,) = np.nonzero(parts != NONE)
    is_scatter, is_trim = (
        np.bincount(parts[left], near[left] != NONE) > 0.8 * np.bincount(parts[left])
        for near in (zones.scatter, zones.trim)
    )
    # A picture or a radiator is as close, but it is wide and fills its outline.
    planes = fit_planes(surfels.centers, surfels.areas, parts)
    is_trim &= (planes.sides[:, 1] < 1.4 * np.median(surfels.radii)) | (planes.fill < 0.4)
    groups[left] = np.where(is_trim[parts[left]], zones.trim[left], NONE)
    left = left[is_scatter[parts[left]] & (zones.scatter[left] != NONE)]
    groups[left] = zones.scatter[left]
    owners[rows] = groups.take(voxels)
