"""Spectral clustering against the fastest of scikit-learn's solvers, on the same graph."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats

_K = 8
_POINTS = 20_000


def outcomes(scans: Scans) -> Iterator[Outcome]:
    # With 10 neighbours a sweep falls into about k pieces, which leaves little or nothing to solve.
    cases = ("sweep", scans.sweep, 10), ("sweep", scans.sweep, 20), ("tile", scans.tile, 10)
    for name, xyz, neighbors in cases:
        sample = xyz[np.random.default_rng(0).choice(len(xyz), _POINTS, replace=False)]
        yield _race(f"{_POINTS:,} points of the {name}, {neighbors} neighbours", sample, neighbors)


def _race(case: str, xyz: Floats, neighbors: int) -> Race:
    ours = timed(partial(wb.cluster, algorithm=wb.Spectral(k=_K, neighbors=neighbors)), xyz.copy)
    reference = partial(
        SpectralClustering, _K, affinity="nearest_neighbors", n_neighbors=neighbors, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        peers = {
            solver: timed(reference(eigen_solver=solver).fit_predict, xyz.copy)
            for solver in ("arpack", "amg", "lobpcg")
        }
    fastest = min(peers, key=lambda solver: peers[solver].seconds)
    # The other two solvers stop early, so only ARPACK's answer is a reference.
    agreement = adjusted_rand_score(peers["arpack"].answer, ours.answer.labels)
    pieces = int(ours.answer.metrics["pieces"])
    check = f"adjusted Rand index {agreement:.3f} against ARPACK; pieces: {pieces}"
    is_right = agreement > 0.95 and not ours.answer.approximation
    peer = f"scikit-learn ({fastest})"
    return Race(case, ours.seconds, peer, peers[fastest].seconds, 3, check, is_right)
