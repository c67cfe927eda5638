"""Decides from names and values which columns are x, y and z, and in what unit.

If that is ambiguous, it raises an error that asks the user.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame, frame_on_the_earth, sample_step
from workbench.formats.common.columns import (
    PACKED,
    AmbiguousColumnsError,
    are_geographic,
    east_and_north,
    find_axes,
    has_word,
    is_angle,
    is_known,
    is_never_an_axis,
    named_heights,
    normalized_name,
    unit_in,
    unit_named,
    with_axes,
)
from workbench.formats.common.fields import AXES, is_number
from workbench.formats.common.units import DEGREE, length_named, with_units
from workbench.formats.text.cells import is_geometry
from workbench.formats.text.layout import TextLayout

Sample = Sequence[Sequence[float | None]]
"""Each column's first values, with None for text."""

_SPLIT = "the commas that separate the columns may also stand inside numbers"
_PREVIEW_ROWS = 12
_MALFORMED_NUMBER = re.compile(r"\W{0,3}\d{1,20}([.,]\d{1,20})?\W{0,3}")
_SPLIT_THOUSANDS = re.compile(r"([^,]*,)?-?[1-9]\d{0,2}(,\d{3})+\.\d")
_SPLIT_DECIMALS = re.compile(r"-?[1-9]\d*,(\d+),-?[1-9]\d*,(\d+)(,|$)")

_MAX_LABELS = 32
_FEW_VALUES = 5
_HIGHEST = 1e8
_HIGHEST_GROUND = 30_000  # In feet.
_SAMPLE_ROWS = 1000
_LABEL_WORDS = "id|label|class(ification)?|cluster|code"
_OWN_HEIGHT = "height|hg?t|h(ö|oe)he"
"""Unlike an elevation, this may be the height of a tree or a pole."""
_LENGTH = re.compile(r"([-+]?\d+(?:[.,]\d+)?) ?(\D{0,12})")

_STATEMENT = re.compile(
    r"\W*(?:(?:linear|length|distance|coordinate) )?units?\W*[:=,;\t]\W*([^,;\t]*)\W*",
    re.IGNORECASE,
)


class AxisChoice(NamedTuple):
    axes: list[int]
    """The columns of x, y and perhaps z."""
    ambiguity: str = ""
    packed: int | None = None
    """A column whose cells are more likely to hold the points."""


def choose_axes(layout: TextLayout, sample: Sample) -> list[int]:
    """The columns of x, y and perhaps z, going by the first rows."""
    header = layout.header
    if not (axes := find_axes(header)):
        reading = _guess_axes(layout, sample)
    elif 0 in axes and not header[-1] and None not in sample[-1] and _is_numbering(sample):
        # R leaves the first column, its names for the rows, without a name.
        ambiguity = "the header is one name short, and the first column may hold point numbers"
        raise _question(
            layout, AxisChoice([index + 1 for index in axes], ambiguity), ["", *header[:-1]]
        )
    elif len(axes) == 2 and sum(normalized_name(name) in AXES for name in header) > 2:
        reading = AxisChoice(axes, "the header names a coordinate twice")
    elif layout.titled == len(header) and _has_split_thousands(layout, sample, min(axes)):
        reading = AxisChoice(axes, _SPLIT)
    else:
        reading = _with_height(header, axes, _values(layout, sample, axes))
        if not reading.ambiguity and any(_is_length_as_text(layout, i) for i in reading.axes[2:]):
            reading = AxisChoice(
                reading.axes,
                f"the heights in {title_of(header, reading.axes[2])} are not plain numbers",
            )
    if reading.ambiguity:
        raise _question(layout, reading, header)
    return reading.axes


def check_axes(layout: TextLayout, axes: list[int], columns: Sequence[AnyArray]) -> None:
    """Ask the user if the whole file shows an ambiguity that its first rows did not."""
    if len(axes) == 2 and find_axes(layout.header):
        numeric = {i: each for i, each in enumerate(columns) if is_number(each.dtype)}
        if (reading := _with_height(layout.header, axes, numeric)).axes != axes:
            ambiguity = reading.ambiguity or may_be_height(layout.header, reading.axes[2])
            raise _question(layout, AxisChoice(reading.axes, ambiguity), layout.header)
    if 0 < layout.titled < len(columns):
        # A separator inside a number or a name leaves a whole number in a coordinate's place.
        extras = columns[layout.titled :]
        wide = np.logical_or.reduce([e == e if is_number(e.dtype) else e != "" for e in extras])
        is_split = wide.any() and any(np.mean(is_integer(columns[i][wide])) > 0.5 for i in axes)
        # If it is the first column that lacks a name, the last coordinate has none.
        may_be_shifted = extras[0].dtype.kind == "f" and not is_integer(extras[0]).all()
        if is_split or may_be_shifted:
            ambiguity = f"rows have more values than the header's {layout.titled} names"
            ambiguity += ", so numbers or names may hold the separator" * bool(is_split)
            raise _question(layout, AxisChoice(axes, ambiguity), layout.header)


