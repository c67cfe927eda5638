"""k-means against the faster of scikit-learn and faiss, from the same start."""

from collections.abc import Iterator
from functools import partial

import faiss
import numpy as np
import sklearn.cluster

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats

_ITERATIONS = 20


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for name, xyz, bar in ("sweep", scans.sweep, 6), ("tile", scans.tile, 10):
        for k in 8, 40, 150:
            yield _race(f"{name}, k {k}", xyz, k, bar)


def _race(case: str, xyz: Floats, k: int, bar: float) -> Race:
    start = xyz[np.random.default_rng(0).choice(len(xyz), k, replace=False)]
    algorithm = wb.KMeans(centers=start.tolist(), max_iter=_ITERATIONS, tol=0)
    ours = timed(partial(wb.cluster, algorithm=algorithm), xyz.copy)
    reference = sklearn.cluster.KMeans(k, init=start, n_init=1, max_iter=_ITERATIONS, tol=0)
    # faiss works in float32, so it is handed centred points, and is not charged for that.
    middle = xyz.mean(axis=0)
    centred, centred_start = (xyz - middle).astype(np.float32), (start - middle).astype(np.float32)
    peers = {
        "scikit-learn": timed(reference.fit, xyz.copy).seconds,
        "faiss": timed(partial(_faiss, centred_start), centred.copy).seconds,
    }
    peer = min(peers, key=peers.__getitem__)
    difference = abs(ours.answer.metrics["squared error"] / reference.inertia_ - 1)
    check = f"error within {difference:.0e} of scikit-learn's"
    return Race(case, ours.seconds, peer, peers[peer], bar, check, difference < 1e-6)


def _faiss(start: Floats, xyz: Floats) -> None:
    model = faiss.Kmeans(3, len(start), niter=_ITERATIONS, max_points_per_centroid=len(xyz))
    model.train(xyz, init_centroids=start)
    model.index.search(xyz, 1)
