"""Which fields an export holds, and how a later read finds the clusters among them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.labels import LEFT_OUT
from workbench.formats.common.fields import AXES, CHANNELS, Fields, holds, is_number, named, unused
from workbench.formats.common.words import TEXT
from workbench.segmentation.model import Segmentation

CLUSTER = "cluster"
RESULT_PREFIX = "cluster_"
SOURCE_PREFIX = "source_"
CLUSTER_CHANNELS = tuple(RESULT_PREFIX + channel for channel in CHANNELS)
SOURCE_CHANNELS = tuple(SOURCE_PREFIX + channel for channel in CHANNELS)


def stored_result(cloud: PointCloud) -> Segmentation | None:
    """The clusters, their colours and further outputs, if the cloud was read from an export."""
    fields = {name: each for name, each in cloud.attributes.items() if _is_result(name)}
    wanted = dict.fromkeys(CLUSTER_CHANNELS, np.uint8) | {CLUSTER: np.int32}
    if not all(
        _is_column(fields, name) and holds(dtype, fields[name]) for name, dtype in wanted.items()
    ):
        return None
    labels = fields.pop(CLUSTER).astype(np.int32, copy=False)
    if labels.min(initial=0) < LEFT_OUT:
        return None
    colors = np.column_stack([fields.pop(name).astype(np.uint8) for name in CLUSTER_CHANNELS])
    return Segmentation.of_labels(
        labels, colors, {name.removeprefix(RESULT_PREFIX): each for name, each in fields.items()}
    )


def with_result(cloud: PointCloud, clusters: Segmentation) -> PointCloud:
    """The inverse of `stored_result`."""
    cloud = without_result(cloud) if stored_result(cloud) else cloud
    shown = named(CLUSTER_CHANNELS, clusters.colors)
    return cloud.with_attributes(result_fields(clusters) | shown)


def without_result(cloud: PointCloud) -> PointCloud:
    kept = {name: each for name, each in cloud.attributes.items() if not _is_result(name)}
    return replace(cloud, attributes=kept)


def result_fields(painted: Segmentation | None) -> Fields:
    """The labels and the further outputs, without the colours."""
    if painted is None:
        return {}
    outputs = {RESULT_PREFIX + name: each for name, each in painted.fields.items()}
    return {CLUSTER: painted.labels.astype(np.int32, copy=False)} | outputs


def color_fields(cloud: PointCloud) -> Fields:
    """The source's own colours, as deep as it had them."""
    if _has_wide_colors(cloud):
        return {name: cloud.attributes[name] for name in CHANNELS}
    return {} if cloud.colors is None else named(CHANNELS, cloud.colors)


def other_fields(cloud: PointCloud, painted: Segmentation | None) -> Fields:
    """The source's attributes. One that could pass for a result or a coordinate is renamed."""
    fields: Fields = {}
    for name, values in cloud.attributes.items():
        if 0 in values.shape[1:] or (name in CHANNELS and _has_wide_colors(cloud)):
            continue
        if name in AXES or (painted and _is_result(name)):
            name = unused(SOURCE_PREFIX + name, cloud.attributes)
        elif name in CHANNELS and cloud.colors is not None:
            name = unused(name, {name, *cloud.attributes})
        fields[name] = values.astype(TEXT) if values.dtype.kind == "O" else values
    return fields


def all_fields(cloud: PointCloud, painted: Segmentation | None) -> Fields:
    """Everything, for a format in which no field has a special place."""
    shown = named(CLUSTER_CHANNELS, painted.colors) if painted else {}
    own = color_fields(cloud) | other_fields(cloud, painted)
    return named(AXES, cloud.xyz) | result_fields(painted) | shown | own


def _is_result(name: str) -> bool:
    return name == CLUSTER or name.startswith(RESULT_PREFIX)


def _is_column(fields: Mapping[str, AnyArray], name: str) -> bool:
    return name in fields and fields[name].ndim == 1 and is_number(fields[name].dtype)


def _has_wide_colors(cloud: PointCloud) -> bool:
    return all(_is_column(cloud.attributes, name) for name in CHANNELS)
