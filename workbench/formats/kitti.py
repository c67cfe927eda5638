"""Raw LiDAR sweeps of float32 (KITTI, nuScenes, ScanNet), and SemanticKITTI's .label files."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.work import Work
from workbench.formats import colmap
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    Fields,
    can_hold,
    is_number,
    named,
    to_8_bit,
)
from workbench.formats.common.files import is_same_file
from workbench.formats.common.legends import CLUSTER
from workbench.formats.common.records import read_records
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

_KNOWN = {4: ("KITTI", ["intensity"]), 5: ("nuScenes", ["intensity", "ring"])}
_SAMPLE = 12_000
_STANDARD_ERRORS = 4

_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
_OUTLIER, _OTHER_GROUND, _OTHER_OBJECT = 1, 49, 99  # SemanticKITTI's classes.


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    size = path.stat().st_size
    if not options.floats_per_point and colmap.is_binary_model(path):
        return colmap.read_binary(path, work)
    width = options.floats_per_point or _guess_width(path, size)
    if size % (4 * width):
        raise WorkbenchError(
            f"its {size:,} bytes do not divide into points of {width} floats: "
            "it is truncated, or needs another --floats-per-point"
        )
    layout, names = _KNOWN.get(width, ("", [f"column_{n}" for n in range(4, width + 1)]))
    words = f"Raw sweep, {width} floats per point" + (f" ({layout})" if layout else "")
    source = Source(path, words, unit="m", floats_per_point=width)
    record = np.dtype([(name, "<f4") for name in (*AXES, *names)])
    cloud = read_records(path, 0, record, size // record.itemsize, source, work)
    if width == 6:
        cloud = _with_colors(cloud)
    labels = read_labels(path, len(cloud), strict=options.floats_per_point is None)
    return replace(cloud, attributes={**cloud.attributes, **labels})


def _guess_width(path: Path, size: int) -> int:
    """The stride at which values differ least, because it pairs x with x, y with y and so on."""
    values = np.arcsinh(_sample(path))  # This stops a few large values from dominating.
    usual = (5, 4, 6, 3, 7) if path.name.lower().endswith(".pcd.bin") else (4, 5, 6, 3, 7)
    pairs = len(values) - max(usual)

    def beats(width: int, other: int) -> bool:
        if pairs <= max(usual):
            return False
        ours, theirs = (
            np.abs(values[lag : lag + pairs] - values[:pairs]) for lag in (width, other)
        )
        gain = theirs - ours
        return bool(gain.mean() > _STANDARD_ERRORS * gain.std() / np.sqrt(pairs))

    best = usual[0]
    for width in sorted(usual):
        best = width if beats(width, best) else best
    # The file's size only breaks ties, or a truncated file would be misread.
    fitting = (width for width in (best, *usual) if size % (4 * width) == 0)
    return next((width for width in fitting if not beats(best, width)), best)


def _sample(path: Path) -> Floats:
    """The file's first values. Other data, read as float32, is text or has extreme values."""
    sample = np.fromfile(path, "<f4", _SAMPLE)
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0)
    sizes = np.abs(values[values != 0])
    is_absurd = np.count_nonzero((sizes > 1e19) | (sizes < 1e-25)) > 0.06 * len(values)
    if is_absurd or re.fullmatch(rb"[\s -~]*", sample.tobytes()):
        raise WorkbenchError("it is not a raw sweep: it does not hold float32 coordinates")
    return values


def _with_colors(cloud: PointCloud) -> PointCloud:
    """In ScanNet and SUN RGB-D the last three values are colours. In other data they may not be."""
    channels = list(cloud.attributes.values())
    if all(can_hold(np.uint8, each) for each in channels):
        return replace(cloud, colors=np.column_stack(channels).astype(np.uint8), attributes={})
    if all(each.min() >= 0 and each.max() <= 1 for each in channels):
        attributes = dict(zip(CHANNELS, channels, strict=True))
        return replace(cloud, colors=to_8_bit(channels), attributes=attributes)
    return cloud


