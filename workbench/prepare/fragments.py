"""Puts vehicles together again that windows, shadows or sparse beams have broken up."""

import numpy as np

from workbench.core.arrays import Labels
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.prepare.selection import Selection
from workbench.prepare.stage import Refined, Refinement
from workbench.prepare.sweeps.joining import Limits, join_pieces
from workbench.prepare.sweeps.outlines import outlines_of
from workbench.spatial.tally import renumbered


class JoinFragments(Refinement):
    """Clusters and noise points join the nearest wider cluster, if one vehicle could hold both.

    The wider a cluster is than a person, the farther it reaches. Two solid clusters, each with a
    dozen points and half as tall as a person is wide, join only across `gap`, and only where they
    overlap if one could be a person.
    """

    slot = "fragments"
    title = "Join fragments"
    advice = "For street scenes: gives a car back the roof and far end that gaps have cut off."

    length: Length = parameter(
        5.2, "Of the longest vehicle to put together", title="Vehicle length"
    )
    width: Length = parameter(2.1, "Of the widest vehicle to put together", title="Vehicle width")
    height: Length = parameter(
        2.2, "Fragments make no cluster taller than this", title="Vehicle height", advanced=True
    )
    person: Length = parameter(
        0.8, "A solid cluster narrower than this stays apart", title="Person width", advanced=True
    )
    gap: Length = parameter(
        0.4, "Widest gap between two solid parts of one vehicle", title="Widest gap", advanced=True
    )

    def refine(self, selection: Selection, ids: Labels, work: Work) -> Refined:
        clusters, noise = max(int(ids.max()) + 1, 0), np.flatnonzero(ids == NOISE)
        pieces = ids.copy()
        pieces[noise] = clusters + np.arange(len(noise))
        limits = Limits(self.length, self.width, self.height, self.person, self.gap)
        count = clusters + len(noise)
        outlines = outlines_of(selection.cloud.levelled, pieces, count, self.length, work)
        homes = join_pieces(outlines, clusters, limits, work)
        moved = homes != np.arange(count)
        homes[homes >= clusters] = NOISE
        return Refined(
            renumbered(pieces, homes, work),
            f"Joined {counted(int(moved[:clusters].sum()), 'fragment')} and "
            f"{counted(int(moved[clusters:].sum()), 'noise point')} to nearby clusters, none of "
            "which has outgrown a vehicle by it.",
        )
