"""Runs the passes from the scanned chunks to a label for every row, and finds an automatic eps."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.choosing_eps import CURVE_SAMPLE, curve_k
from workbench.clustering.dbscan.euclidean import SURFACE_NEIGHBORS
from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.labels import NOISE
from workbench.core.work import Share, Work
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine
from workbench.scale.tiles import partition
from workbench.scale.tiles.dbscan import ClusterCounts, cluster_tile, link_tile, number_clusters
from workbench.scale.tiles.partition import Density, Scratch, Tile
from workbench.scale.tiles.survey import Chunk, ScannedChunk
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points, sample_of

_MAX_LOCAL_CLUSTERS = 2**31 - 1


class ChunkLabels(NamedTuple):
    """Where to find the labels of one chunk."""

    chunk: int
    spans: list[tuple[int, int, int]]
    """For each run of its sorted points: the tile, and the start and stop within that tile."""

    def load(self, store: Scratch) -> Labels:
        labels = store.initial_labels.load(self.chunk).astype(np.int32)
        if self.spans:
            local_ids = np.concatenate([store.local_ids.load(*span) for span in self.spans])
            labels[store.order.load(self.chunk)] = store.labels.mapped(0)[local_ids]
        return labels


class Labelling(NamedTuple):
    chunks: list[ChunkLabels]
    sizes: Keys
    tile_count: int


def label(
    chunks: Sequence[Chunk],
    scanned: Sequence[ScannedChunk],
    recipe: Recipe,
    tile_points: int,
    engine: Engine,
    work: Work,
) -> Labelling:
    if not any(each.kept for each in scanned):
        return Labelling(_by_chunk([], len(chunks)), np.empty(0, np.int64), 0)
    store, (radius, min_samples) = Scratch(engine.scratch), recipe.algorithm.as_dbscan()
    assert radius is not None
    density = Density(radius, min_samples)
    shares = (Share(work, i, 4) for i in range(4))

    sample = np.concatenate([each.sample for each in scanned])
    cuts, bounds = partition.plan_cuts(sample, tile_points)
    sorting = [partial(partition.sort_chunk, store, cuts, c.number, c.first_row) for c in chunks]
    runs = []
    for number, each in enumerate(engine.in_order(sorting, next(shares))):
        store.kept.discard(number)
        runs.append(each)
    tiles = partition.tiles_of(bounds, runs)

    saving = [partial(partition.save_boundary, store, tile, density.reach) for tile in tiles]
    halos = partition.halos_of(engine.results(saving, next(shares)), density.reach, tile_points)
    clustering = [partial(cluster_tile, store, tile, halos[tile.number], density) for tile in tiles]
    counts = engine.results(clustering, next(shares))
    for chunk in chunks:
        store.sorted.discard(chunk.number)

    firsts = np.cumsum([0, *(len(each.sizes) for each in counts)]).tolist()
    if firsts[-1] > _MAX_LOCAL_CLUSTERS:
        raise WorkbenchError("there are more than 2 billion clusters; increase the radius")
    totals = ClusterCounts(*map(np.concatenate, zip(*counts, strict=True)))
    del counts
    linking = [
        partial(link_tile, store, n, halo, {t: firsts[t] for t in (n, *halo.neighbors)}, density)
        for n, halo in enumerate(halos)
    ]
    links = []
    for tile_links in engine.in_order(linking, next(shares)):
        totals.add(tile_links.local_ids, tile_links.gains)
        links.append(tile_links.links)

    labels, sizes = number_clusters(totals, np.concatenate(links), partial(_keeps, recipe))
    store.labels.save(0, np.append(labels, np.int32(NOISE)))
    return Labelling(_by_chunk(tiles, len(chunks)), sizes, len(tiles))


def _keeps(recipe: Recipe, sizes: Keys) -> Mask:
    kept = sizes > 0
    for stage in recipe.refinements:
        allowed = stage.keeps_sizes(sizes)
        assert allowed is not None
        kept &= allowed
    return kept


def _by_chunk(tiles: Sequence[Tile], chunk_count: int) -> list[ChunkLabels]:
    found = [ChunkLabels(chunk, []) for chunk in range(chunk_count)]
    for tile in tiles:
        place = 0
        for chunk, start, stop in tile.spans.tolist():
            found[chunk].spans.append((tile.number, place, place + stop - start))
            place += stop - start
    return found


class _SampleNeighborhoods(Points):
    """The sample points and their nearest neighbours, which the k-distance curve needs."""

    def __init__(self, values: Floats, sample: Indices) -> None:
        super().__init__(values)
        self._sample = sample

    def sample_rows(self, count: int) -> Indices:
        if count != CURVE_SAMPLE:  # The curve gave 0, so the caller wants the point spacing.
            raise WorkbenchError("most points are duplicates, so give the radius yourself")
        return self._sample


def resolve_radius(
    algorithm: Algorithm, counts: Sequence[int], engine: Engine, work: Work
) -> Algorithm:
    """Finds the same automatic eps as in memory. `counts` has the kept points of each chunk."""
    _, min_samples = algorithm.as_dbscan()
    store, starts = Scratch(engine.scratch), np.cumsum([0, *counts])
    total, k = int(starts[-1]), max(curve_k(min_samples), SURFACE_NEIGHBORS)
    sample = sample_of(total, CURVE_SAMPLE)

    def positions(places: Keys) -> Floats:
        chunks = starts.searchsorted(places, "right") - 1
        return np.concatenate(
            [store.kept.load(p)["xyz"][places[chunks == p] - starts[p]] for p in np.unique(chunks)]
        )

    queries = positions(sample)
    tasks = [
        partial(_nearest, store, chunk, int(starts[chunk]), queries, k)
        for chunk in np.flatnonzero(counts).tolist()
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
    return algorithm.resolved(_SampleNeighborhoods(positions(places), rows), Work(work.threads))


def _nearest(
    store: Scratch, chunk: int, start: int, queries: Floats, k: int, work: Work
) -> tuple[Keys, Floats]:
    tree = Points(store.kept.load(chunk)["xyz"], work).tree(work)
    found = nearest_neighbors(tree, queries, k, work)
    return found.rows.astype(np.int64) + start, found.squared_distances
