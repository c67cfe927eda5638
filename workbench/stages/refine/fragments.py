"""Puts vehicles together again that windows, shadows or sparse beams have broken up."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree
from workbench.spatial.union_find import find_root
from workbench.stages.refine.outlines import (
    DEPTH,
    SIZE,
    TOP,
    TURNS,
    extents,
    fit_together,
    length_of,
    level_gap,
    outlines_of,
)
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class JoinFragments(Refinement):
    """Clusters and noise points join the nearest wider cluster, if one vehicle could hold both.

    The wider a cluster is than a person, the farther it reaches. Two solid clusters, each with a
    dozen points and half as tall as a person is wide, join only across `gap`, and only where they
    overlap if one could be a person.
    """

    slot = "fragments"
    title = "Join fragments"
    advice = "For street scenes: gives a car back the roof and far end that gaps have cut off."

    length: Length = parameter(
        5.2, "Of the longest vehicle to put together", title="Vehicle length"
    )
    width: Length = parameter(2.1, "Of the widest vehicle to put together", title="Vehicle width")
    height: Length = parameter(
        2.2, "Fragments make no cluster taller than this", title="Vehicle height", advanced=True
    )
    person: Length = parameter(
        0.8, "A solid cluster narrower than this stays apart", title="Person width", advanced=True
    )
    gap: Length = parameter(
        0.4, "Widest gap between two solid parts of one vehicle", title="Widest gap", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        first_noise, noise = max(int(ids.max()) + 1, 0), np.flatnonzero(ids == NOISE)
        pieces = ids.copy()
        pieces[noise] = first_noise + np.arange(len(noise))
        limits = Limits(self.length, self.width, self.height, self.person, self.gap)
        count = first_noise + len(noise)
        outlines = outlines_of(selection.cloud.levelled, pieces, count, self.length, work)
        homes = join_pieces(outlines, first_noise, limits, work)
        moved = homes != np.arange(count)
        homes[homes >= first_noise] = NOISE
        return Refined(
            clusters.with_ids(renumbered(pieces, homes, work)),
            f"Joined {counted(int(moved[:first_noise].sum()), 'fragment')} and "
            f"{counted(int(moved[first_noise:].sum()), 'noise point')} to nearby clusters, none of "
            "which has outgrown a vehicle by it.",
        )


_ROUNDS = 3
_GUESTS_PER_CHUNK = 1024
_Y = TURNS // 2
_AHEAD, _BACK = [0, _Y, TOP], [TURNS, TURNS + _Y, DEPTH]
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


class _Hosts(NamedTuple):
    tree: BoxTree
    pieces: Indices
    """In tree order."""
    bounds: Floats
    """Of each: how far it reaches along x, y and z, how far against them, and its length."""
    by_node: Floats
    """The greatest of those under each node."""


def join_pieces(outlines: Floats, hosts: int, limits: Limits, work: Work) -> Indices:
    """The piece that each ends up in. Only the first `hosts` take others in; `outlines` is spent.

    In each round every piece chooses the nearest wider one that would have it, and the choices
    are carried out nearest first.
    """
    sizes, (spans, heights) = outlines[:, SIZE], extents(outlines)
    lengths = spans.max(axis=1)
    del spans
    pieces = _Pieces(outlines, lengths, (sizes >= _LEAST_POINTS) & (heights > limits.person / 2))
    parent = np.arange(len(sizes), dtype=np.int32)
    free = np.flatnonzero((sizes > 0) & (lengths <= limits.length)).astype(np.int32)
    for _ in range(_ROUNDS if len(free) and free[0] < hosts else 0):
        choices, gaps = np.full(len(free), -1, np.int32), np.full(len(free), np.inf)
        arguments = pieces, limits, _index(pieces, free[free < hosts], work), free, choices, gaps
        spread_in_slices(work, work.progress, _choose, len(free), _GUESTS_PER_CHUNK, *arguments)
        willing = np.flatnonzero(choices >= 0)
        willing = willing[np.argsort(gaps[willing], kind="stable")]
        _carry_out(pieces, limits, free[willing], choices[willing], parent)
        free = free[parent[free] == free]
    return parent


def _index(pieces: _Pieces, hosts: Indices, work: Work) -> _Hosts:
    ahead, back = pieces.outlines[hosts[:, None], _AHEAD], pieces.outlines[hosts[:, None], _BACK]
    tree = Points((ahead - back) / 2, work).tree(work)
    each = np.column_stack([ahead, back, pieces.lengths[hosts]])[tree.rows]
    return _Hosts(tree, hosts[tree.rows], each, _greatest_by_node(tree, each))


@kernel
def _greatest_by_node(tree: BoxTree, values: Floats) -> Floats:
    greatest = np.empty((len(tree.child), values.shape[1]))
    for node in range(len(tree.child) - 1, -1, -1):
        left = tree.child[node]
        for column in range(values.shape[1]):
            if left == LEAF:
                most = -np.inf
                for place in range(tree.start[node], tree.stop[node]):
                    most = max(most, values[place, column])
            else:
                most = max(greatest[left, column], greatest[left + 1, column])
            greatest[node, column] = most
    return greatest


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


@inline
def _least_gap(bounds: Floats, pieces: _Pieces, limits: Limits, guest: int) -> float:
    """No host within these bounds would have the guest across less."""
    theirs, longest = pieces.outlines[guest], bounds[6]
    level = max(-bounds[0] - theirs[TURNS], -bounds[1] - theirs[TURNS + _Y], 0.0)
    level = max(-bounds[3] - theirs[0], -bounds[4] - theirs[_Y], level)
    upward = max(-bounds[2] - theirs[DEPTH], -bounds[5] - theirs[TOP], 0.0)
    gap = math.sqrt(level**2 + (_UPWARD_WEIGHT * upward) ** 2)
    reach = max(_reach(longest, limits), limits.gap * pieces.is_solid[guest])
    return np.inf if gap > reach or longest < pieces.lengths[guest] else gap


@kernel
def _choose(
    pieces: _Pieces,
    limits: Limits,
    hosts: _Hosts,
    guests: Indices,
    choices: Indices,
    gaps: Floats,
    first: int,
    last: int,
) -> int:
    tree, effort = hosts.tree, 0
    nodes = np.empty(tree.depth, np.int32)
    while first < last and effort < EFFORT_PER_SLICE:
        guest, nodes[0], pending = guests[first], 0, 1
        while pending:
            pending -= 1
            node, left = nodes[pending], tree.child[nodes[pending]]
            effort += 16
            if _least_gap(hosts.by_node[node], pieces, limits, guest) >= gaps[first]:
                continue
            if left != LEAF:
                left_gap = _least_gap(hosts.by_node[left], pieces, limits, guest)
                left_first = left_gap <= _least_gap(hosts.by_node[left + 1], pieces, limits, guest)
                nodes[pending], nodes[pending + 1] = left + left_first, left + 1 - left_first
                pending += 2
                continue
            for place in range(tree.start[node], tree.stop[node]):
                host = hosts.pieces[place]
                effort += 8
                if _least_gap(hosts.bounds[place], pieces, limits, guest) < gaps[first]:
                    gap = _gap_to_join(pieces, limits, host, guest)
                    if gap < gaps[first] and host != guest:
                        choices[first], gaps[first] = host, gap
        first += 1
    return first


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
