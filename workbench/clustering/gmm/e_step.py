"""The E step of EM: computes responsibilities, and sums the statistics that the M step needs.

Points are taken in short runs. In tree order a run is compact, so most components can be ruled out
from its bounding box. The loops over axes are not unrolled, so one compilation serves every D.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    broadcast,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    power_of_two,
    select,
    store,
)
from workbench.core.work import Work

_RUN = 128
_EFFORT_PER_CHUNK = 1 << 22
_CHUNKS_AT_ONCE = 64
_NEGLIGIBLE = -40.0
"""The log of a responsibility that is too small to change 1 in float64."""
_FARTHEST = 1e300
_ROUNDS_TO_WHOLE = 1.5 * 2.0**52
_LOG_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in reversed(range(12)))


class Densities(NamedTuple):
    """Component c has the log density `peaks[c] - |whiteners[c] @ (x - means[c])|^2`."""

    means: Floats
    whiteners: Floats
    """(k, D, D), lower triangular: each covariance's inverse Cholesky factor, over sqrt(2)."""
    peaks: Floats
    is_diagonal: bool


class Moments(NamedTuple):
    """Sufficient statistics: sums of offsets from each mean, weighted by the responsibilities."""

    log_likelihood: float
    counts: Floats
    offset_sums: Floats
    products: Floats
    """(k, D, D). Only the diagonal is filled in for diagonal densities."""


class Memberships(NamedTuple):
    ids: Labels
    """The most probable component of each point. Ties go to the lowest index."""
    probabilities: Floats


class _Scratch(NamedTuple):
    """Each row has one value for every point of the run."""

    coords: Floats
    offsets: Floats
    scores: Floats
    """For each candidate: first its log density, and later its density relative to the greatest."""
    greatest: Floats
    owners: Floats
    """The component with the greatest density."""
    scales: Floats
    """The factors that turn relative densities into responsibilities; 0 past a short run's end."""
    product: Floats
    middle: Floats
    half_widths: Floats
    ceilings: Floats
    candidates: Indices


def e_step(coords: Floats, densities: Densities, work: Work) -> Moments:
    """Run the E step on (D, N) `coords`, which have the same origin as the means."""
    nothing = Memberships(np.empty(0, np.int32), np.empty(0))
    likelihood, sums = _visit_all(coords, nothing.ids, densities, nothing, work)
    products = sums[:, 1:, 1:] + np.tril(sums[:, 1:, 1:], -1).mT
    return Moments(likelihood, sums[:, 0, 0], sums[:, 1:, 0], products)


def memberships(coords: Floats, rows: Indices, densities: Densities, work: Work) -> Memberships:
    """Label the points. The answer for column i of `coords` is stored at index `rows[i]`."""
    found = Memberships(np.empty(len(rows), np.int32), np.empty(len(rows)))
    _visit_all(coords, rows, densities, found, work)
    return found


