"""Finds the invalid points: missing returns, flagged points and those that are not finite."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.setup.model import ORIGIN, Vector, as_vector

LARGEST_VALUE = 1e100
"""Beyond this a coordinate counts as not finite, since squared distances would overflow."""

# Each reason follows a count of points.
NOT_FINITE = "not finite"
NO_RETURN = "missing returns"
WITHHELD = "withheld"
TRANSPARENT = "transparent"
CLASSED_AS_NOISE = "classed as noise"

_NOISE_CLASSES = (7, 18)
_ONLY_IN_LAS = {"withheld", "returnnumber"}
_NEAREST = 128
_CLOSEST = 16
_BLIND_SPACINGS = 4
_CROWD = 100
_MIN_FALLOFF = 0.4
_MIN_SAMPLE = 500


class Invalid(NamedTuple):
    rows: Mask | None
    """It is None if every row is valid."""
    counts: Mapping[str, int]
    """The number of rows for each reason. A row with several reasons counts only for the first."""


def invalid_rows(reasons: Mapping[str, Mask]) -> Invalid:
    rows, counts = None, {}
    for reason, marked in reasons.items():
        if count := int(np.count_nonzero(marked if rows is None else marked & ~rows)):
            rows, counts[reason] = marked if rows is None else marked | rows, count
    return Invalid(rows, counts)


def in_words(counts: Mapping[str, int]) -> str:
    """Describe the counts, as in "1,200 missing returns, 30 withheld"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def finite_rows(values: Floats) -> Mask:
    kept = np.ones(len(values), np.bool_)
    for column in values.T:
        kept &= abs(column) < LARGEST_VALUE
    return kept


def flagged(attributes: Mapping[str, AnyArray], is_las: bool) -> dict[str, Mask]:
    """Find the points that LAS fields mark as withheld or as noise, also after a conversion.

    Other data is not judged by its classes, since its class 7 may be a car.
    """
    fields = {
        re.sub(r"^scalar|[\W_]", "", name.lower()): values
        for name, values in attributes.items()
        if values.ndim == 1 and values.dtype.kind in "biuf"
    }
    marks = {}
    if "withheld" in fields:
        marks[WITHHELD] = fields["withheld"] > 0
    if "classification" in fields and (is_las or fields.keys() & _ONLY_IN_LAS):
        low, high = (fields["classification"] == each for each in _NOISE_CLASSES)
        marks[CLASSED_AS_NOISE] = low | high
    return marks


def rows_at(xyz: Floats, place: Vector = ORIGIN) -> Keys:
    """Find the rows at `place`, within float32 precision but never more than 0.001 away.

    The limit is needed because in map coordinates that precision is about a metre.
    """
    slack = min(2e-7 * max(map(abs, place)), 1e-3)
    rows = np.flatnonzero(abs(xyz[:, 0] - place[0]) <= slack if slack else xyz[:, 0] == 0)
    for axis in (1, 2):
        rows = rows[abs(xyz[rows, axis] - place[axis]) <= slack]
    return rows


