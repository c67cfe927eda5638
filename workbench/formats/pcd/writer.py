"""Writes PCD."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.formats.common.colored import colored_fields, stored_types, write_body
from workbench.formats.common.fields import AXES, CHANNELS
from workbench.formats.common.notes import Encoder, Notes
from workbench.formats.options import WriteOptions
from workbench.formats.pcd.header import WRITTEN_TYPES, Viewpoint
from workbench.segmentation.model import Segmentation

_SPELLINGS = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    notes = Notes.about(cloud.source)
    encoder = Encoder(notes, WRITTEN_TYPES, _SPELLINGS, has_counts=True)
    columns = colored_fields(cloud, clusters, options, encoder)
    if CHANNELS[0] in columns:
        packed = np.zeros((len(cloud), 4), np.uint8)
        packed[:, 2], packed[:, 1], packed[:, 0] = (columns.pop(name) for name in CHANNELS)
        # As PCL does it: a float in binary, but in text the integer with the same bits.
        rgb = packed.view("<u4" if options.ascii else "<f4")[:, 0]
        columns = {axis: columns[axis] for axis in AXES} | {"rgb": rgb} | columns
    types = stored_types(columns, cloud, notes, work)
    height, width = cloud.source.grid or (1, len(cloud))
    viewpoint = cloud.source.header if isinstance(cloud.source.header, Viewpoint) else Viewpoint()
    if viewpoint.sensor and not cloud.source.sensor:  # It was that of one of several files.
        viewpoint = Viewpoint()
    header: list[Sequence[object]] = [
        ["# .PCD v0.7 - Point Cloud Data file format"],
        *(["#", line] for line in notes.comments()),
        ["VERSION", "0.7"],
        ["FIELDS", *types],
        ["SIZE", *(dtype.base.itemsize for dtype in types.values())],
        ["TYPE", *(dtype.base.kind.upper() for dtype in types.values())],
        ["COUNT", *(dtype.itemsize // dtype.base.itemsize for dtype in types.values())],
        ["WIDTH", width],
        ["HEIGHT", height],
        ["VIEWPOINT", *viewpoint.values],
        ["POINTS", len(cloud)],
        ["DATA", "ascii" if options.ascii else "binary"],
    ]
    file.write("".join(" ".join(map(str, words)) + "\n" for words in header).encode())
    write_body(file, columns, types, options, work)
