"""Values for each point, which can be worked out for just a few of the points.

A step whose ids, highlight and colours are `Pointwise` scrubs in a time that follows the number of
pixels, and not the size of the cloud. Any other function works too, but is evaluated in full.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.labels import NOISE
from workbench.core.work import Work

Some = slice | AnyArray
"""Selects points by indexing: a slice of them, or their indices."""
PerPoint = Callable[[Work], AnyArray]

POINTS_AT_ONCE = 1 << 18
"""For a few numpy calls: their temporary arrays stay small, and a job stays quick to cancel."""


@dataclass(frozen=True)
class Pointwise:
    """Call it for the values of all points, or call `at` for those of some."""

    at: Callable[[Some, Work], AnyArray]
    whole: PerPoint

    @classmethod
    def of(cls, count: int, at: Callable[[Some, Work], AnyArray]) -> "Pointwise":
        """Where there is no quicker way for all `count` points than a slice at a time."""
        return cls(at, lambda work: in_slices(count, lambda some: at(some, work), work))

    def __call__(self, work: Work) -> AnyArray:
        return self.whole(work)


def values_at(function: PerPoint, some: Some, work: Work) -> AnyArray:
    return function.at(some, work) if isinstance(function, Pointwise) else function(work)[some]


def mapped(combine: Callable[..., AnyArray], *functions: PerPoint) -> Pointwise:
    """`combine` takes the functions' values, and must treat each point by itself."""
    return Pointwise(
        lambda some, work: combine(*(values_at(each, some, work) for each in functions)),
        lambda work: combine(*(each(work) for each in functions)),
    )


def in_slices(count: int, at: Callable[[slice], AnyArray], work: Work) -> AnyArray:
    """Join what `at` gives for consecutive slices of `count` points, on all cores."""
    first = at(slice(0, min(count, POINTS_AT_ONCE)))
    if count <= POINTS_AT_ONCE:
        return first
    values = np.empty((count, *first.shape[1:]), first.dtype)
    values[:POINTS_AT_ONCE] = first

    def fill(start: int, stop: int) -> None:
        values[start:stop] = at(slice(start, stop))

    work.spread(fill, range(POINTS_AT_ONCE, count), POINTS_AT_ONCE)
    return values


def compressed(values: AnyArray, kept: AnyArray, work: Work) -> AnyArray:
    """`values[kept]` for a mask, on all cores and without an index as long as the result."""
    if len(kept) <= POINTS_AT_ONCE:
        return values.compress(kept, axis=0)
    firsts = _kept_before_slices(kept)
    found = np.empty((firsts[-1], *values.shape[1:]), values.dtype)

    def fill(start: int, stop: int) -> None:
        first, last = firsts[start // POINTS_AT_ONCE :][:2]
        found[first:last] = values[start:stop].compress(kept[start:stop], axis=0)

    work.spread(fill, len(kept), POINTS_AT_ONCE)
    return found


def expanded(values: AnyArray, kept: AnyArray, otherwise: float, work: Work) -> AnyArray:
    """The reverse of `compressed`. The rows that are not kept get the value `otherwise`."""
    firsts = _kept_before_slices(kept)
    spread = np.empty((len(kept), *values.shape[1:]), values.dtype)

    def fill(start: int, stop: int) -> None:
        first, last = firsts[start // POINTS_AT_ONCE :][:2]
        part = spread[start:stop]
        part[:] = np.array(otherwise).astype(values.dtype)
        # A scattered mask is slower as an index.
        part[np.flatnonzero(kept[start:stop])] = values[first:last]

    work.spread(fill, len(kept), POINTS_AT_ONCE)
    return spread


def _kept_before_slices(kept: AnyArray) -> AnyArray:
    starts = range(0, len(kept), POINTS_AT_ONCE)
    return np.cumsum([0, *(np.count_nonzero(kept[i : i + POINTS_AT_ONCE]) for i in starts)])


def indices(some: Some, count: int) -> AnyArray:
    return np.arange(*some.indices(count)) if isinstance(some, slice) else some


def gathering(values: AnyArray) -> Callable[[Some], AnyArray]:
    """Index `values`, and keep the latest answer, since a scrub asks for the same points again."""
    latest = np.empty(0, np.intp), values[:0]

    def at(some: Some) -> AnyArray:
        nonlocal latest
        if isinstance(some, slice):
            return values[some]
        if not np.array_equal((known := latest)[0], some):
            known = latest = some.copy(), values.take(some)
        return known[1]

    return at


def unclustered(count: int) -> Pointwise:
    """The labelling in which every point is noise."""
    noise = np.broadcast_to(np.int32(NOISE), count)
    return Pointwise.of(count, lambda some, _: np.full(noise[some].shape, NOISE, np.int32))


def via(groups: AnyArray, of_group: AnyArray | PerPoint) -> Pointwise:
    """Each point takes the value of its group, such as its voxel."""

    def table(work: Work) -> AnyArray:
        return of_group(work) if callable(of_group) else of_group

    def whole(work: Work) -> AnyArray:
        values = table(work)
        return in_slices(len(groups), lambda some: values.take(groups[some], axis=0), work)

    return Pointwise(lambda some, work: table(work).take(groups[some], axis=0), whole)


def predicted(
    values: Floats, predict: Callable[[Floats, Work], Labels | Floats], whole: PerPoint
) -> Pointwise:
    """A model's answer for the points with these features. `whole` may use an index over them."""
    return Pointwise(lambda some, work: predict(features_at(values, some), work), whole)


def features_at(values: Floats, some: Some) -> Floats:
    """`take` gathers rows several times faster than indexing does."""
    return values[some] if isinstance(some, slice) else values.take(some, axis=0)
