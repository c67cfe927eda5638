"""Finds a spreadsheet's rows of totals and averages by their values, so in any language."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import is_number

_MAX_ROWS = 8
_NAMES_TO_COMPARE = 100
_LEAST_UNNAMED = 5
"""Among fewer rows, one is too often the sum of the others by chance."""
_LONGEST_GROUP = 50_000
_SAMPLE = 1000
_FAR = 1.5
_CERTAIN_BELOW = 1e-6
_ASK_BELOW = 1e-3
_STATISTICS: Sequence[Callable[..., Any]] = (
    np.sum,
    np.mean,
    np.min,
    np.max,
    np.median,
    len,
    np.std,
    partial(np.std, ddof=1),
    np.var,
    partial(np.var, ddof=1),
    np.ptp,
)
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|mean|average):?", re.IGNORECASE)
"""These raise the question whatever the values are."""
_DIGIT = re.compile(r"\d")


def count_points(
    columns: Sequence[AnyArray], axes: list[int], choice: str | None, line_of: Callable[[int], int]
) -> int:
    """The number of rows above any totals. Sums are dropped; for other statistics it asks."""
    count = len(columns[0])
    if choice == "keep" or count < 3:
        return count
    coordinates = [columns[index] for index in axes]
    with np.errstate(all="ignore"):
        end = _end_of_names(columns[: min(axes)], count)
        while end < count and not (
            _TOTAL.fullmatch(str(columns[0][end]))
            or all(_summarises(coordinates, end, row) for row in range(end, count))
        ):
            end += 1
        if end < count:
            is_certain = any(_is_sum(coordinates, end, row, 1) for row in range(end, count))
        else:
            end, is_certain = _end_of_values(coordinates)
        if end == count and all(np.isnan(each[-1]) for each in coordinates):
            fields = (each for each in columns if is_number(each.dtype))
            end -= (is_certain := any(_is_sum([each], -1, -1, 1) for each in fields))
        inner = _inner_sum([each[:end] for each in coordinates])
    if inner is not None:
        raise WorkbenchError(
            f"line {line_of(inner):,} holds the sums of other rows; "
            "remove such rows, or read them as points with --totals keep"
        )
    if end < count and not (is_certain or choice):
        raise WorkbenchError(
            f"line {line_of(end):,} may be a summary of the rows above it and not a point; "
            "say which with --totals drop or --totals keep"
        )
    return end


def _end_of_names(columns: Sequence[AnyArray], count: int) -> int:
    """Where the last rows begin that have a word, such as Total, unlike the rows above."""
    end = count
    for column in (each for each in columns if not is_number(each.dtype)):
        names = column[-_NAMES_TO_COMPARE:].tolist()
        start = len(names)
        while start > max(len(names) - _MAX_ROWS, 2) and _is_word(names[start - 1], names):
            start -= 1
        if sum(_is_word(each, names) for each in names[:start]) * 2 < start:
            end = min(end, count - len(names) + start)
    return end


def _is_word(name: str, names: list[str]) -> bool:
    """A count may follow the word, as in "Total (300)"."""
    return bool(name) and not _DIGIT.search(name.split(" ")[0]) and names.count(name) == 1


def _summarises(coordinates: Sequence[AnyArray], end: int, row: int) -> bool:
    """Whether the row has statistics of the rows before `end`, or gaps where they have none."""
    pairs = [(_finite(each[:end]), each[row]) for each in coordinates]
    given = [(above, value) for above, value in pairs if np.isfinite(value)]
    if any(len(above) < (1 if np.isfinite(value) else end) for above, value in pairs):
        return False
    if given and not any(np.ptp(above) for above, _ in given):
        return False
    if all(any(_rounds_to(f(above), value) for f in _STATISTICS) for above, value in given):
        return True
    # A sum that was not brought up to date still lies far outside, and beyond the mean.
    is_far = all(abs(value) > _FAR * np.abs(above).max() for above, value in given[:2])
    counts = [value / above.mean() for above, value in given if abs(above.mean()) > above.std() / 4]
    return is_far and max(counts, default=0) <= _FAR * min(counts, default=0)


def _end_of_values(coordinates: Sequence[AnyArray]) -> tuple[int, bool]:
    """As `_end_of_names` for rows without a name, and whether a sum is among them."""
    count = len(coordinates[0])
    for end in range(max(count - 2, _LEAST_UNNAMED), count):
        chances = {row: _chance_of_sum(coordinates, end, row) for row in range(end, count)}
        if all(p < _ASK_BELOW or _is_mean(coordinates, end, row) for row, p in chances.items()):
            return end, min(chances.values()) < _CERTAIN_BELOW
    return count, False


def _chance_of_sum(coordinates: Sequence[AnyArray], end: int, row: int) -> float:
    """The probability that a point matches the sums by chance, or 1 if this row does not match."""
    if not _is_sum(coordinates, end, row, 2):
        return 1.0
    values = [abs(float(each[row])) for each in coordinates]
    return math.prod(_last_digit(value) / value for value in values if 0 < value < math.inf)


def _is_sum(coordinates: Sequence[AnyArray], end: int, row: int, least: int) -> bool:
    """Whether `row` has the sums of the rows before `end`, in `least` coordinates or more."""
    given = [each for each in coordinates if np.isfinite(each[row])]
    if len(given) < min(least, len(coordinates) - 2) or not given:
        return False
    # The sum of a cloud around the origin lies inside the cloud, like any point.
    step = len(given[0]) // _SAMPLE + 1
    sizes = (np.abs(_finite(each[:end:step])).max(initial=0) for each in given)
    if not any(abs(each[row]) > _FAR * size for each, size in zip(given, sizes, strict=True)):
        return False
    return all(_rounds_to(_finite(each[:end]).sum(dtype=np.float64), each[row]) for each in given)


def _is_mean(coordinates: Sequence[AnyArray], end: int, row: int) -> bool:
    """Whether the row matches the mean in too many digits for chance. A grid's centre does not."""
    chance = 1.0
    for values in coordinates:
        above = _finite(values[:end])
        if not len(above) or not _rounds_to(above.mean(), values[row]):
            return False
        chance *= min(_last_digit(values[row]) / np.ptp(above), 1) if values[row] else 1
    return chance < _CERTAIN_BELOW


