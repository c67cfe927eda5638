"""Kernels that parse and format decimal numbers, with the same results as `float` and `repr`.

They use double-double arithmetic, which is accurate to about 31 digits. If that cannot decide the
last bit, or the text is not plain numbers, they return FALLBACK and Python handles that block.
"""

import math
import threading
from fractions import Fraction

import numpy as np

from workbench.core.arrays import Bytes, Floats, Keys, Mask
from workbench.core.jit import inline, kernel

FALLBACK = -1

MAX_POWERS = 64
_POWERS = [Fraction(10) ** power for power in range(-MAX_POWERS, MAX_POWERS + 1)]
POWER_HEADS = np.array([float(power) for power in _POWERS])
_POWER_TAILS = np.array([float(power - Fraction(float(power))) for power in _POWERS])

_TAB, _NEWLINE, _SPACE, _PLUS, _MINUS, _ZERO, _NINE, _E, _A, _N = b"\t\n +-09ean"
_QUOTE, _HASH, _PERCENT, _SLASH, _POINT = b'"#%/.'

SPAN = 1 << 26
"""Longer than any block, so that one float holds where a word starts and how long it is."""
_LOWER_CASE_BIT = 0x20
_EXACT_INTEGERS = 2**53
_EXACT_POWERS = 22


MAX_NUMBER_LENGTH = 25
"""Characters, with the delimiter that follows."""
_WHOLE_POWERS = 10 ** np.arange(19)

_MIN_KERNEL_BYTES = 2_000_000
_warm = threading.Event()


