import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import workbench as wb
from tests.clouds import UTM, blobs, ranked, scan, squared_distances


def by_definition(values, eps, growth, min_samples, stretch, sensor):
    offsets = values - sensor
    scaled = growth / eps * np.linalg.norm(offsets, axis=1, keepdims=True)
    shrink = np.divide(np.arcsinh(scaled), scaled, out=np.ones_like(scaled), where=scaled > 0)
    warped = offsets * shrink / [1, 1, stretch]
    squares = squared_distances(warped, warped)
    near = squares <= eps**2
    core = near.sum(axis=1) >= min_samples
    groups = connected_components(near & core & core[:, None])[1]
    nearest = np.where(near & core, squares, np.inf).argmin(axis=1)
    return ranked(np.where((near & core).any(axis=1), groups[nearest], wb.NOISE))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    eps=st.sampled_from([0.2, 0.6, 2.0]),
    growth=st.sampled_from([0, 1e-4, 0.02, 0.1, 1]),
    min_samples=st.integers(1, 8),
    stretch=st.sampled_from([0.5, 1, 2.5]),
    sensor=st.sampled_from([(0, 0, 0), (3, -8, 1.7)]),
)
def test_equals_its_definition(seed, sensor, **parameters):
    values = np.vstack(
        [scan(400, seed) + np.random.default_rng(seed).normal(0, 1e-3, (400, 3)), sensor]
    )
    labels = wb.cluster(values, wb.RangeDBSCAN(sensor=[sensor], **parameters)).labels
    assert np.array_equal(labels, by_definition(values, sensor=sensor, **parameters))


@pytest.mark.parametrize("distance", [0.5, 10, 40, 80])
def test_reach_along_a_ray_grows_as_stated(distance):
    reach, algorithm = np.hypot(0.2, 0.02 * distance), wb.RangeDBSCAN(eps=0.2, growth=0.02)
    algorithm = algorithm.replace(min_samples=1, sensor=[(0, 0, 0)])
    for share, clusters in ((0.98, 1), (1.02, 2)):
        pair = np.outer(distance + np.array([-0.5, 0.5]) * share * reach, [0.6, 0.8, 0])
        assert wb.cluster(pair, algorithm).cluster_count == clusters


def test_growth_is_chosen_only_for_points_that_thin_out_with_range():
    random = np.random.default_rng(0)
    angles, ranges = random.uniform(0, 2 * np.pi, 5000), 2 * 30 ** random.random(5000)
    sweep = ranges[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    assert wb.cluster(sweep, wb.RangeDBSCAN()).algorithm.growth > 0.01
    assert wb.cluster(blobs()[0], wb.RangeDBSCAN()).algorithm.growth == 0


def test_a_cloud_far_from_its_origin_is_not_one_blob():
    values, algorithm = blobs()[0] + UTM, wb.RangeDBSCAN(eps=0.5, growth=0.02)
    assert wb.cluster(values, algorithm).cluster_count == 4
    assert "the centre of the cloud" in next(wb.steps(values, algorithm)).caption


def test_there_is_one_sensor():
    with pytest.raises(ValueError, match="sensor"):
        wb.RangeDBSCAN(sensor=[(0, 0, 0), (1, 1, 1)])
