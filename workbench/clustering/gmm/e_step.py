"""The E step of EM: computes responsibilities, and sums the statistics that the M step needs.

Points are taken in runs of one wide SIMD vector. In tree order a run is compact, so most components
can be ruled out from its bounding box. The loops over axes are not unrolled, so one compilation
serves every D.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDE,
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    broadcast_wide,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    multiply_add,
    power_of_two,
    select,
    store,
)
from workbench.core.work import Work
from workbench.spatial.geometry import span

_EFFORT_PER_CHUNK = 1 << 23
_CHUNKS_AT_ONCE = 64
_NEGLIGIBLE = -57.0
"""The binary log of a responsibility that is too small to change 1 in float64."""
_FARTHEST = 1e300
_ROUNDS_TO_WHOLE = 1.5 * 2.0**52
_LOG_2 = math.log(2)
_POLYNOMIAL = (
    1.0201379249191951e-07,
    1.3255218469118063e-06,
    1.5252695098318032e-05,
    0.00015403455878997132,
    0.0013333558166946139,
    0.009618129159372189,
    0.05550410866481588,
    0.24022650695813066,
    0.693147180559945,
    1.0,
)
"""Chebyshev's interpolation of 2**x from -0.5 to 0.5, highest power first, good to 13 digits."""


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


