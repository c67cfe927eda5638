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


@dataclass(frozen=True)
class Source:
    """Where a cloud came from, and what the file said about it."""

    path: Path | None = None
    format: str = ""
    """The format in words, with any choice that the reader made: "LAZ 1.4, point format 6"."""
    unit: str = ""
    """The symbol of the unit of `positions`, such as "m"; empty where the file does not say."""
    crs: str = ""
    """The coordinate reference system as WKT; empty where the file does not say."""
    frame: Frame = field(default_factory=Frame)
    is_unit_given: bool = False
    """Whether the user has named the unit, so that the coordinates are taken as they are."""
    up: Vector | None = None
    """If the file or the user says which way is up."""
    sensor: Vector | None = None
    """If the file or the user says where the sensor stood, in the file's coordinates."""
    heaps: tuple[Vector, ...] = ()
    """Where missing returns lie, if they have moved with their sensors into another frame."""
    keeps_invalid: bool = False
    """Whether the user wants missing returns and flagged points clustered too."""
    parts: tuple[Path, ...] = ()
    """The files of a cloud that was read from several; its `source` attribute indexes them."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if the points are the pixels of an image or an organised scan."""
    floats_per_point: int | None = None
    """How a raw sweep was cut into points. The read option of this name overrides it."""
    header: object = field(default=None, repr=False, compare=False)
    """What only a writer of the same format can use, such as a LAS header."""

    @property
    def crs_name(self) -> str:
        return self.crs.partition('"')[2].partition('"')[0]

    def with_options(self, options: SetupOptions) -> "Source":
        """With what the user states, which overrules the file."""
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

    def with_heaps(self, sample: Floats) -> "Source":
        heaps = () if self.crs or self.heaps else validity.heaps_at_sensors(sample)
        return replace(self, heaps=heaps) if heaps else self

    def rows_at_sensors(self, xyz: Floats) -> Keys:
        """Missing returns move with the sensor when a scan is brought into another frame."""
        places = {*self.heaps, *([self.sensor] if self.sensor and any(self.sensor) else [])}
        return np.concatenate([np.empty(0, np.int64), *(validity.rows_at(xyz, p) for p in places)])

    def located(self, sample: Floats) -> "Source":
        """With a frame in which distances are true, and a sensor that missing returns betray."""
        source = self.with_heaps(sample)
        if self.is_unit_given:
            return source
        frame = frame_on_the_earth(self.frame, self.unit, self.crs, sample)
        return source if frame is self.frame else replace(source, unit="m", frame=frame)

    def stated_setup(self) -> Setup:
        """Only what the file or the user says. On a map, up is z."""
        up = self.up or (Z if self.crs or self.frame.origin else None)
        sensor = self.sensor or (self.heaps[0] if len(self.heaps) == 1 else None)
        sensor = sensor and as_vector(self.frame.to_local(np.array(sensor)))
        stated = {"unit": self.unit, "up": up, "sensor": sensor}
        bases = {part: Basis.STATED for part, value in stated.items() if value}
        if self.frame.is_inferred:
            bases["unit"] = Basis.INFERRED
        if sensor and not self.sensor:
            bases["sensor"] = Basis.INFERRED
        return Setup(self.unit, up or Z, sensor, None, bases)