class AtOrigin(NamedTuple):
    """The evidence on whether points at 0, 0, 0 are missing returns. Parts can be joined."""

    zeros: int
    rows: int
    nearest: Floats
    """The other points that are nearest to the origin, nearest first."""

    @classmethod
    def of(cls, xyz: Floats) -> "AtOrigin":
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.einsum("ij,ij->i", xyz, xyz)
        zeros = rows_at(xyz)
        squares[zeros] = np.nan
        rows = np.flatnonzero(squares < LARGEST_VALUE)
        if len(rows) > _NEAREST:
            rows = rows[squares[rows] <= np.partition(squares[rows], _NEAREST)[_NEAREST]]
        nearest = rows[np.argsort(squares[rows], kind="stable")[:_NEAREST]]
        return cls(len(zeros), len(xyz), xyz[nearest])

    @classmethod
    def joined(cls, parts: Iterable["AtOrigin"]) -> "AtOrigin":
        zeros, rows, nearest = zip(*parts, strict=True)
        return cls(sum(zeros), sum(rows), cls.of(np.concatenate(nearest)).nearest)

    @property
    def are_missing_returns(self) -> bool:
        """Whether the origin has unusually many duplicates, and lies in a sensor's blind zone.

        Very many duplicates need no blind zone, if the points around them are rarely duplicated.
        """
        copies = np.unique(self.nearest, axis=0, return_counts=True)[1]
        if len(copies) < _CLOSEST or self.zeros <= 2 * np.median(copies) - 1:
            return False
        is_crowd = self.zeros >= max(_CROWD * copies.max(), self.rows / _CROWD)
        return (bool(is_crowd) or self.has_blind_zone) and not self._is_a_value

    @property
    def _is_a_value(self) -> bool:
        """Whether zero is a real value, as in a sparse table or in 8-bit colours up to 255 or 1."""
        if np.mean(np.count_nonzero(self.nearest, axis=1) == 1) > 0.5:
            return True
        levels = self.nearest * (255 if self.nearest.max() <= 1 else 1)
        return bool((abs(levels - levels.round().clip(0, 255)) < 1e-4).all())

    @property
    def has_blind_zone(self) -> bool:
        places = np.unique(self.nearest, axis=0)
        ranges = np.linalg.norm(places, axis=1)
        gaps = np.linalg.norm(places[np.argsort(ranges)[:_CLOSEST], None] - places, axis=2)
        spacing = np.median(np.sort(gaps, axis=1)[:, 1])
        # A few echoes, as from rain or the sensor's own cover, may lie inside the blind zone.
        return bool(np.sort(ranges)[_CLOSEST // 4] > _BLIND_SPACINGS * spacing)


def find_no_return_positions(sample: Floats) -> tuple[Vector, ...]:
    """Find the missing returns of scans that were transformed into a robot's or a map's frame.

    They lie at the only positions that many rows share. The other points get sparser with
    the distance from those positions, most of which lie in a blind zone.
    """
    if len(sample) < _MIN_SAMPLE:
        return ()
    sample = sample.compress(finite_rows(sample), axis=0)
    keys = sample @ [1, np.e, np.pi]
    ordered = np.sort(keys[keys != 0])
    if not (ordered[2:] == ordered[:-2]).any():  # The usual case, which this makes quick.
        return ()
    _, firsts, copies = np.unique(keys, return_index=True, return_counts=True)
    shared, others = sample[firsts[copies > 2]], sample[firsts[copies <= 2]]
    is_crowd = copies[copies > 2].sum() >= len(sample) / _CROWD
    # Where values are coarse, as on a grid, pairs are more common than larger groups.
    is_coarse = np.count_nonzero(copies == 2) > len(others) / 20
    if (
        not (is_crowd and shared.any())
        or is_coarse
        or len(others) < max(_NEAREST, 10 * len(shared))
    ):
        return ()
    if density_falloff(others[:: 1 + len(others) // 400], shared)[0] <= _MIN_FALLOFF:
        return ()
    is_blind = [AtOrigin.of(others - each).has_blind_zone for each in shared]
    return tuple(map(as_vector, shared)) if np.mean(is_blind) > 0.5 else ()


def density_falloff(sample: Floats, *places: Floats) -> list[float]:
    """For each place, return the rank correlation of the points' range with their spacing.

    The sample should have a few hundred points. A place may have several rows, and the range is
    then measured from the nearest one.
    """
    centred = sample - sample[0]
    lengths = np.einsum("ij,ij->i", centred, centred)
    squares = lengths[:, None] + lengths - 2 * centred @ centred.T
    spacings = np.partition(squares, 5, axis=1)[:, 5].argsort().argsort()
    nearest = (np.linalg.norm(sample[:, None] - place, axis=2).min(axis=1) for place in places)
    ranges = (each.argsort().argsort() for each in nearest)
    return [1 - 6 * float(np.sum((each - spacings) ** 2)) / len(sample) ** 3 for each in ranges]


def drawn_rows(rows: int, valid: int, count: int) -> Keys:
    """Draw random rows, of which about `count` are valid. They are the same every time."""
    size = count * rows // max(valid, 1)
    if size < rows // 4:
        return np.random.default_rng(0).integers(rows, size=size)
    return np.random.default_rng(0).permutation(rows)[:size]
