"""SemanticKITTI's .label files: a class and an instance for each point of a raw sweep."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.work import Work
from workbench.formats.common.fields import Fields, holds, is_number, named
from workbench.formats.common.legends import CLUSTER
from workbench.formats.common.paths import is_same_file
from workbench.formats.options import WriteOptions
from workbench.segmentation.model import Segmentation

_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
_OUTLIER, _OTHER_GROUND, _OTHER_OBJECT = 1, 49, 99  # SemanticKITTI's classes.


def places_beside(sweep: Path) -> list[Path]:
    """Where a sweep's labels are looked for. No other kind of file has any."""
    if sweep.suffix.lower() != ".bin":
        return []
    name = sweep.with_suffix(".label").name
    return [sweep.with_name(name), _folder_of(sweep).parent / "labels" / name]


def read_beside(sweep: Path, count: int, insist: bool) -> Fields:
    """The true labels, or else the clusters of an earlier export, which must not pass for true."""
    found = _found_beside(sweep)
    for path, labels in found.items():
        if _is_export(labels):
            continue
        if path.stat().st_size == count * _LABEL.itemsize:
            return named(_LABEL.names or (), labels)
        if insist:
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
    """Refuse an output that would replace the true labels of an input, or be read as them."""
    for sweep in inputs:
        if not any(_is_same_place(output, place) for place in places_beside(sweep)):
            continue
        truths = [path for path, each in _found_beside(sweep).items() if not _is_export(each)]
        if truths:
            does = (
                "holds"
                if any(_is_same_place(output, each) for each in truths)
                else "would pass for"
            )
            raise WorkbenchError(
                f"{output} {does} the true labels of {sweep.name}, which are an input; "
                "choose another name or folder for the output"
            )


def would_pass_for_truth(output: Path, cloud: PointCloud) -> bool:
    """Whether clusters with the cloud's own classes would lie where a sweep looks for labels."""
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


def _found_beside(sweep: Path) -> dict[Path, AnyArray]:
    """A row of class and instance for each point."""
    return {
        place: np.fromfile(place, "<u2", place.stat().st_size // 4 * 2).reshape(-1, 2)
        for place in places_beside(sweep)
        if place.is_file()
    }


def _is_export(labels: AnyArray) -> bool:
    """There is no header, but only an export has just these classes, and instances only in 99."""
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
        if not holds(np.uint16, values):
            raise WorkbenchError(f"a .label file holds {name} numbers up to 65,535 only; use .ply")
        records[name] = values
    file.write(records.view(np.uint8).data)
