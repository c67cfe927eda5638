"""What the view draws: the cloud, the overlay on top of it, and the render state.

None of this needs Qt or OpenGL, so a worker thread can prepare it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import atan2, degrees, dist, hypot, log, pi, sqrt
from typing import Self

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind, Setup, Vector, up_text
from workbench.rendering.camera import Camera
from workbench.rendering.clipping import Clip

VERTEX = np.dtype([("position", np.float32, 3), ("row_and_level", np.uint32)])
"""The position is in radii from the origin. The integer is row * SPACING_LEVELS + level."""

SPACING_LEVELS = 32
_MOST_POINTS = 2**32 // SPACING_LEVELS
_SAMPLE_SIZE = 12_000
_LEAST_ZOOM = 2
_CHUNK = 1 << 16
_MOST_OUTLINED = 1 << 18
_FARTHEST_OUTLINED = 2_000
_WIDENING = 0.1
_SIMILAR_SIZE = 4
_MOST_GROUPS = 1 << 18
_FARTHEST = 1e12
"""Positions are clipped to this many radii, so that float32 arithmetic cannot overflow."""
_DENSEST, _SPARSEST = 0.2, 1.15
"""The first and the last spacing level, on a logarithmic scale. points.vert has the same."""
_CELLS = 64
"""The number of voxels along each side of the cube from -1 to 1."""
_TYPICAL = 0.65
"""The quantile of the typical spacing. It is above the median, to close sparser surfaces too."""
MARKER_DIAMETER = 19.0
"""In device-independent pixels, with the outline."""

Note = tuple[Floats | Sequence[float], str]


def _typical_spacing(sample: AnyArray, total: int) -> float:
    """The spacing of `total` points on surfaces, estimated from a uniform sample of them."""
    neighbors = min(6, len(sample) - 1)
    if neighbors < 1:
        return 1.0
    columns = np.ascontiguousarray(sample.T)
    squares = (np.square(columns - probe[:, None]).sum(axis=0) for probe in sample[:200])
    # A point with that many duplicates says nothing, and ties make the partition slow.
    distinct = (each for each in squares if np.count_nonzero(each == 0) <= neighbors)
    squared_radii = [np.partition(each, neighbors)[neighbors] for each in distinct]
    if not squared_radii:
        return 1.0
    area = pi * float(np.quantile(squared_radii, _TYPICAL)) / neighbors
    return min(sqrt(area * len(sample) / total), 1.0)


class SpacingMap:
    """The spacing around any position, as one of `SPACING_LEVELS` multiples of the typical one.

    A scanner's points are a hundred times denser near it than far away. The map is smooth and
    bounded, so that neighbours get the same size and an isolated point does not become huge.
    """

    def __init__(self, sample: AnyArray) -> None:
        cells = _cells(sample)
        counts = np.bincount(cells, minlength=_CELLS**3).astype(np.float32)
        for stride in (1, _CELLS, _CELLS**2):
            counts = 2 * counts + np.roll(counts, stride) + np.roll(counts, -stride)
        typical = np.quantile(counts[cells], 1 - _TYPICAL) if len(sample) else 1
        multiples = np.sqrt(typical / counts.clip(min=1)).clip(_DENSEST, _SPARSEST)
        levels = np.log(multiples / _DENSEST) / np.log(_SPARSEST / _DENSEST) * (SPACING_LEVELS - 1)
        self._levels = levels.round().astype(np.uint8)

    def levels_at(self, positions: AnyArray) -> AnyArray:
        return np.asarray(self._levels.take(_cells(positions)))


def _cells(positions: AnyArray) -> AnyArray:
    """The voxel of each position. Those outside the cube go to a layer of voxels around it."""
    steps = (positions * (_CELLS / 2 - 3) + _CELLS / 2).clip(1, _CELLS - 2).astype(np.int32)
    return np.asarray((steps[:, 0] * _CELLS + steps[:, 1]) * _CELLS + steps[:, 2])


@dataclass(frozen=True, eq=False)
class Motion:
    """The points on their way into a scene, from where another camera has shown them."""

    starts: Floats
    """(N, 3), in the coordinates of `start_camera`."""
    start_camera: Camera
    camera: Camera
    fraction: float = 0.0

    def places(self, rows: Indices, ends: Floats) -> Floats:
        old, new = self.start_camera, self.camera
        # A narrower view than before would cut the points off.
        scale = (
            new.distance / old.distance * min(new.width / new.height * old.height / old.width, 1)
        )
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = (self.starts.take(rows, axis=0) - old.pivot) @ (old.axes.T @ new.axes * scale)
            places = ends + (offsets + new.pivot - ends) * (1 - self.fraction)
        return np.where(np.isfinite(places), places, ends)


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A cloud in the form that the view draws. Its measures are robust to outliers."""

    positions: Floats
    """(N, 3) as given, including rows that are not finite."""
    order: Indices
    """The finite rows, shuffled so that any prefix is a uniform sample."""
    origin: Floats
    radius: float
    """The size of the cloud's main part, and the unit of the vertices."""
    spacing: float
    """The typical distance between neighbouring points."""
    spacing_map: SpacingMap
    outline: Floats
    """A sample of the scan with its outermost points, strays apart. The opening view shows it."""
    is_flat: bool
    """Whether every point has the same z."""
    up: Vector
    viewpoint: Vector | None
    """The position of the depth camera, if the cloud is a single depth image."""
    is_room: bool
    angles: tuple[float, float] | None = None
    """The azimuth and the elevation of the opening view, if they are not to be chosen."""
    headroom: int = 0
    """The pixels above and below the outline that the opening view keeps free for notes."""
    point_scale: float = 1.0

    @classmethod
    def of(cls, cloud: PointCloud) -> Self:
        """The cloud's positions are kept, not copied."""
        return cls._of(cloud.positions, cloud.setup, cloud.invalid.rows, cloud.valid_count)

    @classmethod
    def of_positions(cls, positions: Floats, up: Vector) -> Self:
        """For (N, 3) coordinates that are no scan."""
        return cls._of(positions, Setup(up=up), None, 0)

    @classmethod
    def _of(cls, positions: Floats, setup: Setup, invalid: Mask | None, count: int) -> Self:
        """`count` is the number of valid points, or 0 if all finite ones are."""
        if len(positions) > _MOST_POINTS:
            raise WorkbenchError(f"the window shows at most {_MOST_POINTS:,} points")
        rows = _shuffled_rows(is_finite := _finite_rows(positions))
        measured = rows[:_MOST_OUTLINED]
        if invalid is not None and not invalid[measured].all():
            measured = measured[~invalid[measured]]
        places = positions.take(measured, axis=0) if len(rows) else np.zeros((1, 3))
        sample = places[:_SAMPLE_SIZE]
        origin = np.quantile(sample, 0.5, axis=0, method="lower")
        is_solid = bool((sample[:, 2] != origin[2]).any())
        is_scan = len(rows) > _SAMPLE_SIZE and is_solid
        main_sample = sample[_main_part(sample - origin, is_scan)]
        radius = float(np.abs(main_sample - origin).max()) or 1.0
        local = _localize(places, origin, radius).astype(np.float32)
        return cls(
            positions,
            rows,
            origin,
            radius,
            radius * _typical_spacing(local[:_SAMPLE_SIZE], count or len(rows)),
            SpacingMap(local[:_CHUNK]),
            _outline(places, local),
            is_flat=not (is_solid or ((positions[:, 2] != origin[2]) & is_finite).any()),
            up=setup.up,
            viewpoint=setup.sensor if setup.kind in (ScanKind.TABLE, ScanKind.DEPTH_VIEW) else None,
            is_room=setup.kind is ScanKind.ROOM,
        )

    def followed_by(self, cloud: PointCloud) -> "Scene":
        """The next frame of a recording. With this one's measures, the points keep their size."""
        order = _shuffled_rows(_finite_rows(cloud.positions))
        if not len(order) / 2 < len(self.order) < 2 * len(order):
            return Scene.of(cloud)
        return replace(self, positions=cloud.positions, order=order)

    @property
    def up_axis(self) -> str:
        return up_text(self.up)

    def can_share_camera(self, other: "Scene") -> bool:
        """Whether both show about the same place, as the frames of a recording do."""
        smaller, larger = sorted((self.radius, other.radius))
        is_near = dist(self.origin, other.origin) < smaller and larger < _SIMILAR_SIZE * smaller
        return is_near and self.is_flat == other.is_flat and bool(np.dot(self.up, other.up) > 0.9)

    def vertices(self, start: int, stop: int, motion: Motion | None = None) -> AnyArray:
        """A `VERTEX` for each row in this slice of `order`. Only the graphics card keeps them."""
        rows = self.order[start:stop]
        ends = self.positions.take(rows, axis=0)
        places = self.localize(ends).astype(np.float32)
        vertices = np.empty(len(rows), VERTEX)
        vertices["position"] = self.localize(motion.places(rows, ends)) if motion else places
        vertices["row_and_level"] = rows.astype(np.uint32) * SPACING_LEVELS
        vertices["row_and_level"] += self.spacing_map.levels_at(places)
        return vertices

    def localize(self, positions: Floats) -> Floats:
        """Apply a global shift to the local origin, and a scale, so that float32 is precise."""
        return _localize(positions, self.origin, self.radius)

    def opening_camera(self, width: int, height: int) -> Camera:
        return self.opening_view(Camera(width=width, height=height, up_axis=self.up_axis))

    def opening_view(self, camera: Camera) -> Camera:
        """The opening view, with this camera's size, projection and up axis.

        Flat data is seen straight on, and a depth image from a little above the sensor. Any other
        cloud is seen from above at an angle, with its long side across the view. For a room the
        angle is steeper, to see over the walls.
        """
        if self.is_flat:
            azimuth = -90.0
            elevation = 90.0 if camera.up_axis.endswith("z") else 0.0
        elif self.angles:
            azimuth, elevation = self.angles
        elif self.viewpoint:
            east, north, up = camera.enu_axes @ (self.viewpoint - self.origin)
            azimuth = degrees(atan2(north, east))
            elevation = min(degrees(atan2(up, hypot(east, north))) + 8, 90)
        else:
            x, y, _ = camera.enu_axes @ self.localize(self.outline[:_SAMPLE_SIZE]).T
            x, y = x - x.mean(), y - y.mean()
            long_side = degrees(atan2(2 * x @ y, x @ x - y @ y)) / 2
            azimuth, elevation = long_side - 118, 52.0 if self.is_room else 34.0
        return self.fit_all(replace(camera, azimuth=azimuth, elevation=elevation))

    def fit_all(self, camera: Camera) -> Camera:
        """Keep the camera's direction, and fill the view with the whole scan."""
        height = min(max(1 - 2 * self.headroom / camera.height, 0.55), 0.85)
        fill = 0.88 if self.is_flat else 0.94, height  # The banner may cover the top.
        return camera.fitted(self.outline, fill, self.radius / 2)

    def close_up(self, camera: Camera, focus: Floats | None) -> Camera:
        """Zoom to the positions, but only if that enlarges them several times."""
        close = camera if focus is None else self.fit_to(camera, focus)
        return close if close.distance * _LEAST_ZOOM < camera.distance else camera

    def fit_to(self, camera: Camera, positions: Floats) -> Camera:
        """Keep the camera's direction, and fill most of the view with `positions`."""
        if len(positions) > _CHUNK:
            # A sample gives the shape, and the extreme points keep the ends in view.
            stride = len(positions) // _SAMPLE_SIZE
            positions = np.vstack([positions[::stride], *extremes(positions)])
        positions = positions[_finite_rows(positions)]
        if len(positions) == 0:
            return camera
        return camera.fitted(positions, (0.7, 0.7), nearest=min(40 * self.spacing, self.radius))


