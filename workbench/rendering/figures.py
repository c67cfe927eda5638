"""The layout and the colours of a step's figure: a matrix or a condensed tree."""

from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Bytes, Floats, Indices, Mask
from workbench.core.step import CondensedTree, Matrix
from workbench.core.wording import round_length
from workbench.core.work import Work
from workbench.pipeline.run_step import RunStep
from workbench.segmentation.colors import mean_colors, rgba

_GAP = 0.05
"""The room between two branches, as a fraction of the largest size."""
_TAIL = 0.1
"""The axis need not go on once a node is down to this fraction of its points."""
_LOGARITHMIC_FROM = 25
"""The axis is logarithmic if it is this many times as long as the median level of birth."""
_BELOW_SELECTED = 0.35
_TICKS = 6
_MOST_MIXED = 20_000


class MatrixLayout(NamedTuple):
    title: str
    pixels: Bytes
    """(M, M, 4): each entry in its row's colour, as opaque as its value is high."""
    points: Indices
    """One of the cloud's rows for each row and column."""
    rows: Indices
    """The matrix's row for each of the cloud's, or -1."""
    colors: Bytes
    """(M, 4): the mean colour of the points of each row."""

    @classmethod
    def of(cls, matrix: Matrix, step: RunStep, colors: Bytes) -> Self:
        """`colors` has a row for each of the cloud's."""
        kept = step.selection.kept
        rows = matrix.points if kept is None else np.flatnonzero(kept)[matrix.points]
        per_row, stride = step.selection.per_row(matrix.rows, -1), 1 + len(colors) // _MOST_MIXED
        sample = np.union1d(stride * np.flatnonzero(per_row[::stride] >= 0), rows)
        own = np.full((len(rows), 4), 255, np.uint8)
        own[:, :3] = mean_colors(colors[sample, :3], per_row[sample].astype(np.int32), len(rows))
        pixels = np.repeat(own[:, None], len(rows), axis=1)
        pixels[..., 3] = matrix.values.clip(0, 1) * 255
        return cls(matrix.title, pixels, rows.astype(np.int32), per_row, own)


class TreeLayout(NamedTuple):
    """Places run from 0 to 1, rightwards and downwards. The arrays have an entry for each node."""

    title: str
    parents: Indices
    middles: Floats
    outlines: list[Floats]
    """A polygon, as wide at each level as the node has points there."""
    colors: Bytes
    nodes: Indices
    """The deepest node of each of the cloud's rows, or -1."""
    levels: tuple[float, float]
    """The levels at the top and at the bottom."""
    is_logarithmic: bool
    cut: float | None
    """The level at which the step cuts the tree."""

    @classmethod
    def of(cls, tree: CondensedTree, step: RunStep, swatches: Indices, work: Work) -> Self:
        """`swatches` are indexed by the tree's ids. A selected node's descendants are paler."""
        ids = tree.ids.copy()
        for node, parent in enumerate(tree.parents):
            ids[node] = ids[parent] if ids[node] < 0 and parent >= 0 else ids[node]
        colors = rgba(swatches, ids, _BELOW_SELECTED * (ids != tree.ids))
        middles, width = _middles(tree)
        nodes = step.selection.per_row(tree.nodes(work), -1)
        rest = colors, nodes, *_level_axis(tree), tree.level
        layout = cls(tree.title, tree.parents, middles, [], *rest)
        for middle, levels, sizes in zip(middles, tree.levels, tree.sizes, strict=True):
            x, y = sizes / width / 2, layout.depths(levels)
            polygon = np.append(middle - x, middle + x[::-1]), np.append(y, y[::-1])
            layout.outlines.append(np.column_stack(polygon))
        return layout

    @property
    def ticks(self) -> Floats:
        """Round levels at which to label the axis."""
        top, bottom = self.levels
        if not self.is_logarithmic:
            return np.arange(0, bottom, round_length(bottom / (_TICKS - 2)))
        ticks = np.unique([round_length(each) for each in np.geomspace(top, bottom, _TICKS)])
        return np.asarray(ticks[ticks >= top])

    def depths(self, levels: Floats) -> Floats:
        top, bottom = self.levels
        if self.is_logarithmic:
            return np.asarray(np.log(np.maximum(levels, top) / top) / np.log(bottom / top))
        return (levels - top) / (bottom - top)

    def rows_below(self, node: int) -> Mask:
        """The cloud's rows that belong to the node or to a descendant."""
        is_below = np.arange(len(self.parents) + 1) == node  # The last is for rows with no node.
        for child in range(node + 1, len(self.parents)):
            is_below[child] = is_below[self.parents[child]]
        return np.asarray(is_below[self.nodes])

    def nodes_within(self, rows: Mask) -> Mask:
        """The nodes of whose points, descendants included, at least half are among these rows."""
        count = len(self.parents) + 1
        shares = np.bincount(self.nodes + 1, rows - 0.5, count)[1:]
        for node in np.flatnonzero(self.parents >= 0)[::-1]:
            shares[self.parents[node]] += shares[node]
        return np.asarray(shares >= 0)


def _middles(tree: CondensedTree) -> tuple[Floats, float]:
    """Each node has a strip that holds its children's. Also gives the whole width, in points."""
    sizes = np.array([each.max() for each in tree.sizes])
    # The roots are the children of one more node, at -1.
    widths, needed = np.append(sizes + _GAP * sizes.max(), 0), np.zeros(len(sizes) + 1)
    for node in reversed(range(len(sizes))):
        widths[node] = max(widths[node], needed[node])
        needed[tree.parents[node]] += widths[node]
    widths[-1] = needed[-1]
    middles, free = np.empty(len(sizes)), np.zeros(len(widths))
    for node, parent in enumerate(tree.parents):
        widths[node] *= widths[parent] / needed[parent]
        free[node], middles[node] = free[parent], free[parent] + widths[node] / 2
        free[parent] += widths[node]
    return middles / widths[-1], float(widths[-1])


def _level_axis(tree: CondensedTree) -> tuple[tuple[float, float], bool]:
    """A linear axis makes a node's area its stability, but cannot show very unequal densities."""
    births = np.array([levels[0] for levels in tree.levels])
    pairs = zip(tree.levels, tree.sizes, strict=True)
    ends = [levels[sizes >= _TAIL * sizes[0]][-1] for levels, sizes in pairs]
    bottom, later = 1.05 * float(max(ends)) or 1.0, births[(births > 0) & (tree.parents >= 0)]
    if len(later) and bottom > _LOGARITHMIC_FROM * np.median(later):
        return (float(later.min()) / 1.5, bottom), True
    return (0.0, bottom), False
