"""k-means against the fastest of several peers for each k, from the same start."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

import faiss
import mlpack
import numpy as np
import sklearn.cluster

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats

_ITERATIONS = 20
_LEAST_RATIO = 2
"""For each k. The main bar is for their geometric mean."""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for name, xyz, bar in ("sweep", scans.sweep, 12), ("tile", scans.tile, 20):
        ratios = []
        for k in 8, 40, 150:
            yield (race := _race(f"{name}, k {k}", xyz, k))
            ratios.append(race.ratio)
        mean = geometric_mean(ratios)
        yield Figure(f"{name}, geometric mean: {mean:.3g}x (bar {bar}x)", mean >= bar)


def _race(case: str, xyz: Floats, k: int) -> Race:
    start = xyz[np.random.default_rng(0).choice(len(xyz), k, replace=False)]
    algorithm = wb.KMeans(centers=start.tolist(), max_iter=_ITERATIONS, tol=0)
    ours = timed(partial(_ours, algorithm), xyz.copy)
    options: dict[str, Any] = {"init": start, "n_init": 1, "max_iter": _ITERATIONS, "tol": 0}
    reference = sklearn.cluster.KMeans(k, **options)
    # faiss works in float32, so it is handed centred points, and is not charged for that.
    middle = xyz.mean(axis=0)
    centred, centred_start = (xyz - middle).astype(np.float32), (start - middle).astype(np.float32)
    peers = {
        "scikit-learn": timed(reference.fit, xyz.copy).seconds,
        "faiss": timed(partial(_faiss, centred_start), centred.copy).seconds,
        "mlpack": timed(partial(_mlpack, start), xyz.copy).seconds,
    }
    if find_spec("sklearnex"):  # It exists only for x86-64.
        intel = import_module("sklearnex.cluster").KMeans(k, **options)
        peers["scikit-learn-intelex"] = timed(intel.fit, xyz.copy).seconds
    peer = min(peers, key=peers.__getitem__)
    difference = abs(ours.answer / reference.inertia_ - 1)
    check = f"inertia within {difference:.0e} of scikit-learn's"
    return Race(case, ours.seconds, peer, peers[peer], _LEAST_RATIO, check, difference < 1e-6)


def _ours(algorithm: wb.KMeans, xyz: Floats) -> float:
    result = wb.cluster(xyz, algorithm)
    assert len(result.labels) == len(xyz)  # They are numbered on first use.
    return result.metrics["squared error"]


def _faiss(start: Floats, xyz: Floats) -> None:
    model = faiss.Kmeans(3, len(start), niter=_ITERATIONS, max_points_per_centroid=len(xyz))
    model.train(xyz, init_centroids=start)
    model.index.search(xyz, 1)


def _mlpack(start: Floats, xyz: Floats) -> None:
    """This is the fastest of its methods in three dimensions."""
    mlpack.kmeans(
        input_=xyz,
        clusters=len(start),
        initial_centroids=start.copy(),
        max_iterations=_ITERATIONS,
        algorithm="pelleg-moore",
        allow_empty_clusters=True,
        labels_only=True,
    )
