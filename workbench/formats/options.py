"""The choices that a user can make about reading and writing."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.core.parameters import Parameters, parameter
from workbench.core.setup.model import SetupOptions


class ReadOptions(SetupOptions):
    """What a file may leave open. Each applies to some formats, and the others ignore it."""

    columns: str | None = parameter(
        None,
        "What the columns of a text file or a plain array hold, in order, such as id,y,x,z: "
        "x, y, z, red, green, blue, any other name for a field, or - to leave one out",
    )
    decimal: Literal["point", "comma"] | None = parameter(
        None, "The decimal mark of a text file", title="Decimal mark"
    )
    encoding: str | None = parameter(
        None, "The character encoding of a text file, such as utf-8, gbk or cp1252"
    )
    commented_rows: Literal["keep", "drop"] | None = parameter(
        None, "Whether rows of text whose name begins with #, // or % are kept as points"
    )
    totals: Literal["keep", "drop"] | None = parameter(
        None, "Whether last rows of text that look like totals or means are kept as points"
    )
    stray_text: Literal["keep", "drop"] | None = parameter(
        None, "Whether a few words in a column of numbers are kept, which makes it text, or are NaN"
    )
    floats_per_point: Annotated[int, Field(ge=3, le=64)] | None = parameter(
        None, "Values per point in a raw .bin sweep: 4 for KITTI, 5 for nuScenes, 6 for ScanNet"
    )


class WriteOptions(Parameters):
    """How to write. Each applies to some formats, and the others ignore it."""

    ascii: bool = parameter(False, "Write PLY or PCD as text instead of binary", title="ASCII")
    label_fields: bool = parameter(
        False,
        "Repeat the cluster in PLY or PCD as label, for PCL, and as quality, for MeshLab",
        title="Labels for PCL and MeshLab",
    )
    per_cluster: bool = parameter(
        False,
        "Write one file per cluster, into a new folder named after the output",
        title="One file per cluster",
    )
