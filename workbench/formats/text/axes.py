"""Decides by titles and values which columns of a table are the coordinates, or asks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import (
    PACKED,
    AmbiguousColumnsError,
    find_axes,
    has_word,
    is_known,
    is_never_an_axis,
    named_heights,
    plain_name,
    with_axes,
)
from workbench.formats.common.fields import AXES, is_number
from workbench.formats.text.geometry import is_geometry
from workbench.formats.text.layout import Layout

Sample = Sequence[Sequence[float | None]]
"""Each column's first values, with None for text."""

_SPLIT = "the commas that separate the columns may also stand inside numbers"
_PREVIEW_ROWS = 12
_MOST_LABELS = 32
_FEW_VALUES = 5
_HIGHEST = 1e8
_SPOILT_NUMBER = re.compile(r"\W{0,3}\d{1,20}([.,]\d{1,20})?\W{0,3}")
_SPLIT_THOUSANDS = re.compile(r"([^,]*,)?-?[1-9]\d{0,2}(,\d{3})+\.\d")
_SPLIT_DECIMALS = re.compile(r"-?[1-9]\d*,(\d+),-?[1-9]\d*,(\d+)(,|$)")


class Reading(NamedTuple):
    axes: list[int]
    """The columns of x, y and perhaps z."""
    doubt: str = ""
    packed: int | None = None
    """A column whose cells are more likely to hold the points."""


def choose_axes(layout: Layout, sample: Sample) -> list[int]:
    """The columns of x, y and perhaps z, going by the first rows."""
    header = layout.header
    if not (axes := find_axes(header)):
        reading = _guessed(layout, sample)
    elif 0 in axes and not header[-1] and None not in sample[-1] and _is_numbering(sample):
        # R leaves the first column, its names for the rows, without a name.
        doubt = "the header is one name short, and the first column may number the points"
        raise _question(layout, Reading([index + 1 for index in axes], doubt), ["", *header[:-1]])
    elif len(axes) == 2 and sum(plain_name(name) in AXES for name in header) > 2:
        reading = Reading(axes, "the header names a coordinate twice")
    elif layout.titled == len(header) and _has_split_thousands(layout, sample, min(axes)):
        reading = Reading(axes, _SPLIT)
    else:
        codes = layout.codes - set(axes)
        numeric = {i: np.array(sample[i], np.float64) for i in _numeric(sample) if i not in codes}
        reading = _with_height(header, axes, numeric)
    if reading.doubt:
        raise _question(layout, reading, header)
    return reading.axes


def check_axes(layout: Layout, axes: list[int], columns: Sequence[AnyArray]) -> None:
    """Ask if all the rows raise a doubt that the first ones did not."""
    if len(axes) == 2 and find_axes(layout.header):
        numeric = {i: each for i, each in enumerate(columns) if is_number(each.dtype)}
        if (reading := _with_height(layout.header, axes, numeric)).axes != axes:
            doubt = reading.doubt or _may_be_height(layout.header, reading.axes[2])
            raise _question(layout, Reading(reading.axes, doubt), layout.header)
    if 0 < layout.titled < len(columns):
        # A separator inside a number or a name leaves a whole number in a coordinate's place.
        extras = columns[layout.titled :]
        wide = np.logical_or.reduce([e == e if is_number(e.dtype) else e != "" for e in extras])
        is_split = wide.any() and any(np.mean(_is_whole(columns[i][wide])) > 0.5 for i in axes)
        # If it is the first column that lacks a name, the last coordinate has none.
        may_be_shifted = extras[0].dtype.kind == "f" and not _is_whole(extras[0]).all()
        if is_split or may_be_shifted:
            doubt = f"rows have more values than the header's {layout.titled} names"
            doubt += ", so numbers or names may hold the separator" * bool(is_split)
            raise _question(layout, Reading(axes, doubt), layout.header)


def _question(layout: Layout, reading: Reading, header: Sequence[str]) -> AmbiguousColumnsError:
    names = with_axes(header, reading.axes if reading.packed is None else [])
    if reading.packed is not None:
        names[reading.packed] = PACKED
    suggestion = [
        re.sub(r"[^\w.]+", "_", name).strip("_") or f"column_{number}"
        for number, name in enumerate(names, 1)
    ]
    shown = suggestion[: max(12, 1 + max([*reading.axes, reading.packed or 0]))]
    error = AmbiguousColumnsError(
        f"{reading.doubt}; say what each column holds, such as --columns {','.join(shown)}"
    )
    error.reason, error.suggestion = reading.doubt, suggestion
    error.header, error.rows = header, layout.rows[:_PREVIEW_ROWS]
    titled = find_axes(header) or reading.axes
    error.by_titles = ",".join(with_axes([""] * (max(titled, default=0) + 1), titled))
    return error


def _numeric(sample: Sample) -> list[int]:
    """The columns that hold more numbers than words."""
    return [
        index
        for index, values in enumerate(sample)
        if sum(each is not None and each == each for each in values) >= max(values.count(None), 1)
    ]


