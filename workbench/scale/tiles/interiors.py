"""Clusters each tile by itself. Only the counts of neighbours on its rim look beyond it."""

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.scale.tiles.counting import count_down
from workbench.scale.tiles.density import NO_ANCHOR, Neighborhoods, squares_between
from workbench.scale.tiles.halo import Density, Halo
from workbench.scale.tiles.numbering import Tally, tally
from workbench.scale.tiles.partition import Tile
from workbench.scale.tiles.store import RIM_POINT, Store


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
