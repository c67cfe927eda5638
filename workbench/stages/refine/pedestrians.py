"""Splits clusters of pedestrians who stand or walk side by side (under-segmentation)."""

from collections.abc import Iterator

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels
from workbench.core.cloud import HEIGHT
from workbench.core.jit import kernel
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered, sizes_and_first_rows
from workbench.stages.refine.hulls import ANGLES, DIRECTIONS, SIZE, extents, hulls_of
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_MAX_GROUP_SIZE = 4
_MIN_POINTS = 10
_BINS_PER_PERSON = 12
_MIN_DIP = 0.1
"""The minimum dip between two heads, as a fraction of the height of the lower head."""


class PartPeople(Refinement):
    """Splits a narrow cluster midway between the peaks of its height profile, which are heads.

    Every part must look like a pedestrian: it is no wider than `width`, and its peak is near its
    middle and between the two heights. The recipe needs a ground stage, which gives the heights
    above ground. Time is about linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.PartPeople()])
    """

    slot = "people"
    title = "Split pedestrians"
    advice = "For street scenes. Splits groups of pedestrians by finding their heads."

    width: Length = parameter(0.9, "Maximum width of one pedestrian", title="Pedestrian width")
    min_height: Length = parameter(
        1.35, "Minimum height of a pedestrian", title="Minimum height", advanced=True
    )
    max_height: Length = parameter(
        2.1, "Maximum height of a pedestrian", title="Maximum height", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        if HEIGHT not in selection.derived:
            return Refined(clusters, "No clusters were split. Add a ground removal stage first.")
        split, next_id, groups, people = ids.copy(), int(ids.max()) + 1, 0, 0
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
                split[rows[parts > 0]] = next_id - 1 + parts[parts > 0]
                next_id, groups, people = next_id + len(heads) - 1, groups + 1, people + len(heads)
        return Refined(
            clusters.with_ids(split),
            f"Split {counted(groups, 'cluster')} into {people:,} pedestrians."
            if groups
            else "Found no cluster that looks like a group of pedestrians.",
        )

    def _narrow_clusters(
        self, positions: Floats, ids: Labels, work: Work
    ) -> Iterator[tuple[Keys, Floats]]:
        """Each cluster the size of a few people: its rows, and their positions along it."""
        longest = _MAX_GROUP_SIZE * self.width
        # A hull takes much memory, and a dense cloud can have very many tiny clusters.
        is_enough = sizes_and_first_rows(ids)[0] >= 2 * _MIN_POINTS
        new_ids = np.where(is_enough, is_enough.cumsum(dtype=np.int32) - 1, NOISE)
        ids = renumbered(ids, new_ids, work)
        hulls = hulls_of(positions, ids, int(is_enough.sum()), longest, work)
        spans, cluster_heights = extents(hulls)
        lengths, angles = spans.max(axis=1), (spans.argmin(axis=1) + ANGLES // 2) % ANGLES
        fits = cluster_heights <= self.max_height
        fits &= (spans.min(axis=1) <= self.width) & (self.width < lengths) & (lengths < longest)

        # The negative ids (noise, ground and removed points) index the last three entries.
        rows = np.flatnonzero(np.append(fits, [False] * 3).take(ids))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        along = np.einsum("ij,ji->i", positions[rows, :2], DIRECTIONS[:, angles[ids[rows]]])
        stop = 0
        for size in hulls[fits, SIZE].astype(int).tolist():
            start, stop = stop, stop + size
            yield rows[start:stop], along[start:stop]

    def _is_person(self, offsets: Floats, height: float) -> bool:
        if len(offsets) < _MIN_POINTS or not self.min_height <= height <= self.max_height:
            return False
        left, right = -offsets.min(), offsets.max()
        return bool(left + right <= self.width and abs(left - right) <= self.width / 3)


@kernel
def _find_heads(along: Floats, heights: Floats, bin_width: float) -> Keys:
    """The highest point of each peak in the height profile, from left to right."""
    start = along[0]
    for position in along:
        start = min(start, position)
    profile = np.empty(_MAX_GROUP_SIZE * _BINS_PER_PERSON, np.int64)
    for index in range(len(profile)):
        profile[index] = -1
    for point in range(len(along)):
        index = min(int((along[point] - start) / bin_width), len(profile) - 1)
        if profile[index] < 0 or heights[point] > heights[profile[index]]:
            profile[index] = point

    # The heads overwrite the part of the profile that has already been read.
    last, dip = 0, np.inf
    for index in range(len(profile)):
        point = profile[index]
        if point < 0:
            continue
        if dip < (1 - _MIN_DIP) * min(heights[profile[last]], heights[point]):
            last += 1
            profile[last], dip = point, np.inf
        elif heights[point] > heights[profile[last]]:
            profile[last], dip = point, np.inf
        else:
            dip = min(dip, heights[point])
    return profile[: last + 1]
