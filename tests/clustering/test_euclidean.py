import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_moons

import workbench as wb
from tests.clouds import lattice_clouds, ranked, same_partition, scan, squared_distances


@given(lattice_clouds(dimensions=(2, 3, 5)), st.sampled_from([0.1, 0.25, 0.36, 0.5, 1.25, 4]))
def test_equals_the_connected_components(values, distance):
    _, component = connected_components(squared_distances(values, values) <= distance * distance)
    result = wb.cluster(values, wb.Euclidean(distance=distance))
    assert np.array_equal(result.labels, ranked(component))
    assert result.metrics["clusters"] == result.cluster_count


def test_equals_single_linkage():
    values = scan(3000)
    theirs = AgglomerativeClustering(None, linkage="single", distance_threshold=0.7071)
    ours = wb.cluster(values, wb.Euclidean(distance=0.7071))
    assert same_partition(ours.labels, theirs.fit_predict(values))


def test_the_automatic_distance_holds_thin_shapes_together_and_apart():
    values, truth = make_moons(1500, noise=0.05, random_state=0)
    result = wb.cluster(values, wb.Euclidean())
    found = result.labels < 2
    assert found.mean() > 0.99
    assert same_partition(result.labels[found], truth[found])
    assert result.algorithm.reach == result.algorithm.distance
