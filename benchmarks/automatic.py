"""What comes out with no settings, and how soon, against PLSCAN from `fast_hdbscan`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import fast_hdbscan
import numpy as np
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.clustering.choosing import choose_algorithm
from workbench.core.arrays import Floats, Labels
from workbench.core.wording import duration
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline

_BARS: dict[type[wb.Algorithm], float] = {
    wb.DBSCAN: 0.65,
    wb.KMeans: 0.62,
    wb.GaussianMixture: 0.68,
    wb.Spectral: 0.70,
}
_BAR_OF_AUTO = 0.78
_MOST_COST = 1.5
_LARGE = 1_000_000


def outcomes(scans: Scans) -> Iterator[Outcome]:
    sets = [
        (wb.read(file).xyz, np.load(file.with_suffix(".truth.npz"))["instance"])
        for file in sorted(scans.folder.glob("benchmarks/*.csv"))
    ]
    if not sets:
        raise wb.WorkbenchError(f"{scans.folder} holds no benchmarks/*.csv")

    def on_all(label: Callable[[Floats], Labels]) -> list[Labels]:
        return [label(xyz.copy()) for xyz, _ in sets]

    def mean_ari(found: list[Labels]) -> float:
        """Label 0 is noise in the truth, and is left out."""
        pairs = zip((truth for _, truth in sets), found, strict=True)
        return float(np.mean([adjusted_rand_score(t[t > 0], labels[t > 0]) for t, labels in pairs]))

    for kind, bar in _BARS.items():
        score = mean_ari(on_all(partial(_labels, kind())))
        yield Figure(f"{kind.title}: mean ARI {score:.2f} (bar {bar})", score >= bar)

    ours, theirs = timed(lambda _: on_all(_chosen)), timed(lambda _: on_all(_plscan))
    score = mean_ari(ours.answer)
    check = f"mean ARI {score:.2f} (bar {_BAR_OF_AUTO}), the peer's {mean_ari(theirs.answer):.2f}"
    case = f"the choice and its run, {len(sets)} sets"
    yield Race(case, ours.seconds, "PLSCAN", theirs.seconds, 1, check, score >= _BAR_OF_AUTO)

    grid = np.indices((4, 4)).reshape(2, -1).T
    large = {
        "a million points in 16 touching blobs": make_blobs(
            _LARGE, centers=grid, cluster_std=0.2, random_state=0
        ),
        "a million points in two moons": make_moons(_LARGE, noise=0.07, random_state=0),
    }
    for case, (xy, truth) in large.items():
        ours_large, theirs_large = timed(_chosen, xy.copy), timed(_plscan, xy.copy)
        score, peer = (adjusted_rand_score(truth, t.answer) for t in (ours_large, theirs_large))
        check = f"ARI {score:.2f}, the peer's {peer:.2f}"
        yield Race(
            case, ours_large.seconds, "PLSCAN", theirs_large.seconds, 2, check, score >= peer - 0.01
        )
        yield _cost_of_choosing(case, xy, ours_large.seconds)
    objects = scans.sweep[wb.run(scans.sweep, "driving").labels >= wb.NOISE]
    yield _cost_of_choosing("a sweep without ground", objects, timed(_chosen, objects.copy).seconds)
    for file in sorted(scans.folder.glob("scans/*")):
        yield _cost_of_auto(file)


def _cost_of_auto(file: Path) -> Figure:
    """Each run gets a copy of the cloud that has not inferred its set-up yet."""
    fresh = partial(replace, wb.read(file))
    auto = timed(lambda cloud: wb.run(cloud, "auto"), fresh)
    choice = auto.answer.choice
    assert choice is not None
    alone = timed(lambda cloud: wb.run(cloud, choice.recipe), fresh).seconds
    return _cost(file.name, choice.preset or choice.recipe.algorithm.title, alone, auto.seconds)


def _cost_of_choosing(case: str, values: Floats, seconds: float) -> Figure:
    algorithm = _choose(Pipeline(wb.PointCloud(values)))
    alone = timed(partial(_labels, algorithm), values.copy).seconds
    return _cost(case, algorithm.title, alone, seconds)


def _cost(case: str, chosen: str, alone: float, seconds: float) -> Figure:
    return Figure(
        f"{case}: {chosen} alone takes {duration(alone)}, and {seconds / alone:.2f} times "
        f"that with the choice (at most {_MOST_COST})",
        seconds <= _MOST_COST * alone,
    )


def _choose(pipeline: Pipeline) -> wb.Algorithm:
    return choose_algorithm(pipeline.prepared(wb.Recipe(), Work()).points, Work()).algorithm


def _chosen(values: Floats) -> Labels:
    pipeline = Pipeline(wb.PointCloud(values))
    return pipeline.result(_choose(pipeline), Work()).labels


def _labels(algorithm: wb.Algorithm, values: Floats) -> Labels:
    return wb.cluster(values, algorithm).labels


def _plscan(values: Floats) -> Labels:
    return np.asarray(fast_hdbscan.PLSCAN().fit_predict(values))
