"""Labels the points of the shell of a room: its floor, its walls and its ceiling."""

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.labels import GROUND
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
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
from workbench.stages.indoor.faces import (
    CEILING,
    HEADROOM,
    SMALLEST_FACE,
    Scan,
    floor_frame,
    room_faces,
)
from workbench.stages.indoor.zones import Zones, find_zones, label_points
from workbench.stages.selection import HEIGHT, Finished, Selection, StageResult
from workbench.stages.stage import Preparation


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
        0.05, "Edge length of the voxels in which planes are sought", title="Voxel size"
    )
    headroom: Length = parameter(
        HEADROOM,
        "A ceiling is higher than this. The sizes expected of walls are in proportion to it",
        advanced=True,
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points, metre = selection.points, self.headroom / HEADROOM
        surfels = make_surfels(points, self.voxel, LOOSE, work)
        centers, areas = surfels.centers / metre, surfels.areas / metre**2
        patches = self._patches(surfels, areas, work)
        sensor = points.setup.sensor and (points.setup.sensor - surfels.origin) / metre
        planes = fit_planes(centers, areas, patches)
        base, rotation = floor_frame(planes, centers, points.setup, sensor)
        samples = (surfels.samples / metre - base) @ rotation.T
        scan = Scan((centers - base) @ rotation.T, areas, patches, samples, surfels.radii / metre)
        faces = room_faces(scan, work)
        zones = find_zones(faces, scan, self.distance / metre, self.voxel / metre, work)

        owners, heights = np.empty(len(points), np.int32), np.empty(len(points))
        frame = np.vstack([rotation / metre, surfels.origin + base * metre])
        arguments = points.values, surfels.of_point, frame, zones, owners, heights
        work.spread(label_points, len(points), POINTS_PER_PASS, *arguments)
        _absorb_remnants(owners, surfels, zones)

        sizes_found = np.bincount(owners - GROUND, minlength=CEILING + 1 - GROUND)[-GROUND:]
        (found,) = np.nonzero(sizes_found)
        ids = np.append(np.cumsum(sizes_found > 0) - 1, [NONE, NONE]).astype(np.int32).take(owners)
        classes = tuple("ceiling" if owner == CEILING else "wall" for owner in found)
        return StageResult(
            owners == NONE,
            are_ground=True,
            derived={HEIGHT: heights * metre},
            finished=Finished(ids, classes),
        )

    def _patches(self, surfels: Surfels, areas: Floats, work: Work) -> Labels:
        patches = grow_patches(surfels, self.distance, work)
        planes = fit_planes(surfels.centers, areas, patches)
        is_face = (planes.areas > SMALLEST_FACE) & (planes.sides[:, 1] > 1.4 * self.voxel)
        (rest,) = np.nonzero(~np.append(is_face, False)[patches])
        more = grow_coarser(surfels, rest, 3 * self.voxel, 2 * self.distance, work)
        return np.where(more == NONE, patches, more + len(is_face))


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
    is_trim &= (planes.sides[:, 1] < 2 * np.median(surfels.radii)) | (planes.fill < 0.4)
    groups[left] = np.where(is_trim[parts[left]], zones.trim[left], NONE)
    left = left[is_scatter[parts[left]] & (zones.scatter[left] != NONE)]
    groups[left] = zones.scatter[left]
    owners[rows] = groups.take(voxels)
