"""Recognises colours and normals among columns that have neither names nor types."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import NORMAL_AXES
from workbench.formats.common.columns import LEAVE_OUT
from workbench.formats.common.fields import (
    CHANNEL_SPELLINGS,
    CHANNELS,
    Fields,
    distinct,
    find_all,
    holds,
    is_number,
)


def label_columns(names: Sequence[str], columns: Sequence[AnyArray], suffix: str) -> Fields:
    """The columns by name. Those without one are named after what their values look like."""
    names = list(names)
    if suffix == ".pts" and len(names) in (4, 7, 10) and not names[3]:
        names[3] = "intensity"

    def unnamed_triples() -> list[int]:
        is_open = [not n and is_number(each.dtype) for n, each in zip(names, columns, strict=True)]
        return [start for start in range(len(names) - 2) if all(is_open[start : start + 3])]

    for start in reversed(unnamed_triples()):
        if suffix != ".xyzrgb" and _are_normals(columns[start : start + 3]):
            names[start : start + 3] = NORMAL_AXES
            break
    for start in unnamed_triples():
        if suffix == ".xyzrgb" or _are_colors(names, columns, start):
            names[start : start + 3] = CHANNELS
            break
    kept = [
        (name or f"column_{number}", values)
        for number, (name, values) in enumerate(zip(names, columns, strict=True), 1)
        if name != LEAVE_OUT and (name or values.dtype.kind != "f" or not np.isnan(values).all())
    ]
    fields = dict(zip(distinct(name for name, _ in kept), (each for _, each in kept), strict=True))
    return narrow_colors(fields)


def narrow_colors(fields: Fields) -> Fields:
    """Text has no types, so colours that fit into bytes are bytes."""
    for spelling in CHANNEL_SPELLINGS:
        channels = {name: fields[name] for name in find_all(spelling, fields)}
        if channels and all(_are_bytes(each) for each in channels.values()):
            are_floats = any(each.dtype.kind == "f" for each in channels.values())
            if not (are_floats and all(each.max(initial=0) <= 1 for each in channels.values())):
                return fields | {name: each.astype(np.uint8) for name, each in channels.items()}
    return fields


def _are_bytes(values: AnyArray) -> bool:
    return values.ndim == 1 and is_number(values.dtype) and holds(np.uint8, values)


def _are_normals(triple: Sequence[AnyArray]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(np.column_stack([each[:1000] for each in triple]), axis=1)
    return bool(len(lengths) and np.mean(np.abs(lengths - 1) < 0.01) > 0.9)


def _are_colors(names: Sequence[str], columns: Sequence[AnyArray], start: int) -> bool:
    """Three columns of bytes, unless a fourth beside them leaves open which three are meant."""
    triple = columns[start : start + 3]
    if not all(map(_are_bytes, triple)) or max(each.max(initial=0) for each in triple) < 16:
        return False
    beside = [i for i in (start - 1, start + 3) if 0 <= i < len(names) and not names[i]]
    return all(
        not _are_bytes(columns[i]) or (i > start and (columns[i] == 255).all()) for i in beside
    )
