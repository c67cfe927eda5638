"""Rearranges points, and their ids, that are in tree order."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.tree import BoxTree


class Grouped(NamedTuple):
    """Cluster i has the columns from `bounds[i]` up to `bounds[i + 1]`."""

    coords: Floats
    rows: Indices
    bounds: list[int]


def group_by_cluster(tree: BoxTree, ids: Labels, k: int, work: Work) -> Grouped:
    """A counting sort, so each cluster's points stay in tree order."""
    chunk = max(POINTS_PER_PASS, -(-len(ids) // 256))
    sizes = np.array(work.spread(lambda a, b: np.bincount(ids[a:b], minlength=k), len(ids), chunk))
    bounds = np.append(0, sizes.sum(axis=0).cumsum())
    places = bounds[:-1] + sizes.cumsum(axis=0) - sizes
    coords, rows = np.empty_like(tree.coords), np.empty_like(tree.rows)
    # Otherwise the first chunk, which writes all over, would wait for all the memory at once.
    work.spread(lambda axis, _: coords[axis].fill(0.0), len(coords), 1)
    work.spread(_deal, len(ids), chunk, tree, ids, places, chunk, coords, rows)
    return Grouped(coords, rows, bounds.tolist())


@kernel
def _deal(
    tree: BoxTree,
    ids: Labels,
    places: Indices,
    chunk: int,
    coords: Floats,
    rows: Indices,
    start: int,
    stop: int,
) -> None:
    next_place = places[start // chunk]
    for point in span(start, stop):
        place = next_place[ids[point]]
        next_place[ids[point]] = place + 1
        rows[place] = tree.rows[point]
        for axis in range(len(tree.axes)):
            coords[axis, place] = tree.coords[axis, point]
