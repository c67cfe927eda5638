"""The point cloud, as read from a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Keys, freeze, frozen_copy, read_only
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame, frame_on_the_earth, sample_step
from workbench.core.setup import validity
from workbench.core.setup.model import (
    Basis,
    ScanKind,
    Setup,
    SetupOptions,
    Vector,
    Z,
    as_vector,
    levelled,
    parse_place,
    parse_up,
)
from workbench.core.setup.recognition import recognise

NORMAL_AXES = "nx", "ny", "nz"
HEIGHT = "height_above_ground"
"""Every ground stage derives this field: the height above ground, or normalised height."""


@dataclass(frozen=True)
class Source:
    """Where a cloud came from, and what the file said about it."""

    path: Path | None = None
    format: str = ""
    """The format, with any choice that the reader made, such as "LAZ 1.4, point format 6"."""
    unit: str = ""
    """The symbol of the unit of `positions`, such as "m"; empty where the file does not say."""
    crs: str = ""
    """The coordinate reference system as WKT; empty where the file does not say."""
    frame: Frame = field(default_factory=Frame)
    is_unit_given: bool = False
    """Whether the user has named the unit, so that the coordinates are taken as they are."""
    up: Vector | None = None
    """The up direction, if the file or the user states it."""
    sensor: Vector | None = None
    """The sensor's position in the file's coordinates, if the file or the user states it."""
    kind: ScanKind | None = None
    """What the format shows the scan to be: a picture, or a depth camera's view."""
    no_return_positions: tuple[Vector, ...] = ()
    """The positions of missing returns, if they were transformed together with their sensors."""
    keeps_invalid: bool = False
    """Whether the user wants missing returns and flagged points clustered too."""
    parts: tuple[Path, ...] = ()
    """The files of a cloud that was read from several; its `source` attribute indexes them."""
    sampled_from: int = 0
    """The number of points in the file, if the cloud is only a sample of them."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if the points are the pixels of an image or an organised scan."""
    floats_per_point: int | None = None
    """The number of values for each point of a raw sweep. The option of this name overrides it."""
    notice: str = ""
    """What the user should know about the reading, such as that it is one frame of many."""
    header: object = field(default=None, repr=False, compare=False)
    """Data that only a writer of the same format can use, such as a LAS header."""

    @property
    def crs_name(self) -> str:
        return self.crs.partition('"')[2].partition('"')[0]

    def with_options(self, options: SetupOptions) -> "Source":
        """Return a copy with the set-up that the user states, which overrides the file's."""
        source = replace(self, keeps_invalid=self.keeps_invalid or options.keep_invalid)
        if options.unit == "deg":
            degrees = Frame(origin=(0, 0), latitude_first=self.frame.latitude_first)
            source = replace(source, unit="m", frame=degrees)
        elif options.unit:
            source = replace(source, unit=options.unit, frame=Frame(), is_unit_given=True)
        if options.up:
            source = replace(source, up=parse_up(options.up))
        if options.sensor:
            source = replace(source, sensor=parse_place(options.sensor))
        return source

    def with_no_return_positions(self, sample: Floats) -> "Source":
        if self.crs or self.no_return_positions:
            return self
        found = validity.find_no_return_positions(sample)
        return replace(self, no_return_positions=found) if found else self

    def rows_at_sensors(self, xyz: Floats) -> Keys:
        """Find the missing returns of a transformed scan, which lie at its sensor's position."""
        places = {
            *self.no_return_positions,
            *([self.sensor] if self.sensor and any(self.sensor) else []),
        }
        return np.concatenate([np.empty(0, np.int64), *(validity.rows_at(xyz, p) for p in places)])

    def located(self, sample: Floats) -> "Source":
        """Return a copy with a frame that keeps distances true, and any moved missing returns."""
        source = self.with_no_return_positions(sample)
        if self.is_unit_given:
            return source
        frame = frame_on_the_earth(self.frame, self.unit, self.crs, sample)
        return source if frame is self.frame else replace(source, unit="m", frame=frame)

    def stated_setup(self) -> Setup:
        """Return the set-up that the file or the user states. In a CRS, z is up."""
        up = self.up or (Z if self.crs or self.frame.origin else None)
        sensor = self.sensor or (
            self.no_return_positions[0] if len(self.no_return_positions) == 1 else None
        )
        sensor = sensor and as_vector(self.frame.to_local(np.array(sensor)))
        stated = {"unit": self.unit, "up": up, "sensor": sensor}
        bases = {part: Basis.STATED for part, value in stated.items() if value}
        if self.frame.is_inferred:
            bases["unit"] = Basis.INFERRED
        if sensor and not self.sensor:
            bases["sensor"] = Basis.INFERRED
        return Setup(self.unit, up or Z, sensor, self.kind, bases)


