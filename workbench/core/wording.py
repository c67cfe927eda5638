"""Numbers as people read them."""

from math import floor, log10


def counted(count: int, noun: str) -> str:
    """For instance "1 point" or "12,345 points"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(value: float, digits: int = 3) -> float:
    """To so many significant digits, so that the value shown is exactly the value used."""
    return float(f"{value:.{digits}g}")


def in_digits(value: float, digits: int) -> str:
    """To so many significant digits, as "14,250" and not as "1.425e+04"."""
    return f"{rounded(value, digits):,.15g}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{rounded(1000 * seconds, 2):g} ms"


def round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that is no more than `most`."""
    power = 10.0 ** floor(log10(most))
    return max((step * power for step in (1, 2, 5) if step * power <= most), default=power / 2)
