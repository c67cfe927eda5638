"""The coloured export that PLY and PCD share."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    DType,
    Fields,
    named,
    split_components,
    types_of,
)
from workbench.formats.common.notes import Encoder, Notes
from workbench.formats.common.records import write_records
from workbench.formats.common.results import (
    SOURCE_CHANNELS,
    color_fields,
    other_fields,
    result_fields,
)
from workbench.formats.common.rounding import Rounding, find_rounding
from workbench.formats.common.rows.writer import write_rows
from workbench.formats.options import WriteOptions
from workbench.segmentation.model import Segmentation


def colored_fields(
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    encoder: Encoder,
) -> Fields:
    """Coordinates, the colours to show, the result, and then all that the source had."""
    notes = encoder.notes
    encoder.put(named(AXES, cloud.xyz))
    if (shown := clusters.colors if clusters else cloud.colors) is not None:
        encoder.put(named(CHANNELS, shown))
    notes.painted = clusters is not None
    encoder.add(result_fields(clusters, notes.legends))
    if clusters and options.label_fields:
        # PCL's labels have no sign, and it takes 0 for none.
        label = np.maximum(clusters.labels + 1, 0).astype(np.uint32)
        encoder.put({"label": label, "quality": clusters.labels.astype(np.float32)})
        notes.fillers = ["label", "quality"]
    own = color_fields(cloud)
    if own and (clusters or any(each.dtype != np.uint8 for each in own.values())):
        encoder.add(dict(zip(SOURCE_CHANNELS, own.values(), strict=True)))
        notes.source_colors = True
    encoder.add(other_fields(cloud, clusters, notes.legends))
    return encoder.columns


def stored_types(columns: Fields, cloud: PointCloud, notes: Notes, work: Work) -> dict[str, DType]:
    """The columns' own types, but float32 for the coordinates where that keeps every digit."""
    rounding = find_rounding(cloud.xyz, cloud.source.header, work)
    notes.rounding = None if rounding == Rounding() else rounding
    return types_of(columns) | dict.fromkeys(AXES if rounding else (), np.dtype(np.float32))


def write_body(
    file: BinaryIO, columns: Fields, types: Mapping[str, DType], options: WriteOptions, work: Work
) -> None:
    if options.ascii:
        write_rows(file, list(split_components(columns).values()), " ", work)
    else:
        write_records(file, columns, types, work)