def _shuffled_rows(is_kept: Mask) -> Indices:
    rows = _shuffled(int(np.count_nonzero(is_kept)))
    if len(rows) < len(is_kept):
        rows = np.arange(len(is_kept), dtype=np.int32)[is_kept][rows]
    return rows


def _shuffled(count: int) -> Indices:
    """A stratified shuffle of `range(count)`: each round takes one number from every group.

    Any prefix is as uniform as after a full shuffle, which would cause a cache miss at every step.
    """
    random, size = np.random.default_rng(0), count // _MOST_GROUPS + 1
    groups = count // size
    firsts = size * random.permutation(groups).astype(np.int32)
    members = random.integers(size, size=groups, dtype=np.int32)
    order = np.arange(count, dtype=np.int32)  # The few that fill no group stay at the end.
    rounds = order[: size * groups].reshape(size, groups)
    for one_round, shift in zip(rounds, random.permutation(size).tolist(), strict=True):
        one_round[:] = firsts + (members + shift) % size
    return order


def extremes(positions: Floats) -> Iterator[Floats]:
    for start in range(0, len(positions), _CHUNK):
        chunk = positions[start : start + _CHUNK]
        columns = np.ascontiguousarray(chunk.T)
        if not np.isfinite(columns).all():
            chunk = chunk[_finite_rows(chunk)]
            columns = chunk.T
        if len(chunk):
            yield chunk[[*columns.argmin(axis=1), *columns.argmax(axis=1)]]


