"""Runs the ordinary pipeline on each tile with its halo, and joins the clusters across the edges.

Each tile keeps the labels of its own points only. Two tiles both label the
points near their common edge, and that shows which of their local clusters are one.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT, NOISE
from workbench.core.machine import free_memory
from workbench.core.wording import rounded
from workbench.core.work import Share, Work
from workbench.formats.common.builder import rows_of
from workbench.formats.common.fields import Fields
from workbench.pipeline.exporting import has_ground_stage
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.scale import TILE_POINTS
from workbench.scale.engine import Engine
from workbench.scale.tiles.context import Context, box_around, touching, within
from workbench.scale.tiles.labelling import (
    Classes,
    ClusterCounts,
    Labelling,
    all_counts,
    by_chunk,
    count_clusters,
    number_clusters,
)
from workbench.scale.tiles.planning import Halos
from workbench.scale.tiles.scratch import Scratch, joined
from workbench.scale.tiles.survey import Chunk, ScannedChunk
from workbench.scale.tiles.tiling import Tile, distribute, plan_tiles
from workbench.segmentation.model import CLASS

_BYTES_PER_POINT = 150


class TileResult(NamedTuple):
    counts: ClusterCounts
    """Of the tile's own points."""
    seen: Keys
    """The size of each local cluster, with its points in the halo."""
    columns: Fields
    groups: Keys
    """The number of own points that are LEFT_OUT, GROUND and NOISE."""
    copies: int
    fields: Fields
    """With no rows, to show their names and types."""
    approximation: str
    map_box: Floats
    """Around the points that rasters use, in map coordinates."""
    map_sample: Floats


class Job(NamedTuple):
    """What is the same for every tile."""

    store: Scratch
    context: Context
    recipe: Recipe
    halos: Halos
    tile_points: int
    plan_step: int

    @property
    def is_exact(self) -> bool:
        """Whether clusters are connected components, so that one shared point proves a link."""
        refinements = self.recipe.refinements
        return self.recipe.algorithm.is_dbscan() and all(each.filters_sizes for each in refinements)

    @property
    def halo_text(self) -> str:
        return f"{rounded(self.halos.full, 3):g} {self.recipe.unit or 'm'}"

    @property
    def most_measured(self) -> int:
        """The most points of one cluster that are measured for the table."""
        return max(self.tile_points, TILE_POINTS)


def _run_tile(job: Job, tile: Tile, work: Work) -> TileResult:
    store, halos = job.store, job.halos
    _require_memory(job, sum(stop - start for _, start, stop in tile.spans))
    points = joined([rows_of(store.distributed.mapped(c), a, b) for c, a, b in tile.spans])
    cloud, originals = job.context.cloud(points)
    rows, is_own = points["row"], points["is_own"]
    own = sources = np.flatnonzero(is_own)
    own_rows, is_copy = rows[own], np.zeros(len(own), np.bool_)
    if originals is not None:
        is_original = originals == np.arange(len(originals))
        is_copy, sources = ~is_original[own], (is_original.cumsum() - 1)[originals[own]]
        rows, is_own = rows[is_original], is_own[is_original]
    del points, own

    result = Pipeline(cloud).result(_without_final_size_filter(job.recipe), work)
    labels, plan, count = result.labels, cloud.levelled[:, :2], result.cluster_count
    own_labels = labels[sources]
    kept = {"row": own_rows, "id": own_labels, "is_copy": is_copy}
    on_map = kept["xyz"] = cloud.xyz.take(sources, axis=0)
    if (converted := job.context.plane.points(cloud)) is not cloud.xyz:
        on_map = kept["map"] = converted.take(sources, axis=0)
    store.results.save(tile.number, kept)
    fields = {name: values[sources] for name, values in result.fields.items()}
    if has_ground_stage(job.recipe):
        heights = result.cloud.attributes.get(HEIGHT, np.full(len(cloud), np.nan))
        fields[HEIGHT] = heights[sources]
    store.fields.save(tile.number, fields)
    shared = ~is_own & (labels >= NOISE) & within(plan, tile.box, halos.overlap)
    store.overlaps.save(tile.number, {"row": rows[shared], "id": labels[shared]})

    has_height = np.isfinite(fields.get(HEIGHT, np.nan)) & (own_labels != LEFT_OUT) & ~is_copy
    on_map = on_map.compress(has_height, axis=0)
    own_labels, own_rows = own_labels[~is_copy], own_rows[~is_copy]
    return TileResult(
        count_clusters(own_labels, own_rows, count),
        np.bincount(labels[(labels >= 0) & within(plan, tile.box, halos.full)], minlength=count),
        result.columns,
        np.bincount(own_labels[own_labels < 0] - LEFT_OUT, minlength=3),
        int(is_copy.sum()),
        {name: values[:0].copy() for name, values in fields.items()},
        result.approximation,
        box_around(on_map),
        on_map[own_rows[has_height[~is_copy]] % job.plan_step == 0, :2],
    )


def _require_memory(job: Job, points: int) -> None:
    """In a dense scan, even the smallest useful tile can be too large with its halo."""
    if (size := points * _BYTES_PER_POINT) > (free := free_memory()):
        raise WorkbenchError(
            f"a tile with its halo of {job.halo_text} has {points:,} points, which need "
            f"{size / 1e9:,.1f} GB of memory, but only {free / 1e9:,.1f} GB is free; reduce "
            "--tile-points or the recipe's lengths"
        )