@dataclass(frozen=True, eq=False, repr=False)
class PointCloud:
    """A point cloud has a row for each point of its source, in order, even if it is not finite.

    The arrays are copied, so the caller may reuse its own.
    """

    xyz: Floats
    """(N, 3) coordinates, as the source has them. If only two columns are given, z is 0."""
    colors: Bytes | None = None
    """(N, 3) red, green and blue."""
    attributes: Mapping[str, AnyArray] = field(default_factory=dict)
    """The other per-point fields (scalar fields), in the source's own types."""
    source: Source = Source()
    is_chunk = False
    """Whether these are only some of the rows of a survey that is clustered in tiles."""
    is_tile = False
    """Whether such rows are all the points of an area, so that each has its neighbours."""

    def __post_init__(self) -> None:
        xyz = _coordinates(self.xyz)
        colors = None if self.colors is None else frozen_copy(self.colors)
        if colors is not None and (colors.shape != xyz.shape or colors.dtype != np.uint8):
            raise WorkbenchError(
                f"colors must be uint8 of shape {xyz.shape}, not {colors.dtype} of {colors.shape}"
            )
        attributes = {name: frozen_copy(each) for name, each in self.attributes.items()}
        for name, values in attributes.items():
            if values.shape[:1] != xyz.shape[:1]:
                raise WorkbenchError(f"attribute {name!r} needs one value per point ({len(xyz):,})")
        object.__setattr__(self, "xyz", xyz)
        object.__setattr__(self, "colors", colors)
        object.__setattr__(self, "attributes", MappingProxyType(attributes))

    @classmethod
    def adopt(
        cls,
        xyz: Floats,
        colors: Bytes | None,
        attributes: Mapping[str, AnyArray],
        source: Source,
    ) -> "PointCloud":
        """Make a cloud without copying the arrays. Nobody may write to them afterwards."""
        for array in (xyz, colors, *attributes.values()):
            if array is not None:
                freeze(array)
        return cls(xyz, colors, attributes, source)

    @property
    def frame(self) -> Frame:
        return self.source.frame

    @cached_property
    def positions(self) -> Floats:
        """(N, 3) coordinates to view and cluster. They are `xyz`, if its distances are true."""
        local = self.frame.to_local(self.xyz)
        return local if local is self.xyz else read_only(local)

    @cached_property
    def invalid(self) -> validity.Invalid:
        """The invalid points, which every run leaves out."""
        return self.invalid_given(None)

    @property
    def valid_count(self) -> int:
        return len(self) - sum(self.invalid.counts.values())

    def invalid_given(self, zeros_are_missing: bool | None) -> validity.Invalid:
        """Find the invalid points, given whether points at 0, 0, 0 are missing returns.

        A whole cloud can decide that itself, and is given None. A part of one cannot.
        """
        xyz, source, reasons = self.xyz, self.source, {}
        if source.kind is ScanKind.PICTURE and source.grid:
            alpha = None if source.keeps_invalid else self.attributes.get("alpha")
            return validity.invalid_rows(
                {} if alpha is None else {validity.TRANSPARENT: alpha == 0}
            )
        if not np.maximum(xyz.max(initial=0), -xyz.min(initial=0)) < validity.LARGEST_VALUE:
            reasons[validity.NOT_FINITE] = ~validity.finite_rows(xyz)
        if source.keeps_invalid:
            return validity.invalid_rows(reasons)
        reasons |= validity.flagged(self.attributes, source.format.startswith(("LAS", "LAZ")))
        missing = validity.rows_at(xyz)
        if zeros_are_missing is None:
            zeros_are_missing = len(missing) > 1 and validity.AtOrigin.of(xyz).are_missing_returns
        missing = np.append(
            missing if zeros_are_missing else missing[:0], source.rows_at_sensors(xyz)
        )
        if len(missing):
            reasons[validity.NO_RETURN] = np.zeros(len(self), np.bool_)
            reasons[validity.NO_RETURN][missing] = True
        return validity.invalid_rows(reasons)

    @cached_property
    def setup(self) -> Setup:
        """The unit, the up direction and the sensor, as stated or as inferred from the geometry."""
        return recognise(self.source.stated_setup(), self.valid_count, self.sample)

    def as_chunk(
        self, setup: Setup, zeros_are_missing: bool, is_tile: bool = False
    ) -> "PointCloud":
        """Return a copy as a chunk of a survey. It takes these facts from the whole survey."""
        chunk, invalid = replace(self), self.invalid_given(zeros_are_missing)
        vars(chunk).update(is_chunk=True, setup=setup, invalid=invalid, positions=self.positions)
        vars(chunk).update(is_tile=is_tile)
        return chunk

    def sample(self, count: int) -> Floats:
        """Draw the positions of about `count` random valid points, the same ones every time."""
        invalid, rows = self.invalid.rows, validity.drawn_rows(len(self), self.valid_count, count)
        rows = rows if invalid is None else rows[~invalid[rows]]
        return self.frame.to_local(self.xyz.take(rows, axis=0))

    @cached_property
    def levelled(self) -> Floats:
        """`positions`, rotated so that z is up. If z is up already, they are not copied."""
        up = self.setup.up
        return self.positions if up == Z else read_only(levelled(self.positions, up))

    def with_setup(self, **options: Any) -> "PointCloud":
        """Return the same points with another `unit`, `up`, `sensor` or `keep_invalid`."""
        source = self.source.with_options(SetupOptions(**options))
        source = source.located(self.xyz[:: sample_step(len(self))])
        return self if source == self.source else replace(self, source=source)

    def with_known_setup(self, setup: Setup) -> "PointCloud":
        """Return the same points with a set-up that is not inferred again, as in a sequence."""
        cloud = replace(self)
        vars(cloud).update(setup=setup)
        return cloud

    def with_no_return_positions(self) -> "PointCloud":
        """Return the same points, after a search for missing returns away from the origin."""
        source = self.source.with_no_return_positions(self.xyz[:: sample_step(len(self))])
        return self if source is self.source else replace(self, source=source)

    @cached_property
    def is_picture(self) -> bool:
        if self.source.grid is None or self.colors is None:
            return False
        return self.source.kind is ScanKind.PICTURE or not self.xyz[:, 2].any()

    def field(self, name: str) -> AnyArray:
        """Return the attribute that has this name in any letter case."""
        spellings = [each for each in self.attributes if each.casefold() == name.casefold()]
        if not spellings:
            known = ", ".join(self.attributes) or "none"
            raise WorkbenchError(f"the cloud has no field {name!r}; it has {known}")
        return self.attributes[name if name in spellings else spellings[0]]

    def numbers(self, name: str) -> AnyArray:
        """Return an attribute as `field` does, and check that it has one number per point."""
        if (values := self.field(name)).ndim > 1 or values.dtype.kind not in "biuf":
            raise WorkbenchError(f"the field {name} does not hold one number per point")
        return values

    def with_attributes(self, more: Mapping[str, AnyArray]) -> "PointCloud":
        cloud = replace(self, attributes={**self.attributes, **more})
        shared = vars(self).keys() & {"invalid", "setup", "levelled"}
        vars(cloud).update({name: getattr(self, name) for name in ("positions", *shared)})
        return cloud

    def take(self, rows: AnyArray) -> "PointCloud":
        """Return a cloud of the rows that an index array or a mask selects."""
        return PointCloud.adopt(
            self.xyz[rows],
            None if self.colors is None else self.colors[rows],
            {name: values[rows] for name, values in self.attributes.items()},
            replace(self.source, grid=None),
        )

    def to_open3d(self) -> Any:
        """Return a copy as an Open3D cloud, with the colours and normals.

        It must be a copy, because Open3D refuses read-only arrays.
        """
        import open3d

        vectors = open3d.utility.Vector3dVector
        cloud = open3d.geometry.PointCloud(vectors(self.xyz.copy()))
        if self.colors is not None:
            cloud.colors = vectors(self.colors / 255)
        if self.attributes.keys() >= set(NORMAL_AXES):
            normals = [self.attributes[name] for name in NORMAL_AXES]
            cloud.normals = vectors(np.stack(normals, axis=1, dtype=np.float64))
        return cloud

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        """A mapping proxy cannot be pickled, and a copy's arrays should be read-only too."""
        return self.adopt, (self.xyz, self.colors, dict(self.attributes), self.source)

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        fields = ["xyz", *([] if self.colors is None else ["colors"]), *self.attributes]
        return f"<PointCloud of {len(self):,} points: {', '.join(fields)}>"


def _coordinates(values: object) -> Floats:
    try:
        if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):  # It loads slowly.
            values = np.ma.filled(values.astype(np.float64), np.nan)
        xyz = frozen_copy(values, np.float64, "C")
    except (TypeError, ValueError) as error:
        raise WorkbenchError("points must be an (N, 2) or (N, 3) array of numbers") from error
    if xyz.ndim != 2 or xyz.shape[1] not in (2, 3):
        raise WorkbenchError(f"points must have the shape (N, 2) or (N, 3), not {xyz.shape}")
    return xyz if xyz.shape[1] == 3 else freeze(np.pad(xyz, ((0, 0), (0, 1))))
