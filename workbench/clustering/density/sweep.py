"""Links core points in a sweep across the cloud, with a state to show after each stretch."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.clustering.density.fragments import FragmentTracker, LinkedSoFar
from workbench.clustering.density.linking import link_blocks, start_links
from workbench.core.arrays import Mask
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.spatial.cells import CellIndex
from workbench.spatial.input_order import in_input_order

_STRETCHES = 8


class Stretch(NamedTuple):
    linked: LinkedSoFar
    cluster_count: int

    @property
    def share(self) -> float:
        """Of the cloud that is done."""
        return self._points_done / len(self.linked.core)

    def step(self, caption: str) -> Step:
        """With the core points that still wait drawn pale."""
        return Step(
            caption,
            self.linked.ids,
            {"clusters": self.cluster_count},
            highlight=self._still_waiting if self.share < 1 else None,
            nbytes=self.linked.current_id.nbytes,
        )

    @property
    def _points_done(self) -> int:
        return int(self.linked.first_point[len(self.linked.first_id)])

    def _still_waiting(self, work: Work) -> Mask:
        waiting = self.linked.core.copy()
        waiting[: self._points_done] = False
        return in_input_order(self.linked.rows, waiting, work)


def link_core_points(index: CellIndex, core: Mask, work: Work) -> Iterator[Stretch]:
    """Each stretch takes in about the same number of points. The last completes the clusters."""
    links = start_links(index.cells, core)
    tracker = FragmentTracker(index.cells, links)
    linked_blocks = 0
    for number in range(1, _STRETCHES + 1):
        work.report(0.45 + 0.4 * number / _STRETCHES)
        _, blocks = index.blocks_holding(0, -(-len(core) * number // _STRETCHES))
        if blocks == linked_blocks:
            continue
        link_blocks(index, links, range(linked_blocks, blocks), work)
        linked_blocks = blocks
        linked = tracker.advance(int(index.cells.first_cell[blocks]))
        yield Stretch(linked, tracker.cluster_count)
