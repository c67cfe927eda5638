"""Downsampling in colour space, which makes colour quantisation fast on a large picture."""

import numpy as np

from workbench.core.arrays import Bytes, Indices, Mask, read_only
from workbench.core.color_spaces import lab
from workbench.core.jit import inline, kernel
from workbench.core.parameters import Count, parameter
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

_BITS = 6
_DROPPED = 8 - _BITS


class ColorSampling(Preparation):
    """Keeps a random sample. Every other point gets the label of the sample nearest in colour.

    Colours are rounded to 6 bits per channel and compared in CIE L*a*b*, so each is looked up only
    once, and the cost is two passes over the points. A cloud without colours is kept whole.

    >>> recipe = wb.Recipe(wb.KMeans(k=8), [wb.ColorSampling()], features="lab")
    """

    slot = "sample"
    title = "Colour sampling"
    advice = "Clusters a sample of the colours. Each other point follows the most similar one."

    points: Count = parameter(
        5000, "Number of points in the sample", title="Sample size", slider=(1000, 200_000)
    )

    @property
    def needs_setup(self) -> bool:
        return False

    def apply(self, selection: Selection, work: Work) -> StageResult:
        count = len(selection.points)
        if selection.cloud.colors is None or count <= self.points:
            return StageResult(np.ones(count, np.bool_), False, np.arange(count, dtype=np.int32))
        colors = read_only(np.ascontiguousarray(selection.of_points(selection.cloud.colors)))
        rows, is_used = selection.points.sample_rows(self.points), np.zeros(8**_BITS, np.bool_)
        work.spread(_mark_bins, count, 8 * POINTS_PER_PASS, colors, is_used)
        bins = np.flatnonzero(is_used)
        levels = np.column_stack(np.unravel_index(bins, (2**_BITS,) * 3))
        middles = lab(((levels << _DROPPED) + 2**_DROPPED // 2).astype(np.uint8))
        tree, nearest = Points(lab(colors[rows]), work).tree(work), np.empty(len(is_used), np.int32)
        nearest[bins] = rows[nearest_neighbors(tree, middles, 1, work).rows[:, 0]]
        kept, representatives = np.zeros(count, np.bool_), np.empty(count, np.int32)
        work.spread(_look_up_bins, count, 8 * POINTS_PER_PASS, colors, nearest, representatives)
        kept[rows], representatives[rows] = True, rows
        return StageResult(kept, representatives=representatives)


@inline
def _bin_of(colors: Bytes, row: int) -> np.uint32:
    red, green, blue = colors[row, 0], colors[row, 1], colors[row, 2]
    return np.uint32(
        ((red >> _DROPPED << _BITS) + (green >> _DROPPED) << _BITS) + (blue >> _DROPPED)
    )


@kernel
def _mark_bins(colors: Bytes, is_used: Mask, start: int, stop: int) -> None:
    for row in span(start, stop):
        # Threads that only read the table do not compete for its cache lines.
        if not is_used[_bin_of(colors, row)]:
            is_used[_bin_of(colors, row)] = True


@kernel
def _look_up_bins(colors: Bytes, table: Indices, found: Indices, start: int, stop: int) -> None:
    for row in span(start, stop):
        found[row] = table[_bin_of(colors, row)]
