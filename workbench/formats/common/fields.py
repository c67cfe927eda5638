"""What the names and values of per-point fields mean, whatever the format."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, Bytes

Fields = dict[str, AnyArray]
DType = np.dtype[Any]

TEXT = np.dtypes.StringDType()

AXES = ("x", "y", "z")
CHANNELS = ("red", "green", "blue")
CHANNEL_ALIASES = (
    CHANNELS,
    ("r", "g", "b"),
    ("rf", "gf", "bf"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
CHANNELS_AND_ALPHA = (*CHANNELS, "alpha")
PACKED_COLORS = ("rgb", "rgba")

_CHUNK = 1 << 16
_COMPONENT = re.compile(r"(.+)\[0\]", re.DOTALL)


def find(wanted: str, names: Collection[str]) -> str | None:
    """The name that is `wanted` in any letter case; an exact match goes first."""
    if wanted in names:
        return wanted
    return next((name for name in names if name.lower() == wanted), None)


def find_first(wanted: Iterable[str], names: Collection[str]) -> str | None:
    """The first of the `wanted` names that is present."""
    return next(filter(None, (find(each, names) for each in wanted)), None)


def axis_names(names: Collection[str]) -> list[str]:
    """The names of x, y and perhaps z, or nothing."""
    return find_all(AXES, names) or find_all(AXES[:2], names)


def find_all(wanted: Iterable[str], names: Collection[str]) -> list[str]:
    """The names of all that are `wanted`, or nothing if one is missing."""
    found = [find(each, names) for each in wanted]
    return [] if None in found else [name for name in found if name]


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, with a number added if it is already `taken`."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def distinct(names: Iterable[str]) -> list[str]:
    result: dict[str, None] = {}
    for name in names:
        result[unused(name, result)] = None
    return list(result)


def is_number(dtype: DType) -> bool:
    """Whether a field of this type holds one number per point."""
    return dtype.kind in "iuf"


def types_of(fields: Mapping[str, AnyArray]) -> dict[str, DType]:
    """The type of one point's entry in each field."""
    return {name: np.dtype((each.dtype, each.shape[1:])) for name, each in fields.items()}


def named(names: Iterable[str], table: AnyArray) -> Fields:
    """Views of the columns of an (N, k) array."""
    return dict(zip(names, table.T, strict=True))


def split_components(fields: Mapping[str, AnyArray]) -> Fields:
    """Spread each multi-valued field over columns `name[0]`, `name[1]` and so on."""
    columns: Fields = {}
    for name, values in fields.items():
        if values.ndim == 1:
            columns[unused(name, columns)] = values
        else:
            for index, column in enumerate(as_table(values).T):
                columns[unused(f"{name}[{index}]", columns)] = column
    return columns


def join_components(columns: Mapping[str, AnyArray]) -> Fields:
    """The inverse of `split_components`."""
    fields: Fields = {}
    joined: set[str] = set()
    for name, values in columns.items():
        if (first := _COMPONENT.fullmatch(name)) and first[1] not in columns:
            parts: list[str] = []
            while (part := f"{first[1]}[{len(parts)}]") in columns and columns[part].ndim == 1:
                parts.append(part)
            if len({is_number(columns[part].dtype) for part in parts}) == 1:
                fields[first[1]] = np.column_stack([columns[part] for part in parts])
                joined.update(parts)
        fields[name] = values
    return {name: values for name, values in fields.items() if name not in joined}


def as_table(values: AnyArray) -> AnyArray:
    """One row per point, however many dimensions a point's entry has."""
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def concatenated(parts: Sequence[AnyArray], dtype: DType) -> AnyArray:
    """As `numpy.concatenate`, but in steps, because numpy holds the GIL while it copies text."""
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), dtype)
    filled = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            step = part[start : start + _CHUNK]
            whole[filled : filled + len(step)] = step
            filled += len(step)
    return whole


def can_hold(dtype: DType | type, values: AnyArray) -> bool:
    """Whether converting numbers to `dtype` and back leaves every one as it is."""
    if values.dtype == dtype:
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(values), _CHUNK):
            part = values[start : start + _CHUNK]
            converted: AnyArray = part.astype(dtype)
            # The first test misses what rounds to a float, the second what wraps around.
            same = converted == part
            if part.dtype.kind != "f":
                same &= converted.astype(part.dtype) == part
            if not (same.all() or (same | (np.isnan(part) & np.isnan(converted))).all()):
                return False
    return True


def to_8_bit(channels: Sequence[AnyArray]) -> Bytes | None:
    """Colours from channels that run up to 1, 255 or 65,535. None if deep channels are all 0.

    The range is inferred from the values, because 16-bit fields often hold 8-bit colours.
    """
    if all(each.dtype == np.uint8 for each in channels):
        return np.column_stack(channels)
    top = max(float(np.fmax.reduce(each, initial=0)) for each in channels)
    if top == 0:
        return None
    # Colours that were computed may overshoot 1 a little.
    is_fraction = any(each.dtype.kind == "f" for each in channels) and top < 2
    colors = np.empty((len(channels[0]), 3), np.uint8)
    for column, values in zip(colors.T, channels, strict=True):
        if values.dtype == np.uint16:
            column[:] = values >> 8 if top > 255 else values
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                column[:] = to_bytes(values * 255.0 if is_fraction else values, top >= 256)
    return colors


def to_bytes(values: AnyArray, from_16_bit: bool = False) -> Bytes:
    """Round and clip to the range 0 to 255. NaN becomes 0."""
    scaled = np.floor(values / 256) if from_16_bit else values.astype(np.float64)
    rounded: Bytes = np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)
    return rounded
