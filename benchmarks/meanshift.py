"""Mean shift against scikit-learn's with binned seeds."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans

_RADIUS = 2


def outcomes(scans: Scans) -> Iterator[Outcome]:
    # The peer centres a bin on zero and we on the median, so this gives both the same seeds.
    xyz = scans.sweep - np.quantile(scans.sweep, 0.5, axis=0, method="higher")
    ours = timed(partial(wb.cluster, algorithm=wb.MeanShift(radius=_RADIUS)), xyz.copy)
    peer = sklearn.cluster.MeanShift(bandwidth=_RADIUS, bin_seeding=True, n_jobs=-1)
    theirs = timed(peer.fit, xyz.copy)
    agreement = adjusted_rand_score(ours.answer.labels, peer.labels_)
    counts = ours.answer.cluster_count, len(np.unique(peer.labels_))
    check = f"{counts[0]} and {counts[1]} clusters, adjusted Rand index {agreement:.6f}"
    is_right = counts[0] == counts[1] and agreement > 0.999
    case = f"sweep, radius {_RADIUS}"
    yield Race(case, ours.seconds, "scikit-learn", theirs.seconds, 50, check, is_right)
