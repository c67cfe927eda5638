"""Parts people who stand or walk side by side."""

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.jit import kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.prepare.selection import HEIGHT, Selection
from workbench.prepare.stage import Refined, Refinement
from workbench.prepare.sweeps.outlines import COSINES, SINES, TURNS, extents, outlines_of

_MOST_ABREAST = 4
_LEAST_POINTS = 10
_BINS_PER_PERSON = 12
_NECK = 0.1
"""The least dip between two heads, as a share of the lower one's height."""


class PartPeople(Refinement):
    """Cuts a narrow cluster at the dips in its skyline, if every part then looks like a person.

    A part does if it is no wider than `width`, and its top lies between the two heights and near
    its middle. It needs the heights that a ground stage derives, and z must point up.
    """

    slot = "people"
    title = "Part people"
    advice = "For street scenes: parts people who walk shoulder to shoulder, by their heads."

    width: Length = parameter(0.9, "Of the widest person", title="Person width")
    min_height: Length = parameter(1.35, "Of the shortest person", title="Shortest", advanced=True)
    max_height: Length = parameter(2.1, "Of the tallest person", title="Tallest", advanced=True)

    def refine(self, selection: Selection, ids: Labels, work: Work) -> Refined:
        if HEIGHT not in selection.derived:
            return Refined(ids, "Parted no people: that needs the heights from a ground stage.")
        clusters, values = selection.of_points(ids).copy(), selection.points.values
        sizes = np.bincount(np.maximum(clusters + 1, 0))[1:]
        suspects = np.flatnonzero(sizes >= 2 * _LEAST_POINTS)
        places = np.full(len(sizes) + 1, -1, np.int32)
        places[suspects] = np.arange(len(suspects))
        places = places.take(clusters)
        spans, tallness = extents(outlines_of(selection.points, places, len(suspects), work))
        turns = (spans.argmin(axis=1) + TURNS // 2) % TURNS
        is_row = (spans.min(axis=1) <= self.width) & (tallness <= self.max_height)
        is_row &= (spans.max(axis=1) > self.width) & (
            spans.max(axis=1) < _MOST_ABREAST * self.width
        )

        members = np.flatnonzero(np.append(is_row, False).take(places))
        members = members[np.argsort(places[members], kind="stable")]
        heights = selection.of_points(selection.derived[HEIGHT])[members].astype(np.float64)
        turn = turns[places[members]]
        along = values[members, 0] * COSINES[turn] + values[members, 1] * SINES[turn]
        stop, next_id, parted = 0, len(sizes), 0
        for size in sizes[suspects[is_row]].tolist():
            work.check()
            row, stop = slice(stop, stop + size), stop + size
            parts = _people(along[row], heights[row], self.width, self.min_height, self.max_height)
            if further := int(parts.max()):
                clusters[members[row][parts > 0]] = next_id - 1 + parts[parts > 0]
                next_id, parted = next_id + further, parted + 1
        people = parted + next_id - len(sizes)
        return Refined(
            selection.ids_per_row(clusters) if parted else ids,
            f"Parted {counted(parted, 'cluster')} into {people:,} people, by their heads."
            if parted
            else "Found no cluster that looks like people side by side.",
        )


@kernel
def _people(
    along: Floats, heights: Floats, width: float, shortest: float, tallest: float
) -> Labels:
    """Each point's person, counted along the row; all 0 unless every part looks like one."""
    start, per_length = along.min(), _BINS_PER_PERSON / width
    bins = _MOST_ABREAST * _BINS_PER_PERSON + 2
    skyline, counts = np.zeros(bins), np.zeros(bins, np.int32)
    parts, people = np.zeros(len(along), np.int32), np.zeros(bins, np.int32)
    for point in range(len(along)):
        place = min(int((along[point] - start) * per_length), bins - 2)
        skyline[place], counts[place] = max(skyline[place], heights[point]), counts[place] + 1

    first = head = dip = last = person = 0
    for place in range(bins):
        is_end = place == bins - 1
        if not counts[place] and not is_end:
            continue
        lower_head = min(skyline[head], skyline[place])
        if is_end or skyline[dip] < (1 - _NECK) * lower_head:
            cut = last if is_end else dip
            size = 0
            for inside in range(first, cut + 1):
                people[inside], size = person, size + counts[inside]
            is_upright = abs(2 * head - first - cut) <= (cut - first) / 2 + 1
            if not (
                is_upright
                and size >= _LEAST_POINTS
                and cut - first < _BINS_PER_PERSON
                and shortest <= skyline[head] <= tallest
            ):
                return parts
            first, head, dip, person = cut + 1, place, place, person + 1
            while first < place and not counts[first]:
                first += 1
        elif skyline[place] > skyline[head]:
            head = dip = place
        elif skyline[place] < skyline[dip]:
            dip = place
        last = place
    for point in range(len(along)):
        parts[point] = people[min(int((along[point] - start) * per_length), bins - 2)]
    return parts
