"""Makes clusters of linked pieces, and numbers them: largest first, ties to the lowest row."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.border_points import attach_border_points
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.core.arrays import AnyArray, Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.labels import NOISE, all_noise
from workbench.core.simd import WIDTH, lane_count
from workbench.core.work import Work
from workbench.scale.tiles.partition import RIM_POINT, Density, Halo, Store, Tile
from workbench.segmentation.ranking import labels_from, rank_clusters
from workbench.spatial.core_points import find_core_points, index_cells
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.neighbors import push_children
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree, build_tree
from workbench.spatial.union_find import find_root, join

_NO_ROW = np.iinfo(np.int64).max


class Tally(NamedTuple):
    """For each of some groups of points."""

    sizes: Keys
    first_rows: Keys

    def add(self, groups: AnyArray, more: "Tally") -> None:
        np.add.at(self.sizes, groups, more.sizes)
        np.minimum.at(self.first_rows, groups, more.first_rows)


def empty_tally(count: int) -> Tally:
    return Tally(np.zeros(count, np.int64), np.full(count, _NO_ROW))


def tally(groups: AnyArray, rows: Keys, count: int) -> Tally:
    """Of the points in groups 0 up to `count`. Negative ones are in none."""
    total = empty_tally(count + 1)
    total.add(np.maximum(groups, -1), Tally(np.ones(len(rows), np.int64), rows))
    return Tally(total.sizes[:-1], total.first_rows[:-1])


def number_clusters(
    pieces: Tally, links: Keys, keeps: Callable[[Keys], Mask]
) -> tuple[Labels, Keys]:
    """Each piece's label, and each label's size. `keeps` tells by size which are no noise."""
    roots = _roots(links, len(pieces.sizes))
    clusters = empty_tally(len(pieces.sizes))
    clusters.add(roots, pieces)
    kept = np.flatnonzero(keeps(clusters.sizes))
    kept = kept[np.lexsort([clusters.first_rows[kept], -clusters.sizes[kept]])]
    labels = all_noise(len(roots))
    labels[kept] = np.arange(len(kept))
    return labels[roots], clusters.sizes[kept]


@kernel
def _roots(links: Keys, count: int) -> Indices:
    parent = np.arange(count).astype(np.int32)
    for link in links:
        join(parent, link >> 32, link & 0xFFFFFFFF)
    for piece in range(count):
        parent[piece] = find_root(parent, piece)
    return parent


NO_ANCHOR = NOISE


class Neighborhoods:
    def __init__(self, xyz: Floats, radius: float, work: Work) -> None:
        self._index = index_cells(Points(xyz, work), radius, work)
        self._work = work
        self._rows = self._index.cells.rows

    def core(self, min_samples: int) -> Mask:
        return in_input_order(
            self._rows, find_core_points(self._index, min_samples, self._work), self._work
        )

    def linked(self, core: Mask) -> Labels:
        """The clusters of the core points, numbered from 0 with no gap."""
        stretches = link_core_points(self._index, core[self._rows], self._work)
        ids = deque(stretches, maxlen=1)[0].linked.ids(self._work)
        return labels_from(ids, rank_clusters(ids), self._work)

    def anchors(self, core: Mask, min_samples: int) -> Indices:
        """Each point's nearest core point in reach, or NO_ANCHOR. Ties go to the first."""
        anchors = np.where(core, np.arange(len(core), dtype=np.int32), np.int32(NO_ANCHOR))
        attach_border_points(self._index, min_samples, core[self._rows], anchors, self._work)
        return anchors


def squares_between(first: Floats, second: Floats) -> Floats:
    """Summed in the kernels' order, so that ties are the same."""
    x, y, z = ((first - second) ** 2).T
    return np.asarray(x + y + z)


_QUERIES_PER_CHUNK = 1024


def count_down(wanted: Keys, queries: Floats, others: Floats, radius: float, work: Work) -> None:
    """Take from `wanted` the `others` within the radius of each query, until it is 0 or less."""
    asking, searched = Points(queries, work), Points(others, work)
    # With bounds around both, the tree's origin subtracts exactly from the queries too.
    low = np.minimum(asking.low, searched.low)
    high = np.maximum(asking.high, searched.high)
    tree = build_tree(searched.values, low, high, work)
    coords = np.ascontiguousarray((asking.values - tree.origin).T)
    work.spread(_count_down, len(wanted), _QUERIES_PER_CHUNK, tree, coords, radius * radius, wanted)


