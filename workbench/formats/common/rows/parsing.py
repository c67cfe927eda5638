"""The kernel that turns rows of decimal text into floats, with the results of `float`."""

import math

import numpy as np

from workbench.core.arrays import Bytes, Floats, Mask
from workbench.core.jit import inline, kernel
from workbench.formats.common.rows.digits import GAVE_UP, MOST_POWERS, POWER_HEADS, times_power

_TAB, _NEWLINE, _SPACE, _PLUS, _MINUS, _ZERO, _NINE, _E, _A, _N = b"\t\n +-09ean"
_QUOTE, _HASH, _PERCENT, _SLASH = b'"#%/'

SPAN = 1 << 26
"""Longer than any block, so that one float holds where a word starts and how long it is."""
_LOWER_CASE_BIT = 0x20
_EXACT_INTEGERS = 2**53
_EXACT_POWERS = 22


@inline
def _nearest_float(digits: int, extra: float, power: int) -> float:
    """The float nearest to (digits + extra) * 10**power, or NaN if that is too close to call."""
    if digits <= _EXACT_INTEGERS and abs(power) <= _EXACT_POWERS:
        factor = float(POWER_HEADS[abs(power) + MOST_POWERS])
        return digits / factor if power < 0 else digits * factor
    if abs(power) > MOST_POWERS:
        return math.nan
    head = float(digits)
    product, remainder = times_power(head, (digits - int(head)) + extra, power)
    doubt = product * 1e-29
    low, high = product + (remainder - doubt), product + (remainder + doubt)
    return low if low == high else math.nan


@inline
def _byte(text: Bytes, position: int) -> int:
    # An unsigned index spares the test for one that counts from the end.
    return int(text[np.uint64(position)])


@inline
def _parse_exponent(text: Bytes, position: int) -> tuple[int, int]:
    sign = _byte(text, position)
    first = position = position + (sign in (_PLUS, _MINUS))
    exponent = 0
    while _ZERO <= _byte(text, position) <= _NINE and position < first + 4:
        exponent = exponent * 10 + _byte(text, position) - _ZERO
        position += 1
    return -exponent if sign == _MINUS else exponent, position if position > first else GAVE_UP


@inline
def _is_nan(text: Bytes, position: int) -> bool:
    return (
        _byte(text, position) | _LOWER_CASE_BIT == _N
        and _byte(text, position + 1) | _LOWER_CASE_BIT == _A
        and _byte(text, position + 2) | _LOWER_CASE_BIT == _N
    )


@inline
def _parse_number(text: Bytes, position: int, mark: int) -> tuple[float, bool, int]:
    """The number at `position`, whether it is spelled as an integer, and where it ends."""
    sign = _byte(text, position)
    first = position = position + (sign in (_PLUS, _MINUS))
    digits, dropped, mark_at = 0, 0, -1
    extra, weight = 0.0, 1.0  # Digits past the 18th count as a fraction of that one.
    while True:
        byte = _byte(text, position)
        if _ZERO <= byte <= _NINE:
            if digits < 10**17:
                digits = digits * 10 + (byte - _ZERO)
            else:
                weight *= 0.1
                extra += (byte - _ZERO) * weight
                dropped += 1
        elif byte == mark and mark_at < 0:
            mark_at = position
        else:
            break
        position += 1
    whole = mark_at < 0
    if position - first == (not whole):
        return math.nan, False, position + 3 if whole and _is_nan(text, position) else GAVE_UP
    power = dropped if whole else dropped - (position - mark_at - 1)
    if byte | _LOWER_CASE_BIT == _E:
        exponent, position = _parse_exponent(text, position + 1)
        power, whole = power + exponent, False
    value = _nearest_float(digits, extra, power)
    if math.isnan(value) or (whole and digits > _EXACT_INTEGERS):
        position = GAVE_UP
    return -value if sign == _MINUS else value, whole, position


@inline
def _skip_blanks(text: Bytes, position: int, delimiter: int) -> int:
    while _byte(text, position) == _SPACE or _byte(text, position) == _TAB != delimiter:
        position += 1
    return position


@inline
def _end_of_word(text: Bytes, position: int, delimiter: int) -> int:
    """GAVE_UP at anything that may be a quotation, a comment or an unusual blank."""
    if _byte(text, position) in (_PERCENT, _SLASH):
        return GAVE_UP
    while _byte(text, position) != delimiter and _byte(text, position) != _NEWLINE:
        byte = _byte(text, position)
        if byte in (_QUOTE, _HASH) or (delimiter == _SPACE and not _SPACE < byte < 127):
            return GAVE_UP
        position += 1
    return position


@inline
def _end_of_quotation(text: Bytes, position: int) -> int:
    while _byte(text, position) != _QUOTE and _byte(text, position) != _NEWLINE:
        position += 1
    return position


@inline
def _parse_cell(
    text: Bytes, position: int, delimiter: int, mark: int, is_word: bool
) -> tuple[float, bool, int]:
    """As `_parse_number`, but the cell may be in quotes, and may be a word to locate."""
    quoted = _byte(text, position) == _QUOTE
    start = position + quoted
    if is_word:
        end = _end_of_quotation(text, start) if quoted else _end_of_word(text, start, delimiter)
        value, whole = float(start * SPAN + end - start), False
    else:
        value, whole, end = _parse_number(text, start, mark)
    if quoted:
        end = end + 1 if end > start and _byte(text, end) == _QUOTE else GAVE_UP
    return value, whole, end


@kernel
def parse_numbers(
    text: Bytes, delimiter: int, mark: int, least: int, words: Mask, columns: Floats, whole: Mask
) -> int:
    """Fill `columns` from lines of `least` numbers or more; return the rows, or GAVE_UP.

    The text ends in a newline. A space as the delimiter stands for any run of blanks. `whole` is
    cleared for each column that holds anything but integers. The cells of the columns marked in
    `words` are only located: their entry is start * SPAN + length, or NaN.
    """
    position = row = 0
    while position < len(text):
        position = _skip_blanks(text, position, delimiter)
        column = 0
        while _byte(text, position) != _NEWLINE:
            if column == len(columns) or row == columns.shape[1]:
                return GAVE_UP
            if _byte(text, position) == delimiter:  # An empty cell, or a row of them.
                value, is_whole, end = math.nan, False, position if column else GAVE_UP
            else:
                value, is_whole, end = _parse_cell(text, position, delimiter, mark, words[column])
            if end == GAVE_UP:
                return GAVE_UP
            columns[column, row] = value
            whole[column] &= is_whole
            column += 1
            position = _skip_blanks(text, end, delimiter)
            if _byte(text, position) == delimiter:
                position = _skip_blanks(text, position + 1, delimiter)
            elif _byte(text, position) != _NEWLINE and (delimiter != _SPACE or position == end):
                return GAVE_UP
        if 0 < column < least:
            return GAVE_UP
        if column > 0:
            for missing in range(column, len(columns)):
                columns[missing, row] = math.nan
                whole[missing] = False
            row += 1
        position += 1
    return row