def _question(
    layout: TextLayout, reading: AxisChoice, header: Sequence[str]
) -> AmbiguousColumnsError:
    names = with_axes(header, reading.axes if reading.packed is None else [])
    if reading.packed is not None:
        names[reading.packed] = PACKED
    suggestion = [
        re.sub(r"[^\w.]+", "_", name).strip("_") or f"column_{number}"
        for number, name in enumerate(names, 1)
    ]
    shown = suggestion[: max(12, 1 + max([*reading.axes, reading.packed or 0]))]
    error = AmbiguousColumnsError(
        f"{reading.ambiguity}; say what each column holds, such as --columns {','.join(shown)}"
    )
    error.reason, error.suggestion = reading.ambiguity, suggestion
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


def _values(layout: TextLayout, sample: Sample, axes: list[int]) -> dict[int, AnyArray]:
    """The values of the columns that hold numbers, or numbers with a unit."""
    numeric, codes = _numeric(sample), layout.codes - set(axes)
    columns = {
        index: np.array(sample[index], np.float64) if index in numeric else lengths_in(cells)
        for index, cells in enumerate(zip(*layout.rows, strict=True))
        if index not in codes
    }
    return {index: values for index, values in columns.items() if values is not None}


def _is_length_as_text(layout: TextLayout, index: int) -> bool:
    """Whether a column that is not named z holds text such as "12.5 m"."""
    cells = [row[index] for row in layout.rows if layout.dialect.number(row[index]) is None]
    is_text = 2 * len(cells) > len(layout.rows) and index not in named_heights(layout.header)[0]
    return is_text and lengths_in(cells) is not None


def _with_height(
    header: Sequence[str], axes: list[int], numeric: dict[int, AnyArray]
) -> AxisChoice:
    if named_heights(header)[0]:
        return AxisChoice(axes)
    with np.errstate(over="ignore", invalid="ignore"):
        height, ambiguity = find_height(header, axes[:2], numeric)
    return AxisChoice(axes[:2] + height, ambiguity)


def _guess_axes(layout: TextLayout, sample: Sample) -> AxisChoice:
    """Chooses the first columns of numbers, and says why that is ambiguous if it is."""
    header, first_row = layout.header, layout.rows[0]
    numeric = [index for index in _numeric(sample) if not is_never_an_axis(header[index])]
    if is_short := len(numeric) < 2:
        numeric = [index for index, values in enumerate(sample) if None not in values]
    for index, cell in enumerate(first_row):
        if is_geometry(cell):
            ambiguity = (
                f"{title_of(header, index)} has cells of several numbers, such as {cell[:40]!r}"
            )
            return AxisChoice(numeric[:3], ambiguity, index)
    if len(numeric) < 2:
        raise WorkbenchError("it has fewer than two columns of numbers")
    if len(numeric) > 2 and _is_numbering([sample[index] for index in numeric]):
        return AxisChoice(
            _east_first(header, numeric[1:]), "the first column may hold point numbers"
        )
    axes = _east_first(header, numeric)
    for index, cell in enumerate(first_row[:3]):
        is_name = len(numeric) > 2 and None in sample[index][1:2]
        is_text = index not in numeric and sample[index][0] is None
        if is_text and not is_name and _MALFORMED_NUMBER.fullmatch(cell):
            raise WorkbenchError(f"its first row has {cell!r} where a number should be")
    if _has_split_thousands(layout, sample, min(axes)) or _has_split_decimals(layout, min(axes)):
        return AxisChoice(axes, _SPLIT)
    heights = {index for each in named_heights(header)[:3] for index in each}
    is_misplaced = bool(heights & set(axes[:2])) and len(axes) == 3
    is_misplaced |= any(
        has_word("|".join(set(AXES) - {axis}), header[index]) and not has_word(axis, header[index])
        for index, axis in zip(axes, AXES, strict=False)
    )
    if is_misplaced or (any(header) and (len(numeric) > 3 or is_short)):
        return AxisChoice(axes, "the header does not say which columns are x, y and z")
    return AxisChoice(axes)