@dataclass(frozen=True, eq=False, repr=False)
class PointCloud:
    """One row per point of the source, in its order, rows that are not finite included.

    The arrays are copied, so the caller may go on to reuse its own.
    """

    xyz: Floats
    """(N, 3) in the source's own coordinates. Two columns may be given: z is then 0."""
    colors: Bytes | None = None
    """(N, 3) red, green and blue."""
    attributes: Mapping[str, AnyArray] = field(default_factory=dict)
    """The other per-point fields, in the source's own types."""
    source: Source = Source()
    is_chunk = False
    """Whether these are only some of the rows of a survey that is clustered in tiles."""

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
        """The cloud of arrays that nobody will write to again, which are therefore not copied."""
        for array in (xyz, colors, *attributes.values()):
            if array is not None:
                freeze(array)
        return cls(xyz, colors, attributes, source)

    @property
    def frame(self) -> Frame:
        return self.source.frame

    @cached_property
    def positions(self) -> Floats:
        """(N, 3) to view and cluster: `xyz` itself, unless that is in degrees or mixed units."""
        local = self.frame.to_local(self.xyz)
        return local if local is self.xyz else read_only(local)

    @cached_property
    def invalid(self) -> validity.Invalid:
        """The rows that are no measurement, which every run leaves out."""
        return self.invalid_given(None)

    def invalid_given(self, zeros_are_missing: bool | None) -> validity.Invalid:
        """Part of a cloud cannot tell by itself what 0, 0, 0 means; the whole is given None."""
        xyz, source, reasons = self.xyz, self.source, {}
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
        """The unit, the up direction and the sensor: as stated, or else from the geometry."""
        count = len(self) - sum(self.invalid.counts.values())
        return recognise(self.source.stated_setup(), count, self.sample)

    def as_chunk(self, setup: Setup, zeros_are_missing: bool) -> "PointCloud":
        """As a chunk of a survey, which must not infer these facts from its own rows alone."""
        chunk, invalid = replace(self), self.invalid_given(zeros_are_missing)
        vars(chunk).update(is_chunk=True, setup=setup, invalid=invalid, positions=self.positions)
        return chunk

    def sample(self, count: int) -> Floats:
        """The positions of about so many valid rows, drawn at random but the same every time."""
        invalid, valid = self.invalid.rows, len(self) - sum(self.invalid.counts.values())
        rows = validity.drawn_rows(len(self), valid, count)
        rows = rows if invalid is None else rows[~invalid[rows]]
        return self.frame.to_local(self.xyz.take(rows, axis=0))

    @cached_property
    def levelled(self) -> Floats:
        """`positions`, turned so that z is up; `positions` itself if it already is."""
        up = self.setup.up
        return self.positions if up == Z else read_only(levelled(self.positions, up))

    def with_setup(self, **options: Any) -> "PointCloud":
        """The same points with another `unit`, `up`, `sensor` or `keep_invalid`."""
        source = self.source.with_options(SetupOptions(**options))
        source = source.located(self.xyz[:: sample_step(len(self))])
        return self if source == self.source else replace(self, source=source)

    def with_heaps(self) -> "PointCloud":
        """The same points, with the missing returns that have moved away from the origin known."""
        source = self.source.with_heaps(self.xyz[:: sample_step(len(self))])
        return self if source is self.source else replace(self, source=source)

    @cached_property
    def is_picture(self) -> bool:
        return self.source.grid is not None and self.colors is not None and not self.xyz[:, 2].any()

    def field(self, name: str) -> AnyArray:
        """An attribute, by its name in any letter case."""
        spellings = [each for each in self.attributes if each.casefold() == name.casefold()]
        if not spellings:
            known = ", ".join(self.attributes) or "none"
            raise WorkbenchError(f"the cloud has no field {name!r}; it has {known}")
        return self.attributes[name if name in spellings else spellings[0]]

    def numbers(self, name: str) -> AnyArray:
        """As `field`, for one that must hold one number per point."""
        if (values := self.field(name)).ndim > 1 or values.dtype.kind not in "biuf":
            raise WorkbenchError(f"the field {name} does not hold one number per point")
        return values

    def with_attributes(self, more: Mapping[str, AnyArray]) -> "PointCloud":
        cloud = replace(self, attributes={**self.attributes, **more})
        shared = vars(self).keys() & {"invalid", "setup", "levelled"}
        vars(cloud).update({name: getattr(self, name) for name in ("positions", *shared)})
        return cloud

    def take(self, rows: AnyArray) -> "PointCloud":
        """The cloud of the rows that an index array or a mask picks."""
        return PointCloud.adopt(
            self.xyz[rows],
            None if self.colors is None else self.colors[rows],
            {name: values[rows] for name, values in self.attributes.items()},
            replace(self.source, grid=None),
        )

    def to_open3d(self) -> Any:
        """A copy with the colours and normals. Open3D refuses `xyz` itself, which is read-only."""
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