def _finite_rows(positions: Floats) -> Mask:
    finite = np.isfinite(positions)
    return np.asarray(finite[:, 0] & finite[:, 1] & finite[:, 2])


def _localize(positions: Floats, origin: Floats, radius: float) -> Floats:
    limit = _FARTHEST * radius
    return np.asarray((positions - origin).clip(-limit, limit) / radius)


def _outline(places: Floats, local: AnyArray) -> Floats:
    """A few of the shuffled `places` that reach as far as all do, apart from strays.

    Strays lie beyond a gap that is as wide as all before it, or they are the last thousandth of
    the points on one side and would widen the scan by over a tenth.
    """
    ranges = np.sqrt(np.einsum("ij,ij->i", local, local))
    far = np.sort(np.append(ranges[ranges > 2], 2))
    gaps = np.flatnonzero(far[1:] > 2 * far[:-1])
    is_kept = ranges <= far[gaps[0] if len(gaps) else -1]
    if len(places) > _SAMPLE_SIZE:
        low, high = np.quantile(local[:_SAMPLE_SIZE], [0.001, 0.999], axis=0)
        margin = _WIDENING * (high - low).max()
        for axis, values in enumerate(np.ascontiguousarray(local.T)):
            is_kept &= (low[axis] - margin <= values) & (values <= high[axis] + margin)
    places, ranges = places.compress(is_kept, axis=0), ranges[is_kept]
    if len(places) <= _SAMPLE_SIZE:
        return np.asarray(places)
    farthest = ranges.argpartition(-_FARTHEST_OUTLINED)[-_FARTHEST_OUTLINED:]
    return np.vstack([places[:_SAMPLE_SIZE], places[farthest], *extremes(places)])


