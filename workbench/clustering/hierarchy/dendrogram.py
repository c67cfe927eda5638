"""The groups that the spanning tree's links form when taken from the shortest up.

Equally long links are taken at once, as Campello, Moulavi and Sander define it. So the groups
depend neither on the order of the points nor on which of several spanning trees was found.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.hierarchy.spanning_tree import Forest
from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, taken
from workbench.spatial.sorting import stable_order
from workbench.spatial.union_find import find_root

_ALONE = -1


class Dendrogram(NamedTuple):
    """One group per link, by ascending level, and then the whole cloud at an infinite level."""

    level: Floats
    """The length at which the group forms."""
    size: Indices
    """0 for one that is only part of a larger group at the same level, and is nobody's parent."""
    parent: Indices
    first_group: Indices
    """Per input row."""


def build_dendrogram(tree: Forest, rows: Indices, work: Work) -> Dendrogram:
    """`rows` gives the input row of each of the tree's points."""
    count, order = len(rows), stable_order([tree.squared_lengths], work)
    level = np.append(taken(tree.squared_lengths, order, work), np.inf)
    np.sqrt(level, out=level)
    size, parent, first_group = (np.full(count, fill, np.int32) for fill in (count, count - 1, 0))
    groups = Dendrogram(level, size, parent, first_group)
    work.check()
    ends = taken(tree.ends, order, work)
    sets, group_of_set = np.arange(count, dtype=np.int32), np.full(count, _ALONE, np.int32)
    for start in range(0, len(ends), POINTS_PER_PASS):
        work.check()
        stop = min(start + POINTS_PER_PASS, len(ends))
        _add_links(groups, ends, rows, sets, group_of_set, start, stop)
    _fuse_equal_levels(groups)
    return groups


@kernel
def _add_links(
    groups: Dendrogram,
    ends: Indices,
    rows: Indices,
    sets: Indices,
    group_of_set: Indices,
    start: int,
    stop: int,
) -> None:
    for link in span(start, stop):
        roots = find_root(sets, ends[link, 0]), find_root(sets, ends[link, 1])
        total, most, largest = 0, 0, 0
        for root in roots:
            part, size = group_of_set[root], 1
            if part == _ALONE:
                groups.first_group[rows[root]] = link
            else:
                groups.parent[part], size = link, groups.size[part]
            total += size
            if size > most:
                most, largest = size, root
        sets[roots[0]] = sets[roots[1]] = largest
        groups.size[link], group_of_set[largest] = total, link


@kernel
def _fuse_equal_levels(groups: Dendrogram) -> None:
    for group in range(len(groups.level) - 2, -1, -1):
        if groups.size[groups.parent[group]] == 0:
            groups.parent[group] = groups.parent[groups.parent[group]]
        if groups.level[groups.parent[group]] == groups.level[group]:
            groups.size[group] = 0
    for row in range(len(groups.first_group)):
        if groups.size[groups.first_group[row]] == 0:
            groups.first_group[row] = groups.parent[groups.first_group[row]]
