"""The options for reading and writing."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.core.parameters import Parameters, parameter
from workbench.core.setup.model import SetupOptions


class ReadOptions(SetupOptions):
    """Options for reading. Each applies to some formats, and the other formats ignore it."""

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


class WriteOptions(Parameters):
    """Options for writing. Each applies to some formats, and the other formats ignore it."""

    ascii: bool = parameter(False, "Write PLY or PCD as text instead of binary", title="ASCII")
    label_fields: bool = parameter(
        False,
        "In PLY or PCD, also write the cluster as label (for PCL) and quality (for MeshLab)",
        title="Labels for PCL and MeshLab",
    )
    per_cluster: bool = parameter(
        False,
        "Write one file per cluster, into a new folder named after the output",
        title="One file per cluster",
    )