def _main_part(offsets: Floats, is_scan: bool) -> Mask:
    """A mask that leaves out outliers, and sparse points far away, as in a LiDAR sweep."""
    ranges = np.hypot(np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2])
    apart = ranges[ranges > 0]
    if len(apart) == 0:
        return np.ones(len(ranges), bool)
    dense, nearly_all = np.quantile(apart, [0.95, 0.98], method="lower")
    main = ranges <= 5 * nearly_all
    has_far_field = is_scan and bool(ranges[main].max() > 1.6 * dense)
    return np.asarray(ranges <= dense if has_far_field else main)


@dataclass(frozen=True, eq=False)
class ViewOverlay:
    """Markers and line segments in the file's coordinates, each with an RGBA colour."""

    markers: Floats = field(default_factory=lambda: np.empty((0, 3)))
    marker_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    segments: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    segment_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    line_width: float = 2.0
    """In device-independent pixels. Lines of width 1 or less have no outline."""
    notes: Sequence[Note] = ()
    """Plain text at 3D positions. If two notes would overlap, only the earlier one is shown."""
    ticks: Sequence[Note] = ()
    """The numbers along axes."""


@dataclass(frozen=True)
class RenderState:
    """All that decides where points land on screen. A G-buffer is valid until this changes."""

    scene: Scene
    camera: Camera
    pixel_ratio: float
    point_size: float
    lighting: bool
    is_light: bool
    """Whether the background is light."""
    hidden: bytes = field(repr=False)
    """A bit for each row, in 32-bit words. It is empty when no row is hidden."""
    clip: Clip | None
    motion: Motion | None = None

    @property
    def size(self) -> tuple[int, int]:
        """In device pixels, rounded as Qt rounds them."""
        width, height = self.camera.size
        return int(width * self.pixel_ratio + 0.5), int(height * self.pixel_ratio + 0.5)

    @property
    def matrix(self) -> Floats:
        return self.camera.matrix(self.scene.origin, self.scene.radius)

    def clip_uniforms(self, is_clipped: bool = True) -> dict[str, Floats]:
        """The clipping box in the coordinates of the vertices, as common.glsl takes it."""
        to_box, limits = np.eye(4), np.outer([-np.inf, np.inf], np.ones(3))
        if self.clip and is_clipped:
            to_box[:3, :3] = self.clip.axes
            limits = (
                self.clip.limits - self.clip.coordinates(self.scene.origin)
            ) / self.scene.radius
        low, high = limits.clip(-2 * _FARTHEST, 2 * _FARTHEST)
        return {"to_box": to_box, "box_low": low, "box_high": high}

    def diameters(self, count: int) -> Floats:
        """A point's diameter at the pivot's depth, its minimum and its maximum, in device pixels.

        They grow when only `count` of the points are drawn, so that surfaces stay nearly closed.
        """
        total = max(len(self.scene.order), 1)
        # A square root would cover the same area, but would take as long as drawing all points.
        growth = (total / max(count, 1)) ** 0.35
        gap = self.scene.spacing * growth * self.camera.focal_length / self.camera.distance
        # A few points make a scatter plot, whose dots keep their size. Many make surfaces.
        few_to_many = log(2_000), log(40_000)
        least = np.interp(log(total), few_to_many, (6.0, 1.9))
        most = np.interp(log(total), few_to_many, (7.5, 13.0))
        scale = self.point_size * self.pixel_ratio * self.scene.point_scale
        return np.asarray(np.array([1.5 * gap, least, most]) * scale)
