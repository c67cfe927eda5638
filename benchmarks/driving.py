"""The driving preset against Patchwork++ followed by the `dbscan` package."""

from collections.abc import Iterator
from functools import partial

import dbscan
import numpy as np
import pypatchworkpp

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats, Labels

_EPS, _MIN_SAMPLES = 0.5, 5
_LEAST_AGREEMENT = 0.9


def outcomes(scans: Scans) -> Iterator[Outcome]:
    settings = pypatchworkpp.Parameters()
    settings.verbose = False
    patchwork = pypatchworkpp.patchworkpp(settings)
    for file in sorted(scans.folder.glob("driving/*.bin")):
        cloud = wb.read(file)
        sweep = np.column_stack([cloud.xyz, cloud.field("intensity")])
        ours = timed(partial(wb.run, recipe="driving"), cloud.xyz.copy)
        theirs = timed(partial(peer_labels, patchwork), sweep.copy)
        agreement = np.mean((ours.answer.labels == wb.GROUND) == (theirs.answer == wb.GROUND))
        yield Race(
            file.stem,
            ours.seconds,
            "Patchwork++ and dbscan",
            theirs.seconds,
            2,
            f"the two agree on what is ground for {agreement:.0%} of the points",
            bool(agreement >= _LEAST_AGREEMENT),
        )


def peer_labels(patchwork: pypatchworkpp.patchworkpp, sweep: Floats) -> Labels:
    patchwork.estimateGround(sweep)
    rows, labels = patchwork.getNongroundIndices(), np.full(len(sweep), wb.GROUND, np.int32)
    labels[rows] = dbscan.DBSCAN(sweep[rows, :3], _EPS, _MIN_SAMPLES)[0]
    return labels
