"""Counts the points of each cluster, and renumbers them. Negative ids are no clusters."""

import numpy as np

from workbench.core.arrays import Indices, Labels, read_only
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS


def sizes_and_first_rows(ids: Labels) -> tuple[Indices, Indices]:
    """By id. The first row of an id that has no points is undefined."""
    return _tally(read_only(ids), max(int(ids.max(initial=-1)) + 1, 0))


def renumbered(ids: Labels, new_ids: Labels, work: Work) -> Labels:
    """`new_ids[ids]`, but negative ids stay as they are."""
    changed = np.empty_like(ids)
    work.spread(_look_up, len(ids), 8 * POINTS_PER_PASS, read_only(ids), new_ids, changed)
    return changed


@kernel
def _tally(ids: Labels, id_count: int) -> tuple[Indices, Indices]:
    sizes, first_rows = np.zeros(id_count + 1, np.int32), np.empty(id_count + 1, np.int32)
    for row in range(len(ids) - 1, -1, -1):
        place = max(ids[row] + 1, 0)  # Place 0 takes the points in no cluster, without a branch.
        sizes[place] += 1
        first_rows[place] = row
    return sizes[1:], first_rows[1:]


@kernel
def _look_up(ids: Labels, new_ids: Labels, changed: Labels, start: int, stop: int) -> None:
    for row in span(start, stop):
        changed[row] = new_ids[ids[row]] if ids[row] >= 0 else ids[row]
