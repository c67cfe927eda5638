"""Each step of a cluster's growth is a state of the textbook's procedure."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, lattice_clouds, scan, squared_distances
from workbench.clustering.dbscan import growth
from workbench.clustering.dbscan.range_dbscan import warped
from workbench.core.work import Work
from workbench.spatial.points import Points


def growing(values, algorithm):
    """The line, ids and pale points of each step in which clusters grow."""
    for step in wb.steps(values, algorithm):
        if step.step.line in ("seed", "start", "expand", "until"):
            yield step, step.step.line, step.ids(Work()), step.highlight(Work())


def follow_the_textbook(values, eps, min_samples, algorithm=None):
    """Run the plain procedure beside the steps, which may only choose seeds and an order."""
    algorithm = algorithm or wb.DBSCAN(eps=eps, min_samples=min_samples)
    near = squared_distances(values, values) <= eps * eps
    core = near.sum(axis=1) >= min_samples
    expected, frontier = np.full(len(values), -1), np.zeros(len(values), bool)
    final, kinds = list(wb.steps(values, algorithm))[-1].ids(Work()), []

    def expand(taken):
        new = near[taken].any(axis=0) & core & (expected < 0)
        expected[new] = expected[taken][0]
        frontier[:] = frontier & ~taken | new

    def start(seed):
        assert core[seed] & (expected[seed] < 0) & ~frontier.any()
        expected[seed], frontier[seed] = final[seed], True

    for step, line, ids, pale in growing(values, algorithm):
        if line == "start":
            start(*np.flatnonzero(pale))
        elif line == "seed":
            assert np.array_equal(pale, (ids >= 0) & (expected < 0))
            while (waiting := pale & (expected < 0)).any():
                start(waiting.argmax())
                while frontier.any():
                    expand(frontier.copy())
        elif wave := re.search(r"wave (\d+)", step.caption):
            for _ in range(int(wave[1]) - (kinds[-1] if isinstance(kinds[-1], int) else 0)):
                expand(frontier.copy())
            line = int(wave[1])
        else:
            while (taken := frontier & ~pale).any():
                expand(taken)
        kinds.append(line)
        assert np.array_equal(ids, expected)
        assert line == "seed" or np.array_equal(pale, frontier)
        assert step.metrics["clusters"] == len(set(ids) - {-1})
    assert np.array_equal(expected, np.where(core, final, -1))
    return kinds


def test_a_tiny_cloud_has_a_step_for_every_core_point():
    values = blobs(120)[0]
    kinds = follow_the_textbook(values, 0.7, 4)
    core_count = next(wb.steps(values, wb.DBSCAN(eps=0.7, min_samples=4))).metrics["core points"]
    assert kinds.count("expand") == core_count > 80
    assert kinds.count("start") == kinds.count("until") >= 4


def test_a_small_cloud_skips_only_the_points_that_reach_nothing_new():
    values, algorithm = blobs(1000, dimensions=2)[0], wb.DBSCAN(eps=0.3, min_samples=5)
    assert 50 < follow_the_textbook(values, 0.3, 5).count("expand") <= growth.MOST_POINT_STEPS
    for (_, _, before, _), (step, line, after, _) in pairwise(growing(values, algorithm)):
        if line == "expand":
            circle, spokes = np.split(step.step.lines().segments[..., :2], [40])
            assert sorted(spokes[:, 1].tolist()) == sorted(values[before != after].tolist())
            assert np.allclose(np.linalg.norm(circle - spokes[0, 0], axis=2), 0.3)


@pytest.mark.parametrize("euclidean", [False, True])
def test_a_scan_grows_wave_by_wave_and_its_small_clusters_come_in_groups(monkeypatch, euclidean):
    monkeypatch.setattr(growth, "_SMALL_CLOUD", 0)
    monkeypatch.setattr(growth, "MOST_WAVE_STEPS", 40)
    algorithm = wb.Euclidean(distance=0.9) if euclidean else None
    kinds = follow_the_textbook(scan(1500) + UTM, 0.9, 1 if euclidean else 2, algorithm)
    assert kinds.count("start") == growth.MOST_GROWN
    assert 1 <= kinds.count("seed") <= 7
    assert 20 < sum(isinstance(kind, int) for kind in kinds) <= 40


@settings(max_examples=15)
@given(lattice_clouds(most=100), st.sampled_from([1.0, 2.0]), st.integers(1, 5))
def test_ties_and_duplicates(values, eps, min_samples):
    follow_the_textbook(values, eps, min_samples)


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    values = awkward_clouds()[name][:100]
    follow_the_textbook(values, 0.5, 1)
    for step, *_ in growing(values, wb.DBSCAN(eps=0.5, min_samples=1)):
        assert step.step.lines is None or np.isfinite(step.step.lines().segments).all()


def test_the_circles_of_a_wave_lie_around_its_frontier():
    values, algorithm = scan(6000), wb.DBSCAN(eps=0.8, min_samples=3)
    step, _, _, pale = max(
        growing(values, algorithm), key=lambda each: each[0].metrics.get("frontier", 0)
    )
    rings = step.step.lines().segments[:, 0].reshape(-1, 40, 3)
    assert len(rings) > 1
    assert np.allclose(np.linalg.norm(rings - rings.mean(axis=1, keepdims=True), axis=2), 0.8)
    squares = squared_distances(rings.mean(axis=1), values[pale])
    assert np.allclose(squares.min(axis=1), 0)
    assert squares.min(axis=0).max() <= 0.8**2


def test_range_dbscan_draws_its_neighbourhoods_in_the_cloud():
    sensor, up = np.array([1.0, 2.0, 3.0]), (0.0, 1.0, 0.0)
    values = Rotation.from_euler("x", -90, degrees=True).apply(scan(500))
    cloud = wb.PointCloud(values).with_setup(up=up)
    algorithm = wb.RangeDBSCAN(eps=1, growth=0.1, min_samples=2, sensor=[tuple(sensor)])
    step, _, _, pale = next(growing(cloud, algorithm))
    drawn = np.vstack([values[pale], step.step.lines().segments[:, 0]])
    moved = warped(Points(drawn, scan=cloud), sensor, 0.1, algorithm.stretch, Work()).values
    assert np.allclose(np.linalg.norm(moved[1:] - moved[0], axis=1), 1)
