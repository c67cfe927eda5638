"""Joins the pieces of objects that a single view shows apart."""

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.parameters import Length, parameter
from workbench.core.setup.model import ORIGIN
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.prepare.pieces import Piece, split_faces, split_vessels
from workbench.prepare.selection import Selection
from workbench.prepare.sight import Sight
from workbench.prepare.stage import Refined, Refinement
from workbench.spatial.facing import oriented_normals
from workbench.spatial.surface import shared_surface
from workbench.spatial.tally import renumbered

_MOST_PIECES = 64
_SAMPLE = 128
_NEIGHBORS = 30


class Rejoin(Refinement):
    """For one view from one sensor. Only the 64 largest clusters take part.

    Two clusters join if they have faces in one plane and the sensor could not see between them, or
    if one is hollow and the other continues its curve from the outside, as with a cup or a bowl.
    """

    slot = "rejoin"
    title = "Rejoin pieces"
    advice = "Joins what one view shows apart: a half-hidden box, or a cup's inside and outside."

    tolerance: Length = parameter(0.004, "How far out of line two pieces of one face may be")

    def refine(self, selection: Selection, ids: Labels, work: Work) -> Refined:
        cloud = selection.cloud
        sensor = np.array(cloud.setup.sensor or ORIGIN)
        pieces = _sample_pieces(selection, ids, sensor, work)
        numbers, samples = list(pieces), list(pieces.values())
        faces = split_faces(samples, lambda: Sight(cloud, sensor, work), self.tolerance, work)
        renamed = np.arange(ids.max() + 1, dtype=np.int32)
        joins = 0
        for pair in (*faces, *split_vessels(samples, self.tolerance, work)):
            kept, dropped = (renamed[numbers[each]] for each in sorted(pair))
            renamed[renamed == dropped] = kept
            joins += int(kept != dropped)
        return Refined(
            renumbered(ids, renamed, work),
            f"Joined {counted(joins, 'piece')} to the rest of an object: across a hidden stretch "
            "of a face, or over the rim of something hollow.",
        )


def _sample_pieces(
    selection: Selection, ids: Labels, sensor: Floats, work: Work
) -> dict[int, Piece]:
    """By id, largest first, with the sensor as their origin."""
    tree = selection.points.tree(work)
    in_tree_order = selection.of_points(ids).take(tree.rows)
    sizes = np.bincount(np.maximum(in_tree_order + 1, 0))[1:]
    largest = np.argsort(-sizes, kind="stable")[:_MOST_PIECES]
    surface = shared_surface(selection.points, _NEIGHBORS, work)
    normals, pieces = oriented_normals(selection.points, surface, "origin", work), {}
    for cluster in largest[sizes[largest] >= _SAMPLE].tolist():
        work.check()
        members = np.flatnonzero(in_tree_order == cluster)
        members = members[np.linspace(0, len(members) - 1, _SAMPLE, dtype=int)]
        pieces[cluster] = Piece(surface.centers[members] + (tree.origin - sensor), normals[members])
    return pieces
