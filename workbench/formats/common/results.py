"""Which fields an export holds, and how a later read finds the clusters among them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.labels import LEFT_OUT
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    TEXT,
    Fields,
    can_hold,
    is_number,
    named,
    unused,
)
from workbench.formats.common.legends import (
    CLUSTER,
    TEXT_FIELDS,
    Legends,
    class_field,
    text_fields,
    to_numbers,
    with_text_columns,
)
from workbench.segmentation.model import Segmentation

RESULT_PREFIX = "cluster_"
SOURCE_PREFIX = "source_"
CLUSTER_CHANNELS = tuple(RESULT_PREFIX + channel for channel in CHANNELS)
SOURCE_CHANNELS = tuple(SOURCE_PREFIX + channel for channel in CHANNELS)
_MERGED_TEXTS = tuple(SOURCE_PREFIX + field for field in TEXT_FIELDS.values())


def stored_result(cloud: PointCloud) -> Segmentation | None:
    """The clusters with their colours, names and classes, if the cloud was read from an export."""
    fields = {name: each for name, each in cloud.attributes.items() if _is_result(name)}
    wanted = dict.fromkeys(CLUSTER_CHANNELS, np.uint8) | {CLUSTER: np.int32}
    if not all(
        _is_column(fields, name) and can_hold(dtype, fields[name]) for name, dtype in wanted.items()
    ):
        return None
    labels = fields.pop(CLUSTER).astype(np.int32, copy=False)
    if labels.min(initial=0) < LEFT_OUT:
        return None
    colors = np.column_stack([fields.pop(name).astype(np.uint8) for name in CLUSTER_CHANNELS])
    outputs = {name.removeprefix(RESULT_PREFIX): each for name, each in fields.items()}
    return with_text_columns(Segmentation.of_labels(labels, colors, outputs))


def with_result(cloud: PointCloud, clusters: Segmentation) -> PointCloud:
    """The inverse of `stored_result`: the cloud as it would be read from an export."""
    kept = without_result(cloud)
    if not stored_result(cloud):
        foreign = {name: each for name, each in cloud.attributes.items() if _is_result(name)}
        kept = kept.with_attributes({_renamed(name, cloud): each for name, each in foreign.items()})
    shown = named(CLUSTER_CHANNELS, clusters.colors)
    return kept.with_attributes(result_fields(clusters, {}) | text_fields(clusters) | shown)


def without_result(cloud: PointCloud) -> PointCloud:
    kept = {name: each for name, each in cloud.attributes.items() if not _is_result(name)}
    return replace(cloud, attributes=kept)


def result_fields(clusters: Segmentation | None, legends: Legends) -> Fields:
    """The labels, further outputs and class numbers. Names and classes go into `legends`."""
    if clusters is None:
        return {}
    outputs = {RESULT_PREFIX + name: each for name, each in clusters.fields.items()}
    return (
        {CLUSTER: clusters.labels.astype(np.int32, copy=False)}
        | outputs
        | class_field(clusters, legends)
    )


def color_fields(cloud: PointCloud) -> Fields:
    """The source's own colours, in their original bit depth."""
    if _has_deep_colors(cloud):
        return {name: cloud.attributes[name] for name in CHANNELS}
    return {} if cloud.colors is None else named(CHANNELS, cloud.colors)


def other_fields(cloud: PointCloud, clusters: Segmentation | None, legends: Legends) -> Fields:
    """The source's attributes. Any that look like a result or a coordinate are renamed."""
    fields: Fields = {}
    for name, values in cloud.attributes.items():
        if 0 in values.shape[1:] or (name in CHANNELS and _has_deep_colors(cloud)):
            continue
        if name.startswith(_MERGED_TEXTS) and values.dtype == object and values.ndim == 1:
            values, legends[name] = to_numbers(values)
        elif name in AXES or (clusters and _is_result(name)):
            name = _renamed(name, cloud)
        elif name in CHANNELS and cloud.colors is not None:
            name = unused(name, {name, *cloud.attributes})
        fields[name] = values.astype(TEXT) if values.dtype.kind == "O" else values
    return fields


def all_fields(cloud: PointCloud, clusters: Segmentation | None, legends: Legends) -> Fields:
    """All fields of an export, for formats that treat every field alike."""
    shown = named(CLUSTER_CHANNELS, clusters.colors) if clusters else {}
    own = color_fields(cloud) | other_fields(cloud, clusters, legends)
    return named(AXES, cloud.xyz) | result_fields(clusters, legends) | shown | own


def _renamed(name: str, cloud: PointCloud) -> str:
    return unused(SOURCE_PREFIX + name, cloud.attributes)


def _is_result(name: str) -> bool:
    return name == CLUSTER or name.startswith(RESULT_PREFIX)


def _is_column(fields: Mapping[str, AnyArray], name: str) -> bool:
    return name in fields and fields[name].ndim == 1 and is_number(fields[name].dtype)


def _has_deep_colors(cloud: PointCloud) -> bool:
    return all(_is_column(cloud.attributes, name) for name in CHANNELS)
