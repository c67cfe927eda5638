"""Finds a few words in a column of measurements, which would otherwise turn all of it into text."""

from collections.abc import Callable

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import is_known, plain_name
from workbench.formats.common.rows.dialect import Dialect
from workbench.formats.common.rows.reader import numbers_in

_SAMPLE = 200
_CHUNK = 1 << 13


def without_stray_text(
    cells: AnyArray,
    name: str,
    place: int,
    dialect: Dialect,
    choice: str | None,
    line_of: Callable[[int], int],
) -> AnyArray:
    """A column of text as it is, unless nearly all of it is numbers. Codes such as BM may stand
    among whole numbers, so there only a word with a digit is stray, or any in a colour."""
    sample = numbers_in(cells[:: len(cells) // _SAMPLE + 1].tolist(), dialect)
    known = [each for each in sample if each is not None and each == each]
    if choice == "keep" or len(known) < 4 * max(sample.count(None), 1):
        return cells
    has_fractions = any(each % 1 > 0 for each in known)
    if place == 0 and not has_fractions:  # The points' names.
        return cells
    values = np.empty(len(cells))
    stray: list[int] = []
    for start in range(0, len(cells), _CHUNK):
        numbers = numbers_in(cells[start : start + _CHUNK].tolist(), dialect)
        values[start : start + _CHUNK] = np.array(numbers, np.float64)
        stray += (row for row, each in enumerate(numbers, start) if each is None)
    if not stray or len(stray) > max(len(cells) // 20, 1):
        return cells
    first = str(cells[stray[0]])
    is_measured = has_fractions or not name or is_known(name) or plain_name(name) == "intensity"
    if not (is_measured or (len(stray) == 1 and first[0].isdigit())):
        return cells
    if choice is None:
        raise WorkbenchError(
            f"line {line_of(stray[0]):,} has {first[:40]!r} in column {place + 1}, among numbers; "
            "correct it, or say --stray-text drop for NaN or --stray-text keep for a field of text"
        )
    return values