def _east_first(header: Sequence[str], numeric: list[int]) -> list[int]:
    """The first three of these columns, but east is x and north is y wherever they stand."""
    named = east_and_north(header)
    return list(dict.fromkeys(named + numeric if set(named) <= set(numeric) else numeric))[:3]


def _has_split_thousands(layout: TextLayout, sample: Sample, first: int) -> bool:
    """Whether x or y looks like an unquoted 512,345.678 in every row."""
    rows = (",".join(row[first:]) for row in layout.rows)
    is_split = layout.dialect.delimiter == "," and all(map(_SPLIT_THOUSANDS.match, rows))
    has_whole = any(type(column[0]) is int for column in sample[first : first + 2])
    return is_split and has_whole and len(_numeric(sample[first:])) > 3


def _has_split_decimals(layout: TextLayout, first: int) -> bool:
    """Whether x or y looks like an unquoted 512345,078 in some row. No integer begins with 0."""
    matches = (_SPLIT_DECIMALS.match(",".join(row[first:])) for row in layout.rows)
    fractions = (each for match in matches if match for each in match.groups()[:2])
    return layout.dialect.delimiter == "," and any(re.match(r"0\d", each) for each in fractions)


def _is_numbering(columns: Sample) -> bool:
    """Whether the first column looks like point numbers, and the next ones like measurements."""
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


def find_height(
    header: Sequence[str], xy: list[int], numeric: dict[int, AnyArray]
) -> tuple[list[int], str]:
    """The most likely column of heights, if any, and why that is ambiguous if it is.

    Any column of measurements may be the height, whatever it is called.
    """
    _, plain, compound, short = named_heights(header)
    others = {
        index: values[np.isfinite(values)]
        for index, values in numeric.items()
        if index not in xy and not is_known(header[index])
        if not (is_never_an_axis(header[index]) or is_angle(header[index]))
    }
    on_grid = all(index in numeric and is_integer(numeric[index]).all() for index in xy)
    measured = [
        index
        for index, values in others.items()
        if _is_measured(values, index < min(xy)) and not _are_labels(header[index], values, on_grid)
    ]
    measured.sort(key=lambda i: (not _varies(others[i]), i < max(xy), np.ptp(others[i]) < 1))
    named = [index for index in (*plain, *compound, *short) if index in others]
    if not named:
        # An empty column of heights stays one, since later rows may fill it.
        return (measured[:1], may_be_height(header, measured[0])) if measured else (plain[:1], "")
    # The height of an antenna or an instrument hardly changes.
    best = next((index for index in named if _varies(others[index])), named[0])
    for other in (index for index in measured if index != best and _varies(others[index])):
        ours, theirs = others[best], others[other]
        is_larger = not len(ours) or np.median(np.abs(theirs)) > np.median(np.abs(ours))
        is_measure = not is_integer(theirs).all()
        is_count = not is_measure and theirs.max() < _MAX_LABELS  # Such as that of satellites.
        is_ground = is_larger and not is_count and _is_like_ground(theirs)
        # An error estimate or the geoid's height stays within a fraction of a metre.
        is_steady = not _varies(ours) or (
            (is_measure or best in compound) and np.ptp(ours) < min(np.ptp(theirs) / 5, 1)
        )
        if best in plain and _varies(ours):
            may_be_own = has_word(_OWN_HEIGHT, header[best]) and (other in named or is_ground)
            is_open = is_larger and (other in plain or may_be_own)
            is_open = is_open and not _differ_by_datum(numeric[best], numeric[other])
        else:
            is_open = other in named or is_steady or is_ground or (is_larger and is_measure)
        if is_open:
            ambiguity = f"the height may be {title_of(header, best)} or {title_of(header, other)}"
            return [other if is_steady or is_ground else best], ambiguity
    return [best], ""


def lengths_in(cells: Sequence[str]) -> AnyArray | None:
    """The values of cells such as "12.5 m" or "12,5", which are numbers written as text."""
    matches = [_LENGTH.fullmatch(cell) for cell in cells if cell]
    values = [m[1].replace(",", ".") for m in matches if m and (unit_named(m[2]) or not m[2])]
    return np.array(values, np.float64) if 2 * len(values) > len(matches) else None


