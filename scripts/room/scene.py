"""A furnished room of random shape, and what a laser scanner or a depth camera sees of it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from street.lidar import cast_rays
from street.solids import Model, box, hull, place

from room.furniture import AGAINST_WALLS, FREE_STANDING, MATT, block
from workbench.core.arrays import AnyArray, Floats, Labels, Mask
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND, NOISE

CEILING = 0
"""The ceiling's label. The walls follow it, and then the furniture."""
MIXED_PIXELS = 0.1
"""The share of the beams that graze an edge and return a range between the two surfaces."""


class Room(NamedTuple):
    objects: list[Model]
    """In the order of their labels."""
    wall_count: int
    stations: Floats
    """Free places to scan from, far apart."""


def furnished(rng: Generator) -> Room:
    """A rectangle, a skewed room, one with a cut corner or an L. Some have a partition."""
    length, width, height = rng.uniform((6, 4.5, 2.5), (10, 7, 3.3))
    x, y = rng.uniform(0.55, 0.75, 2) * (length, width)
    far_side = [
        [(length, width)],
        [(length - rng.uniform(0.5, 1.5), width - rng.uniform(0.3, 1))],
        [(length, y), (x, width)],
        [(length, y), (x, y), (x, width)],
    ][rng.integers(4)]
    outline = np.array([(0, 0), (length, 0), *far_side, (0, width), (0, 0)])
    lines = list(pairwise(outline))
    walls = [_wall(*line, rng.choice(["", "window", "door"]), 0.2, rng) for line in lines]
    if length > 8 and rng.random() < 0.7:
        lines.append((np.array([0.42 * length, 0]), np.array([0.42 * length, width])))
        walls.append(_wall(*lines[-1], "door", rng.uniform(0.1, 0.2), rng))
    taken = np.concatenate([np.linspace(*line, 100) for line in lines])
    objects = [_ceiling(length, width, height, rng), *walls]
    for group in (FREE_STANDING[0], *rng.permutation(np.array(AGAINST_WALLS)), *FREE_STANDING[1:]):
        pieces = group(rng)
        corners = np.concatenate([part.triangles for each in pieces for part in each])
        low, high = corners.min(axis=(0, 1))[:2], corners.max(axis=(0, 1))[:2]
        footprint = np.mgrid[low[0] : high[0] : 24j, low[1] : high[1] : 24j].reshape(2, -1).T
        others, all_taken = KDTree(taken[100 * len(lines) :]), KDTree(taken)
        for _ in range(30):
            at, heading = rng.uniform(0, (length, width)), rng.uniform(0, 2 * np.pi)
            is_free = group in FREE_STANDING
            if not is_free:
                start, end = lines[rng.integers(len(lines))]
                heading = np.arctan2(*(start - end)[::-1])
                behind = np.array([0, high[1] + rng.choice([0.002, 0.03, 0.1])]) @ _turn(heading)
                at = start + rng.random() * (end - start) - behind
            covered = footprint @ _turn(heading) + at
            front = covered[footprint[:, 1] < high[1] - 0.2]
            gaps = all_taken.query(covered if is_free else front)[0], others.query(covered)[0]
            if _inside(covered, outline).all() and min(each.min(initial=9) for each in gaps) > 0.15:
                objects += [place(each, at[0], at[1], 0, np.degrees(heading)) for each in pieces]
                taken = np.vstack([taken, covered])
                break
    places = rng.uniform(0, (length, width), (500, 2))
    clearances = _inside(places, outline) * KDTree(taken).query(places)[0]
    places = places[clearances > min(0.45, np.sort(clearances)[-10])]
    stations = places[:1]
    for _ in range(3):
        stations = np.vstack([stations, places[KDTree(stations).query(places)[0].argmax()]])
    return Room(objects, len(walls), np.column_stack([stations, rng.uniform(1.2, 1.7, 4)]))


def _turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _inside(points: Floats, outline: Floats) -> Mask:
    """Whether the outline winds around each point."""
    corners = (outline - points[:, None]) @ [1, 1j]
    return np.asarray(np.angle(corners[:, 1:] / corners[:, :-1]).sum(axis=1) > np.pi)


