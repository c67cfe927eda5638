"""An automatic value lies where the caption of its plot says to look."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.clouds import blobs, scan
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.spatial.points import Points

WITH_GUIDES = [kind for kind in wb.ALGORITHMS if kind.guides is not wb.Algorithm.guides]


@cache
def points_of(name):
    if name == "scan":
        return Points(scan(4500))
    if name == "one blob":
        return Points(blobs(500, groups=1)[0])
    if name == "far outliers":
        return Points(np.vstack([blobs()[0], [[1e6, 0, 0], [0, 1e6, 0]]]))
    return Points(wb.read(SAMPLE_CLOUDS / f"{name}.csv").xyz)


def is_just_above_the_knee(guide, mark):
    curve = guide.values[: len(guide.values) * 199 // 200]
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    return knee < mark < 1.4 * knee


def is_at(extreme, curve):
    return lambda guide, mark: mark == guide.values[extreme(guide.curves[curve])]


READINGS = {
    "Choose a value just above the knee": is_just_above_the_knee,
    "Choose the radius where the curve is highest": is_at(np.argmax, "stability"),
    "Choose the k with the highest silhouette": is_at(np.argmax, "silhouette"),
    "Choose the k where the ICL is lowest": is_at(np.argmin, "ICL"),
    "Choose the k with the highest gap": is_at(np.argmax, "gap"),
}


@pytest.mark.parametrize("name", ["circles", "varied", "one blob", "far outliers", "scan"])
@pytest.mark.parametrize("kind", WITH_GUIDES, ids=lambda kind: kind.command)
def test_the_first_plot_explains_the_mark_and_no_other_contradicts_it(kind, name):
    algorithm = kind().resolved(points_of(name), Work())
    first, *others = algorithm.guides(points_of(name), Work())
    (reading,) = (reading for words, reading in READINGS.items() if words in first.advice)
    assert reading(first, getattr(algorithm, first.parameter))
    assert not any("Choose" in guide.advice for guide in others)


def test_the_gap_is_the_jump_that_the_eigenvalues_show():
    algorithm = wb.Spectral().resolved(points_of("varied"), Work())
    (guide,) = algorithm.guides(points_of("varied"), Work())
    assert algorithm.k == 1 + np.diff(guide.curves["eigenvalue"]).argmax() == 3


@pytest.mark.parametrize(
    "kind", [wb.KMeans, wb.BisectingKMeans, wb.KMedoids, wb.GaussianMixture, wb.Spectral]
)
def test_the_automatic_k_reaches_dozens_of_clusters(kind):
    truth = np.arange(56 * 40) % 56
    values = np.random.default_rng(0).normal(np.column_stack(np.divmod(truth, 8)), 0.12)
    result = wb.cluster(values, kind())
    assert result.algorithm.k == pytest.approx(56, abs=2)
    assert adjusted_rand_score(truth, result.labels) > 0.7
