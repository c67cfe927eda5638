"""The point cloud, as read from a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, freeze, frozen_copy, read_only
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame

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
        vars(cloud)["positions"] = self.positions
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
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        xyz = frozen_copy(values, np.float64, "C")
    except (TypeError, ValueError) as error:
        raise WorkbenchError("points must be an (N, 2) or (N, 3) array of numbers") from error
    if xyz.ndim != 2 or xyz.shape[1] not in (2, 3):
        raise WorkbenchError(f"points must have the shape (N, 2) or (N, 3), not {xyz.shape}")
    return xyz if xyz.shape[1] == 3 else freeze(np.pad(xyz, ((0, 0), (0, 1))))
