import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, same_partition, scan, squared_distances
from workbench.clustering.kmeans.initialization import INITIALIZERS
from workbench.core.work import Work


def start_step(values, **parameters):
    steps = wb.steps(values, wb.KMeans(**parameters))
    return [step for step in steps if not step.metrics][-1]


def first_centers(values, **parameters):
    return start_step(values, **parameters).step.centers


@pytest.mark.parametrize("init", ["k-means++", "random", "densest", "farthest"])
def test_nudging_k_keeps_the_first_centres_which_are_different_points(init):
    values = blobs(900)[0]
    fewer, more = (first_centers(values, k=k, init=init) for k in (7, 30))
    assert np.array_equal(fewer, more[:7])
    assert len(np.unique(more, axis=0)) == 30
    assert not squared_distances(more, values).min(axis=1).any()


def test_farthest_adds_the_point_farthest_from_all_centres():
    values = blobs(3000, dimensions=5)[0]
    rows = [squared_distances(values, [values.mean(axis=0)]).argmax()]
    while len(rows) < 25:
        rows.append(squared_distances(values, values[rows]).min(axis=1).argmax())
    assert np.array_equal(first_centers(values, k=25, init="farthest"), values[rows])


def test_densest_weighs_density_against_distance_and_passes_over_a_stray():
    values = np.vstack([blobs(900)[0], [[1e7, 0, 0]]])
    distances = np.sqrt(squared_distances(values, values))
    radii = np.sort(distances)[:, 19]
    rows = [radii.argmin()]
    while len(rows) < 9:
        rows.append((distances[rows].min(axis=0) / radii).argmax())
    assert 900 not in rows
    assert np.array_equal(first_centers(values, k=9, init="densest"), values[rows])


def test_bands_are_equal_parts_of_the_standardised_sum():
    values = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 50, 0.01]
    sums = ((values - values.mean(axis=0)) / values.std(axis=0)).sum(axis=1)
    bands = np.digitize(sums, np.linspace(sums.min(), sums.max(), 6)[1:-1])
    step = start_step(values, k=5, init="bands")
    assert np.array_equal(step.ids(Work()), bands)
    assert np.allclose(step.step.centers, [values[bands == band].mean(axis=0) for band in range(5)])


def test_a_partition_starts_from_the_means_of_random_groups():
    values = scan(4000)
    step = start_step(values, k=5, init="partition")
    groups = step.ids(Work())
    assert np.allclose(np.bincount(groups), 800, rtol=0.15)
    assert np.allclose(
        step.step.centers, [values[groups == each].mean(axis=0) for each in range(5)]
    )
    assert abs(step.step.centers - values.mean(axis=0)).max() < 2
    assert not np.array_equal(groups, start_step(values, k=5, init="partition", seed=1).ids(Work()))


@pytest.mark.parametrize("method", ["lloyd", "macqueen", "hartigan"])
@pytest.mark.parametrize("init", INITIALIZERS)
def test_every_start_and_method_makes_k_clusters_where_there_can_be(init, method):
    for name, values in awkward_clouds().items():
        result = wb.cluster(values, wb.KMeans(k=5, init=init, method=method, tol=0))
        assert result.cluster_count == min(5, len(np.unique(values, axis=0))), name
        assert result.caption.startswith("Converged"), name


def test_restarts_keep_the_run_with_the_least_error():
    values, truth = blobs(900, groups=7)
    steps = list(wb.steps(values + UTM, wb.KMeans(k=7, init="random", restarts=30)))
    ends = [step for step in steps if "Converged" in step.caption]
    inertias = [step.metrics["squared error"] for step in ends]
    assert len(ends) == 30
    assert max(inertias) > 2 * min(inertias)
    assert (
        inertias[0]
        == wb.cluster(values + UTM, wb.KMeans(k=7, init="random")).metrics["squared error"]
    )
    assert steps[-1].metrics["squared error"] == min(inertias)
    assert steps[-1].caption.startswith(f"Kept run {np.argmin(inertias) + 1} of 30")
    assert same_partition(steps[-1].labels, truth)
    assert len(steps[-1].step.lines().ids) > 0
