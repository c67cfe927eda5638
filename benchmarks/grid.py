"""The comparison grid against a loop over scikit-learn, and the pictures of results and steps."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import cluster, mixture
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.comparison.cells import FLAT_SAMPLES
from workbench.core.wording import duration

_ACROSS = "dbscan", "hdbscan", "kmeans", "gmm", "spectral"
_LONGEST_PICTURE, _LONGEST_GRID_PICTURE = 0.2, 1.0


def outcomes(scans: Scans) -> Iterator[Outcome]:
    clouds = [wb.read(path) for path in FLAT_SAMPLES]
    yield _race(clouds)
    whole = timed(lambda _: wb.compare())
    drawn = timed(lambda grid: grid.picture(), wb.compare).seconds
    count = len(whole.answer.records())
    text = f"all {count} cells in {duration(whole.seconds)}, and their picture in {duration(drawn)}"
    yield Figure(f"{text} (bar {duration(_LONGEST_GRID_PICTURE)})", drawn <= _LONGEST_GRID_PICTURE)
    yield from _pictures("moons", wb.read(FLAT_SAMPLES[1]))
    yield from _pictures("sweep", wb.read(scans.sweep_file))


def _race(clouds: list[wb.PointCloud]) -> Race:
    """scikit-learn is given the parameters that the grid has to choose."""
    ours = timed(lambda _: wb.compare(FLAT_SAMPLES, _ACROSS))
    cells = [
        (cloud, cell.result.algorithm, cell.score)
        for cloud, row in zip(clouds, ours.answer.cells, strict=True)
        for cell in row
        if cell.result
    ]

    def by_scikit_learn(_: None) -> list[float]:
        with warnings.catch_warnings(action="ignore"):  # A graph with components is no fault.
            return [
                adjusted_rand_score(cloud.field("label"), _peer(used).fit_predict(cloud.xyz[:, :2]))
                for cloud, used, _ in cells
            ]

    theirs = timed(by_scikit_learn)
    score, their_score = np.mean([each or 0.0 for *_, each in cells]), np.mean(theirs.answer)
    check = f"mean ARI {score:.3f} against {their_score:.3f}"
    is_right = len(cells) == len(clouds) * len(_ACROSS) and score > their_score - 0.02
    case = f"{len(cells)} cells with their scores"
    return Race(case, ours.seconds, "scikit-learn", theirs.seconds, 2, check, bool(is_right))


def _peer(used: wb.Algorithm) -> Any:
    match used:
        case wb.DBSCAN():
            return cluster.DBSCAN(used.eps, min_samples=used.min_samples)
        case wb.HDBSCAN():
            return cluster.HDBSCAN(used.min_cluster_size, used.min_samples, copy=False)
        case wb.KMeans():
            return cluster.KMeans(used.k, random_state=0)
        case wb.GaussianMixture():
            return mixture.GaussianMixture(used.k, random_state=0)
    assert isinstance(used, wb.Spectral)
    return cluster.SpectralClustering(used.k, affinity="nearest_neighbors", random_state=0)


def _pictures(name: str, cloud: wb.PointCloud) -> Iterator[Figure]:
    steps = list(wb.steps(cloud, wb.DBSCAN()))
    step, result = steps[len(steps) // 3], steps[-1].result
    seconds = {
        "a result": timed(lambda _: result.picture()).seconds,
        "a step": timed(lambda _: step.picture()).seconds,
        "a notebook's HTML": timed(lambda _: result._repr_html_()).seconds,
    }
    times = ", ".join(f"{what} {duration(each)}" for what, each in seconds.items())
    text = f"pictures of {name}: {times} (bar {duration(_LONGEST_PICTURE)})"
    yield Figure(text, max(seconds.values()) <= _LONGEST_PICTURE)
