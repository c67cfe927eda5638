"""Finds the heights in a table that names x and y but no z, by titles and by values."""

import re
from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.formats.common.columns import (
    has_word,
    is_angle,
    is_known,
    is_never_an_axis,
    named_heights,
    unit_named,
)

_MOST_LABELS = 32
_FEW_VALUES = 5
_HIGHEST = 1e8
_HIGHEST_GROUND = 30_000  # In feet.
_SAMPLE = 1000
_LABEL_WORDS = "id|label|class(ification)?|cluster|code"
_OWN_HEIGHT = "height|hg?t|h(ö|oe)he"
"""Unlike an elevation, this may be the height of a tree or a pole."""
_LENGTH = re.compile(r"([-+]?\d+(?:[.,]\d+)?) ?(\D{0,12})")


def find_height(
    header: Sequence[str], across: list[int], numeric: dict[int, AnyArray]
) -> tuple[list[int], str]:
    """The likeliest column, if any, and the reason to doubt it, if there is one.

    Any column of measurements may be the height, whatever it is called.
    """
    _, plain, compound, short = named_heights(header)
    others = {
        index: values[np.isfinite(values)]
        for index, values in numeric.items()
        if index not in across and not is_known(header[index])
        if not (is_never_an_axis(header[index]) or is_angle(header[index]))
    }
    on_grid = all(index in numeric and is_whole(numeric[index]).all() for index in across)
    measured = [
        index
        for index, values in others.items()
        if _is_measured(values, index < min(across))
        and not _are_labels(header[index], values, on_grid)
    ]
    measured.sort(key=lambda i: (not _varies(others[i]), i < max(across), np.ptp(others[i]) < 1))
    named = [index for index in (*plain, *compound, *short) if index in others]
    if not named:
        # An empty column of heights stays one, since later rows may fill it.
        return (measured[:1], may_be_height(header, measured[0])) if measured else (plain[:1], "")
    # The height of an antenna or an instrument hardly changes.
    best = next((index for index in named if _varies(others[index])), named[0])
    for rival in (index for index in measured if index != best and _varies(others[index])):
        ours, theirs = others[best], others[rival]
        is_larger = not len(ours) or np.median(np.abs(theirs)) > np.median(np.abs(ours))
        is_measure = not is_whole(theirs).all()
        is_count = not is_measure and theirs.max() < _MOST_LABELS  # Such as that of satellites.
        is_ground = is_larger and not is_count and _is_like_ground(theirs)
        # An error estimate or the geoid's height stays within a fraction of a metre.
        is_steady = not _varies(ours) or (
            (is_measure or best in compound) and np.ptp(ours) < min(np.ptp(theirs) / 5, 1)
        )
        if best in plain and _varies(ours):
            may_be_own = has_word(_OWN_HEIGHT, header[best]) and (rival in named or is_ground)
            is_open = is_larger and (rival in plain or may_be_own)
            is_open = is_open and not _differ_by_datum(numeric[best], numeric[rival])
        else:
            is_open = rival in named or is_steady or is_ground or (is_larger and is_measure)
        if is_open:
            doubt = f"the height may be {title_of(header, best)} or {title_of(header, rival)}"
            return [rival if is_steady or is_ground else best], doubt
    return [best], ""


def lengths_in(cells: Sequence[str]) -> AnyArray | None:
    """The values of cells such as "12.5 m" or "12,5", which are text but no remarks."""
    matches = [_LENGTH.fullmatch(cell) for cell in cells if cell]
    values = [m[1].replace(",", ".") for m in matches if m and (unit_named(m[2]) or not m[2])]
    return np.array(values, np.float64) if 2 * len(values) > len(matches) else None


def may_be_height(header: Sequence[str], index: int) -> str:
    return f"no column is named z, but {title_of(header, index)} may hold heights"


def title_of(header: Sequence[str], index: int) -> str:
    return repr(header[index][:40]) if header[index] else f"column {index + 1}"


def is_whole(values: AnyArray) -> AnyArray:
    return np.asarray(~(np.abs(values - np.rint(np.nan_to_num(values))) > 0))


def _is_measured(values: AnyArray, is_leading: bool) -> bool:
    """Whether the values are no times and no numbering, which before x and y may have gaps."""
    if len(values) == 0 or values.min() > _HIGHEST:
        return False
    if len(values) < 3 or not is_whole(values).all():
        return True
    first = values[:_SAMPLE]
    is_distinct = is_leading and _FEW_VALUES < len(first) == len(np.unique(first))
    return not (is_distinct or (np.diff(values) == 1).all())


def _are_labels(title: str, values: AnyArray, on_grid: bool) -> bool:
    """Small whole numbers that are few, in runs or so titled. On a grid, heights look like that."""
    if values.min() < -3 or values.max() >= _MOST_LABELS or not is_whole(values).all():
        return False
    kinds = np.count_nonzero(np.bincount(values.astype(np.intp) + 3))
    if kinds == 1 or has_word(_LABEL_WORDS, title):
        return True
    runs = np.count_nonzero(np.diff(values)) + 1
    return not on_grid and bool(kinds <= _FEW_VALUES or runs == kinds < len(values) / 2)


def _varies(values: AnyArray) -> bool:
    kinds = len(np.unique(values[:: len(values) // _SAMPLE + 1]))
    return kinds > min(_FEW_VALUES, len(values) // 2)


def _is_like_ground(values: AnyArray) -> bool:
    """Elevations keep clear of 0, as angles and intensities do not, and unlike times they fall."""
    low, high = np.abs(values).min(), np.abs(values).max()
    return bool(high < min(4 * low, _HIGHEST_GROUND) and (np.diff(values) < 0).any())


def _differ_by_datum(first: AnyArray, second: AnyArray) -> bool:
    """As heights above the geoid and above the ellipsoid do, which give the same shape."""
    if len(first) != len(second) or not (both := np.isfinite(first + second)).any():
        return False
    return bool(np.ptp((first - second)[both]) < 0.1 * np.ptp(first[both]))
