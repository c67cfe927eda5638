"""Stores a coordinate such as 0.637 as float32, and restores it exactly.

A file's coordinates have a fixed number of decimals or digits, or lie on the grid of a LAS scale.
Where float32 is finer than that, rounding in the same way undoes the conversion exactly.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from workbench.core.arrays import AnyArray, Floats
from workbench.core.work import Work

_MAX_DECIMALS = 12
# Every number of 6 digits survives float32, and 9 digits tell any two of its values apart.
_DIGITS = range(6, 10)
_EXACT_POWERS = 10.0 ** np.arange(23)
# For each binary exponent of a float64: the place of the first digit, and where the next begins.
_LOWER_PLACES = np.floor(np.arange(-1023, 1025) * np.log10(2)).astype(np.intp)
_NEXT_POWERS = 10.0 ** np.clip(_LOWER_PLACES + 1, -300, 300)
_CHUNK = 1 << 14
_SAMPLE = 100

_Triple = tuple[float, float, float]


class Rounding(BaseModel):
    """At most one field is set. If none is, the coordinates are exact float32 values."""

    model_config = ConfigDict(defer_build=True, frozen=True, allow_inf_nan=False)

    decimals: Annotated[int, Field(ge=0, le=_MAX_DECIMALS)] | None = None
    digits: Annotated[int, Field(ge=_DIGITS[0], le=_DIGITS[-1])] | None = None
    """Significant digits, as PCL prints them."""
    shortest: bool = False
    """The fewest digits that give the same float32, as NumPy prints them."""
    grid: tuple[_Triple, _Triple] | None = None
    """The scales and the offsets of a LAS file."""

    def undo(self, xyz: Floats, work: Work) -> Floats:
        """The stated coordinates. Those that another program has changed since stay as they are."""
        stated = np.empty_like(xyz)

        def fill(start: int, stop: int) -> None:
            stored = xyz[start:stop]
            with np.errstate(all="ignore"):
                stated[start:stop] = rounded = self._rounded(stored.copy())
                np.copyto(stated[start:stop], stored, where=rounded.astype(np.float32) != stored)

        work.spread(fill, len(xyz), _CHUNK)
        return stated

    def keeps(self, xyz: Floats, start: int, stop: int) -> bool:
        """Whether these rows come back unchanged from float32."""
        stated = xyz[start:stop]
        with np.errstate(all="ignore"):
            same = self._rounded(stated.astype(np.float32).astype(np.float64)) == stated
        return bool(same.all() or (same | np.isnan(stated)).all())

    def _rounded(self, xyz: Floats) -> Floats:
        """May overwrite `xyz`."""
        if self.decimals is not None:
            return np.round(xyz, self.decimals, out=xyz)
        if self.grid:
            for column, scale, offset in zip(xyz.T, *self.grid, strict=True):
                column[:] = np.rint((column - offset) / scale) * scale + offset
        elif self.digits:
            return _to_digits(xyz, _exponents(xyz), self.digits)
        elif self.shortest:
            narrow, exponents = xyz.astype(np.float32), _exponents(xyz)
            fewest = _to_digits(xyz, exponents, _DIGITS[-1])
            for digits in _DIGITS[-2::-1]:
                rounded = _to_digits(xyz, exponents, digits)
                fewest = np.where(rounded.astype(np.float32) == narrow, rounded, fewest)
            return fewest
        return xyz


def find_rounding(xyz: Floats, header: object, work: Work) -> Rounding | None:
    """The first rounding that restores every coordinate from float32, or None if none does."""
    sample = xyz[:: len(xyz) // _SAMPLE + 1]
    for rounding in _candidates(header):
        if rounding.keeps(sample, 0, len(sample)) and all(
            work.spread(rounding.keeps, len(xyz), _CHUNK, xyz)
        ):
            return rounding
    return None


def _candidates(header: object) -> Iterator[Rounding]:
    yield Rounding()
    if isinstance(header, Rounding):
        yield header
    elif hasattr(header, "scales") and hasattr(header, "offsets"):
        yield Rounding(grid=(tuple(header.scales), tuple(header.offsets)))
    yield from (Rounding(decimals=decimals) for decimals in range(_MAX_DECIMALS + 1))
    yield from (Rounding(digits=digits) for digits in _DIGITS)
    yield Rounding(shortest=True)


def _exponents(values: Floats) -> AnyArray:
    """The decimal exponents. A table indexed by the binary exponent is faster than log10."""
    sizes = np.abs(values)
    binary = sizes.view(np.int64) >> 52
    exponents: AnyArray = _LOWER_PLACES.take(binary, mode="clip")
    exponents += sizes >= _NEXT_POWERS.take(binary, mode="clip")
    return exponents


def _to_digits(values: Floats, exponents: AnyArray, digits: int) -> Floats:
    """Dividing a whole number by an exact power of ten gives what parsing its digits gives."""
    powers = _EXACT_POWERS.take(digits - 1 - exponents, mode="clip")
    rounded: Floats = values * powers
    np.rint(rounded, out=rounded)
    rounded /= powers
    return rounded
