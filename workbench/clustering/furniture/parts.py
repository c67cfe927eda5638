"""The parts of the things in a room, and which are near each other. Lengths are in metres."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.patches import (
    NONE,
    Surfels,
    connected_components,
    fit_planes,
    grow_coarser,
    grow_patches,
)
from workbench.spatial.points import Points

LOWEST_SEAT = 0.3

_ANGLES = 16
_DIRECTIONS = np.array(
    [part(np.arange(2 * _ANGLES) * np.pi / _ANGLES) for part in (np.cos, np.sin)]
)
_LEVEL = np.cos(np.radians(12))
_SMALLEST_FACE, _NARROWEST_FACE = 0.04, 0.1
_RIM = 0.06
_CELL, _NEAR_CELLS = 0.1, 16


class Pairs(NamedTuple):
    """Parts that are near each other. Each pair is listed both ways round."""

    guests: AnyArray
    hosts: AnyArray
    contacts: AnyArray
    """The number of links between their surfels."""
    distances: AnyArray
    """About 0 if they touch."""


@dataclass(frozen=True, eq=False)
class Parts:
    """Each array has a row per part."""

    of_surfel: Labels
    pairs: Pairs
    areas: AnyArray
    spacings: Floats
    """How far apart its surfels are."""
    bounds: Floats
    """The extent in each horizontal direction (a k-DOP), then the top and minus the bottom."""
    surfaces: Floats
    """The height of its largest level face, or NaN."""
    surface_areas: Floats

    @property
    def footprints(self) -> Floats:
        return self.bounds[:, :-2]

    @property
    def tops(self) -> Floats:
        return self.bounds[:, -2]

    @property
    def bottoms(self) -> Floats:
        return -self.bounds[:, -1]

    @cached_property
    def sides(self) -> tuple[Floats, Floats]:
        """The width and length of the smallest rectangle around the footprint."""
        extents = self.bounds[:, :_ANGLES] + self.bounds[:, _ANGLES:-2]
        first, second = extents[:, : _ANGLES // 2], extents[:, _ANGLES // 2 :]
        best = np.arange(len(first)), (first * second).argmin(axis=1)
        return np.minimum(first[best], second[best]), np.maximum(first[best], second[best])

    @cached_property
    def overhangs(self) -> Floats:
        """For each pair, how far the guest sticks out of the host's footprint."""
        guests, hosts = self.pairs[:2]
        return np.asarray((self.footprints[guests] - self.footprints[hosts]).max(axis=1))

    @cached_property
    def insets(self) -> Floats:
        """For each pair, how far inside the host's footprint the guest's middle is."""
        guests, hosts = self.pairs[:2]
        middles = (self.footprints - np.roll(self.footprints, _ANGLES, axis=1)) / 2
        return np.asarray((self.footprints[hosts] - middles[guests]).min(axis=1))

    def merged(self, allowed: Mask) -> "Parts":
        """Merge each guest with the allowed host that it touches most, or else the nearest."""
        guests, hosts, contacts, distances = (each[allowed] for each in self.pairs)
        order = np.lexsort((distances, -contacts, guests))
        choosers, first = np.unique(guests[order], return_index=True)
        links = np.arange(len(self.areas), dtype=np.int32)
        links[choosers] = hosts[order[first]]
        new = connected_components(links[:, None], np.zeros_like(links))
        order = np.lexsort((-self.surface_areas, new))
        starts = np.flatnonzero(np.diff(new[order], prepend=-1))
        areas = np.bincount(new, self.areas)
        return Parts(
            new[self.of_surfel],
            _combined(Pairs(new[self.pairs.guests], new[self.pairs.hosts], *self.pairs[2:])),
            areas,
            np.bincount(new, self.spacings * self.areas) / areas,
            np.maximum.reduceat(self.bounds[order], starts),
            self.surfaces[order[starts]],
            self.surface_areas[order[starts]],
        )


def _flat_faces(surfels: Surfels, voxel: float, work: Work) -> tuple[Labels, Floats]:
    """Each surfel's flat face or NONE, and the height of each face that is level or else NaN."""

    def flat(patches: Labels, least: float) -> tuple[Mask, Floats]:
        planes = fit_planes(surfels.centers, surfels.areas, patches)
        thickness, width, _ = planes.sides.T
        is_level = abs(planes.axes[:, 0, 2]) > _LEVEL
        is_flat = (planes.areas > least) & (width > _NARROWEST_FACE) & (planes.fill > 0.25)
        is_flat &= is_level | (thickness < 0.15 * width)
        return np.append(is_flat, False), np.where(is_level & is_flat, planes.centers[:, 2], np.nan)

    patches = grow_patches(surfels, voxel / 3, work)
    is_flat, levels = flat(patches, _SMALLEST_FACE)
    faces = np.where(is_flat[patches], patches, NONE)
    # A scanner sees a far table at a low angle, as separate lines.
    more = grow_coarser(surfels, np.flatnonzero(faces == NONE), 2.5 * voxel, voxel / 2, work)
    more_levels = np.append(flat(more, 2 * _SMALLEST_FACE)[1], np.nan)
    is_on = abs(surfels.centers[:, 2] - more_levels[more]) < voxel
    is_on &= surfels.centers[:, 2] > LOWEST_SEAT
    return np.where(is_on, more + len(levels), faces), np.append(levels, more_levels)


