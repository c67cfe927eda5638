"""Single moves of a pass of Hartigan's or MacQueen's method, for someone who watches.

A pass visits each point once, in tree order. So its moves are the differences between the clusters
before and after it, and any state on the way follows from those two without running it again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.circles import circles, lines_of
from workbench.clustering.kmeans.assignment import INERTIA
from workbench.core.arrays import AnyArray, Floats, Labels, Mask
from workbench.core.pointwise import PerPoint, Pointwise, indices, mapped
from workbench.core.step import Lines, Step
from workbench.core.wording import in_digits
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.reordering import reordered

_RING = 0.022
"""The radius of the ring around a point, as a share of the cloud's size."""
_REACH = 1.5
"""A close-up of a move reaches this many times as far as the farther centroid."""


class Partition(NamedTuple):
    ids: Callable[[Work], Labels]
    means: Floats
    """Relative to the tree's origin."""
    inertia: float


class _State(NamedTuple):
    centers: Floats
    sizes: Floats
    inertia: float


@dataclass(frozen=True)
class PassMoves:
    points: Points
    is_hartigan: bool
    before: Partition
    after: Callable[[Work], Labels]

    def steps(self, heading: str, most: int, work: Work) -> Iterator[Step]:
        """Two steps for each of `most` moves, spread over the pass: its costs, and the move."""
        tree, before, after = self.points.tree(work), self.before.ids(work), self.after(work)
        places = np.flatnonzero((before != after).take(tree.rows))
        rows, k = tree.rows[places], len(self.before.means)
        values, sources, targets = tree.coords[:, places].T, before[rows], after[rows]
        sizes = np.bincount(before, minlength=k).astype(np.float64)

        def state_after(count: int) -> _State:
            means, own_sizes, inertia = self.before.means, sizes.copy(), self.before.inertia
            sums = np.zeros_like(means)
            for sign, ids in (-1, sources[:count]), (1, targets[:count]):
                offsets = values[:count] - means[ids]
                own_sizes += sign * np.bincount(ids, minlength=k)
                sums += sign * np.column_stack([np.bincount(ids, each, k) for each in offsets.T])
                inertia += sign * float(np.square(offsets).sum())
            shifts = sums / own_sizes.clip(1)[:, None]
            return _State(means + shifts, own_sizes, max(inertia - (shifts * sums).sum(), 0.0))

        # In each part of the pass, the point farthest from its centroid is the easiest to see.
        remoteness = np.square(values - self.before.means[sources]).sum(axis=1)
        for part in np.array_split(np.arange(len(rows)), min(most, len(rows))):
            move = int(part[remoteness[part].argmax()])
            work.check()
            pair = [sources[move], targets[move]]
            title = f"{heading}, move {move + 1:,} of {len(rows):,}"
            old, new = state_after(move), state_after(move + 1)
            squares = np.square(values[move] - old.centers[pair]).sum(axis=1)
            caption, notes = self._costs(squares, old.sizes[pair])
            caption, ends = f"{title}: {caption}", old.centers[pair] + tree.origin
            step = self._step(caption, "compare", old, int(places[move]), rows[move], pair, work)
            focus = partial(_surroundings, self.points, rows[move], ends)
            yield replace(step, notes=list(zip(ends, notes, strict=True)), focus=focus)
            gain = np.subtract(*_inertia_changes(squares, old.sizes[pair]))
            caption = (
                f"{title}: the circled point changes cluster, and both centroids shift at once. "
                f"The inertia falls by {in_digits(gain, 3)}."
            )
            step = self._step(caption, "move", new, int(places[move]) + 1, rows[move], pair, work)
            yield replace(step, focus=focus)

    def _costs(self, squares: Floats, sizes: Floats) -> tuple[str, list[str]]:
        """As a sentence, and as a note for each of the two centroids."""
        if not self.is_hartigan:
            own, other = _told_apart(np.sqrt(squares))
            distances = f"{own} from its own centroid, but only {other} from another"
            return f"the circled point is {distances}.", [f"own: {own}", f"nearer: {other}"]
        own, other = _told_apart(_inertia_changes(squares, sizes))
        though = ", although that centroid is farther" if squares[1] > squares[0] else ""
        costs = f"{own} in its own cluster, but only {other} in another"
        return f"the circled point costs {costs}{though}.", [f"stay: {own}", f"move: {other}"]

    def _step(
        self,
        caption: str,
        line: str,
        state: _State,
        visited: int,
        row: int,
        pair: list[int],
        work: Work,
    ) -> Step:
        centers, count = state.centers + self.points.tree(work).origin, len(self.points)
        return Step(
            caption,
            self._ids_after(visited, work),
            {INERTIA: float(state.inertia)},
            centers,
            partial(_spokes, self.points, self.points.values[row], centers, pair),
            Pointwise.of(count, lambda some, _: pale_where(indices(some, count) == row)),
            line=line,
        )

    def _ids_after(self, visited: int, work: Work) -> Pointwise:
        rows = self.points.tree(work).rows
        is_visited = reordered(rows, lambda places: indices(places, len(rows)) < visited)
        return mapped(np.where, is_visited, self.after, self.before.ids)


def changed(ids: PerPoint, other_ids: PerPoint) -> Pointwise:
    """The highlight of the points whose ids differ."""
    return mapped(lambda ours, theirs: pale_where(ours != theirs), ids, other_ids)


def pale_where(mask: Mask) -> AnyArray:
    """A highlight through which the clusters' colours still show."""
    return mask * np.float32(0.65)


def ring_around(points: Points, place: Floats, most: float = np.inf) -> Floats:
    """Segments that mark one point. Outliers do not change their size."""
    sample = points.values[:: 1 + len(points) // 500, :3]
    size = np.linalg.norm(np.subtract(*np.quantile(sample, [0.98, 0.02], axis=0)))
    return circles(points, place[None], min(_RING * float(size), most))


def _spokes(points: Points, place: Floats, centers: Floats, pair: list[int]) -> Lines:
    """The ring has the colour of the cluster that the point goes to."""
    spokes = ((np.array([[place, centers[each]]]), each) for each in pair)
    reach = float(np.linalg.norm(centers[pair] - place, axis=1).max())
    return lines_of((ring_around(points, place, reach / 6), pair[1]), *spokes)


def _surroundings(points: Points, row: int, centers: Floats) -> Floats:
    place = points.values[row]
    reach = float(np.linalg.norm(centers - place, axis=1).max())
    return np.vstack([centers, circles(points, place[None], _REACH * reach, is_ball=False)[:, 0]])


def _inertia_changes(squares: Floats, sizes: Floats) -> Floats:
    """What leaving the first cluster saves, and what joining the second adds."""
    return squares * sizes / np.add(sizes, (-1, 1), dtype=np.float64)


def _told_apart(values: Floats) -> list[str]:
    """With as many digits as it takes to see that they differ."""
    for digits in range(3, 14):
        texts = [in_digits(each, digits) for each in values]
        if texts[0] != texts[1]:
            break
    return texts
