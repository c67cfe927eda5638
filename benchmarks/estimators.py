"""The estimators of `workbench.sklearn` against the scikit-learn classes that they replace."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

import workbench.sklearn as ours
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans

_CASES: list[tuple[Any, int]] = [
    (ours.DBSCAN(eps=0.5, min_samples=10), 1),
    (ours.HDBSCAN(50, min_samples=10), 3),
    (ours.KMeans(8, random_state=0), 1),
    (ours.KMeans(150, random_state=0), 1),
    (ours.BisectingKMeans(32, random_state=0), 1),
    (ours.MeanShift(bandwidth=2, bin_seeding=True), 3),
    (ours.GaussianMixture(16, random_state=0), 1),
    (ours.SpectralClustering(8, affinity="nearest_neighbors", n_neighbors=30, random_state=0), 6),
]
"""Each has the stride at which it takes the sweep's points, since some peers take minutes."""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    warnings.simplefilter("ignore")
    for estimator, stride in _CASES:
        xyz, peer = scans.sweep[::stride], type(estimator).mro()[1](**estimator.get_params())
        mine, theirs = timed(estimator.fit_predict, xyz.copy), timed(peer.fit_predict, xyz.copy)
        agreement = adjusted_rand_score(mine.answer, theirs.answer)
        check = f"adjusted Rand index {agreement:.5f}"
        check = "the same labels" if np.array_equal(mine.answer, theirs.answer) else check
        case = f"{' '.join(repr(estimator).split())}, {len(xyz):,} points"
        is_right = agreement > 0.99 and not estimator.fallback_reason_
        yield Race(case, mine.seconds, "scikit-learn", theirs.seconds, 2, check, is_right)