@kernel
def _count_down(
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


def cluster_tile(store: Store, tile: Tile, halo: Halo, density: Density, work: Work) -> Tally:
    """Gives the tally of its pieces, without the border points that another tile may yet claim."""
    points = tile.points(store)
    xyz, rows = np.ascontiguousarray(points["xyz"]), points["row"].copy()
    del points
    depths = tile.depths(xyz)
    neighborhoods = Neighborhoods(xyz, density.radius, work)
    core = neighborhoods.core(density.min_samples)
    _add_core_points_of_rim(core, xyz, depths, store, halo, density, work)
    anchors = neighborhoods.anchors(core, density.min_samples)
    pieces = np.where(anchors == NO_ANCHOR, np.int32(NOISE), neighborhoods.linked(core)[anchors])

    places = np.flatnonzero(depths <= density.reach)
    rim, anchors = np.zeros(len(places), RIM_POINT), anchors[places]
    rim["xyz"], rim["row"], rim["place"] = xyz[places], rows[places], places
    rim["piece"], rim["is_core"], rim["anchor_row"] = pieces[places], core[places], rows[anchors]
    squares = squares_between(xyz[places], xyz[anchors])
    rim["anchor_square"] = np.where(anchors == NO_ANCHOR, np.inf, squares)
    store.clustered_rims.save(tile.number, rim)

    pieces[places[~core[places]]] = NOISE
    store.own_pieces.save(tile.number, pieces)
    return tally(pieces, rows, int(pieces.max()) + 1)


def _add_core_points_of_rim(
    core: Mask, xyz: Floats, depths: Floats, store: Store, halo: Halo, density: Density, work: Work
) -> None:
    """Those that have too few neighbours in their own tile, but enough in all."""
    doubtful = np.flatnonzero(~core & (depths <= density.reach))
    if len(doubtful) == 0:
        return
    queries = xyz[doubtful]
    wanted = np.full(len(doubtful), density.min_samples, np.int64)
    count_down(wanted, queries, xyz[depths <= 2 * density.reach], density.radius, work)
    for others in halo.slices(store.rims.load, work):
        count_down(wanted, queries, others["xyz"], density.radius, work)
    core[doubtful] = wanted <= 0


class Seam(NamedTuple):
    links: Keys
    """Pairs of pieces that belong together, each as `first << 32 | second`."""
    pieces: Keys
    """Those that the rim's border points went to."""
    gains: Tally
    """For each of them."""


def sew_tile(
    store: Store,
    number: int,
    halo: Halo,
    first_pieces: Mapping[int, int],
    density: Density,
    work: Work,
) -> Seam:
    """`first_pieces` says how many pieces come before this tile's, and each neighbour's."""

    def rim_of(tile: int) -> AnyArray:
        rim = store.clustered_rims.load(tile)
        rim["piece"][rim["piece"] >= 0] += first_pieces[tile]
        return rim

    def core_of(tile: int) -> AnyArray:
        rim = rim_of(tile)
        return np.asarray(rim[rim["is_core"]])

    rim = rim_of(number)
    core, loose = rim[rim["is_core"]], rim[~rim["is_core"]]
    links = [np.empty(0, np.int64)]
    if len(core):
        # Each pair of tiles is linked once, by the later one.
        earlier = halo._replace(neighbors=halo.neighbors[halo.neighbors < number])
        links += [_links(core, others, density, work) for others in earlier.slices(core_of, work)]
    if len(loose):
        for others in halo.slices(core_of, work):
            _offer_anchors(loose, others, density, work)

    pieces = store.own_pieces.load(number)
    np.add(pieces, first_pieces[number], out=pieces, where=pieces >= 0)
    pieces[loose["place"]] = loose["piece"]
    store.pieces.save(number, pieces)
    border = loose[loose["piece"] >= 0]
    gainers, places = np.unique(border["piece"], return_inverse=True)
    gains = tally(places, border["row"], len(gainers))
    return Seam(np.unique(np.concatenate(links)), gainers.astype(np.int64), gains)


def _links(core: AnyArray, others: AnyArray, density: Density, work: Work) -> Keys:
    xyz, pieces = (np.concatenate([core[name], others[name]]) for name in ("xyz", "piece"))
    groups = Neighborhoods(xyz, density.radius, work).linked(np.ones(len(xyz), np.bool_))
    delegates = np.empty(groups.max() + 1, np.int64)
    delegates[groups] = pieces
    delegates = delegates[groups]
    return np.unique((delegates << 32 | pieces)[delegates != pieces])


def _offer_anchors(loose: AnyArray, core: AnyArray, density: Density, work: Work) -> None:
    """A loose point takes a core point that is nearer than its anchor, or as near and earlier."""
    core = core[np.argsort(core["row"])]
    xyz = np.concatenate([core["xyz"], loose["xyz"]])
    is_core = np.arange(len(xyz)) < len(core)
    anchors = Neighborhoods(xyz, density.radius, work).anchors(is_core, density.min_samples)
    reached = np.flatnonzero(anchors[len(core) :] != NO_ANCHOR)
    held, offered = loose[reached], core[anchors[len(core) :][reached]]
    squares = squares_between(held["xyz"], offered["xyz"])
    wins = (squares < held["anchor_square"]) | (
        (squares == held["anchor_square"]) & (offered["row"] < held["anchor_row"])
    )
    loose["piece"][reached[wins]] = offered["piece"][wins]
    loose["anchor_row"][reached[wins]] = offered["row"][wins]
    loose["anchor_square"][reached[wins]] = squares[wins]