def _visit_all(
    coords: Floats, rows: Indices, densities: Densities, found: Memberships, work: Work
) -> tuple[float, Floats]:
    (k, width), count = densities.means.shape, coords.shape[1]
    chunk = _RUN * max(1, _EFFORT_PER_CHUNK // (_RUN * (k + 2) * (width**2 + 20)))
    likelihood, sums = 0.0, np.zeros((k, width + 1, width + 1))
    for start in range(0, count, chunk * _CHUNKS_AT_ONCE):
        batch = range(start, min(start + chunk * _CHUNKS_AT_ONCE, count))
        for part, part_sums in work.spread(_visit, batch, chunk, coords, rows, densities, found):
            likelihood += part
            sums += part_sums
    return likelihood, sums


@kernel
def _visit(
    coords: Floats, rows: Indices, densities: Densities, found: Memberships, start: int, stop: int
) -> tuple[float, Floats]:
    """Fill `found` if there are `rows`; otherwise sum the moments of (1, offsets)."""
    k, width = densities.means.shape
    sums = np.zeros((k, width + 1, width + 1))
    scratch = _Scratch(
        np.empty((width, _RUN)),
        np.empty((width, _RUN)),
        np.empty((k, _RUN)),
        np.empty(_RUN),
        np.empty(_RUN),
        np.empty(_RUN),
        np.empty(_RUN),
        np.empty(width),
        np.empty(width),
        np.empty(k),
        np.empty(k, np.int32),
    )
    likelihood = 0.0
    for first in range(start, stop, _RUN):
        length = min(_RUN, stop - first)
        _take_run(coords, first, first + length, scratch)
        count = _score_run(densities, _shortlist(densities, scratch), scratch)
        likelihood += _normalise(count, length, scratch)
        if len(rows):
            for i in range(length):
                found.ids[rows[first + i]] = scratch.owners[i]
                found.probabilities[rows[first + i]] = scratch.scales[i]
        else:
            for slot in range(count):
                _add_moments(densities, slot, scratch, sums)
    return likelihood, sums


@inline
def _at(row: Floats, i: int) -> Lanes:
    return load(row, i, i + WIDTH, 0.0)


@inline
def _put(row: Floats, i: int, values: Lanes) -> None:
    store(row, i, i + WIDTH, values)


@inline
def _take_run(coords: Floats, start: int, stop: int, scratch: _Scratch) -> None:
    """Copy the points, pad a short run with its first point, and find their bounding box."""
    for axis in range(len(coords)):
        least = most = anchor = broadcast(coords[axis, start])
        for i in range(0, _RUN, WIDTH):
            values = load(coords[axis], start + i, stop, anchor)
            least, most = minimum(least, values), maximum(most, values)
            _put(scratch.coords[axis], i, values)
        low, high = lane_min(least), lane_max(most)
        scratch.middle[axis], scratch.half_widths[axis] = (low + high) / 2, (high - low) / 2


@inline
def _shortlist(densities: Densities, scratch: _Scratch) -> int:
    """List the components whose responsibility may matter somewhere in the box."""
    k, width = densities.means.shape
    floor = -np.inf
    for component in range(k):
        nearest = farthest = 0.0
        for row in range(width):
            at_middle = leeway = 0.0
            for axis in range(row * densities.is_diagonal, row + 1):
                factor = densities.whiteners[component, row, axis]
                at_middle += factor * (scratch.middle[axis] - densities.means[component, axis])
                leeway += abs(factor) * scratch.half_widths[axis]
            nearest += max(abs(at_middle) - leeway, 0.0) ** 2
            farthest += (abs(at_middle) + leeway) ** 2
        scratch.ceilings[component] = densities.peaks[component] - nearest
        floor = max(floor, densities.peaks[component] - farthest)
    count = 0
    for component in range(k):
        scratch.candidates[count] = component
        count += scratch.ceilings[component] >= floor + _NEGLIGIBLE
    return count


@inline
def _find_offsets(densities: Densities, component: int, scratch: _Scratch) -> None:
    for axis in range(len(scratch.coords)):
        mean = densities.means[component, axis]
        for i in range(0, _RUN, WIDTH):
            _put(scratch.offsets[axis], i, _at(scratch.coords[axis], i) - mean)


@inline
def _score_run(densities: Densities, count: int, scratch: _Scratch) -> int:
    """Find the log densities, and drop more candidates by them; return how many are left."""
    kept = 0
    for i in range(0, _RUN, WIDTH):
        _put(scratch.greatest, i, broadcast(-np.inf))
    for slot in range(count):
        component, scores = scratch.candidates[slot], scratch.scores[kept]
        _find_offsets(densities, component, scratch)
        for i in range(0, _RUN, WIDTH):
            _put(scores, i, broadcast(densities.peaks[component]))
        for row in range(len(scratch.coords)):
            _subtract_square(densities, component, row, scratch, scores)
        matters = 0
        for i in range(0, _RUN, WIDTH):
            score, best = maximum(_at(scores, i), -_FARTHEST), _at(scratch.greatest, i)
            _put(scores, i, score)
            _put(scratch.owners, i, select(best < score, component, _at(scratch.owners, i)))
            _put(scratch.greatest, i, maximum(best, score))
            matters |= best + _NEGLIGIBLE <= score
        scratch.candidates[kept] = component
        kept += matters != 0
    return kept


@inline
def _subtract_square(
    densities: Densities, component: int, row: int, scratch: _Scratch, scores: Floats
) -> None:
    """Subtract one squared term of the Mahalanobis distance, four SIMD vectors at a time."""
    for i in range(0, _RUN, 4 * WIDTH):
        first = second = third = fourth = broadcast(0.0)
        for axis in range(row * densities.is_diagonal, row + 1):
            factor, offsets = densities.whiteners[component, row, axis], scratch.offsets[axis]
            first += _at(offsets, i) * factor
            second += _at(offsets, i + WIDTH) * factor
            third += _at(offsets, i + 2 * WIDTH) * factor
            fourth += _at(offsets, i + 3 * WIDTH) * factor
        _put(scores, i, _at(scores, i) - first * first)
        _put(scores, i + WIDTH, _at(scores, i + WIDTH) - second * second)
        _put(scores, i + 2 * WIDTH, _at(scores, i + 2 * WIDTH) - third * third)
        _put(scores, i + 3 * WIDTH, _at(scores, i + 3 * WIDTH) - fourth * fourth)


@inline
def _exponential(logs: Lanes) -> Lanes:
    """Compute exp of values up to 0, to 14 digits, as a power of two times a Taylor series."""
    bounded = maximum(logs, _NEGLIGIBLE)
    doublings = (bounded * (1 / _LOG_2) + _ROUNDS_TO_WHOLE) - _ROUNDS_TO_WHOLE
    rest, series = bounded - doublings * _LOG_2, broadcast(_TAYLOR[0])
    for term in range(1, len(_TAYLOR)):
        series = series * rest + _TAYLOR[term]
    return select(logs < _NEGLIGIBLE, 0.0, series * power_of_two(doublings))


@inline
def _normalise(count: int, length: int, scratch: _Scratch) -> float:
    """Normalise the densities with log-sum-exp, and return the run's log-likelihood."""
    for i in range(0, _RUN, WIDTH):
        _put(scratch.scales, i, broadcast(0.0))
    for slot in range(count):
        for i in range(0, _RUN, WIDTH):
            relative = _exponential(_at(scratch.scores[slot], i) - _at(scratch.greatest, i))
            _put(scratch.scores[slot], i, relative)
            _put(scratch.scales, i, _at(scratch.scales, i) + relative)
    # Totals lie between 1 and k, so their product in a lane cannot overflow and needs only one log.
    logs, totals = broadcast(0.0), broadcast(1.0)
    for i in range(0, _RUN, WIDTH):
        logs += load(scratch.greatest, i, length, 0.0)
        totals = totals * load(scratch.scales, i, length, 1.0)
        _put(scratch.scales, i, broadcast(1.0) / load(scratch.scales, i, length, np.inf))
    likelihood = lane_sum(logs)
    for lane in range(WIDTH):
        likelihood += math.log(totals[lane])
    return likelihood


@inline
def _add_moments(densities: Densities, slot: int, scratch: _Scratch, sums: Floats) -> None:
    component, resp = scratch.candidates[slot], scratch.scores[slot]
    count = _multiply(resp, scratch.scales, resp)
    if count == 0:
        return
    sums[component, 0, 0] += count
    _find_offsets(densities, component, scratch)
    for row in range(len(scratch.coords)):
        sums[component, row + 1, 0] += _multiply(resp, scratch.offsets[row], scratch.product)
        for axis in range(row * densities.is_diagonal, row + 1):
            total = broadcast(0.0)
            for i in range(0, _RUN, WIDTH):
                total += _at(scratch.product, i) * _at(scratch.offsets[axis], i)
            sums[component, row + 1, axis + 1] += lane_sum(total)


@inline
def _multiply(first: Floats, second: Floats, products: Floats) -> float:
    """Multiply element by element, and return the sum of the products."""
    total = broadcast(0.0)
    for i in range(0, _RUN, WIDTH):
        product = _at(first, i) * _at(second, i)
        _put(products, i, product)
        total += product
    return lane_sum(total)
