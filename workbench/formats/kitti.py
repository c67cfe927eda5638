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
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.formats import colmap
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    Fields,
    can_hold,
    find_first,
    is_number,
    named,
    to_8_bit,
)
from workbench.formats.common.files import is_same_file
from workbench.formats.common.legends import CLUSTER
from workbench.formats.common.records import read_records
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import CLASS, LABEL, SPEED, TRACK, Segmentation

_KNOWN = {4: ("KITTI", ["intensity"]), 5: ("nuScenes", ["intensity", "ring"])}
_SAMPLE = 12_000
_STANDARD_ERRORS = 4

_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
LAST_INSTANCE = 65_535
_OUTLIER, _OTHER_GROUND, _OTHER_OBJECT = 1, 49, 99  # SemanticKITTI's classes.
_CLASSES = {
    **{"car": 10, "bicycle": 11, "bus": 13, "motorcycle": 15, "on-rails": 16, "truck": 18},
    **{"other-vehicle": 20, "person": 30, "bicyclist": 31, "motorcyclist": 32, "road": 40},
    **{"parking": 44, "sidewalk": 48, "building": 50, "fence": 51, "other-structure": 52},
    **{"lane-marking": 60, "vegetation": 70, "trunk": 71, "terrain": 72, "pole": 80},
    **{"traffic-sign": 81, "vehicle": 10, "van": 20, "tram": 16, "pedestrian": 30, "cyclist": 31},
}
"""SemanticKITTI's own names, and then ours and KITTI's."""
_FIRST_STUFF = 40
"""From here on, the classes have no instances in the ground truth."""
_MOVING = {10: 252, 31: 253, 30: 254, 32: 255, 16: 256, 13: 257, 18: 258, 20: 259}
_SLOWEST = 0.5
"""In metres per second. A slower object does not count as moving."""
_FARTHEST = 32_768
"""In metres. Up to here, float32 rounds by at most a millimetre."""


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
    pairs = max(len(values) - max(usual), 0)
    steps = {lag: np.abs(values[lag:][:pairs] - values[:pairs]) for lag in usual}
    totals = {lag: each.sum() for lag, each in steps.items()}

    def beats(width: int, other: int) -> bool:
        if pairs <= max(usual) or totals[width] >= totals[other]:
            return False
        gain = steps[other] - steps[width]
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
        kinds = [instances > 0, classes == _OTHER_GROUND, classes == _OUTLIER]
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
    """The file has no header, but only our exports give an instance to every class but 0, 1 and 49.

    Ground truth of cars and people alone does so too, and a file that could be either is truth.
    """
    classes, instances = labels.T
    is_cluster = (classes > _OUTLIER) & (classes != _OTHER_GROUND)
    if not classes.any() or not np.array_equal(is_cluster, instances > 0):
        return False
    used = set(np.flatnonzero(np.bincount(classes)).tolist())
    has_stuff = any(_FIRST_STUFF <= each <= _OTHER_OBJECT for each in used)
    known = {0, _OUTLIER, _OTHER_GROUND, _OTHER_OBJECT, *_CLASSES.values(), *_MOVING.values()}
    return used <= known and (has_stuff or not is_cluster.any())


def sweep_values(cloud: PointCloud, full: int | None = None) -> AnyArray:
    """(N, 4) float32: x, y and z in metres, and the intensity from 0 to 1, as KITTI has them."""
    values = np.zeros((len(cloud), 4), "<f4")
    scale = conversion(cloud.setup.unit, "m")
    with np.errstate(over="ignore"):
        values[:, :3] = cloud.positions if scale == 1 else cloud.positions * scale
    if not max(values.max(initial=0), -values.min(initial=0)) < _FARTHEST:
        if (abs(values[np.isfinite(cloud.positions).all(axis=1)]) >= _FARTHEST).any():
            raise WorkbenchError(
                "a raw sweep's float32 would round coordinates this large; use .ply or .laz"
            )
        values[~np.isfinite(values).all(axis=1)] = 0  # Its readers expect no NaN.
    values[:, 3] = _intensity(cloud) / (full or full_intensity(cloud) or 1)
    return values


def full_intensity(cloud: PointCloud) -> int | None:
    """The end of the scale that the intensities seem to be on. None if they are all 0."""
    highest = _intensity(cloud).max(initial=0)
    return next((each for each in (1, 255) if highest <= each), 65_535) if highest else None


def _intensity(cloud: PointCloud) -> AnyArray:
    name = find_first(("intensity", "reflectance", "remission", "reflectivity"), cloud.attributes)
    if name and (own := cloud.attributes[name]).ndim == 1 and is_number(own.dtype):
        return np.nan_to_num(own, posinf=0, neginf=0).astype(np.float32)
    return np.zeros(len(cloud), np.float32)


def write_sweep(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """It has no room for the clusters, which go into a .label file with the same rows."""
    file.write(sweep_values(cloud).data)


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """Each track or cluster becomes an instance, counted from 1.

    The classes are the clusters', or the source's if no cluster has one.
    """
    known = {
        name: values
        for name, values in cloud.attributes.items()
        if name in (_LABEL.names or ())
        and values.shape == (len(cloud),)
        and is_number(values.dtype)
    }
    if not (known or clusters):
        raise WorkbenchError("a .label file holds only labels, and this cloud has none")
    records = np.zeros(len(cloud), _LABEL)
    if clusters:
        numbers = clusters.column(TRACK if TRACK in clusters.columns else LABEL).astype(np.int64)
        records = label_records(cloud, clusters, numbers + 1)
        known.pop("instance", None)
        if any(clusters.column(CLASS)):
            known.clear()
    for name, values in known.items():
        records[name] = _in_16_bits(name, values)
    file.write(records.view(np.uint8).data)


def label_records(cloud: PointCloud, clusters: Segmentation, instances: AnyArray) -> AnyArray:
    """The class and the instance of each point. `instances` are indexed by id."""
    ids = clusters.ranking.ids
    names = (re.sub(r"[\s_]+", "-", str(each).lower()) for each in clusters.column(CLASS)[ids])
    classes = np.array([_CLASSES.get(each, _OTHER_OBJECT) for each in names], np.int64)
    if SPEED in clusters.columns:
        is_moving = clusters.column(SPEED)[ids] * conversion(cloud.setup.unit, "m") > _SLOWEST
        classes[is_moving] = [_MOVING.get(each, each) for each in classes[is_moving].tolist()]
    by_id = np.zeros(clusters.id_count - LEFT_OUT, _LABEL)
    by_id["semantic"][[GROUND, NOISE]] = _OTHER_GROUND, _OUTLIER
    by_id["semantic"][ids] = classes
    by_id["instance"][ids] = _in_16_bits("instance", instances[ids])
    return np.asarray(by_id.view("<u4")[clusters.ids].view(_LABEL))


def static_classes(classes: AnyArray) -> AnyArray:
    """SemanticKITTI's classes, with car for moving-car and so on."""
    return np.select([classes == each for each in _MOVING.values()], list(_MOVING), classes)


def _in_16_bits(name: str, values: AnyArray) -> AnyArray:
    if not can_hold(np.uint16, values):
        raise WorkbenchError(f"a .label file holds {name} numbers up to 65,535 only; use .ply")
    return values
