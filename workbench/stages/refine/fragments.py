"""Merges vehicles that windows, occlusion or sparse rings have split (over-segmentation)."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.cloud import HEIGHT
from workbench.core.jit import kernel
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.spatial.ordering import filled, stable_order
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree
from workbench.spatial.union_find import find_root, flattened
from workbench.stages.refine.hulls import (
    ANGLES,
    BOTTOM,
    HULLS_PER_CHUNK,
    SIZE,
    TOP,
    hulls_of,
    length_of,
)
from workbench.stages.refine.objects.sweep import Sweep
from workbench.stages.refine.vehicle_parts import (
    Fragments,
    VehicleLimits,
    fragments_of,
    merge_gap,
    min_gap,
)
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class JoinFragments(Refinement):
    """Merges clusters and noise points into the nearest longer cluster, if both fit one vehicle.

    The more a cluster exceeds the width of a pedestrian, the larger the gap that it can cross. A
    cluster is *solid* if it has 12 points and is taller than half of `person`. Two solid clusters
    merge only across `gap` or a narrow shadow, and only if they overlap when one could be a
    pedestrian. The cost is one pass over the points, and up to three tree searches per cluster or
    noise point.

    After a ground stage, a vehicle must also be near the ground and smooth along the beams, so
    foliage stays apart. A smooth part that is too large for a car may then grow into a bus.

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
    bus_length: Length = parameter(
        32.0, "Maximum length of a merged bus, lorry or tram", title="Bus length", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        first_noise, noise = max(int(ids.max()) + 1, 0), np.flatnonzero(ids == NOISE)
        work.check()
        groups = filled(ids.shape, ids, work)
        groups[noise] = first_noise + np.arange(len(noise))
        count, values = first_noise + len(noise), selection.cloud.levelled
        work.check()
        heights, sweep = selection.derived.get(HEIGHT), Sweep.of(selection, work)
        sizes = self.length, self.width, self.height, self.person, self.gap, self.bus_length
        limits = VehicleLimits(*sizes, heights is not None, *sweep.frame.origin)
        heights = np.ascontiguousarray(values[:, 2] if heights is None else heights, np.float64)
        tallest = limits.bus_height if limits.has_ground else np.inf
        hulls = hulls_of(values, heights, groups, count, tallest, work)
        smooth_and_rough = sweep.smooth_counts(groups, count)
        work.check()
        surfaces = np.column_stack(smooth_and_rough)
        parts = fragments_of(hulls, surfaces, sweep.image, limits, work)
        merged_into = _merge_fragments(parts, first_noise, limits, work)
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


class _TargetIndex(NamedTuple):
    """A bounding volume hierarchy over the clusters into which others can be merged."""

    tree: BoxTree
    parts: Indices
    """The targets, in tree order."""
    bounds: Floats
    """For each target: the maxima of x, y, z, -x, -y and -z, and its length."""
    by_node: Floats
    """The maxima of those bounds under each node."""


def _merge_fragments(parts: Fragments, targets: int, limits: VehicleLimits, work: Work) -> Indices:
    """For each part, the part into which it is merged. This overwrites `parts`.

    Only the first `targets` parts absorb others. In each round, every part chooses the nearest
    longer one that accepts it, and the merges are done in order of increasing gap. Only a part that
    has grown can accept more in the next round.
    """
    parent = np.arange(len(parts.hulls), dtype=np.int32)
    fits = (parts.hulls[:, SIZE] > 0) & (parts.lengths <= max(limits.length, limits.bus_length))
    can_absorb = parent < targets
    if limits.has_ground:
        fits &= parts.hulls[:, TOP] <= limits.bus_height
        # What hangs above the ground and is higher than a car's roof is a branch or an awning.
        bottoms, tops = -parts.hulls[:, BOTTOM], parts.hulls[:, TOP]
        can_absorb &= (bottoms <= limits.height / 2) | (tops <= limits.height)
    active = np.flatnonzero(fits).astype(np.int32)
    grown = active[can_absorb[active]]
    for _ in range(_ROUNDS):
        if len(grown) == 0:
            break
        choices, gaps = np.full(len(active), -1, np.int32), np.full(len(active), np.inf)
        index = _index_targets(parts, grown, work)
        arguments = parts, limits, index, active, choices, gaps
        spread_in_slices(work, work.progress, _choose, len(active), _SOURCES_PER_CHUNK, *arguments)
        matched = np.flatnonzero(choices >= 0)
        matched = matched[stable_order([gaps[matched]], work)]
        for start, stop in work.in_turn(len(matched), HULLS_PER_CHUNK):
            _merge(parts, limits, active[matched[start:stop]], choices[matched[start:stop]], parent)
        flattened(parent)
        active = active[parent[active] == active]
        grown = np.flatnonzero(np.bincount(parent[choices[matched]])).astype(np.int32)
    return parent


def _index_targets(parts: Fragments, targets: Indices, work: Work) -> _TargetIndex:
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


@kernel
def _choose(
    parts: Fragments,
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
            if min_gap(targets.by_node[node], parts, limits, source) >= gaps[first]:
                continue
            if left != LEAF:
                left_gap = min_gap(targets.by_node[left], parts, limits, source)
                left_first = left_gap <= min_gap(targets.by_node[left + 1], parts, limits, source)
                nodes[pending], nodes[pending + 1] = left + left_first, left + 1 - left_first
                pending += 2
                continue
            for place in range(tree.start[node], tree.stop[node]):
                target = targets.parts[place]
                effort += 8
                if min_gap(targets.bounds[place], parts, limits, source) < gaps[first]:
                    gap = merge_gap(parts, limits, target, source)
                    if gap < gaps[first] and target != source:
                        choices[first], gaps[first] = target, gap
        first += 1
    return first


@kernel
def _merge(
    parts: Fragments, limits: VehicleLimits, sources: Indices, choices: Indices, parent: Indices
) -> None:
    for i in range(len(sources)):
        target, source = find_root(parent, choices[i]), sources[i]
        if target != source and merge_gap(parts, limits, target, source) < np.inf:
            parent[source] = target
            hull, other = parts.hulls[target], parts.hulls[source]
            for entry in range(SIZE):
                hull[entry] = max(hull[entry], other[entry])
            parts.lengths[target] = length_of(hull)
            parts.is_solid[target] |= parts.is_solid[source]
            for kind in range(2):
                parts.surfaces[target, kind] += parts.surfaces[source, kind]
