"""k-medoids against FasterPAM from the `kmedoids` package, which needs all the distances."""

from collections.abc import Iterator
from functools import partial

import kmedoids
import numpy as np
from scipy.spatial.distance import cdist

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats

_K = 16
_POINTS = 10_000


def outcomes(scans: Scans) -> Iterator[Outcome]:
    xyz = scans.sweep[np.random.default_rng(0).choice(len(scans.sweep), _POINTS, replace=False)]
    for p, metric in (2, "euclidean"), (1, "cityblock"):
        ours = timed(partial(wb.cluster, algorithm=wb.KMedoids(k=_K, p=p)), xyz.copy)
        theirs = timed(partial(_faster_pam, metric), xyz.copy)
        share = cdist(xyz, ours.answer.centers, metric).min(axis=1).sum() / theirs.answer
        case, check = f"{_POINTS:,} points, k {_K}, p {p}", f"loss is {share:.2%} of FasterPAM's"
        yield Race(case, ours.seconds, "kmedoids", theirs.seconds, 10, check, share <= 1.01)


def _faster_pam(metric: str, xyz: Floats) -> float:
    return float(kmedoids.fasterpam(cdist(xyz, xyz, metric), _K, random_state=0).loss)
