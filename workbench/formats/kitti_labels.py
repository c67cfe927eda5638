"""SemanticKITTI's .label files: a class and an instance for each point of a raw sweep."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, NOISE, PaintedLabels
from workbench.core.work import Work
from workbench.formats.common.fields import Fields, holds, is_number, named
from workbench.formats.options import WriteOptions

_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
_OUTLIER, _OTHER_GROUND, _OTHER_OBJECT = 1, 49, 99  # SemanticKITTI's classes.


def places_beside(sweep: Path) -> tuple[Path, Path]:
    name = sweep.with_suffix(".label").name
    return sweep.with_name(name), sweep.absolute().parent.parent / "labels" / name


def read_beside(sweep: Path, count: int, insist: bool) -> Fields:
    places = places_beside(sweep)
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


def write(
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
        and is_number(values.dtype)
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
