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
    east_and_north,
    find_axes,
    has_word,
    is_never_an_axis,
    named_heights,
    plain_name,
    with_axes,
)
from workbench.formats.common.fields import AXES, is_number
from workbench.formats.text.geometry import is_geometry
from workbench.formats.text.heights import (
    find_height,
    is_whole,
    lengths_in,
    may_be_height,
    title_of,
)
from workbench.formats.text.layout import Layout

Sample = Sequence[Sequence[float | None]]
"""Each column's first values, with None for text."""

_SPLIT = "the commas that separate the columns may also stand inside numbers"
_PREVIEW_ROWS = 12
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
        reading = _with_height(header, axes, _values(layout, sample, axes))
        if not reading.doubt and any(_is_length_as_text(layout, i) for i in reading.axes[2:]):
            reading = Reading(
                reading.axes,
                f"the heights in {title_of(header, reading.axes[2])} are not plain numbers",
            )
    if reading.doubt:
        raise _question(layout, reading, header)
    return reading.axes


def check_axes(layout: Layout, axes: list[int], columns: Sequence[AnyArray]) -> None:
    """Ask if all the rows raise a doubt that the first ones did not."""
    if len(axes) == 2 and find_axes(layout.header):
        numeric = {i: each for i, each in enumerate(columns) if is_number(each.dtype)}
        if (reading := _with_height(layout.header, axes, numeric)).axes != axes:
            doubt = reading.doubt or may_be_height(layout.header, reading.axes[2])
            raise _question(layout, Reading(reading.axes, doubt), layout.header)
    if 0 < layout.titled < len(columns):
        # A separator inside a number or a name leaves a whole number in a coordinate's place.
        extras = columns[layout.titled :]
        wide = np.logical_or.reduce([e == e if is_number(e.dtype) else e != "" for e in extras])
        is_split = wide.any() and any(np.mean(is_whole(columns[i][wide])) > 0.5 for i in axes)
        # If it is the first column that lacks a name, the last coordinate has none.
        may_be_shifted = extras[0].dtype.kind == "f" and not is_whole(extras[0]).all()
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
    if titled[2:] and _is_length_as_text(layout, titled[2]):
        titled = titled[:2]
    error.by_titles = ",".join(with_axes([""] * (max(titled, default=0) + 1), titled))
    return error


def _numeric(sample: Sample) -> list[int]:
    """The columns that hold more numbers than words."""
    return [
        index
        for index, values in enumerate(sample)
        if sum(each is not None and each == each for each in values) >= max(values.count(None), 1)
    ]


def _values(layout: Layout, sample: Sample, axes: list[int]) -> dict[int, AnyArray]:
    """Those of the columns that hold numbers, or text that was meant to be numbers."""
    numeric, codes = _numeric(sample), layout.codes - set(axes)
    columns = {
        index: np.array(sample[index], np.float64) if index in numeric else lengths_in(cells)
        for index, cells in enumerate(zip(*layout.rows, strict=True))
        if index not in codes
    }
    return {index: values for index, values in columns.items() if values is not None}


def _is_length_as_text(layout: Layout, index: int) -> bool:
    """Such as "12.5 m", under a title that is not z. The file can then still be read as flat."""
    cells = [row[index] for row in layout.rows if layout.dialect.number(row[index]) is None]
    is_text = 2 * len(cells) > len(layout.rows) and index not in named_heights(layout.header)[0]
    return is_text and lengths_in(cells) is not None


def _with_height(header: Sequence[str], axes: list[int], numeric: dict[int, AnyArray]) -> Reading:
    if named_heights(header)[0]:
        return Reading(axes)
    with np.errstate(over="ignore", invalid="ignore"):
        height, doubt = find_height(header, axes[:2], numeric)
    return Reading(axes[:2] + height, doubt)


def _guessed(layout: Layout, sample: Sample) -> Reading:
    """The first columns of numbers, and the reason to doubt that, if there is one."""
    header, first_row = layout.header, layout.rows[0]
    numeric = [index for index in _numeric(sample) if not is_never_an_axis(header[index])]
    if is_short := len(numeric) < 2:
        numeric = [index for index, values in enumerate(sample) if None not in values]
    for index, cell in enumerate(first_row):
        if is_geometry(cell):
            doubt = f"{title_of(header, index)} has cells of several numbers, such as {cell[:40]!r}"
            return Reading(numeric[:3], doubt, index)
    if len(numeric) < 2:
        raise WorkbenchError("it has fewer than two columns of numbers")
    if len(numeric) > 2 and _is_numbering([sample[index] for index in numeric]):
        return Reading(_east_first(header, numeric[1:]), "the first column may number the points")
    axes = _east_first(header, numeric)
    for index, cell in enumerate(first_row[:3]):
        is_name = len(numeric) > 2 and None in sample[index][1:2]
        is_text = index not in numeric and sample[index][0] is None
        if is_text and not is_name and _SPOILT_NUMBER.fullmatch(cell):
            raise WorkbenchError(f"its first row has {cell!r} where a number should be")
    if _has_split_thousands(layout, sample, min(axes)) or _has_split_decimals(layout, min(axes)):
        return Reading(axes, _SPLIT)
    heights = {index for each in named_heights(header)[:3] for index in each}
    is_misplaced = bool(heights & set(axes[:2])) and len(axes) == 3
    is_misplaced |= any(
        has_word("|".join(set(AXES) - {axis}), header[index]) and not has_word(axis, header[index])
        for index, axis in zip(axes, AXES, strict=False)
    )
    if is_misplaced or (any(header) and (len(numeric) > 3 or is_short)):
        return Reading(axes, "the header does not say which columns are x, y and z")
    return Reading(axes)


def _east_first(header: Sequence[str], numeric: list[int]) -> list[int]:
    """The first three of these columns, but east is x and north is y wherever they stand."""
    named = east_and_north(header)
    return list(dict.fromkeys(named + numeric if set(named) <= set(numeric) else numeric))[:3]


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
