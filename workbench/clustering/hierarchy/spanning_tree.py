"""The minimum spanning tree under mutual reachability distance, by Borůvka's method.

In each round every piece takes its shortest link to another, which about halves their number at
the least. Equally short links allow several trees, but all have the same pieces at every length.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.hierarchy.shortest_links import NONE, Outlook, find_shortest_links
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.core_distances import squared_core_distances
from workbench.spatial.ordering import taken
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree
from workbench.spatial.union_find import find_root, join

_PROGRESS_OF_CORE_DISTANCES, _PROGRESS_OF_ROUNDS = 0.25, 0.85


class Forest(NamedTuple):
    """The state after some rounds. Points are in tree order; the first three arrays are shared."""

    squared_core: Floats
    ends: Indices
    """(E, 2): the links so far."""
    squared_lengths: Floats
    first_piece: Indices
    """Per point: its piece after the first round. Empty before that."""
    ids: Labels
    """Per such piece: the id under which it goes now. The largest lends its id in a merger."""

    @property
    def piece_count(self) -> int:
        return len(self.squared_core) - len(self.ends)


def growing_forest(points: Points, min_samples: int, work: Work) -> Iterator[Forest]:
    """The states from lone points to one tree. Once complete, they are kept for the next call."""
    kept: list[Forest] = points.remember("spanning tree", list, min_samples)
    if kept:
        yield from kept
        return
    states = []
    for forest in _grow(points.tree(work), min(min_samples, len(points)), work):
        states.append(forest)
        yield forest
    kept[:] = states


def spanning_tree(points: Points, min_samples: int, work: Work) -> Forest:
    (complete,) = deque(growing_forest(points, min_samples, work), maxlen=1)
    return complete


def _grow(tree: BoxTree, min_samples: int, work: Work) -> Iterator[Forest]:
    count = len(tree.rows)
    core = squared_core_distances(tree, min_samples, _PROGRESS_OF_CORE_DISTANCES, work)
    ends, lengths = np.empty((count - 1, 2), np.int32), np.empty(count - 1)
    first_piece = current_piece = ids = np.empty(0, np.int32)
    yield Forest(core, ends[:0], lengths[:0], first_piece, ids)

    pieces, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    outlook = Outlook(core, pieces, core.copy(), np.full(count, NONE, np.int32))
    while len(sizes) > 1:
        sources = _starts_of_shortest_links(tree, outlook, sizes, work)
        new_piece, heirs, sizes = _merge(outlook, sources, sizes, ends, lengths)
        outlook = outlook._replace(piece=taken(new_piece, outlook.piece, work))
        if len(first_piece) == 0:
            first_piece = new_piece
            current_piece = ids = np.arange(len(sizes), dtype=np.int32)
        else:
            current_piece, ids = new_piece.take(current_piece), ids.take(heirs)
        linked = count - len(sizes)
        yield Forest(core, ends[:linked], lengths[:linked], first_piece, ids.take(current_piece))


def _starts_of_shortest_links(
    tree: BoxTree, outlook: Outlook, sizes: Indices, work: Work
) -> Indices:
    """Per piece. The largest sits the round out: it costs the most, and the others come to it."""
    limits, sources = np.full(len(sizes), np.inf), np.full(len(sizes), NONE, np.int32)
    limits[sizes.argmax()] = 0
    _note_known_links(outlook, limits, sources)
    progress = work.progress + (_PROGRESS_OF_ROUNDS - work.progress) / 4
    find_shortest_links(tree, outlook, limits, progress, work)
    _note_known_links(outlook, limits, sources)
    return sources


@kernel
def _note_known_links(outlook: Outlook, limits: Floats, sources: Indices) -> None:
    for point in range(len(outlook.piece)):
        piece, partner = outlook.piece[point], outlook.partner[point]
        if partner == NONE or outlook.piece[partner] == piece:
            outlook.partner[point] = NONE
        elif outlook.floor[point] < limits[piece]:
            limits[piece], sources[piece] = outlook.floor[point], point


@kernel
def _merge(
    outlook: Outlook, sources: Indices, sizes: Indices, ends: Indices, lengths: Floats
) -> tuple[Indices, Indices, Indices]:
    """Add the links; return each piece's new number, and each new one's largest part and size."""
    parent, new_piece = np.empty(len(sizes), np.int32), np.empty(len(sizes), np.int32)
    for piece in range(len(sizes)):
        parent[piece] = piece
    link = len(outlook.piece) - len(sizes)
    for piece in range(len(sizes)):
        point = sources[piece]
        if point == NONE:
            continue
        other = outlook.piece[outlook.partner[point]]
        # Links that would close a loop are all equally long, so any one of them may be left out.
        if find_root(parent, piece) != find_root(parent, other):
            join(parent, piece, other)
            ends[link, 0], ends[link, 1] = point, outlook.partner[point]
            lengths[link] = outlook.floor[point]
            link += 1
    heirs = np.empty(len(outlook.piece) - link, np.int32)
    new_sizes, count = np.empty(len(heirs), np.int32), 0
    for piece in range(len(sizes)):
        root = find_root(parent, piece)
        if root == piece:
            new_piece[piece], heirs[count], new_sizes[count] = count, piece, 0
            count += 1
        merged = new_piece[piece] = new_piece[root]
        new_sizes[merged] += sizes[piece]
        if sizes[piece] > sizes[heirs[merged]]:
            heirs[merged] = piece
    return new_piece, heirs, new_sizes