def label_paths(sweep: Path) -> list[Path]:
    """The paths at which a .bin sweep's labels may be. Other files have none."""
    if sweep.suffix.lower() != ".bin":
        return []
    name = sweep.with_suffix(".label").name
    return [sweep.with_name(name), _folder_of(sweep).parent / "labels" / name]


def read_labels(sweep: Path, count: int, strict: bool) -> Fields:
    """The ground truth labels, or else the clusters of an earlier export as `cluster`."""
    found = _existing_labels(sweep)
    for path, labels in found.items():
        if _is_export(labels):
            continue
        if path.stat().st_size == count * _LABEL.itemsize:
            return named(_LABEL.names or (), labels)
        if strict:
            raise WorkbenchError(
                f"it has {count:,} points, but {path.name} has {len(labels):,} labels; "
                "move that file away, or give --floats-per-point"
            )
        return {}
    for classes, instances in (labels.T for labels in found.values() if len(labels) == count):
        kinds = [classes == _OTHER_OBJECT, classes == _OTHER_GROUND, classes == _OUTLIER]
        return {
            CLUSTER: np.select(kinds, [instances.astype(np.int32) - 1, GROUND, NOISE], LEFT_OUT)
        }
    return {}


def protect_truth(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input's ground truth, or be mistaken for it."""
    for sweep in inputs:
        if not any(_is_same_place(output, place) for place in label_paths(sweep)):
            continue
        truths = [path for path, each in _existing_labels(sweep).items() if not _is_export(each)]
        if truths:
            does = (
                "holds"
                if any(_is_same_place(output, each) for each in truths)
                else "would be mistaken for"
            )
            raise WorkbenchError(
                f"{output} {does} the ground truth labels of {sweep.name}; "
                "choose another name or folder for the output"
            )


def looks_like_ground_truth(output: Path, cloud: PointCloud) -> bool:
    """Whether a .label export with the source's classes would be read as a sweep's ground truth."""
    if output.suffix.lower() != ".label" or "semantic" not in cloud.attributes:
        return False
    folder = _folder_of(output)
    folders = folder.parent.iterdir() if folder.name == "labels" else [folder]
    return any(os.access(each / f"{output.stem}.bin", os.F_OK) for each in folders)


def _folder_of(path: Path) -> Path:
    """Links are not followed: data sets link their sweeps into a folder beside the labels."""
    return Path(os.path.normpath(path.absolute())).parent


def _is_same_place(first: Path, second: Path) -> bool:
    return is_same_file(first, second) or os.path.realpath(first) == os.path.realpath(second)


def _existing_labels(sweep: Path) -> dict[Path, AnyArray]:
    """A row of class and instance for each point."""
    return {
        place: np.fromfile(place, "<u2", place.stat().st_size // 4 * 2).reshape(-1, 2)
        for place in label_paths(sweep)
        if place.is_file()
    }


def _is_export(labels: AnyArray) -> bool:
    """The file has no header, but only our exports use just classes 0, 1, 49 and 99 in this way."""
    classes, instances = labels.T
    is_cluster = classes == _OTHER_OBJECT
    is_ours = is_cluster | (classes == _OTHER_GROUND) | (classes <= _OUTLIER)
    return bool(is_ours.all() and classes.any() and np.array_equal(is_cluster, instances > 0))


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """Each cluster becomes an instance, counted from 1. Classes are the source's, if it has any."""
    known = {
        name: values
        for name, values in cloud.attributes.items()
        if name in (_LABEL.names or ())
        and values.shape == (len(cloud),)
        and is_number(values.dtype)
    }
    if clusters:
        labels = clusters.labels
        kinds = [labels >= 0, labels == GROUND, labels == NOISE]
        classes = np.select(kinds, [_OTHER_OBJECT, _OTHER_GROUND, _OUTLIER])
        known = {"semantic": classes} | known | {"instance": np.maximum(labels + 1, 0)}
    if not known:
        raise WorkbenchError("a .label file holds only labels, and this cloud has none")
    records = np.zeros(len(cloud), _LABEL)
    for name, values in known.items():
        if not can_hold(np.uint16, values):
            raise WorkbenchError(f"a .label file holds {name} numbers up to 65,535 only; use .ply")
        records[name] = values
    file.write(records.view(np.uint8).data)
