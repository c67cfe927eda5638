"""Merges vehicles that windows, occlusion or sparse rings have split (over-segmentation)."""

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
from workbench.stages.refine.hulls import (
    ANGLES,
    BOTTOM,
    SIZE,
    TOP,
    extents,
    fit_together,
    horizontal_gap,
    hulls_of,
    length_of,
)
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class JoinFragments(Refinement):
    """Merges clusters and noise points into the nearest longer cluster, if both fit one vehicle.

    The more a cluster exceeds the width of a pedestrian, the larger the gap that it can cross. A
    cluster is *solid* if it has 12 points and is taller than half of `person`. Two solid clusters
    merge only across `gap`, and only if they overlap when one could be a pedestrian. The cost is
    one pass over the points, and up to three tree searches per cluster or noise point.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.JoinFragments(length=6)])
    """

    slot = "fragments"
    title = "Merge vehicle fragments"
    advice = "For street scenes. Merges the parts of a vehicle that gaps in the scan have split."

    length: Length = parameter(5.2, "Maximum length of a merged vehicle", title="Vehicle length")
    width: Length = parameter(2.1, "Maximum width of a merged vehicle", title="Vehicle width")
    height: Length = parameter(
        2.2, "Maximum height of a merged vehicle", title="Vehicle height", advanced=True
    )
    person: Length = parameter(
        0.8, "Narrower solid clusters stay separate", title="Pedestrian width", advanced=True
    )
    gap: Length = parameter(
        0.4, "Maximum gap between two solid parts of a vehicle", title="Maximum gap", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        first_noise, noise = max(int(ids.max()) + 1, 0), np.flatnonzero(ids == NOISE)
        groups = ids.copy()
        groups[noise] = first_noise + np.arange(len(noise))
        limits = VehicleLimits(self.length, self.width, self.height, self.person, self.gap)
        count = first_noise + len(noise)
        hulls = hulls_of(selection.cloud.levelled, groups, count, self.length, work)
        merged_into = _merge_fragments(hulls, first_noise, limits, work)
        moved = merged_into != np.arange(count)
        merged_into[merged_into >= first_noise] = NOISE
        return Refined(
            clusters.with_ids(renumbered(groups, merged_into, work)),
            f"Merged {counted(int(moved[:first_noise].sum()), 'fragment')} and "
            f"{counted(int(moved[first_noise:].sum()), 'noise point')} into nearby clusters. "
            "No merge made a cluster grow beyond the size of a vehicle.",
        )


_ROUNDS = 3
_SOURCES_PER_CHUNK = 1024
_Y = ANGLES // 2
_UPPER, _LOWER = [0, _Y, TOP], [ANGLES, ANGLES + _Y, BOTTOM]
# The rings of a LiDAR are farther apart than the points on a ring, so vertical gaps count less.
_VERTICAL_WEIGHT = 1 / 3
_MIN_SOLID_POINTS = 12


class VehicleLimits(NamedTuple):
    """The parameters of the stage, in a form that kernels can take."""

    length: float
    width: float
    height: float
    person: float
    gap: float


class _Fragments(NamedTuple):
    hulls: Floats
    lengths: Floats
    is_solid: Mask
    """Whether a part is large enough to be an object of its own."""


class _TargetIndex(NamedTuple):
    """A bounding volume hierarchy over the clusters into which others can be merged."""

    tree: BoxTree
    parts: Indices
    """The targets, in tree order."""
    bounds: Floats
    """For each target: the maxima of x, y, z, -x, -y and -z, and its length."""
    by_node: Floats
    """The maxima of those bounds under each node."""


def _merge_fragments(hulls: Floats, targets: int, limits: VehicleLimits, work: Work) -> Indices:
    """For each part, the part into which it is merged. This overwrites `hulls`.

    Only the first `targets` parts can absorb others. In each round, every part chooses the nearest
    longer one that accepts it, and the merges are done in order of increasing gap.
    """
    sizes, (spans, heights) = hulls[:, SIZE], extents(hulls)
    lengths = spans.max(axis=1)
    del spans
    parts = _Fragments(hulls, lengths, (sizes >= _MIN_SOLID_POINTS) & (heights > limits.person / 2))
    parent = np.arange(len(sizes), dtype=np.int32)
    active = np.flatnonzero((sizes > 0) & (lengths <= limits.length)).astype(np.int32)
    for _ in range(_ROUNDS if len(active) and active[0] < targets else 0):
        choices, gaps = np.full(len(active), -1, np.int32), np.full(len(active), np.inf)
        index = _index_targets(parts, active[active < targets], work)
        arguments = parts, limits, index, active, choices, gaps
        spread_in_slices(work, work.progress, _choose, len(active), _SOURCES_PER_CHUNK, *arguments)
        matched = np.flatnonzero(choices >= 0)
        matched = matched[np.argsort(gaps[matched], kind="stable")]
        _merge(parts, limits, active[matched], choices[matched], parent)
        active = active[parent[active] == active]
    return parent


def _index_targets(parts: _Fragments, targets: Indices, work: Work) -> _TargetIndex:
    upper, lower = parts.hulls[targets[:, None], _UPPER], parts.hulls[targets[:, None], _LOWER]
    tree = Points((upper - lower) / 2, work).tree(work)
    each = np.column_stack([upper, lower, parts.lengths[targets]])[tree.rows]
    return _TargetIndex(tree, targets[tree.rows], each, _maxima_by_node(tree, each))


@kernel
def _maxima_by_node(tree: BoxTree, values: Floats) -> Floats:
    maxima = np.empty((len(tree.child), values.shape[1]))
    for node in range(len(tree.child) - 1, -1, -1):
        left = tree.child[node]
        for column in range(values.shape[1]):
            if left == LEAF:
                maximum = -np.inf
                for place in range(tree.start[node], tree.stop[node]):
                    maximum = max(maximum, values[place, column])
            else:
                maximum = max(maxima[left, column], maxima[left + 1, column])
            maxima[node, column] = maximum
    return maxima


@inline
def _merge_distance(length: float, limits: VehicleLimits) -> float:
    """A pedestrian is seen whole, but the end of a vehicle may occlude the rest of it."""
    return min(limits.gap / 2 + 2 * max(length - limits.person, 0), limits.length / 2)


@inline
def _merge_gap(parts: _Fragments, limits: VehicleLimits, target: int, source: int) -> float:
    """The gap between two parts, or infinity if they must not be merged."""
    hull, other = parts.hulls[target], parts.hulls[source]
    vertical = max(-hull[TOP] - other[BOTTOM], -other[TOP] - hull[BOTTOM], 0.0)
    gap = math.sqrt(horizontal_gap(hull, other) ** 2 + (_VERTICAL_WEIGHT * vertical) ** 2)
    max_gap = _merge_distance(parts.lengths[target], limits)
    if parts.is_solid[target] and parts.is_solid[source]:
        is_person = min(parts.lengths[target], parts.lengths[source]) < limits.person
        max_gap = 0.0 if is_person else limits.gap
    height = max(hull[TOP], other[TOP]) + max(hull[BOTTOM], other[BOTTOM])
    is_too_tall = height > max(limits.height, hull[TOP] + hull[BOTTOM])
    if gap > max_gap or vertical > limits.height / 2 or is_too_tall:
        return np.inf
    return gap if fit_together(hull, other, limits.length, limits.width) else np.inf


@inline
def _min_gap(bounds: Floats, parts: _Fragments, limits: VehicleLimits, source: int) -> float:
    """No target within these bounds accepts the source with a smaller gap than this."""
    other, longest = parts.hulls[source], bounds[6]
    horizontal = max(-bounds[0] - other[ANGLES], -bounds[1] - other[ANGLES + _Y], 0.0)
    horizontal = max(-bounds[3] - other[0], -bounds[4] - other[_Y], horizontal)
    vertical = max(-bounds[2] - other[BOTTOM], -bounds[5] - other[TOP], 0.0)
    gap = math.sqrt(horizontal**2 + (_VERTICAL_WEIGHT * vertical) ** 2)
    max_gap = max(_merge_distance(longest, limits), limits.gap * parts.is_solid[source])
    return np.inf if gap > max_gap or longest < parts.lengths[source] else gap


@kernel
def _choose(
    parts: _Fragments,
    limits: VehicleLimits,
    targets: _TargetIndex,
    sources: Indices,
    choices: Indices,
    gaps: Floats,
    first: int,
    last: int,
) -> int:
    tree, effort = targets.tree, 0
    nodes = np.empty(tree.depth, np.int32)
    while first < last and effort < EFFORT_PER_SLICE:
        source, nodes[0], pending = sources[first], 0, 1
        while pending:
            pending -= 1
            node, left = nodes[pending], tree.child[nodes[pending]]
            effort += 16
            if _min_gap(targets.by_node[node], parts, limits, source) >= gaps[first]:
                continue
            if left != LEAF:
                left_gap = _min_gap(targets.by_node[left], parts, limits, source)
                left_first = left_gap <= _min_gap(targets.by_node[left + 1], parts, limits, source)
                nodes[pending], nodes[pending + 1] = left + left_first, left + 1 - left_first
                pending += 2
                continue
            for place in range(tree.start[node], tree.stop[node]):
                target = targets.parts[place]
                effort += 8
                if _min_gap(targets.bounds[place], parts, limits, source) < gaps[first]:
                    gap = _merge_gap(parts, limits, target, source)
                    if gap < gaps[first] and target != source:
                        choices[first], gaps[first] = target, gap
        first += 1
    return first


@kernel
def _merge(
    parts: _Fragments, limits: VehicleLimits, sources: Indices, choices: Indices, parent: Indices
) -> None:
    for i in range(len(sources)):
        target, source = find_root(parent, choices[i]), sources[i]
        if target != source and _merge_gap(parts, limits, target, source) < np.inf:
            parent[source] = target
            hull, other = parts.hulls[target], parts.hulls[source]
            for entry in range(SIZE):
                hull[entry] = max(hull[entry], other[entry])
            parts.lengths[target] = length_of(hull)
            parts.is_solid[target] |= parts.is_solid[source]
    for part in range(len(parent)):
        parent[part] = find_root(parent, part)
