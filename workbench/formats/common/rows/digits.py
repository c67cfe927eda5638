"""Powers of ten in double-double arithmetic, which is good to about 31 digits.

Where that cannot settle the last bit, or the text is anything but plain numbers, the kernels of
`parsing` and `spelling` give up, and the caller takes that block the slow way.
"""

from fractions import Fraction

import numpy as np

from workbench.core.jit import inline

GAVE_UP = -1

MOST_POWERS = 64
_POWERS = [Fraction(10) ** power for power in range(-MOST_POWERS, MOST_POWERS + 1)]
POWER_HEADS = np.array([float(power) for power in _POWERS])
_POWER_TAILS = np.array([float(power - Fraction(float(power))) for power in _POWERS])


@inline
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `value`, so that their products are exact (Dekker)."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@inline
def times_power(head: float, tail: float, power: int) -> tuple[float, float]:
    """(head + tail) * 10**power, as a rounded product and the remainder."""
    factor = POWER_HEADS[power + MOST_POWERS]
    product = head * factor
    (a, b), (c, d) = _halves(head), _halves(factor)
    rounding = ((a * c - product) + a * d + b * c) + b * d
    return product, rounding + (head * _POWER_TAILS[power + MOST_POWERS] + tail * factor)
