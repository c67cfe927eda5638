"""The names and classes of clusters in CSV and TSV, which have no comments for a legend.

Every row has its class. A name stands only in the first row of its cluster.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.formats.common.fields import Fields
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

ANNOTATED_HEADER = re.compile(r'([,;\t])"?cluster_red"?\1.*\1"?cluster_(class|name)\b')
"""Its first group is the delimiter, which the texts in the rows must not put in doubt."""

# A row stays on one line, and readers strip the blanks around a cell.
_NEEDS_ESCAPE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029]|^\s|\s\Z|%(?=[0-9A-Fa-f]{2})")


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
