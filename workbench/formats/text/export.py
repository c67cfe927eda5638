"""Writes a cloud as text, and reads the clusters' names and classes back from CSV and TSV.

Those two have no comments for a legend. So every row has its class as text, and a name is written
only in the first row of its cluster.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO
from urllib.parse import quote, unquote

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.frame import Frame
from workbench.core.work import Work
from workbench.formats.common.fields import AXES, Fields, split_components
from workbench.formats.common.legends import (
    CLUSTER,
    CLUSTER_CLASS,
    CLUSTER_NAME,
    TEXT_FIELDS,
    Legend,
    Legends,
    apply_legends,
    to_numbers,
    to_texts,
)
from workbench.formats.common.lines import quote_cell
from workbench.formats.common.metadata import Metadata
from workbench.formats.common.results import all_fields
from workbench.formats.common.rows import write_rows
from workbench.formats.common.units import DEGREE, symbol_of
from workbench.formats.options import WriteOptions
from workbench.segmentation.model import Segmentation

ANNOTATED_HEADER = re.compile(r'([,;\t])"?cluster_red"?\1.*\1"?cluster_(class|name)\b')
"""Its first group is the delimiter, which the texts in the rows could otherwise obscure."""

# A row stays on one line, and readers strip the whitespace around a cell.
_NEEDS_ESCAPE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029]|^\s|\s\Z|%(?=[0-9A-Fa-f]{2})")


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
    delimiter: str,
) -> None:
    legends: Legends = {}
    fields = all_fields(cloud, clusters, legends)
    if delimiter != " ":
        fields = with_text_cells(fields, legends)
    elif legends:
        file.write(Metadata(legends=legends).comment_lines())
    columns = split_components(fields)
    names = [*_axis_titles(cloud.source), *list(columns)[3:]]
    header = delimiter.join(quote_cell(name, delimiter) for name in names)
    # Programs that read space-separated text expect nothing but numbers and comments.
    file.write(f"{'# ' * (delimiter == ' ')}{header}\n".encode(errors="backslashreplace"))
    write_rows(file, list(columns.values()), delimiter, work)


def _axis_titles(source: Source) -> list[str]:
    """The names of x, y and z. They state the unit unless it is the metre, which readers assume."""
    frame = source.frame
    xy_unit, height = symbol_of(frame.horizontal), symbol_of(frame.vertical)
    if frame == Frame():
        xy_unit = height = source.unit
    elif frame.description == "degrees":
        angles = ["latitude", "longitude"] if frame.latitude_first else ["longitude", "latitude"]
        return [*angles, f"z ({height})"] if frame.horizontal == DEGREE.size and height else [*AXES]
    if xy_unit and height and (xy_unit, height) != ("m", "m"):
        return [f"x ({xy_unit})", f"y ({xy_unit})", f"z ({height})"]
    return list(AXES)


def with_text_cells(fields: Fields, legends: Legends) -> Fields:
    """Put texts in place of numbers, with class and name last. None is an empty cell."""
    fields = dict(fields)
    for field, legend in legends.items():
        if field not in TEXT_FIELDS.values():
            fields[field] = to_texts(fields[field], legend, None)
    if CLUSTER_CLASS in legends:
        numbers = fields.pop(CLUSTER_CLASS)
        fields[CLUSTER_CLASS] = to_texts(numbers, _escaped(legends[CLUSTER_CLASS]), None)
    if CLUSTER_NAME in legends:
        labels, first_rows = np.unique(fields[CLUSTER], return_index=True)
        fields[CLUSTER_NAME] = names = np.full(len(fields[CLUSTER]), None)
        names[first_rows] = to_texts(labels, _escaped(legends[CLUSTER_NAME]), None)
    return fields


def annotation_columns(header: Sequence[str]) -> set[int]:
    """The columns that are text even if a class is called 7 or nan."""
    return {index for index, title in enumerate(header) if title in TEXT_FIELDS.values()}


def from_text_cells(cloud: PointCloud) -> PointCloud:
    """The inverse of `with_text_cells`."""
    attributes, legends = dict(cloud.attributes), {}
    if (labels := attributes.get(CLUSTER)) is None or labels.dtype != np.int32:
        return cloud
    for field in (each for each in TEXT_FIELDS.values() if each in attributes):
        numbers, legend = to_numbers(attributes[field])
        legends[field] = legend = {number: unquote(text) for number, text in legend.items()}
        attributes[field] = numbers
        if field == CLUSTER_NAME:
            rows = np.flatnonzero(numbers)[::-1]
            names = map(legend.__getitem__, numbers[rows].tolist())
            legends[field] = dict(zip(labels[rows].tolist(), names, strict=True))
    return apply_legends(replace(cloud, attributes=attributes), legends)


def _escaped(legend: Legend) -> Legend:
    return {n: _NEEDS_ESCAPE.sub(lambda match: quote(match[0]), t) for n, t in legend.items()}
