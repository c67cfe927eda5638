import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import workbench as wb
from tests.clouds import blobs, scan
from workbench.clustering.kmeans.assignment import INERTIA
from workbench.clustering.kmeans.iterations import Trajectory
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline

KINDS = [wb.KMeans, wb.BisectingKMeans, wb.KMedoids]


def guides(values, algorithm):
    return list(Pipeline(wb.PointCloud(values)).guides(algorithm, Work()))


@pytest.mark.parametrize("kind", KINDS)
def test_the_curves_show_the_number_of_groups(kind):
    values, truth = blobs(500, groups=5)
    (guide,) = guides(values, kind())
    inertias, silhouettes = guide.curves.values()
    assert guide.parameter == "k"
    assert guide.values.tolist() == list(range(2, 63))
    assert guide.values[silhouettes.argmax()] == 5
    # The guide takes root mean square distances, which are a little longer than the means.
    assert silhouettes[3] == pytest.approx(silhouette_score(values, truth), abs=0.01)
    assert inertias[3] == pytest.approx(wb.cluster(values, wb.KMeans(k=5)).metrics[INERTIA] / 500)
    assert "sample" not in guide.advice


@pytest.mark.parametrize("kind", KINDS)
def test_a_guide_admits_its_sample_and_ends_with_the_distinct_points(kind):
    assert "sample of 2,000" in guides(scan(3000), kind())[0].advice
    assert guides(np.tile(np.eye(3), (9, 1)), kind())[0].values.tolist() == [2, 3]
    assert guides(np.ones((9, 3)), kind()) == []


def test_a_long_trail_of_many_centres_stays_small_and_keeps_its_ends():
    trajectory = Trajectory(np.zeros((10_000, 3)))
    trajectory.extend(np.ones((10_000, 3)))
    early = trajectory.so_far()
    for place in range(2, 301):
        trajectory.extend(np.full((10_000, 3), float(place)))
    segments = trajectory.so_far()().segments
    assert len(segments) < 300_000
    assert (segments[0, 0, 0], segments[-1, 1, 0]) == (0, 300)
    assert np.unique(early().segments).tolist() == [0, 1]
