"""From the scanned parts to a label for every row."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.choosing_eps import CURVE_SAMPLE, curve_k
from workbench.clustering.dbscan.euclidean import SURFACE_NEIGHBORS
from workbench.core.arrays import Floats, Indices, Keys, Labels
from workbench.core.errors import WorkbenchError
from workbench.core.labels import NOISE
from workbench.core.work import Share, Work
from workbench.scale.engine import Engine
from workbench.scale.tiles.dbscan import Tally, cluster_tile, number_clusters, sew_tile
from workbench.scale.tiles.partition import (
    Density,
    Store,
    Tile,
    halos_of,
    plan_cuts,
    save_rim,
    sort_part,
    tiles_of,
)
from workbench.scale.tiles.rules import Rules
from workbench.scale.tiles.scanning import Scanned
from workbench.scale.tiles.survey import Part
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points, sample_of

_MOST_PIECES = 2**31 - 1


class PartLabels(NamedTuple):
    """Where to find the labels of one part."""

    part: int
    spans: list[tuple[int, int, int]]
    """The tile, the start and the stop within it of each run of the part's sorted points."""

    def load(self, store: Store) -> Labels:
        labels = store.fates.load(self.part).astype(np.int32)
        if self.spans:
            pieces = np.concatenate([store.pieces.load(*span) for span in self.spans])
            labels[store.order.load(self.part)] = store.labels.mapped(0)[pieces]
        return labels


class Labelling(NamedTuple):
    parts: list[PartLabels]
    sizes: Keys
    tile_count: int


def label(
    parts: Sequence[Part],
    scanned: Sequence[Scanned],
    rules: Rules,
    tile_points: int,
    engine: Engine,
    work: Work,
) -> Labelling:
    if not any(each.kept for each in scanned):
        return Labelling(_by_part([], len(parts)), np.empty(0, np.int64), 0)
    store, radius = Store(engine.scratch), rules.recipe.algorithm.reach
    assert radius is not None
    density = Density(radius, rules.min_samples)
    shares = (Share(work, i, 4) for i in range(4))
    tiles = _sort_into_tiles(parts, scanned, tile_points, engine, next(shares))

    boxes = engine.results(
        [partial(save_rim, store, t, density.reach) for t in tiles], next(shares)
    )
    halos = halos_of(boxes, density.reach, tile_points)
    tallies = engine.results(
        [partial(cluster_tile, store, tile, halos[tile.number], density) for tile in tiles],
        next(shares),
    )
    for part in parts:
        store.sorted.discard(part.number)

    firsts = np.cumsum([0, *(len(each.sizes) for each in tallies)]).tolist()
    if firsts[-1] > _MOST_PIECES:
        raise WorkbenchError("there are over two thousand million clusters; raise the radius")
    pieces = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
    del tallies
    sewing = [
        partial(sew_tile, store, n, halo, {t: firsts[t] for t in (n, *halo.neighbors)}, density)
        for n, halo in enumerate(halos)
    ]
    links = []
    for seam in engine.in_order(sewing, next(shares)):
        pieces.add(seam.pieces, seam.gains)
        links.append(seam.links)

    labels, sizes = number_clusters(pieces, np.concatenate(links), rules.keeps)
    store.labels.save(0, np.append(labels, np.int32(NOISE)))
    return Labelling(_by_part(tiles, len(parts)), sizes, len(tiles))


def _sort_into_tiles(
    parts: Sequence[Part], scanned: Sequence[Scanned], tile_points: int, engine: Engine, work: Work
) -> list[Tile]:
    store, runs = Store(engine.scratch), []
    cuts, bounds = plan_cuts(np.concatenate([each.sample for each in scanned]), tile_points)
    tasks = [partial(sort_part, store, cuts, part.number, part.first_row) for part in parts]
    for number, each in enumerate(engine.in_order(tasks, work)):
        store.kept.discard(number)
        runs.append(each)
    return tiles_of(bounds, runs)


def _by_part(tiles: Sequence[Tile], part_count: int) -> list[PartLabels]:
    found = [PartLabels(part, []) for part in range(part_count)]
    for tile in tiles:
        place = 0
        for part, start, stop in tile.spans.tolist():
            found[part].spans.append((tile.number, place, place + stop - start))
            place += stop - start
    return found


class _Surroundings(Points):
    """The sample's points and their nearest neighbours: all that the k-distance curve looks at."""

    def __init__(self, values: Floats, sample: Indices) -> None:
        super().__init__(values)
        self._sample = sample

    def sample_rows(self, count: int) -> Indices:
        if count != CURVE_SAMPLE:  # The curve was no help, and the cloud's spacing is asked for.
            raise WorkbenchError("most points are copies of others, so give the radius yourself")
        return self._sample


def resolve_radius(
    algorithm: Algorithm, min_samples: int, counts: Sequence[int], engine: Engine, work: Work
) -> Algorithm:
    """`counts` are those of each part's kept points."""
    store, starts = Store(engine.scratch), np.cumsum([0, *counts])
    total, k = int(starts[-1]), max(curve_k(min_samples), SURFACE_NEIGHBORS)
    sample = sample_of(total, CURVE_SAMPLE)

    def positions(places: Keys) -> Floats:
        parts = starts.searchsorted(places, "right") - 1
        return np.concatenate(
            [store.kept.load(p)["xyz"][places[parts == p] - starts[p]] for p in np.unique(parts)]
        )

    queries = positions(sample)
    tasks = [
        partial(_nearest, store, part, int(starts[part]), queries, k)
        for part in np.flatnonzero(counts).tolist()
    ]
    places: Keys = np.empty((len(queries), 0), np.int64)
    squares: Floats = np.empty((len(queries), 0))
    for more_places, more_squares in engine.in_order(tasks, work):
        places, squares = np.hstack([places, more_places]), np.hstack([squares, more_squares])
        nearest = np.argsort(squares, axis=1, kind="stable")[:, :k]
        places = np.take_along_axis(places, nearest, axis=1)
        squares = np.take_along_axis(squares, nearest, axis=1)
    # Beyond the greatest k, the radius also depends on whether there are `min_samples` points.
    places = np.unique(np.concatenate([places.ravel(), sample, np.arange(min(min_samples, total))]))
    rows = places.searchsorted(sample).astype(np.int32)
    return algorithm.resolved(_Surroundings(positions(places), rows), Work(work.threads))


def _nearest(
    store: Store, part: int, start: int, queries: Floats, k: int, work: Work
) -> tuple[Keys, Floats]:
    tree = Points(store.kept.load(part)["xyz"], work).tree(work)
    found = nearest_neighbors(tree, queries, k, work)
    return found.rows.astype(np.int64) + start, found.squared_distances
