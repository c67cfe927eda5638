"""Raw sweeps of float32, as KITTI, nuScenes and ScanNet keep them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats import colmap, kitti_labels
from workbench.formats.common.fields import AXES, CHANNELS, holds, to_8_bit
from workbench.formats.common.records import read_records
from workbench.formats.options import ReadOptions

_KNOWN = {4: ("KITTI", ["intensity"]), 5: ("nuScenes", ["intensity", "ring"])}
_SAMPLE = 12_000
_STANDARD_ERRORS = 4


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    size = path.stat().st_size
    if not options.floats_per_point and colmap.is_binary_model(path):
        return colmap.read_binary(path, work)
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
    labels = kitti_labels.read_beside(path, len(cloud), insist=options.floats_per_point is None)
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
