"""Raw sweeps of float32, as KITTI, nuScenes and ScanNet keep them, and SemanticKITTI's labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, NOISE, PaintedLabels
from workbench.core.work import Work
from workbench.formats.fields import AXES, CHANNELS, Fields, holds, named, to_8_bit
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.records import read_records

_KNOWN = {4: ("KITTI", ["intensity"]), 5: ("nuScenes", ["intensity", "ring"])}
_SAMPLE = 12_000
_STANDARD_ERRORS = 4
_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
_OUTLIER, _OTHER_GROUND, _OTHER_OBJECT = 1, 49, 99  # SemanticKITTI's classes.


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    size = path.stat().st_size
    width = options.floats_per_point or _guess_width(path, size)
    if size % (4 * width):
        raise WorkbenchError(
            f"its {size:,} bytes are no whole number of points of {width} floats: "
            "it is cut off, or needs another --floats-per-point"
        )
    layout, names = _KNOWN.get(width, ("", [f"column_{n}" for n in range(4, width + 1)]))
    words = f"Raw sweep, {width} floats per point" + (f" ({layout})" if layout else "")
    source = Source(path, words, unit="m", floats_per_point=width)
    record = np.dtype([(name, "<f4") for name in (*AXES, *names)])
    cloud = read_records(path, 0, record, size // record.itemsize, source, work)
    if width == 6:
        cloud = _with_colors(cloud)
    labels = _read_labels(path, len(cloud), insist=options.floats_per_point is None)
    return replace(cloud, attributes={**cloud.attributes, **labels})


def _guess_width(path: Path, size: int) -> int:
    """The step at which values differ least, since it pairs x with x, y with y and so on."""
    values = np.arcsinh(_sample(path))  # So that a few large values do not outvote the rest.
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
    # The size decides only what the content leaves open, or a cut-off file would be misread.
    fitting = (width for width in (best, *usual) if size % (4 * width) == 0)
    return next((width for width in fitting if not beats(best, width)), best)


def _sample(path: Path) -> Floats:
    """The file's first values. Other data, taken for float32, is text or has absurd sizes."""
    sample = np.fromfile(path, "<f4", _SAMPLE)
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0)
    sizes = np.abs(values[values != 0])
    is_absurd = np.count_nonzero((sizes > 1e19) | (sizes < 1e-25)) > 0.06 * len(values)
    if is_absurd or re.fullmatch(rb"[\s -~]*", sample.tobytes()):
        raise WorkbenchError("it is no raw sweep: it does not hold float32 coordinates")
    return values


def _with_colors(cloud: PointCloud) -> PointCloud:
    """ScanNet and SUN RGB-D follow the coordinates with colours; others with anything."""
    channels = list(cloud.attributes.values())
    if all(holds(np.uint8, each) for each in channels):
        return replace(cloud, colors=np.column_stack(channels).astype(np.uint8), attributes={})
    if all(each.min() >= 0 and each.max() <= 1 for each in channels):
        attributes = dict(zip(CHANNELS, channels, strict=True))
        return replace(cloud, colors=to_8_bit(channels), attributes=attributes)
    return cloud


def label_places(sweep: Path) -> tuple[Path, Path]:
    name = sweep.with_suffix(".label").name
    return sweep.with_name(name), sweep.absolute().parent.parent / "labels" / name


def _read_labels(sweep: Path, count: int, insist: bool) -> Fields:
    places = label_places(sweep)
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        return {}
    if path.stat().st_size == count * _LABEL.itemsize:
        return named(_LABEL.names or (), np.fromfile(path, "<u2").reshape(-1, 2))
    if insist:
        raise WorkbenchError(
            f"it has {count:,} points, but {path.name} has {path.stat().st_size // 4:,} labels; "
            "move that file away, or give --floats-per-point"
        )
    return {}


def write_labels(
    file: BinaryIO,
    cloud: PointCloud,
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """Each cluster becomes an instance, counted from 1. Classes are the source's, if it has any."""
    known = {
        name: values
        for name, values in cloud.attributes.items()
        if name in (_LABEL.names or ())
        and values.shape == (len(cloud),)
        and values.dtype.kind in "iuf"
    }
    if painted:
        labels = painted.labels
        kinds = [labels >= 0, labels == GROUND, labels == NOISE]
        classes = np.select(kinds, [_OTHER_OBJECT, _OTHER_GROUND, _OUTLIER])
        known = {"semantic": classes} | known | {"instance": np.maximum(labels + 1, 0)}
    if not known:
        raise WorkbenchError("a .label file holds only labels, and this cloud has none")
    records = np.zeros(len(cloud), _LABEL)
    for name, values in known.items():
        if not holds(np.uint16, values):
            raise WorkbenchError(f"a .label file holds {name} numbers up to 65,535 only; use .ply")
        records[name] = values
    file.write(records.view(np.uint8).data)