def _inner_sum(coordinates: Sequence[AnyArray]) -> int | None:
    """A row that sums up all the rows below it, or the first one that sums up those above."""
    if len(coordinates[0]) <= _LEAST_UNNAMED:
        return None
    if _chance_of_sum([each[::-1] for each in coordinates], -1, -1) < _ASK_BELOW:
        return 0
    heads = [each[:_LONGEST_GROUP].astype(np.float64) for each in coordinates]
    agree = [np.isclose(np.nancumsum(h)[:-1], h[1:], rtol=1e-8, atol=0) for h in heads]
    rows = np.flatnonzero(np.logical_and.reduce(agree) & (heads[0][1:] != 0)) + 1
    for row in rows[rows >= _LEAST_UNNAMED][:_MAX_ROWS].tolist():
        if _chance_of_sum(coordinates, row, row) < _ASK_BELOW:
            return int(row)
    return None


def _finite(values: AnyArray) -> AnyArray:
    return values if np.isfinite(values.sum()) else values[np.isfinite(values)]


def _rounds_to(exact: float, shown: float) -> bool:
    return bool(abs(exact - shown) <= 0.51 * _last_digit(shown) + 1e-9 * abs(exact))


def _last_digit(value: float) -> float:
    """The place value of a number's last digit. A narrow column shows 153703514.2 as 1.54E+08."""
    digits, _, power = f"{float(value):.14e}".partition("e")
    if not power:
        return np.nan
    count = len(digits.lstrip("-").replace(".", "").rstrip("0"))
    worth = 10.0 ** (int(power) - max(count, 1) + 1)
    return min(worth, max(1.0, abs(value) / 100))
