"""Joins pieces to wider ones nearby, for as long as the whole could be one vehicle."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.prepare.sweeps.outlines import (
    DEPTH,
    SIZE,
    TOP,
    TURNS,
    extents,
    fit_together,
    length_of,
    level_gap,
)
from workbench.spatial.union_find import find_root

_ROUNDS = 3
_PAIRS_PER_SLICE = 1 << 18
# Beams are farther apart than the points along one, so an upward gap says less.
_UPWARD_WEIGHT = 1 / 3
_LEAST_POINTS = 12


class Limits(NamedTuple):
    length: float
    width: float
    height: float
    person: float
    """The widest that one is."""
    gap: float
    """The widest between two solid pieces."""


class _Pieces(NamedTuple):
    outlines: Floats
    lengths: Floats
    is_solid: Mask
    """Whether a piece is enough of a thing to stand for itself."""


def join_pieces(outlines: Floats, hosts: int, limits: Limits, work: Work) -> Indices:
    """The piece that each ends up in. Only the first `hosts` take others in; `outlines` is spent.

    In each round every piece chooses the nearest wider one that would have it, and the choices
    are carried out nearest first.
    """
    sizes, (spans, heights) = outlines[:, SIZE], extents(outlines)
    is_solid = (sizes >= _LEAST_POINTS) & (heights > limits.person / 2)
    pieces = _Pieces(outlines, spans.max(axis=1), is_solid)
    parent = np.arange(len(sizes), dtype=np.int32)
    free = np.flatnonzero((sizes > 0) & (pieces.lengths <= limits.length)).astype(np.int32)
    for _ in range(_ROUNDS if len(free) else 0):
        x, y = (outlines[free, turn] - outlines[free, turn + TURNS] for turn in (0, TURNS // 2))
        major, minor = (x / 2, y / 2) if x.std() > y.std() else (y / 2, x / 2)
        order = np.argsort(major, kind="stable")
        free, major, minor = free[order], major[order], minor[order]
        choices, gaps = np.full(len(free), -1, np.int32), np.full(len(free), np.inf)
        done = 0
        while done < len(free):
            work.check()
            done = _choose(pieces, limits, free, major, minor, hosts, choices, gaps, done)
        willing = np.flatnonzero(choices >= 0)
        willing = willing[np.argsort(gaps[willing], kind="stable")]
        _carry_out(pieces, limits, free[willing], choices[willing], parent)
        free = free[parent[free] == free]
    return parent


@inline
def _reach(length: float, limits: Limits) -> float:
    """A person is seen whole; but what shows the end of a vehicle may hide the rest of it."""
    return min(limits.gap / 2 + 2 * max(length - limits.person, 0), limits.length / 2)


@inline
def _gap_to_join(pieces: _Pieces, limits: Limits, host: int, guest: int) -> float:
    """Infinite if they may not join."""
    ours, theirs = pieces.outlines[host], pieces.outlines[guest]
    upward = max(-ours[TOP] - theirs[DEPTH], -theirs[TOP] - ours[DEPTH], 0.0)
    gap = math.sqrt(level_gap(ours, theirs) ** 2 + (_UPWARD_WEIGHT * upward) ** 2)
    reach = _reach(pieces.lengths[host], limits)
    if pieces.is_solid[host] and pieces.is_solid[guest]:
        is_person = min(pieces.lengths[host], pieces.lengths[guest]) < limits.person
        reach = 0.0 if is_person else limits.gap
    height = max(ours[TOP], theirs[TOP]) + max(ours[DEPTH], theirs[DEPTH])
    is_too_tall = height > max(limits.height, ours[TOP] + ours[DEPTH])
    if gap > reach or upward > limits.height / 2 or is_too_tall:
        return np.inf
    return gap if fit_together(ours, theirs, limits.length, limits.width) else np.inf


@kernel
def _choose(
    pieces: _Pieces,
    limits: Limits,
    free: Indices,
    major: Floats,
    minor: Floats,
    hosts: int,
    choices: Indices,
    gaps: Floats,
    start: int,
) -> int:
    """Makes offers from the hosts at `start` and after; returns where it has got to.

    `major` and `minor` are the middles of the free pieces, and `major` ascends.
    """
    pairs = 0
    for place in range(start, len(free)):
        if pairs > _PAIRS_PER_SLICE:
            return place
        host = free[place]
        if host >= hosts:
            continue
        length = pieces.lengths[host]
        window = min(length + max(_reach(length, limits), limits.gap), limits.length)
        for way in (-1, 1):
            other = place + way
            while 0 <= other < len(free) and abs(major[other] - major[place]) <= window:
                guest = free[other]
                if abs(minor[other] - minor[place]) <= window and pieces.lengths[guest] <= length:
                    gap = _gap_to_join(pieces, limits, host, guest)
                    if gap < gaps[other]:
                        choices[other], gaps[other] = host, gap
                other, pairs = other + way, pairs + 1
    return len(free)


@kernel
def _carry_out(
    pieces: _Pieces, limits: Limits, guests: Indices, choices: Indices, parent: Indices
) -> None:
    for i in range(len(guests)):
        host, guest = find_root(parent, choices[i]), guests[i]
        if host != guest and _gap_to_join(pieces, limits, host, guest) < np.inf:
            parent[guest] = host
            ours, theirs = pieces.outlines[host], pieces.outlines[guest]
            for entry in range(SIZE):
                ours[entry] = max(ours[entry], theirs[entry])
            pieces.lengths[host] = length_of(ours)
            pieces.is_solid[host] |= pieces.is_solid[guest]
    for piece in range(len(parent)):
        parent[piece] = find_root(parent, piece)