def may_be_height(header: Sequence[str], index: int) -> str:
    return f"no column is named z, but {title_of(header, index)} may hold heights"


def title_of(header: Sequence[str], index: int) -> str:
    return repr(header[index][:40]) if header[index] else f"column {index + 1}"


def is_integer(values: AnyArray) -> AnyArray:
    return np.asarray(~(np.abs(values - np.rint(np.nan_to_num(values))) > 0))


def _is_measured(values: AnyArray, is_leading: bool) -> bool:
    """Whether the values are neither times nor point numbers. Numbers before x may have gaps."""
    if len(values) == 0 or values.min() > _HIGHEST:
        return False
    if len(values) < 3 or not is_integer(values).all():
        return True
    first = values[:_SAMPLE_ROWS]
    is_distinct = is_leading and _FEW_VALUES < len(first) == len(np.unique(first))
    return not (is_distinct or (np.diff(values) == 1).all())


def _are_labels(title: str, values: AnyArray, on_grid: bool) -> bool:
    """Labels are small integers that have few values, come in runs, or have a label's name."""
    if values.min() < -3 or values.max() >= _MAX_LABELS or not is_integer(values).all():
        return False
    kinds = np.count_nonzero(np.bincount(values.astype(np.intp) + 3))
    if kinds == 1 or has_word(_LABEL_WORDS, title):
        return True
    runs = np.count_nonzero(np.diff(values)) + 1
    return not on_grid and bool(kinds <= _FEW_VALUES or runs == kinds < len(values) / 2)


def _varies(values: AnyArray) -> bool:
    kinds = len(np.unique(values[:: len(values) // _SAMPLE_ROWS + 1]))
    return kinds > min(_FEW_VALUES, len(values) // 2)


def _is_like_ground(values: AnyArray) -> bool:
    """Unlike angles and intensities, elevations stay away from 0. Unlike times, they also fall."""
    low, high = np.abs(values).min(), np.abs(values).max()
    return bool(high < min(4 * low, _HIGHEST_GROUND) and (np.diff(values) < 0).any())


def _differ_by_datum(first: AnyArray, second: AnyArray) -> bool:
    """Whether they differ by almost a constant, as orthometric and ellipsoidal heights do."""
    if len(first) != len(second) or not (both := np.isfinite(first + second)).any():
        return False
    return bool(np.ptp((first - second)[both]) < 0.1 * np.ptp(first[both]))


def with_stated_units(
    cloud: PointCloud, layout: TextLayout, axes: list[int], titles: Sequence[str]
) -> PointCloud:
    """Applies the units in the header, in a row of units or in a line above the header."""
    below = _in_row(layout, axes)
    x, y, z = [*(unit_in(title) or unit for title, unit in zip(titles, below, strict=True)), ""][:3]
    if x and y and x != y:
        raise WorkbenchError(f"it gives x in {x} but y in {y}; give one unit with --unit")
    statements = (_STATEMENT.fullmatch(line[:100]) for line in layout.preamble)
    general = next((unit_named(match[1]) for match in statements if match), "")
    height = length_named(z or general)
    if "deg" in (x, y) or (are_geographic(titles) and not (x or y)):
        return replace(cloud, source=with_units(cloud.source, cloud.xyz, DEGREE, height))
    if not (x or y) and height:
        found = frame_on_the_earth(Frame(), "", "", cloud.xyz[:: sample_step(len(cloud))])
        if found.origin and not found.is_geocentric:  # The unit is only that of the heights.
            frame = replace(found, vertical=height.size)
            return replace(cloud, source=replace(cloud.source, unit="m", frame=frame))
    xy = length_named(x or y or general or z)
    return replace(cloud, source=with_units(cloud.source, cloud.xyz, xy, height))


def _in_row(layout: TextLayout, axes: list[int]) -> list[str]:
    """The unit of each axis in the row of units. Whitespace cannot show empty cells."""
    units = [unit_named(cell) for cell in layout.units]
    if layout.dialect.delimiter == " " and len(units) < len(layout.header):
        lengths = list(filter(None, units))
        if len(lengths) == len(axes) or len(set(lengths)) == 1:
            return [lengths[min(sorted(axes).index(index), len(lengths) - 1)] for index in axes]
    return [units[index] if index < len(units) else "" for index in axes]
