"""Joins the pieces of neighbouring tiles, and settles the border points between them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Keys
from workbench.core.work import Work
from workbench.scale.tiles.density import NO_ANCHOR, Neighborhoods, squares_between
from workbench.scale.tiles.halo import Density, Halo
from workbench.scale.tiles.numbering import Tally, tally
from workbench.scale.tiles.store import Store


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
