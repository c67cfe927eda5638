"""Bisecting k-means against scikit-learn's."""

from collections.abc import Iterator
from functools import partial

import sklearn.cluster

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans

_K = 32


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for name, xyz in ("sweep", scans.sweep), ("tile", scans.tile):
        ours = timed(partial(wb.cluster, algorithm=wb.BisectingKMeans(k=_K)), xyz.copy)
        theirs = timed(sklearn.cluster.BisectingKMeans(_K, random_state=0).fit, xyz.copy)
        # The starts differ, so the clusters do too: what can be compared is how good they are.
        error = ((xyz - ours.answer.centers[ours.answer.labels]) ** 2).sum()
        share = error / theirs.answer.inertia_
        check = f"error is {share:.1%} of scikit-learn's"
        is_right = ours.answer.cluster_count == _K and share < 1.02
        yield Race(
            f"{name}, k {_K}", ours.seconds, "scikit-learn", theirs.seconds, 3, check, is_right
        )