@inline
def _dekker_split(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `value`, so that their products are exact (Dekker)."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@inline
def times_power(head: float, tail: float, power: int) -> tuple[float, float]:
    """(head + tail) * 10**power, as a rounded product and the remainder."""
    factor = POWER_HEADS[power + MAX_POWERS]
    product = head * factor
    (a, b), (c, d) = _dekker_split(head), _dekker_split(factor)
    rounding = ((a * c - product) + a * d + b * c) + b * d
    return product, rounding + (head * _POWER_TAILS[power + MAX_POWERS] + tail * factor)


@inline
def _nearest_float(digits: int, extra: float, power: int) -> float:
    """The float nearest to (digits + extra) * 10**power, or NaN if the rounding is uncertain."""
    if digits <= _EXACT_INTEGERS and abs(power) <= _EXACT_POWERS:
        factor = float(POWER_HEADS[abs(power) + MAX_POWERS])
        return digits / factor if power < 0 else digits * factor
    if abs(power) > MAX_POWERS:
        return math.nan
    head = float(digits)
    product, remainder = times_power(head, (digits - int(head)) + extra, power)
    error_bound = product * 1e-29
    low, high = product + (remainder - error_bound), product + (remainder + error_bound)
    return low if low == high else math.nan


@inline
def _byte(text: Bytes, position: int) -> int:
    # An unsigned index avoids numba's test for negative indices.
    return int(text[np.uint64(position)])


@inline
def _parse_exponent(text: Bytes, position: int) -> tuple[int, int]:
    sign = _byte(text, position)
    first = position = position + (sign in (_PLUS, _MINUS))
    exponent = 0
    while _ZERO <= _byte(text, position) <= _NINE and position < first + 4:
        exponent = exponent * 10 + _byte(text, position) - _ZERO
        position += 1
    return -exponent if sign == _MINUS else exponent, position if position > first else FALLBACK


@inline
def _is_nan(text: Bytes, position: int) -> bool:
    return (
        _byte(text, position) | _LOWER_CASE_BIT == _N
        and _byte(text, position + 1) | _LOWER_CASE_BIT == _A
        and _byte(text, position + 2) | _LOWER_CASE_BIT == _N
    )


@inline
def _parse_number(text: Bytes, position: int, mark: int) -> tuple[float, bool, int]:
    """The number at `position`, whether it is written as an integer, and where it ends."""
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
        return math.nan, False, position + 3 if whole and _is_nan(text, position) else FALLBACK
    power = dropped if whole else dropped - (position - mark_at - 1)
    if byte | _LOWER_CASE_BIT == _E:
        exponent, position = _parse_exponent(text, position + 1)
        power, whole = power + exponent, False
    value = _nearest_float(digits, extra, power)
    if math.isnan(value) or (whole and digits > _EXACT_INTEGERS):
        position = FALLBACK
    return -value if sign == _MINUS else value, whole, position


@inline
def _skip_whitespace(text: Bytes, position: int, delimiter: int) -> int:
    while _byte(text, position) == _SPACE or _byte(text, position) == _TAB != delimiter:
        position += 1
    return position


@inline
def _end_of_word(text: Bytes, position: int, delimiter: int) -> int:
    """FALLBACK at anything that may be a quotation, a comment or unusual whitespace."""
    if _byte(text, position) in (_PERCENT, _SLASH):
        return FALLBACK
    while _byte(text, position) != delimiter and _byte(text, position) != _NEWLINE:
        byte = _byte(text, position)
        if byte in (_QUOTE, _HASH) or (delimiter == _SPACE and not _SPACE < byte < 127):
            return FALLBACK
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
        end = end + 1 if end > start and _byte(text, end) == _QUOTE else FALLBACK
    return value, whole, end


@kernel
def parse_numbers(
    text: Bytes, delimiter: int, mark: int, least: int, words: Mask, columns: Floats, whole: Mask
) -> int:
    """Fill `columns` from lines of `least` numbers or more; return the rows, or FALLBACK.

    The text ends in a newline. A space as the delimiter stands for any whitespace. `whole` is
    cleared for each column that holds anything but integers. The cells of the columns marked in
    `words` are only located: their entry is start * SPAN + length, or NaN.
    """
    position = row = 0
    while position < len(text):
        position = _skip_whitespace(text, position, delimiter)
        column = 0
        while _byte(text, position) != _NEWLINE:
            if column == len(columns) or row == columns.shape[1]:
                return FALLBACK
            if _byte(text, position) == delimiter:  # An empty cell, or a row of them.
                value, is_integer, end = math.nan, False, position if column else FALLBACK
            else:
                value, is_integer, end = _parse_cell(text, position, delimiter, mark, words[column])
            if end == FALLBACK:
                return FALLBACK
            columns[column, row] = value
            whole[column] &= is_integer
            column += 1
            position = _skip_whitespace(text, end, delimiter)
            if _byte(text, position) == delimiter:
                position = _skip_whitespace(text, position + 1, delimiter)
            elif _byte(text, position) != _NEWLINE and (delimiter != _SPACE or position == end):
                return FALLBACK
        if 0 < column < least:
            return FALLBACK
        if column > 0:
            for missing in range(column, len(columns)):
                columns[missing, row] = math.nan
                whole[missing] = False
            row += 1
        position += 1
    return row


@inline
def _shortest_digits(value: float) -> tuple[int, int]:
    """The fewest digits, and their power of ten, that read back as a positive `value`."""
    fraction, exponent = math.frexp(value)
    power = 16 - math.floor((exponent - 1) * math.log10(2))  # Scales to 17 or 18 digits.
    if abs(power) > MAX_POWERS:
        return FALLBACK, 0
    product, remainder = times_power(value, 0.0, power)
    digits = int(product) + math.floor(remainder)
    # How far the value is from `digits` and `digits + 1`, and how far from it a decimal may lie.
    below = remainder - math.floor(remainder)
    above = 1 - below
    reach_above = product / fraction * 2.0**-54
    reach_below = reach_above / 2 if fraction == 0.5 else reach_above
    unit = 1.0
    while True:
        last = digits % 10
        next_below, next_above = below + last * unit, above + (9 - last) * unit
        if min(abs(next_below - reach_below), abs(next_above - reach_above)) < 1e-9:
            return FALLBACK, 0
        if next_below > reach_below and next_above > reach_above:
            break
        digits, below, above = digits // 10, next_below, next_above
        unit, power = unit * 10, power - 1
    nearer_above = above < below or (above == below and digits % 2 == 1)
    return digits + (below > reach_below or (nearer_above and above < reach_above)), -power


@inline
def _digit_count(digits: int) -> int:
    count = 1
    while count < len(_WHOLE_POWERS) and digits >= _WHOLE_POWERS[count]:
        count += 1
    return count


@inline
def _put_digits(text: Bytes, position: int, digits: int, count: int, decimals: int) -> int:
    """Write `count` digits, padded with zeros, with a point before the last `decimals`."""
    end = at = position + count + (decimals > 0)
    rest, ten = np.uint64(digits), np.uint64(10)
    for place in range(count):
        if place == decimals > 0:
            at -= 1
            text[np.uint64(at)] = _POINT
        at -= 1
        text[np.uint64(at)] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return end


@inline
def _put_magnitude(text: Bytes, position: int, value: float) -> int:
    if math.isnan(value):
        text[position], text[position + 1], text[position + 2] = _N, _A, _N
        return position + 3
    if math.isinf(value):
        return FALLBACK
    digits, power = _shortest_digits(value) if value else (0, 0)
    if digits == FALLBACK:
        return FALLBACK
    count = _digit_count(digits)
    leading = count - 1 + power
    if not -4 <= leading < 16:
        position = _put_digits(text, position, digits, count, count - 1)
        text[position], text[position + 1] = _E, _MINUS if leading < 0 else _PLUS
        return _put_digits(text, position + 2, abs(leading), 2, 0)
    if power >= 0:
        digits, count, power = digits * _WHOLE_POWERS[power + 1], leading + 2, -1
    return _put_digits(text, position, digits, max(count, 1 - power), -power)


@kernel
def format_numbers(floats: Floats, integers: Keys, whole: Mask, delimiter: int, text: Bytes) -> int:
    """Write a line for each row of a table; return the text's length, or FALLBACK.

    The columns that are `whole` are taken from `integers`, the others from `floats`.
    """
    position = 0
    for row in range(floats.shape[1]):
        for column in range(len(floats)):
            text[position] = _MINUS  # The first digit overwrites it if it is not needed.
            if whole[column]:
                integer = integers[column, row]
                if integer == -(2**63):
                    return FALLBACK
                count = _digit_count(abs(integer))
                position = _put_digits(text, position + (integer < 0), abs(integer), count, 0)
            else:
                value = floats[column, row]
                negative = math.copysign(1.0, value) < 0 and not math.isnan(value)
                position = _put_magnitude(text, position + negative, abs(value))
                if position == FALLBACK:
                    return FALLBACK
            text[position] = delimiter
            position += 1
        text[position - 1] = _NEWLINE
    return position


def should_use_kernels(size: int) -> bool:
    """Whether `size` bytes justify the time to load a kernel. The result is the same either way."""
    return size > _MIN_KERNEL_BYTES or _warm.is_set()


def warm_up() -> None:
    """Load or compile the kernels. After that they are faster for small files too."""
    from workbench.formats.pcd import lzf_decode

    nothing, output = np.frombuffer(b"", np.uint8), np.empty(0, np.uint8)
    table, whole = np.empty((1, 0)), np.ones(1, np.bool_)
    parse_numbers(nothing, 0, 0, 1, whole, table, whole)
    lzf_decode(nothing, output, 0, 0, 0)
    format_numbers(table, table.view(np.int64), whole, 0, output)
    _warm.set()