class _Model(NamedTuple):
    """`Densities` with the component as the last index, so that a vector holds several.

    Its logs are binary, since powers of two are the cheapest to compute.
    """

    means: Floats
    whiteners: Floats
    peaks: Floats
    is_diagonal: bool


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
    chunk = WIDE * max(1, _EFFORT_PER_CHUNK // (WIDE * (k + 2) * (width**2 + 20)))
    whiteners = np.multiply(densities.whiteners.transpose(1, 2, 0), _LOG_2**-0.5, order="C")
    model = _Model(
        densities.means.T.copy(), whiteners, densities.peaks / _LOG_2, densities.is_diagonal
    )
    likelihood, sums = 0.0, np.zeros((k, width + 1, width + 1))
    for start in range(0, count, chunk * _CHUNKS_AT_ONCE):
        batch = range(start, min(start + chunk * _CHUNKS_AT_ONCE, count))
        for part, part_sums in work.spread(_visit, batch, chunk, coords, rows, model, found):
            likelihood += part
            sums += part_sums
    return likelihood, sums


@kernel
def _visit(
    coords: Floats, rows: Indices, model: _Model, found: Memberships, start: int, stop: int
) -> tuple[float, Floats]:
    """Fill `found` if there are `rows`; otherwise sum the moments of (1, offsets)."""
    width, k = model.means.shape
    sums = np.zeros((k, width + 1, width + 1))
    run, offsets = aligned_zeros(width, WIDE), aligned_zeros(width, WIDE)
    scores, answers = aligned_zeros(k, WIDE), aligned_zeros(2, WIDE)
    box, ceilings, candidates = np.empty((2, width)), np.empty(k), np.empty(k, np.int32)
    likelihood = 0.0
    for first in range(start, stop, WIDE):
        length = min(WIDE, stop - first)
        _take_run(coords, first, stop, run, box)
        count = _shortlist(model, box, ceilings, candidates)
        count, greatest = _score_run(model, run, candidates, count, offsets, scores)
        if len(rows):
            _put(answers[0], _most_probable(candidates, count, scores))
        likelihood += _normalise(scores, count, greatest, length, answers[1])
        if len(rows):
            for i in range(length):
                found.ids[rows[first + i]] = answers[0, i]
                found.probabilities[rows[first + i]] = answers[1, i]
        else:
            for slot in range(count):
                responsibilities = _at(scores[slot]) * _at(answers[1])
                _add_moments(model, candidates[slot], run, responsibilities, offsets, sums)
    return likelihood, sums


@inline
def _at(row: Floats) -> Lanes:
    return load(row, 0, WIDE, broadcast_wide(0.0))


@inline
def _put(row: Floats, values: Lanes) -> None:
    store(row, 0, WIDE, values)


@inline
def _take_run(coords: Floats, start: int, stop: int, run: Floats, box: Floats) -> None:
    """Copy the points, and pad a short run with its first. `box` gets their middle and reach."""
    for axis in range(len(coords)):
        values = load(coords[axis], start, stop, broadcast_wide(coords[axis, start]))
        _put(run[axis], values)
        low, high = lane_min(values), lane_max(values)
        box[0, axis], box[1, axis] = (low + high) / 2, (high - low) / 2


@inline
def _shortlist(model: _Model, box: Floats, ceilings: Floats, candidates: Indices) -> int:
    """List the components whose responsibility may matter somewhere in the box."""
    width, k = model.means.shape
    floors = broadcast(-np.inf)
    for first in range(0, k, WIDTH):
        nearest = farthest = zero = broadcast(0.0)
        for row in range(width):
            at_middle = leeway = zero
            for axis in range(row * model.is_diagonal, row + 1):
                factors = load(model.whiteners[row, axis], first, k, 0.0)
                at_middle += factors * (load(model.means[axis], first, k, 0.0) - box[0, axis])
                leeway += maximum(factors, zero - factors) * box[1, axis]
            at_middle = maximum(at_middle, zero - at_middle)
            least, most = maximum(at_middle - leeway, 0.0), at_middle + leeway
            nearest, farthest = nearest + least * least, farthest + most * most
        peaks = load(model.peaks, first, k, -np.inf)
        store(ceilings, first, k, peaks - nearest)
        floors = maximum(peaks - farthest, floors)
    count, floor = 0, lane_max(floors) + _NEGLIGIBLE
    for component in range(k):
        candidates[count] = component
        count += ceilings[component] >= floor
    return count


@inline
def _score_run(
    model: _Model, run: Floats, candidates: Indices, count: int, offsets: Floats, scores: Floats
) -> tuple[int, Lanes]:
    """Put the log densities, less the greatest, in `scores`, and drop more candidates by them.

    Returns how many are left, and each point's greatest log density.
    """
    for slot in range(count):
        component = np.uint32(candidates[slot])
        _put(scores[slot], broadcast_wide(model.peaks[component]))
        for row in range(len(run)):
            offset = _at(run[row]) - model.means[row, component]
            _put(offsets[row], offset)
            term = offset * model.whiteners[row, row, component]
            for axis in span(row * model.is_diagonal, row):
                term = multiply_add(_at(offsets[axis]), model.whiteners[row, axis, component], term)
            _put(scores[slot], _at(scores[slot]) - term * term)
    greatest = broadcast_wide(-_FARTHEST)
    for slot in range(count):
        greatest = maximum(_at(scores[slot]), greatest)
    kept = 0
    for slot in range(count):
        score = maximum(_at(scores[slot]), -_FARTHEST) - greatest
        _put(scores[kept], score)
        candidates[kept] = candidates[slot]
        kept += lane_max(score) >= _NEGLIGIBLE
    return kept, greatest


@inline
def _most_probable(candidates: Indices, count: int, scores: Floats) -> Lanes:
    owners = broadcast_wide(0.0)
    for slot in range(count - 1, -1, -1):
        owners = select(_at(scores[slot]) == 0.0, candidates[slot], owners)
    return owners


@inline
def _exp2(logs: Lanes) -> Lanes:
    """Compute 2**x of values up to 0. What is negligible becomes 0."""
    whole = (logs + _ROUNDS_TO_WHOLE) - _ROUNDS_TO_WHOLE
    rest, series = logs - whole, broadcast_wide(_POLYNOMIAL[0])
    for term in range(1, len(_POLYNOMIAL)):
        series = multiply_add(series, rest, _POLYNOMIAL[term])
    return select(logs < _NEGLIGIBLE, 0.0, series * power_of_two(whole))


@inline
def _normalise(scores: Floats, count: int, greatest: Lanes, length: int, scales: Floats) -> float:
    """Apply log-sum-exp, and return the run's log-likelihood.

    `scores` become densities relative to the greatest. `scales` gets the factors that turn those
    into responsibilities, which are 0 past the end of a short run.
    """
    for slot in range(count):
        _put(scores[slot], _exp2(_at(scores[slot])))
    totals = broadcast_wide(0.0)
    for slot in range(count):
        totals += _at(scores[slot])
    is_point = (1 << length) - 1
    _put(scales, select(is_point, totals, 1.0))
    # Totals lie between 1 and k, so their product cannot overflow and needs only one log.
    products = broadcast(1.0)
    for first in range(0, WIDE, WIDTH):
        products = products * load(scales, first, WIDE, 1.0)
    product = 1.0
    for lane in range(WIDTH):
        product *= products[lane]
    _put(scales, select(is_point, broadcast_wide(1.0) / totals, 0.0))
    return lane_sum(select(is_point, greatest, 0.0)) * _LOG_2 + math.log(product)


@inline
def _add_moments(
    model: _Model, component: int, run: Floats, weights: Lanes, offsets: Floats, sums: Floats
) -> None:
    sums[component, 0, 0] += lane_sum(weights)
    for row in range(len(run)):
        weighted = _at(run[row]) - model.means[row, component]
        _put(offsets[row], weighted)
        weighted = weighted * weights
        sums[component, row + 1, 0] += lane_sum(weighted)
        for axis in span(row * model.is_diagonal, row + 1):
            sums[component, row + 1, axis + 1] += lane_sum(weighted * _at(offsets[axis]))
