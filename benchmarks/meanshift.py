"""Mean shift against mlpack's. Both have a flat kernel, and a seed for each occupied bin."""

from collections.abc import Iterator
from functools import partial

import mlpack
import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import AnyArray, Floats

_RADIUS = 2


def outcomes(scans: Scans) -> Iterator[Outcome]:
    # scikit-learn centres a bin on zero and we on the median, so this gives both the same seeds.
    xyz = scans.sweep - np.quantile(scans.sweep, 0.5, axis=0, method="higher")
    algorithm = wb.MeanShift(radius=_RADIUS)
    ours = timed(lambda fresh: wb.cluster(fresh, algorithm).labels, xyz.copy)
    theirs = timed(partial(_mlpack, algorithm.max_iter), xyz.copy)
    # mlpack seeds a bin's corner, and keeps the first of two near modes and not the denser. So its
    # clusters are only similar, and the much slower scikit-learn gives the exact answer.
    exact = sklearn.cluster.MeanShift(bandwidth=_RADIUS, bin_seeding=True, n_jobs=-1).fit(xyz)
    answers = ours.answer, exact.labels_, theirs.answer
    counts = [len(np.unique(labels)) for labels in answers]
    agreements = [adjusted_rand_score(ours.answer, labels) for labels in answers]
    check = (
        f"{counts[0]} clusters; scikit-learn {counts[1]}, adjusted Rand index "
        f"{agreements[1]:.6f}; mlpack {counts[2]}, {agreements[2]:.2f}"
    )
    is_right = counts[0] == counts[1] and agreements[1] > 0.999
    case = f"sweep, radius {_RADIUS}"
    yield Race(case, ours.seconds, "mlpack", theirs.seconds, 20, check, is_right)


def _mlpack(iterations: int, xyz: Floats) -> AnyArray:
    options = {"radius": float(_RADIUS), "max_iterations": iterations, "labels_only": True}
    return np.ravel(mlpack.mean_shift(input_=xyz, **options)["output"])
