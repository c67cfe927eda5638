"""Stores the names and classes of clusters as a number per point, with a legend of the texts.

In memory they are object arrays, whose points share one string for each text. So neither a file
nor a cloud grows by the length of a text times the number of points.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray, Labels
from workbench.core.cloud import PointCloud
from workbench.core.labels import LEFT_OUT
from workbench.formats.common.fields import Fields, can_hold, is_number, unused
from workbench.segmentation.model import CLASS, LABEL, NAME, Segmentation

CLUSTER, CLUSTER_CLASS, CLUSTER_NAME = "cluster", "cluster_class", "cluster_name"
TEXT_FIELDS = {CLASS: CLUSTER_CLASS, NAME: CLUSTER_NAME}
"""The per-point field for each of the clusters' columns of text."""
CLASS_NUMBER = "class_number"

Legend = dict[int, str]
"""The text that each number stands for. A number that is missing stands for no text."""
Legends = dict[str, Legend]
"""By the name of the field. The numbers of `cluster_name` are the labels, so it is not stored."""

_CHUNK = 1 << 16  # numpy holds the GIL while it handles text.


def with_class_numbers(clusters: Segmentation) -> Segmentation:
    """Number the classes before a result is split into files, so that all of them agree."""
    if CLASS not in clusters.columns or not any(clusters.column(CLASS)[_present_ids(clusters)]):
        return clusters
    return clusters.with_column(CLASS_NUMBER, to_numbers(clusters.column(CLASS))[0])


def class_field(clusters: Segmentation, legends: Legends) -> Fields:
    """The class number of each point, if there are classes. Classes and names go into `legends`."""
    for column, field, key in (CLASS, CLUSTER_CLASS, CLASS_NUMBER), (NAME, CLUSTER_NAME, LABEL):
        if column in clusters.columns and (column == NAME or key in clusters.columns):
            ids = _present_ids(clusters)
            numbers, texts = clusters.column(key)[ids].tolist(), clusters.columns[column][ids]
            if (legend := _legend(dict(zip(numbers, texts, strict=True)))) or column == CLASS:
                legends[field] = legend
    if CLASS_NUMBER not in clusters.columns:
        return {}
    return {CLUSTER_CLASS: _per_point(clusters.columns[CLASS_NUMBER], clusters.ids, 0)}


def text_fields(clusters: Segmentation) -> Fields:
    """The class and the name of each point's cluster, if any cluster has one."""
    columns = {f: clusters.column(c) for c, f in TEXT_FIELDS.items() if c in clusters.columns}
    return {
        field: _per_point(texts, clusters.ids, "")
        for field, texts in columns.items()
        if any(texts[_present_ids(clusters)])
    }


def with_text_columns(clusters: Segmentation) -> Segmentation:
    """The inverse of `text_fields`: the further outputs `class` and `name` become columns."""
    texts = {n: v for n, v in clusters.fields.items() if n in TEXT_FIELDS and v.dtype == object}
    if not texts:
        return clusters
    some_row = np.full(clusters.id_count - LEFT_OUT, -1)
    some_row[clusters.ids] = np.arange(len(clusters.ids))
    rows = some_row[:LEFT_OUT]
    columns = {name: np.where(rows < 0, "", values[rows]) for name, values in texts.items()}
    fields = {name: values for name, values in clusters.fields.items() if name not in texts}
    return replace(clusters, fields=fields, columns={**clusters.columns, **columns})


def to_numbers(texts: AnyArray) -> tuple[Labels, Legend]:
    """Number the different texts from 1 in sorted order. Empty text is 0."""
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(texts), _CHUNK)]
    different = {""}
    for chunk in chunks:
        different.update(texts[chunk].tolist())
    number_of = {text: number for number, text in enumerate(sorted(different, key=str))}
    numbers = np.empty(len(texts), np.int32)
    for chunk in chunks:
        numbers[chunk] = list(map(number_of.__getitem__, texts[chunk].tolist()))
    return numbers, _legend(dict(enumerate(number_of)))


def to_texts(numbers: AnyArray, legend: Legend, blank: str | None = "") -> AnyArray:
    """The inverse of `to_numbers`."""
    compact = Segmentation.of_labels(np.maximum(numbers, -1))  # Numbers may have wide gaps.
    table = np.array(
        [*(legend.get(n, blank) for n in compact.columns[LABEL].tolist()), blank], object
    )
    texts = np.empty(len(numbers), object)
    for start in range(0, len(numbers), _CHUNK):
        texts[start : start + _CHUNK] = table[compact.ids[start : start + _CHUNK]]
    return texts


def apply_legends(cloud: PointCloud, legends: Mapping[str, Legend]) -> PointCloud:
    """Turn the numbers that were read from an export back into names and classes."""
    if not legends:
        return cloud
    attributes = dict(cloud.attributes)
    for field, legend in legends.items():
        numbers = _whole_numbers(cloud, CLUSTER if field == CLUSTER_NAME else field)
        if numbers is None:
            continue
        # A number that another program has added is a class whose name is that number.
        if field != CLUSTER_NAME:
            added = np.unique(numbers[~np.isin(numbers, [0, *legend])]).tolist()
            legend = legend | {number: str(number) for number in added}
        if field == CLUSTER_CLASS and (labels := _whole_numbers(cloud, CLUSTER)) is not None:
            stored, numbers = numbers, _majority(labels, numbers)
            if not np.array_equal(stored, numbers):  # Another program has edited single points.
                attributes[unused(f"source_{field}", attributes)] = to_texts(stored, legend)
        attributes[field] = to_texts(numbers, legend)
    return PointCloud.adopt(cloud.xyz, cloud.colors, attributes, cloud.source)


def _majority(labels: Labels, numbers: Labels) -> Labels:
    """For each point, the most common number in its cluster; 0 for points in no cluster."""
    clusters = Segmentation.of_labels(np.maximum(labels, -1))
    of_id = np.zeros(clusters.id_count + 1, np.int32)
    of_id[clusters.ids] = numbers
    if not np.array_equal(of_id[clusters.ids], numbers):
        pairs, counts = np.unique([clusters.ids, numbers], axis=1, return_counts=True)
        ids, values = pairs[:, counts.argsort(kind="stable")]
        of_id[ids] = values
    return _per_point(of_id[:-1], clusters.ids, 0)


def _whole_numbers(cloud: PointCloud, field: str) -> Labels | None:
    values = cloud.attributes.get(field)
    if values is None or values.ndim > 1 or not is_number(values.dtype):
        return None
    return values.astype(np.int32, copy=False) if can_hold(np.int32, values) else None


def _present_ids(clusters: Segmentation) -> AnyArray:
    """A selection keeps the columns of the clusters that it leaves out."""
    is_present = np.zeros(clusters.id_count - LEFT_OUT, np.bool_)
    is_present[clusters.ids] = True
    return np.flatnonzero(is_present[:LEFT_OUT])


def _per_point(column: AnyArray, ids: Labels, blank: object) -> AnyArray:
    values: AnyArray = np.append(column, np.full(-LEFT_OUT, blank, column.dtype))[ids]
    return values


def _legend(texts: Mapping[int, object]) -> Legend:
    """UTF-8 cannot hold half of a surrogate pair, which becomes a question mark."""
    return {n: str(texts[n]).encode(errors="replace").decode() for n in sorted(texts) if texts[n]}
