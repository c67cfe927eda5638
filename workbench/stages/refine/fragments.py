"""Merges vehicles that windows, occlusion or sparse rings have split (over-segmentation)."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.spatial.points import Points
from workbench.spatial.sweep_image import COLUMN_ANGLE, SweepImage, azimuth_of, hidden_angle
from workbench.spatial.tree import LEAF, BoxTree
from workbench.spatial.union_find import find_root
from workbench.stages.refine.hulls import (
    ANGLES,
    BOTTOM,
    SIZE,
    TOP,
    TOP_Z,
    extents,
    fit_together,
    horizontal_gap,
    hulls_of,
    length_of,
    middle_of,
    reach_of,
)
from workbench.stages.refine.objects.sweep import Sweep
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class JoinFragments(Refinement):
    """Merges clusters and noise points into the nearest longer cluster, if both fit one vehicle.

    The more a cluster exceeds the width of a pedestrian, the larger the gap that it can cross. A
    cluster is *solid* if it has 12 points and is taller than half of `person`. Two solid clusters
    merge only across `gap`, and only if they overlap when one could be a pedestrian. The cost is
    one pass over the points, and up to three tree searches per cluster or noise point.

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
        groups = ids.copy()
        groups[noise] = first_noise + np.arange(len(noise))
        count, values = first_noise + len(noise), selection.cloud.levelled
        heights, sweep = selection.derived.get(HEIGHT), Sweep.of(selection, work)
        sizes = self.length, self.width, self.height, self.person, self.gap, self.bus_length
        limits = VehicleLimits(*sizes, heights is not None, *sweep.frame.origin)
        heights = np.ascontiguousarray(values[:, 2] if heights is None else heights, np.float64)
        tallest = _BUS_HEIGHT * self.height if limits.has_ground else np.inf
        hulls = hulls_of(values, heights, groups, count, tallest, work)
        surfaces = np.column_stack(sweep.smooth_counts(groups, count))
        merged_into = _merge_fragments(hulls, surfaces, sweep.image, first_noise, limits, work)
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
_LEAST_SMOOTH = 1 / 3
_WITH_MIRRORS = 1.15
_SHADOW = 3
"""In multiples of `gap`: the widest shadow, such as a pole's, that may cut a vehicle in two."""
# A bus is at most this many times as wide and as high as the limits for a car.
_BUS_WIDTH, _BUS_HEIGHT = 1.25, 1.9
_SKEW = math.sin(math.pi / ANGLES / 2)
"""A hull's nearest direction makes it seem wider by up to this fraction of its length."""


class VehicleLimits(NamedTuple):
    """The parameters of the stage, in a form that kernels can take."""

    length: float
    width: float
    height: float
    person: float
    gap: float
    bus_length: float
    has_ground: bool
    """Whether the hulls' heights are above the ground."""
    sensor_x: float
    sensor_y: float
    sensor_z: float


class _Fragments(NamedTuple):
    hulls: Floats
    lengths: Floats
    is_solid: Mask
    """Whether a part is large enough to be an object of its own."""
    surfaces: Keys
    """How many of its tested points are smooth, and how many are rough."""
    image: SweepImage


class _TargetIndex(NamedTuple):
    """A bounding volume hierarchy over the clusters into which others can be merged."""

    tree: BoxTree
    parts: Indices
    """The targets, in tree order."""
    bounds: Floats
    """For each target: the maxima of x, y, z, -x, -y and -z, and its length."""
    by_node: Floats
    """The maxima of those bounds under each node."""


