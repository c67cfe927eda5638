"""Cuts a survey into rectangles in plan, and stores each point in every tile that needs it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.work import Work
from workbench.scale.engine import Engine
from workbench.scale.tiles.context import Context, within
from workbench.scale.tiles.planning import Halos
from workbench.scale.tiles.scratch import Scratch
from workbench.scale.tiles.survey import Chunk
from workbench.stages.selection import select_valid

_PLANNED_FILL = 0.9
_USEFUL_CUT = 0.7
"""A tile is cut only if a half, with its halo, has at most this share of the points."""


class Tile(NamedTuple):
    number: int
    box: Floats
    spans: list[tuple[int, int, int]]
    """The chunk, start and stop of each run of its points and of its halo's."""
    own_spans: Keys
    """(S, 3): the same for its own points alone."""


class Cut(NamedTuple):
    """A node of a kd-tree, whose leaves are the numbers of tiles."""

    axis: int
    value: float
    below: "Cut | int"
    above: "Cut | int"


def plan_tiles(sample: Floats, most: float, halo: float) -> tuple[Cut | int, Floats]:
    """Cuts until a tile with its halo holds `most` sample points. Gives the tree and the boxes."""
    boxes: list[Floats] = []

    def divide(near: Floats, box: Floats) -> Cut | int:
        own = near[within(near, box)]
        if len(near) > most and len(own):
            # Quantiles keep outliers from deciding the size.
            sides = np.ptp(np.quantile(own, [0.05, 0.95], axis=0), axis=0) / 0.9
            axis = int(sides.argmax())
            along, middle = near[:, axis], np.median(own[:, axis])
            halves = np.mean(along <= middle + halo), np.mean(along >= middle - halo)
            if max(halves) <= _USEFUL_CUT:
                # The tiles should come out as squares that just fit, since those waste least halo.
                side = math.sqrt(_PLANNED_FILL * most * sides.prod() / len(own)) - 2 * halo
                count = max(math.ceil(sides[axis] / side), 2) if side > halo else 2
                value = float(np.quantile(own[:, axis], count // 2 / count))
                if not own[:, axis].min() < value < own[:, axis].max():
                    value = float(middle)
                value += 1e-6 * halo  # Copies of a point stay together, however they were rounded.
                below, above = box.copy(), box.copy()
                below[1, axis] = above[0, axis] = value
                parts = near[along <= value + halo], near[along >= value - halo]
                return Cut(axis, value, divide(parts[0], below), divide(parts[1], above))
        boxes.append(box)
        return len(boxes) - 1

    return divide(sample, np.array([[-np.inf] * 2, [np.inf] * 2])), np.array(boxes)


def distribute(
    chunks: Sequence[Chunk],
    plan: tuple[Cut | int, Floats],
    context: Context,
    halos: Halos,
    engine: Engine,
    work: Work,
) -> list[Tile]:
    """`plan` is from `plan_tiles`. Tiles with no points of their own are left out."""
    store, (tree, boxes) = Scratch(engine.scratch), plan
    tasks = [partial(_sort_chunk, store, context, tree, halos, chunk) for chunk in chunks]
    spans, own = defaultdict(list), defaultdict(list)
    for chunk, runs in enumerate(engine.in_order(tasks, work)):
        store.valid.discard(chunk)
        for tile, start, stop, count in runs:
            spans[tile].append((chunk, start, stop))
            if count:
                own[tile].append((chunk, 0, count))
    return [Tile(n, boxes[t], spans[t], np.array(own[t])) for n, t in enumerate(sorted(own))]


def _sort_chunk(
    store: Scratch, context: Context, tree: Cut | int, halos: Halos, chunk: Chunk, work: Work
) -> list[tuple[int, int, int, int]]:
    """Sorts a chunk by tile. Gives each tile's number, start, stop and count of own points."""
    points = store.valid.mapped(chunk.number)
    plan, reach = points["plan"], np.full(len(points["row"]), halos.full)
    if halos.sparse_stage and len(plan) and isinstance(tree, Cut):
        selection = select_valid(context.cloud(points, with_copies=True)[0], work)
        reach[halos.sparse_stage.halo_points(selection, work)] = halos.sparse

    if not (
        found := [*_descend(tree, plan, reach, np.arange(len(plan)), np.ones(len(plan), np.bool_))]
    ):
        return []
    tiles, rows, are_own = zip(*found, strict=True)
    order, is_own = np.concatenate(rows), np.concatenate(are_own)
    columns = {name: each.take(order, axis=0) for name, each in points.items() if name != "plan"}
    store.distributed.save(chunk.number, columns | {"is_own": is_own})
    store.order.save(chunk.number, columns["row"][is_own] - chunk.first_row)
    ends = np.cumsum([0, *map(len, rows)]).tolist()
    return [*zip(tiles, ends[:-1], ends[1:], (int(each.sum()) for each in are_own), strict=True)]


def _descend(
    node: Cut | int, plan: Floats, reach: Floats, rows: Keys, is_own: Mask
) -> Iterator[tuple[int, Keys, Mask]]:
    """Yields each tile with the rows that are within their `reach` of it, and which are inside."""
    if len(rows) and isinstance(node, Cut):
        offsets, reaches = plan[rows, node.axis] - node.value, reach[rows]
        near = np.flatnonzero(offsets <= reaches)
        yield from _descend(node.below, plan, reach, rows[near], (is_own & (offsets < 0))[near])
        near = np.flatnonzero(offsets >= -reaches)
        yield from _descend(node.above, plan, reach, rows[near], (is_own & (offsets >= 0))[near])
    elif len(rows) and isinstance(node, int):
        yield node, rows, is_own