def _without_final_size_filter(recipe: Recipe) -> Recipe:
    """A tile may see only a part of a cluster, so the sizes are filtered later."""
    refinements = recipe.refinements
    while refinements and refinements[-1].filters_sizes:
        refinements.pop()
    stages = [*recipe.preparations, *refinements]
    return Recipe(recipe.algorithm, stages, recipe.features, recipe.unit)


def _link_tile(job: Job, number: int, first_ids: Mapping[int, int], work: Work) -> Keys:
    """Links the tile's local clusters to those of the earlier neighbours in `first_ids`."""
    store, links = job.store, [np.empty(0, np.int64)]
    ids = store.results.mapped(number)["id"]
    store.local_ids.save(number, np.where(ids >= 0, ids + first_ids[number], ids))
    for other in first_ids.keys() - {number}:
        work.check()
        ours, theirs = np.hstack([_views(store, number, other), _views(store, other, number)[::-1]])
        is_both = (ours >= 0) & (theirs >= 0)
        pairs, shared = np.unique(ours[is_both] << 32 | theirs[is_both], return_counts=True)
        if not job.is_exact:
            # Two tiles may disagree on a few points, and that must not merge adjacent objects.
            sizes = [np.bincount(each[each >= 0]) for each in (ours, theirs)]
            smaller = np.minimum(sizes[0][pairs >> 32], sizes[1][pairs & 0xFFFFFFFF])
            pairs = pairs[2 * shared > smaller]
        links.append(pairs + (first_ids[number] << 32 | first_ids[other]))
    return np.concatenate(links)


def _views(store: Scratch, tile: int, owner: int) -> Keys:
    """(2, N): the local clusters that two tiles give to the owner's points in their overlap."""
    seen, own = store.overlaps.mapped(tile), store.results.mapped(owner)
    places = own["row"].searchsorted(seen["row"]).clip(max=len(own["row"]) - 1)
    is_shared = own["row"][places] == seen["row"]
    return np.array([seen["id"][is_shared], own["id"][places[is_shared]]], np.int64)


class Joined(NamedTuple):
    """The clusters of all tiles."""

    job: Job
    labelling: Labelling
    groups: dict[int, int]
    """The number of points that the tiles gave each negative label."""
    copies: int
    approximations: list[str]
    homes: Keys
    """For each label, the tile that has most of its points."""
    parts: Keys
    """(P, 2): each label with each tile that has some of its points."""
    is_oversized: Mask
    """For each label, whether it reaches beyond the halo of its home tile."""
    columns: Fields
    """For each label, what the stages say of it in its home tile."""
    map_boxes: Floats
    map_sample: Floats


def label_by_pipeline(
    job: Job,
    chunks: Sequence[Chunk],
    scanned: Sequence[ScannedChunk],
    engine: Engine,
    work: Work,
) -> Joined:
    store, sample = job.store, np.concatenate([each.plan for each in scanned])
    plan = plan_tiles(sample, job.tile_points / job.plan_step, job.halos.full)
    tiles = distribute(chunks, plan, job.context, job.halos, engine, Share(work, 0, 20, 3))
    running = [partial(_run_tile, job, tile) for tile in tiles]
    results = engine.results(running, Share(work, 3, 20, 16))
    for chunk in range(len(chunks)):
        store.distributed.discard(chunk)

    firsts, counts = all_counts([each.counts for each in results])
    boxes, linking = np.array([tile.box for tile in tiles]), []
    for tile in tiles:
        near = touching(boxes[: tile.number + 1], tile.box, job.halos.overlap).tolist()
        linking.append(partial(_link_tile, job, tile.number, {each: firsts[each] for each in near}))
    links = np.concatenate(engine.results(linking, Share(work, 19, 20)))
    # A cluster that lies wholly in a halo may be cut off by its edge, so it proves nothing.
    links = links[(counts.sizes[links >> 32] > 0) & (counts.sizes[links & 0xFFFFFFFF] > 0)]
    labels, sizes = number_clusters(store, counts, links, job.recipe)
    labelling = Labelling(by_chunk([t.own_spans for t in tiles], len(chunks)), sizes, len(tiles))
    return _joined(job, labelling, results, labels, counts.sizes)


_SEEN_WHOLE = 0.95
"""Adjacent tiles may disagree on a few points of a cluster that both see whole."""


def _joined(
    job: Job,
    labelling: Labelling,
    results: Sequence[TileResult],
    labels: Labels,
    sizes: AnyArray,
) -> Joined:
    """`labels` and `sizes` are those of the local clusters."""
    tile_of = np.repeat(np.arange(len(results)), [len(each.seen) for each in results])
    parts = np.flatnonzero((labels >= 0) & (sizes > 0))
    parts = parts[np.lexsort([-sizes[parts], labels[parts]])]
    largest = parts[np.unique(labels[parts], return_index=True)[1]]
    local = joined([{"": each.seen, **each.columns} for each in results])
    columns = {name: values[largest] for name, values in local.items()}
    groups = np.sum([each.groups for each in results], axis=0)
    groups[NOISE] += sizes[labels == NOISE].sum()
    fields = {name: values for each in results for name, values in each.fields.items()}
    return Joined(
        job,
        labelling._replace(fields=fields, classes=Classes.of(columns.get(CLASS), job.store)),
        dict(zip(range(LEFT_OUT, 0), groups.tolist(), strict=True)),
        sum(each.copies for each in results),
        sorted({each.approximation for each in results} - {""}),
        tile_of[largest],
        np.column_stack([labels[parts], tile_of[parts]]),
        columns.pop("") < _SEEN_WHOLE * labelling.sizes,
        columns,
        np.array([each.map_box for each in results]),
        np.concatenate([each.map_sample for each in results]),
    )
