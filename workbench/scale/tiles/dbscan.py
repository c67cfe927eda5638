"""Out-of-core DBSCAN: clusters each tile, then merges local clusters across the boundaries.

The *boundary* of a tile is its points within eps of another tile. The halo is loaded in slices, so
unlike a pipeline on a tile with its halo, this needs no more memory where points crowd within eps.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.borders import attach_border_points
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.core.arrays import AnyArray, Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.labels import NOISE
from workbench.core.simd import WIDTH, lane_count
from workbench.core.work import Share, Work
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine
from workbench.scale.tiles import partition
from workbench.scale.tiles.labelling import (
    ClusterCounts,
    Labelling,
    all_counts,
    by_chunk,
    count_clusters,
    number_clusters,
)
from workbench.scale.tiles.partition import Density, Halo, Tile
from workbench.scale.tiles.scratch import BOUNDARY_POINT, Scratch
from workbench.scale.tiles.survey import Chunk, ScannedChunk
from workbench.segmentation.ranking import labels_from, rank_clusters
from workbench.spatial.blocks import index_blocks
from workbench.spatial.core_points import find_core_points
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.neighbors import push_children
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree, build_tree


def label_by_density(
    chunks: Sequence[Chunk],
    scanned: Sequence[ScannedChunk],
    recipe: Recipe,
    tile_points: int,
    engine: Engine,
    work: Work,
) -> Labelling:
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

    firsts, totals = all_counts(counts)
    del counts
    linking = [
        partial(link_tile, store, n, halo, {t: firsts[t] for t in (n, *halo.neighbors)}, density)
        for n, halo in enumerate(halos)
    ]
    links = []
    for tile_links in engine.in_order(linking, next(shares)):
        totals.add(tile_links.local_ids, tile_links.gains)
        links.append(tile_links.links)

    _, sizes = number_clusters(store, totals, np.concatenate(links), recipe)
    return Labelling(by_chunk([tile.spans for tile in tiles], len(chunks)), sizes, len(tiles))


class Neighborhoods:
    """The steps of DBSCAN on arrays in input order, with the same kernels as in memory."""

    def __init__(self, xyz: Floats, radius: float, min_samples: int, work: Work) -> None:
        self._index = index_blocks(Points(xyz, work), radius, min_samples, work)
        self._work = work
        self._rows = self._index.rows

    def core(self) -> Mask:
        core = find_core_points(self._index, self._work)
        return in_input_order(self._rows, core, self._work)

    def linked(self, core: Mask) -> Labels:
        """The connected components of the core points, numbered consecutively from 0."""
        stretches = link_core_points(self._index, core[self._rows], self._work)
        ids = deque(stretches, maxlen=1)[0].linked.ids(self._work)
        return labels_from(ids, rank_clusters(ids), self._work)

    def nearest_core(self, core: Mask) -> Indices:
        """The nearest core point within eps of each point, or NOISE. Ties go to the first."""
        nearest = np.where(core, np.arange(len(core), dtype=np.int32), np.int32(NOISE))
        attach_border_points(self._index, core[self._rows], nearest, self._work)
        return nearest


def _squared_distances(first: Floats, second: Floats) -> Floats:
    """The sum is in the same order as in the kernels, so that ties are the same."""
    x, y, z = ((first - second) ** 2).T
    return np.asarray(x + y + z)


_QUERIES_PER_CHUNK = 1024


def _subtract_neighbors(
    wanted: Keys, queries: Floats, radius: float, work: Work, others: Floats
) -> None:
    """Subtracts from `wanted` the number of `others` near each query, stopping at 0 or less."""
    query_points, searched = Points(queries, work), Points(others, work)
    # With bounds around both sets, the tree's origin subtracts exactly from the queries too.
    low = np.minimum(query_points.low, searched.low)
    high = np.maximum(query_points.high, searched.high)
    tree = build_tree(searched.values, low, high, work)
    coords = np.ascontiguousarray((query_points.values - tree.origin).T)
    work.spread(_subtract, len(wanted), _QUERIES_PER_CHUNK, tree, coords, radius * radius, wanted)


@kernel
def _subtract(
    tree: BoxTree, queries: Floats, squared_radius: float, wanted: Keys, first: int, last: int
) -> None:
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    for query in span(first, last):
        nodes[0], gaps[0], pending = 0, 0.0, 1
        while pending and wanted[query] > 0:
            pending -= 1
            node = nodes[pending]
            if gaps[pending] > squared_radius:
                continue
            if tree.child[node] != LEAF:
                push_children(tree, node, queries, query, nodes, gaps, pending)
                pending += 2
                continue
            stop = tree.stop[node]
            for point in range(tree.start[node], stop, WIDTH):
                distances = squared_distances(tree.axes, tree.coords, point, stop, queries, query)
                wanted[query] -= lane_count(distances <= squared_radius)


def cluster_tile(
    store: Scratch, tile: Tile, halo: Halo, density: Density, work: Work
) -> ClusterCounts:
    """Counts its local clusters, without the border points that another tile may still take."""
    points = tile.points(store)
    xyz, rows = np.ascontiguousarray(points["xyz"]), points["row"].copy()
    del points
    margins = tile.margins(xyz)
    neighborhoods = Neighborhoods(xyz, density.radius, density.min_samples, work)
    core = neighborhoods.core()
    # A boundary point may be core only when its neighbours in the halo are counted too.
    if len(candidates := np.flatnonzero(~core & (margins <= density.reach))):
        wanted = np.full(len(candidates), density.min_samples, np.int64)
        subtract = partial(_subtract_neighbors, wanted, xyz[candidates], density.radius, work)
        subtract(xyz[margins <= 2 * density.reach])
        for others in halo.slices(store.boundaries.load, work):
            subtract(others["xyz"])
        core[candidates] = wanted <= 0
    nearest = neighborhoods.nearest_core(core)
    local_ids = np.where(nearest == NOISE, np.int32(NOISE), neighborhoods.linked(core)[nearest])

    places = np.flatnonzero(margins <= density.reach)
    boundary, nearest = np.zeros(len(places), BOUNDARY_POINT), nearest[places]
    boundary["xyz"], boundary["row"], boundary["place"] = xyz[places], rows[places], places
    boundary["local_id"], boundary["is_core"] = local_ids[places], core[places]
    boundary["core_row"] = rows[nearest]
    squares = _squared_distances(xyz[places], xyz[nearest])
    boundary["core_square"] = np.where(nearest == NOISE, np.inf, squares)
    store.clustered_boundaries.save(tile.number, boundary)

    local_ids[places[~core[places]]] = NOISE
    store.ids_in_tile.save(tile.number, local_ids)
    return count_clusters(local_ids, rows, int(local_ids.max()) + 1)


class TileLinks(NamedTuple):
    links: Keys
    """The pairs of local clusters that are connected, each as `first << 32 | second`."""
    local_ids: Keys
    """The local clusters that the border points on the boundary have joined."""
    gains: ClusterCounts
    """The points that each of those has gained."""


def link_tile(
    store: Scratch,
    number: int,
    halo: Halo,
    first_ids: Mapping[int, int],
    density: Density,
    work: Work,
) -> TileLinks:
    """`first_ids` has the id of the first local cluster of this tile and of each neighbour."""

    def boundary_of(tile: int) -> AnyArray:
        boundary = store.clustered_boundaries.load(tile)
        boundary["local_id"][boundary["local_id"] >= 0] += first_ids[tile]
        return boundary

    def core_of(tile: int) -> AnyArray:
        boundary = boundary_of(tile)
        return np.asarray(boundary[boundary["is_core"]])

    boundary = boundary_of(number)
    core, non_core = boundary[boundary["is_core"]], boundary[~boundary["is_core"]]
    links = [np.empty(0, np.int64)]
    if len(core):
        # Each pair of tiles is linked once, by the later one.
        earlier = halo._replace(neighbors=halo.neighbors[halo.neighbors < number])
        links += [_links(core, others, density, work) for others in earlier.slices(core_of, work)]
    if len(non_core):
        for others in halo.slices(core_of, work):
            _update_nearest_core(non_core, others, density, work)

    local_ids = store.ids_in_tile.load(number)
    np.add(local_ids, first_ids[number], out=local_ids, where=local_ids >= 0)
    local_ids[non_core["place"]] = non_core["local_id"]
    store.local_ids.save(number, local_ids)
    border = non_core[non_core["local_id"] >= 0]
    receivers, places = np.unique(border["local_id"], return_inverse=True)
    gains = count_clusters(places, border["row"], len(receivers))
    return TileLinks(np.unique(np.concatenate(links)), receivers.astype(np.int64), gains)


def _links(core: AnyArray, others: AnyArray, density: Density, work: Work) -> Keys:
    xyz, local_ids = (np.concatenate([core[name], others[name]]) for name in ("xyz", "local_id"))
    groups = Neighborhoods(xyz, density.radius, 1, work).linked(np.ones(len(xyz), np.bool_))
    representatives = np.empty(groups.max() + 1, np.int64)
    representatives[groups] = local_ids
    representatives = representatives[groups]
    return np.unique((representatives << 32 | local_ids)[representatives != local_ids])


def _update_nearest_core(non_core: AnyArray, core: AnyArray, density: Density, work: Work) -> None:
    """A point switches to a core point that is nearer, or equally near with a lower row."""
    core = core[np.argsort(core["row"])]
    xyz = np.concatenate([core["xyz"], non_core["xyz"]])
    is_core = np.arange(len(xyz)) < len(core)
    nearest = Neighborhoods(xyz, density.radius, 1, work).nearest_core(is_core)
    reached = np.flatnonzero(nearest[len(core) :] != NOISE)
    held, offered = non_core[reached], core[nearest[len(core) :][reached]]
    squares = _squared_distances(held["xyz"], offered["xyz"])
    wins = (squares < held["core_square"]) | (
        (squares == held["core_square"]) & (offered["row"] < held["core_row"])
    )
    non_core["local_id"][reached[wins]] = offered["local_id"][wins]
    non_core["core_row"][reached[wins]] = offered["row"][wins]
    non_core["core_square"][reached[wins]] = squares[wins]