def _wall(start: Floats, end: Floats, opening: str, thickness: float, rng: Generator) -> Model:
    """The room is on its left."""
    length, across = float(np.linalg.norm(end - start)), (-thickness, 0)
    spans = [((0.0, length), (0.0, 5.0))]
    if opening and length > 2.5:
        sill, size = (0.9, 1.4) if opening == "window" else (-0.1, 0.9)
        left = rng.uniform(0.4, length - size - 0.4)
        spans = [((0, left), (0, 5)), ((left + size, length), (0, 5))]
        spans += [((left, left + size), z) for z in ((-0.2, sill), (2.05, 5))]
    # At an inner corner, its end would otherwise lie exactly in the next wall's face.
    parts = [box((max(a, 0.001), min(b, length - 0.001)), across, z, MATT) for (a, b), z in spans]
    return place(parts, start[0], start[1], 0, np.degrees(np.arctan2(*(end - start)[::-1])))


def _ceiling(length: float, width: float, height: float, rng: Generator) -> Model:
    """It is flat, sloped, stepped, or has beams."""
    kind = rng.integers(4)
    rise = rng.uniform(0.6, 1.5) * (kind == 1)
    ends = (0, height), (width, height + rise), (0, 5), (width, 5)
    parts = [hull([(x, y, z) for x in (0, length) for y, z in ends], MATT)]
    if kind == 2:
        parts.append(box((0, length / 3), (0, width), (height - 0.3, 5), MATT))
    if kind == 3:
        beams = np.arange(1.2, length - 0.5, 2)
        parts += [block(0.2, width, (height - 0.25, height), x, width / 2) for x in beams]
    return parts


def laser_scan(room: Room, rng: Generator, step: float = 0.6, noise: float = 0.004) -> PointCloud:
    """The merged scans of all stations, with `step` degrees between beams."""
    up, around = np.meshgrid(
        *(np.radians(np.arange(*each, step)) for each in [(-60, 90), (0, 360)])
    )
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)
    # Near the zenith the beams crowd together, and scanners drop most of them.
    rays = rays[rng.random(up.shape) < 2 * np.cos(up)]
    points, labels = [], []
    for station in room.stations:
        ranges, struck = _cast(room, station, rays, rng)
        misregistered = station + rng.normal(0, noise / 2, 3)
        points.append(misregistered + rays * rng.normal(ranges, noise)[:, None])
        labels.append(struck)
    return _returns(np.concatenate(points), np.concatenate(labels), 40)


def depth_view(room: Room, rng: Generator, width: int = 320) -> PointCloud:
    """From a hand-held camera that faces the room's middle, with z along the view and y down."""
    ahead = room.stations.mean(axis=0) - room.stations[1]
    ahead[2] = -np.hypot(*ahead[:2]) * rng.uniform(0.2, 0.5)
    right = np.cross(ahead, (*rng.normal(0, 0.04, 2), 1))
    axes = np.array([right, np.cross(ahead, right), ahead])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    v, u = np.mgrid[-0.45 : 0.45 : 0.75j * width, -0.6 : 0.6 : 1j * width].reshape(2, -1)
    rays = np.column_stack([u, v, np.ones(len(u))])
    depths, labels = _cast(room, room.stations[1], rays @ axes, rng)
    # The camera measures disparity, so its noise grows with the square of the depth.
    return _returns(rays * rng.normal(depths, 0.0012 * depths**2)[:, None], labels, 6.5)


def _cast(room: Room, station: Floats, rays: Floats, rng: Generator) -> tuple[Floats, Labels]:
    """A miss has a range of 1 km."""
    labelled = [(GROUND, [box((-2, 12), (-2, 9), (-0.1, 0), MATT)]), *enumerate(room.objects)]
    parts = [part for _, model in labelled for part in model]
    ranges, _, struck = cast_rays(parts, station, rays)
    labels = np.array([label for label, model in labelled for _ in model], np.int32)[struck]
    ranges = np.minimum(ranges, 1000)
    jumps = np.roll(ranges, 1) - ranges
    is_mixed = (abs(jumps) > 0.3) & (abs(jumps) < 1.5) & (rng.random(len(rays)) < MIXED_PIXELS)
    return ranges + is_mixed * jumps * rng.random(len(rays)), np.where(is_mixed, NOISE, labels)


def _returns(points: Floats, labels: AnyArray, reach: float) -> PointCloud:
    kept = np.linalg.norm(points, axis=1) < reach
    return PointCloud(points[kept], attributes={"label": labels[kept]})