def _with_height(header: Sequence[str], axes: list[int], numeric: dict[int, AnyArray]) -> Reading:
    """x and y are named. Any column of measurements may be the height, whatever it is called."""
    across = axes[:2]
    exact, plain, compound, short = named_heights(header)
    if exact:
        return Reading(axes)
    others = {
        index: values[np.isfinite(values)]
        for index, values in numeric.items()
        if index not in across and not is_known(header[index])
        if not is_never_an_axis(header[index])
    }
    on_grid = all(index in numeric and _is_whole(numeric[index]).all() for index in across)
    measured = [index for index, values in others.items() if _is_measured(values, on_grid)]
    measured.sort(key=lambda index: (not _varies(others[index]), index < max(across)))
    named = [index for index in (*plain, *compound, *short) if index in others]
    if not named:
        doubt = _may_be_height(header, measured[0]) if measured else ""
        # An empty column of heights stays one, since later rows may fill it.
        return Reading(across + measured[:1] if doubt else across + plain[:1], doubt)
    # The height of an antenna or an instrument hardly changes.
    named = [index for index in named if _varies(others[index])] or named
    best, is_varied = named[0], _varies(others[named[0]])
    is_clear = best in plain and is_varied
    size = np.median(np.abs(others[best])) if len(others[best]) else 0
    for rival in (index for index in measured if index != best and _varies(others[index])):
        is_larger = np.median(np.abs(others[rival])) > size
        signs = is_larger, rival in named
        if all(signs) if is_clear else any(signs) or not is_varied:
            names = f"{_title(header, best)} or {_title(header, rival)}"
            return Reading([*across, best if is_varied else rival], f"the height may be {names}")
    return Reading([*across, best])


def _may_be_height(header: Sequence[str], index: int) -> str:
    return f"no column is named z, but {_title(header, index)} may hold heights"


def _title(header: Sequence[str], index: int) -> str:
    return repr(header[index][:40]) if header[index] else f"column {index + 1}"


def _is_measured(values: AnyArray, on_grid: bool) -> bool:
    """Whether the values are no times, numbering or labels. On a grid, heights look like labels."""
    if len(values) == 0 or values.min() > _HIGHEST:
        return False
    if not _is_whole(values).all():
        return True
    if len(values) > 2 and (np.diff(values) == 1).all():
        return False
    low, high = values.min(), values.max()
    are_labels = low >= -3 and high < _MOST_LABELS
    return bool(not are_labels or (on_grid and low < high))


def _varies(values: AnyArray) -> bool:
    return len(np.unique(values[:: len(values) // 1000 + 1])) > min(_FEW_VALUES, len(values) // 2)


def _is_whole(values: AnyArray) -> AnyArray:
    return np.asarray(~(np.abs(values - np.rint(np.nan_to_num(values))) > 0))


def _guessed(layout: Layout, sample: Sample) -> Reading:
    """The first columns of numbers, and the reason to doubt that, if there is one."""
    header, first_row = layout.header, layout.rows[0]
    numeric = [index for index in _numeric(sample) if not is_never_an_axis(header[index])]
    if is_short := len(numeric) < 2:
        numeric = [index for index, values in enumerate(sample) if None not in values]
    for index, cell in enumerate(first_row):
        if is_geometry(cell):
            doubt = f"{_title(header, index)} has cells of several numbers, such as {cell[:40]!r}"
            return Reading(numeric[:3], doubt, index)
    if len(numeric) < 2:
        raise WorkbenchError("it has fewer than two columns of numbers")
    if len(numeric) > 2 and _is_numbering([sample[index] for index in numeric]):
        return Reading(numeric[1:4], "the first column may number the points")
    axes = numeric[:3]
    for index, cell in enumerate(first_row[:3]):
        is_name = len(numeric) > 2 and None in sample[index][1:2]
        is_text = index not in numeric and sample[index][0] is None
        if is_text and not is_name and _SPOILT_NUMBER.fullmatch(cell):
            raise WorkbenchError(f"its first row has {cell!r} where a number should be")
    if _has_split_thousands(layout, sample, axes[0]) or _has_split_decimals(layout, axes[0]):
        return Reading(axes, _SPLIT)
    heights = {index for each in named_heights(header)[:3] for index in each}
    is_misplaced = bool(heights & set(axes[:2])) and len(axes) == 3
    is_misplaced |= any(
        has_word("|".join(set(AXES) - {axis}), header[index]) and not has_word(axis, header[index])
        for index, axis in zip(numeric, AXES, strict=False)
    )
    if is_misplaced or (any(header) and (len(numeric) > 3 or is_short)):
        return Reading(axes, "the header does not say which columns are x, y and z")
    return Reading(axes)


def _has_split_thousands(layout: Layout, sample: Sample, first: int) -> bool:
    """Whether x or y is in every row as 512,345.678 would be, had it no quotes."""
    rows = (",".join(row[first:]) for row in layout.rows)
    is_split = layout.dialect.delimiter == "," and all(map(_SPLIT_THOUSANDS.match, rows))
    has_whole = any(type(column[0]) is int for column in sample[first : first + 2])
    return is_split and has_whole and len(_numeric(sample[first:])) > 3


def _has_split_decimals(layout: Layout, first: int) -> bool:
    """Whether x or y is in some row as 512345,078 would be: no whole number begins with 0."""
    matches = (_SPLIT_DECIMALS.match(",".join(row[first:])) for row in layout.rows)
    fractions = (each for match in matches if match for each in match.groups()[:2])
    return layout.dialect.delimiter == "," and any(re.match(r"0\d", each) for each in fractions)


def _is_numbering(columns: Sample) -> bool:
    """Whether integers that differ stand before what look like measurements."""
    if len(columns) < 3:
        return False
    first, second, third = (np.array(values, np.float64) for values in columns[:3])
    first = first[~np.isnan(first)]  # Some points may have a name instead.
    with np.errstate(invalid="ignore"):
        if len(first) == 0 or (first % 1 != 0).any():
            return False
        fractions = all((each % 1 > 0).any() and np.ptp(each) != 0 for each in (second, third))
        is_counting = len(first) >= 10 and (np.diff(first) == 1).all() and np.ptp(second) > 0
    if len(columns) == 3:
        return bool(is_counting and fractions)
    return bool(is_counting or (np.ptp(first) > 0 and fractions))
