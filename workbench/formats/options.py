"""The options for reading and writing."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from workbench.core.parameters import Length, ParameterError, Parameters, parameter
from workbench.core.setup.model import SetupOptions


def parse_intrinsics(given: object) -> tuple[float, float, float, float]:
    """Return fx, fy, cx and cy from those four numbers, or from the nine of a camera matrix."""
    text = given if isinstance(given, str) else " ".join(map(str, np.array(given, object).flat))
    try:
        values = np.array(re.findall(r"[^\s,;()\[\]]+", text), np.float64)
    except ValueError:
        values = np.empty(0)
    if len(values) == 9:
        # Open3D's JSON lists the matrix by columns.
        matrix = values.reshape(3, 3, order="F" if values[6:8].any() else "C")
        if matrix[2, 2] == 1 and not matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any():
            values = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    if len(values) == 4 and (values[:2] < 0).any():
        raise ValueError("should have positive focal lengths, since y points down the image")
    if len(values) != 4 or not (abs(values) < 1e9).all() or values[:2].min() < 1:
        raise ValueError("should be fx,fy,cx,cy in pixels, such as 525,525,319.5,239.5")
    fx, fy, cx, cy = values.tolist()
    return fx, fy, cx, cy


def _checked_intrinsics(given: object) -> str | None:
    if given is None:
        return None
    return ",".join(str(each).removesuffix(".0") for each in parse_intrinsics(given))


class ReadOptions(SetupOptions):
    """Options for reading. Each applies to some formats, and the other formats ignore it."""

    central_points: Annotated[int, Field(ge=1)] | None = parameter(
        None,
        "Read only this many points of a LAS, LAZ or binary PLY file: a square in its middle, at "
        "full density",
        advanced=True,
        unset="Off",
    )
    columns: str | None = parameter(
        None,
        "The names of the columns of a text file or a plain array, such as id,y,x,z. Use "
        "x, y, z, red, green, blue, any other name for a field, or - to skip a column",
    )
    decimal: Literal["point", "comma"] | None = parameter(
        None, "The decimal separator of a text file", title="Decimal mark"
    )
    encoding: str | None = parameter(
        None, "The character encoding of a text file, such as utf-8, gbk or cp1252"
    )
    commented_rows: Literal["keep", "drop"] | None = parameter(
        None, "Keep rows that begin with #, // or % as points, or drop them as comments"
    )
    totals: Literal["keep", "drop"] | None = parameter(
        None, "Keep final rows that look like totals or averages as points, or drop them"
    )
    stray_text: Literal["keep", "drop"] | None = parameter(
        None, "If a column of numbers has a few words, keep the column as text or drop them as NaN"
    )
    floats_per_point: Annotated[int, Field(ge=3, le=64)] | None = parameter(
        None, "Values per point in a raw .bin sweep: 4 for KITTI, 5 for nuScenes, 6 for ScanNet"
    )
    intrinsics: Annotated[str, BeforeValidator(_checked_intrinsics)] | None = parameter(
        None,
        "The focal lengths and principal point of a depth image's camera, as fx,fy,cx,cy in pixels",
        advanced=True,
        unset="None",
    )
    depth_scale: Annotated[float, Field(ge=1e-9, le=1e9)] | None = parameter(
        None,
        "A depth image's values per metre, such as 5000 for TUM RGB-D. A number below 1 is metres "
        "per value",
        advanced=True,
    )
    as_picture: bool = parameter(
        False,
        "Read a 16-bit or floating-point grey image as a picture, and not as depths",
        title="Grey picture, not depths",
        advanced=True,
    )
    topic: str | None = parameter(
        None, "The PointCloud2 topic of a ROS bag that has several", advanced=True
    )
    frame: Annotated[int, Field(ge=0, le=10**9)] | None = parameter(
        None,
        "The frame of a ROS bag that is read as one cloud, counted from 0",
        advanced=True,
        unset="First",
    )
    rate: Annotated[float, Field(ge=1e-6, le=1e6)] | None = parameter(
        None,
        "The frames a second of a sequence, in place of the times that it states",
        title="Frame rate",
        advanced=True,
    )


class WriteOptions(Parameters):
    """Options for writing. Each applies to some formats, and the other formats ignore it."""

    ascii: bool = parameter(False, "Write PLY or PCD as text instead of binary", title="ASCII")
    label_fields: bool = parameter(
        False,
        "In PLY or PCD, also write the cluster as label (for PCL) and quality (for MeshLab)",
        title="Labels for PCL and MeshLab",
    )
    mean_colors: bool = parameter(
        False,
        "Paint each cluster in the mean of its points' own colours, instead of a palette colour",
        title="Mean colours",
    )
    per_cluster: bool = parameter(
        False,
        "Write one file per cluster, into a new folder named after the output",
        title="One file per cluster",
    )
    classify: bool = parameter(
        False,
        "Write ASPRS classes: ground 2, vegetation 3 to 5 by height, building 6, and the rest 1. "
        "The file's own classes above 6, such as water, are kept",
        title="ASPRS classes",
    )
    medium_vegetation: Annotated[float, Field(ge=0, le=1000)] = parameter(
        0.5,
        "The height in metres at which medium vegetation (class 4) begins",
        title="Medium vegetation from (m)",
        slider=(0, 5),
        only_if={"classify": (True,)},
    )
    high_vegetation: Annotated[float, Field(ge=0, le=1000)] = parameter(
        2.0,
        "The height in metres at which high vegetation (class 5) begins",
        title="High vegetation from (m)",
        slider=(0, 20),
        only_if={"classify": (True,)},
    )
    height_above_ground: bool = parameter(
        False, "Write each point's height above the ground as a field"
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.medium_vegetation > self.high_vegetation:
            raise ParameterError("medium_vegetation", "should not be above high_vegetation")
        return self


class RasterOptions(Parameters):
    raster_cell: Length | None = parameter(
        None, "The cell size of the terrain and canopy height models", title="Raster cell size"
    )