def _merge_fragments(
    hulls: Floats,
    surfaces: Keys,
    image: SweepImage,
    targets: int,
    limits: VehicleLimits,
    work: Work,
) -> Indices:
    """For each part, the part into which it is merged. This overwrites `hulls`.

    Only the first `targets` parts absorb others. In each round, every part chooses the nearest
    longer one that accepts it, and the merges are done in order of increasing gap. Only a part that
    has grown can accept more in the next round.
    """
    sizes, (spans, heights) = hulls[:, SIZE], extents(hulls)
    lengths = spans.max(axis=1)
    del spans
    is_solid = (sizes >= _MIN_SOLID_POINTS) & (heights > limits.person / 2)
    if limits.has_ground:  # A roof is no object of its own, but a head behind a car is.
        is_solid &= (-hulls[:, BOTTOM] < limits.height / 2) | (lengths < limits.person)
    parts = _Fragments(hulls, lengths, is_solid, surfaces, image)
    parent = np.arange(len(sizes), dtype=np.int32)
    fits = (sizes > 0) & (lengths <= max(limits.length, limits.bus_length))
    can_absorb = np.arange(len(sizes)) < targets
    if limits.has_ground:
        fits &= hulls[:, TOP] <= _BUS_HEIGHT * limits.height
        can_absorb &= -hulls[:, BOTTOM] <= limits.height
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
        matched = matched[np.argsort(gaps[matched], kind="stable")]
        _merge(parts, limits, active[matched], choices[matched], parent)
        active, grown = active[parent[active] == active], np.unique(parent[choices[matched]])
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
    if not _is_smooth(parts, target):
        max_gap = min(max_gap, limits.gap / 2)
    are_solid = parts.is_solid[target] and parts.is_solid[source]
    is_person = min(parts.lengths[target], parts.lengths[source]) < limits.person
    if are_solid or (is_person and parts.is_solid[source]):
        are_panels = _is_smooth(parts, target) and _is_smooth(parts, source) and not is_person
        max_gap = _SHADOW * limits.gap if are_panels else 0.0
    if gap > max_gap or vertical > limits.height / 2:
        return np.inf
    top, depth = max(hull[TOP], other[TOP]), max(hull[BOTTOM], other[BOTTOM])
    is_low = top + depth <= max(limits.height, hull[TOP] + hull[BOTTOM])
    is_low &= not limits.has_ground or top <= max(1.2 * limits.height, hull[TOP])
    # The mirrors come with the upper part.
    is_upper = limits.has_ground and -min(hull[BOTTOM], other[BOTTOM]) > limits.height / 3
    width = limits.width * (_WITH_MIRRORS if is_upper else 1)
    is_car = is_low and fit_together(hull, other, limits.length, width)
    if not (is_car or (limits.has_ground and _is_part_of_bus(parts, limits, target, source))):
        return np.inf
    if gap <= limits.gap or not limits.has_ground:
        return gap if gap <= limits.gap or not are_solid else np.inf
    aside, is_hidden = _gap_in_view(parts, limits, target, source)
    if are_solid:
        return gap if is_hidden and gap < 2 * aside else np.inf
    return gap if is_hidden or aside <= limits.person else np.inf


@inline
def _gap_in_view(
    parts: _Fragments, limits: VehicleLimits, target: int, source: int
) -> tuple[float, bool]:
    """How far the source is beside the target in the sensor's view, and if that gap is hidden."""
    hull, other = parts.hulls[target], parts.hulls[source]
    x, y = middle_of(other)
    distance = math.hypot(x - limits.sensor_x, y - limits.sensor_y) + limits.gap
    azimuth = azimuth_of(x - limits.sensor_x, y - limits.sensor_y)
    for way in (-1, 1):
        towards = azimuth + (2 + way / 2) * np.pi
        half = reach_of(other, towards, x, y)
        aside = -reach_of(hull, towards + np.pi, x, y) - half
        if aside > 0:
            edge, angle = (azimuth + way * half / distance) % (2 * np.pi), aside / distance
            high = (other[TOP_Z] - limits.sensor_z + limits.gap / 2) / distance
            low = high - (other[TOP] + other[BOTTOM] + limits.gap) / distance
            depth = distance - parts.lengths[source] / 2 - 2 * limits.gap
            hidden = hidden_angle(parts.image, edge, way, low, high, depth, angle)
            return aside, hidden > max(angle - 2 * COLUMN_ANGLE, 0)
    return 0.0, False


@inline
def _is_smooth(parts: _Fragments, part: int) -> bool:
    """One of each is added, so that a part with few tested points gets the benefit of the doubt."""
    smooth, rough = parts.surfaces[part, 0] + 1, parts.surfaces[part, 1] + 1
    return bool(smooth >= _LEAST_SMOOTH * (smooth + rough))


@inline
def _is_part_of_bus(parts: _Fragments, limits: VehicleLimits, target: int, source: int) -> bool:
    hull, other, length = parts.hulls[target], parts.hulls[source], parts.lengths[target]
    # The highest beam may end below the roof of a bus that is near.
    is_large = hull[TOP] > limits.height * (0.85 if length > 1.5 * limits.length else 1.1)
    if not (is_large and _is_smooth(parts, target) and -hull[BOTTOM] < limits.height / 2):
        return False
    if other[TOP] < limits.height / 4:
        return False
    if other[SIZE] >= _MIN_SOLID_POINTS and other[TOP] < 0.95 * limits.height:
        # Unless it is within the outline of a bus, it is a car or a pedestrian next to it.
        is_thin = fit_together(hull, hull, np.inf, 0.8 * limits.width)
        if is_thin or -other[BOTTOM] < limits.height / 3 or horizontal_gap(hull, other) > 0:
            return False
    width = _BUS_WIDTH * limits.width + _SKEW * length
    is_below_roof = other[TOP] < hull[TOP] + limits.height / 4
    return bool(is_below_roof and fit_together(hull, other, limits.bus_length, width))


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
            for kind in range(2):
                parts.surfaces[target, kind] += parts.surfaces[source, kind]
    for part in range(len(parent)):
        parent[part] = find_root(parent, part)
