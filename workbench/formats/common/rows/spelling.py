"""The kernel that turns numbers into rows of decimal text, with the results of `repr`."""

import math

import numpy as np

from workbench.core.arrays import Bytes, Floats, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.formats.common.rows.digits import GAVE_UP, MOST_POWERS, times_power

_NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E, _A, _N = b"\n+-.0ean"

LONGEST_NUMBER = 25
"""Characters, with the delimiter that follows."""
_WHOLE_POWERS = 10 ** np.arange(19)


@inline
def _shortest_digits(value: float) -> tuple[int, int]:
    """The fewest digits, and their power of ten, that read back as a positive `value`."""
    fraction, exponent = math.frexp(value)
    power = 16 - math.floor((exponent - 1) * math.log10(2))  # Scales to 17 or 18 digits.
    if abs(power) > MOST_POWERS:
        return GAVE_UP, 0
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
            return GAVE_UP, 0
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
        return GAVE_UP
    digits, power = _shortest_digits(value) if value else (0, 0)
    if digits == GAVE_UP:
        return GAVE_UP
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
    """Write a line for each row of a table; return the text's length, or GAVE_UP.

    The columns that are `whole` are taken from `integers`, the others from `floats`.
    """
    position = 0
    for row in range(floats.shape[1]):
        for column in range(len(floats)):
            text[position] = _MINUS  # The first digit overwrites it if it is not needed.
            if whole[column]:
                integer = integers[column, row]
                if integer == -(2**63):
                    return GAVE_UP
                count = _digit_count(abs(integer))
                position = _put_digits(text, position + (integer < 0), abs(integer), count, 0)
            else:
                value = floats[column, row]
                negative = math.copysign(1.0, value) < 0 and not math.isnan(value)
                position = _put_magnitude(text, position + negative, abs(value))
                if position == GAVE_UP:
                    return GAVE_UP
            text[position] = delimiter
            position += 1
        text[position - 1] = _NEWLINE
    return position
