"""Parts people who stand or walk side by side."""

from collections.abc import Iterator

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels
from workbench.core.jit import kernel
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered, sizes_and_first_rows
from workbench.stages.refine.outlines import DIRECTIONS, SIZE, TURNS, extents, outlines_of
from workbench.stages.selection import HEIGHT, Selection
from workbench.stages.stage import Refined, Refinement

_MOST_ABREAST = 4
_LEAST_POINTS = 10
_BINS_PER_PERSON = 12
_NECK = 0.1
"""The least dip between two heads, as a share of the lower one's height."""


class PartPeople(Refinement):
    """Cuts a narrow cluster midway between the peaks of its skyline, if each part is like a person.

    A part is if it is no wider than `width`, and its peak lies between the two heights and over
    its middle. It needs the heights that a ground stage derives.
    """

    slot = "people"
    title = "Part people"
    advice = "For street scenes: parts people who walk shoulder to shoulder, by their heads."

    width: Length = parameter(0.9, "Of the widest person", title="Person width")
    min_height: Length = parameter(1.35, "Of the shortest person", title="Shortest", advanced=True)
    max_height: Length = parameter(2.1, "Of the tallest person", title="Tallest", advanced=True)

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        if HEIGHT not in selection.derived:
            return Refined(
                clusters, "Parted no people: that needs the heights from a ground stage."
            )
        parted, next_id, groups, people = ids.copy(), int(ids.max()) + 1, 0, 0
        for rows, along in self._narrow_clusters(selection.cloud.levelled, ids, work):
            work.check()
            heights = selection.derived[HEIGHT].take(rows).astype(np.float64, copy=False)
            heads = _find_heads(along, heights, self.width / _BINS_PER_PERSON)
            if len(heads) < 2:
                continue
            parts = ((along[heads[:-1]] + along[heads[1:]]) / 2).searchsorted(along)
            if all(
                self._is_person(along[parts == part] - along[head], heights[head])
                for part, head in enumerate(heads)
            ):
                parted[rows[parts > 0]] = next_id - 1 + parts[parts > 0]
                next_id, groups, people = next_id + len(heads) - 1, groups + 1, people + len(heads)
        return Refined(
            clusters.with_ids(parted),
            f"Parted {counted(groups, 'cluster')} into {people:,} parts that look like people."
            if groups
            else "Found no cluster that looks like people side by side.",
        )

    def _narrow_clusters(
        self, positions: Floats, ids: Labels, work: Work
    ) -> Iterator[tuple[Keys, Floats]]:
        """Of each cluster the size of a few people abreast: its rows, and how far along each is."""
        longest = _MOST_ABREAST * self.width
        # An outline is large, and a fine cloud can have countless clusters too small to need one.
        is_enough = sizes_and_first_rows(ids)[0] >= 2 * _LEAST_POINTS
        ids = renumbered(
            ids, np.where(is_enough, is_enough.cumsum(dtype=np.int32) - 1, NOISE), work
        )
        outlines = outlines_of(positions, ids, int(is_enough.sum()), longest, work)
        spans, tallness = extents(outlines)
        lengths, turns = spans.max(axis=1), (spans.argmin(axis=1) + TURNS // 2) % TURNS
        fits = tallness <= self.max_height
        fits &= (spans.min(axis=1) <= self.width) & (self.width < lengths) & (lengths < longest)

        # The last three entries are where the ids that are no cluster's look.
        rows = np.flatnonzero(np.append(fits, [False] * 3).take(ids))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        along = np.einsum("ij,ji->i", positions[rows, :2], DIRECTIONS[:, turns[ids[rows]]])
        stop = 0
        for size in outlines[fits, SIZE].astype(int).tolist():
            start, stop = stop, stop + size
            yield rows[start:stop], along[start:stop]

    def _is_person(self, beside_head: Floats, height: float) -> bool:
        if len(beside_head) < _LEAST_POINTS or not self.min_height <= height <= self.max_height:
            return False
        left, right = -beside_head.min(), beside_head.max()
        return bool(left + right <= self.width and abs(left - right) <= self.width / 3)


@kernel
def _find_heads(along: Floats, heights: Floats, bin_width: float) -> Keys:
    """The highest point of each peak in the skyline, from left to right."""
    start = along[0]
    for place in along:
        start = min(start, place)
    skyline = np.empty(_MOST_ABREAST * _BINS_PER_PERSON, np.int64)
    for slot in range(len(skyline)):
        skyline[slot] = -1
    for point in range(len(along)):
        slot = min(int((along[point] - start) / bin_width), len(skyline) - 1)
        if skyline[slot] < 0 or heights[point] > heights[skyline[slot]]:
            skyline[slot] = point

    # The heads overwrite the part of the skyline that has been read.
    last, dip = 0, np.inf
    for slot in range(len(skyline)):
        point = skyline[slot]
        if point < 0:
            continue
        if dip < (1 - _NECK) * min(heights[skyline[last]], heights[point]):
            last += 1
            skyline[last], dip = point, np.inf
        elif heights[point] > heights[skyline[last]]:
            skyline[last], dip = point, np.inf
        else:
            dip = min(dip, heights[point])
    return skyline[: last + 1]