def find_parts(surfels: Surfels, voxel: float, work: Work) -> Parts:
    """The flat faces, and the connected components of the rest. z must be the height."""
    centers, areas = surfels.centers, surfels.areas
    faces, levels = _flat_faces(surfels, voxel, work)
    # The rim of a table would connect everything that touches the table.
    for _ in range(2):
        (rest,) = np.nonzero(faces == NONE)
        around = faces[surfels.neighbors[rest]]
        is_rim = abs(levels[around] - centers[rest, 2:] - 0.35 * _RIM) < 0.65 * _RIM
        faces[rest] = np.where(is_rim, around, NONE).max(axis=1, initial=NONE)
    curved = connected_components(surfels.neighbors, np.where(faces == NONE, 0, NONE))
    numbers = np.where(faces == NONE, curved + len(levels), faces)
    of_surfel = (np.cumsum(np.bincount(numbers) > 0, dtype=np.int32) - 1)[numbers]
    count = int(of_surfel.max()) + 1
    part_areas, surfaces = np.bincount(of_surfel, areas), np.empty(count)
    surfaces[of_surfel] = levels[faces]
    bounds = _bounds(centers, of_surfel, count, _DIRECTIONS)
    bounds[:, -2] = np.fmin(bounds[:, -2], surfaces)
    return Parts(
        of_surfel,
        _pairs(surfels, of_surfel, work),
        part_areas,
        np.sqrt(part_areas / np.bincount(of_surfel)),
        bounds,
        surfaces,
        np.where(np.isnan(surfaces), 0, part_areas),
    )


@kernel
def _bounds(centers: Floats, parts: Labels, count: int, directions: Floats) -> Floats:
    bounds = np.full((count, 2 * _ANGLES + 2), -np.inf)
    for surfel, part in enumerate(parts):
        x, y, z = centers[surfel, 0], centers[surfel, 1], centers[surfel, 2]
        for i in range(2 * _ANGLES):
            bounds[part, i] = max(bounds[part, i], directions[0, i] * x + directions[1, i] * y)
        bounds[part, -2], bounds[part, -1] = max(bounds[part, -2], z), max(bounds[part, -1], -z)
    return bounds


def _pairs(surfels: Surfels, parts: Labels, work: Work) -> Pairs:
    """Links tell which parts touch. A sparse sample of each part tells which are merely near."""
    around = parts[surfels.neighbors]
    rows, ranks = np.nonzero(around != parts[:, None])
    touching = Pairs(parts[rows], around[rows, ranks], np.ones(len(rows)), np.zeros(len(rows)))
    cells = np.floor(surfels.centers / _CELL).clip(-1e6, 1e6).astype(np.int64) % 1024
    chosen = np.unique(cells @ [1 << 20, 1 << 10, 1] + (parts.astype(np.int64) << 30), True)[1]
    sample, owners = Points(surfels.centers[chosen], work), parts[chosen]
    found = nearest_neighbors(sample.tree(work), sample.values, _NEAR_CELLS, work)
    around = owners[found.rows]
    rows, ranks = np.nonzero(around != owners[:, None])
    distances = np.sqrt(found.squared_distances[rows, ranks])
    near = Pairs(owners[rows], around[rows, ranks], np.zeros(len(rows)), distances)
    found_pairs = Pairs(*map(np.concatenate, zip(touching, near, strict=True)))
    guests, hosts, *measures = _combined(found_pairs)
    both_ways = np.append(guests, hosts), np.append(hosts, guests)
    return _combined(Pairs(*both_ways, *(np.tile(each, 2) for each in measures)))


def _combined(pairs: Pairs) -> Pairs:
    """List each pair of different parts once."""
    (order,) = np.nonzero(pairs.guests != pairs.hosts)
    keys = pairs.guests[order].astype(np.int64) << 32 | pairs.hosts[order]
    by_key = keys.argsort()
    order, starts = order[by_key], np.flatnonzero(np.diff(keys[by_key], prepend=-1))
    return Pairs(
        pairs.guests[order[starts]],
        pairs.hosts[order[starts]],
        np.add.reduceat(pairs.contacts[order], starts),
        np.minimum.reduceat(pairs.distances[order], starts),
    )
