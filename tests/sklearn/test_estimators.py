"""Each estimator against the scikit-learn class that it replaces."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster._hdbscan._linkage import MST_edge_dtype
from sklearn.cluster._hdbscan.hdbscan import _process_mst, tree_to_labels
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import workbench.sklearn as ours
from workbench.sklearn import (
    DBSCAN,
    HDBSCAN,
    BisectingKMeans,
    GaussianMixture,
    KMeans,
    MeanShift,
    SpectralClustering,
)
from workbench.sklearn.hdbscan import _linkage

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Graph is not fully")


def blobs(columns=3, count=400, seed=0):
    return make_blobs(count, columns, centers=5, cluster_std=1.6, random_state=seed)[0]


def original(estimator):
    return type(estimator).__base__(**estimator.get_params())


def fitted(estimator):
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def assert_same_fit(estimator, data, tolerance=1e-7, **arguments):
    expected = fitted(original(estimator).fit(data, **arguments))
    found = fitted(estimator.fit(data, **arguments))
    for name in (name for name in expected if not name.startswith("_")):
        mine, theirs = (
            each.toarray() if sparse.issparse(each) else np.asarray(each)
            for each in (found[name], expected[name])
        )
        assert mine.dtype.kind == theirs.dtype.kind, name
        assert mine.ndim == 0 or mine.dtype == theirs.dtype or name == "lower_bounds_", name
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance, err_msg=name)


SUPPORTED = [
    DBSCAN(eps=1.1, min_samples=8),
    DBSCAN(eps=1e-3),
    DBSCAN(eps=0.7, min_samples=1, metric="minkowski", p=2),
    HDBSCAN(15, min_samples=1, store_centers="both"),
    HDBSCAN(8, min_samples=1, cluster_selection_method="leaf"),
    HDBSCAN(8, min_samples=1, allow_single_cluster=True, max_cluster_size=100),
    KMeans(random_state=1),
    KMeans(30, n_init=3, tol=0, random_state=2),
    KMeans(4, init="random", max_iter=2, algorithm="elkan", random_state=3),
    KMeans(1, random_state=0),
    BisectingKMeans(random_state=1),
    BisectingKMeans(6, init="k-means++", bisecting_strategy="largest_cluster", random_state=2),
    MeanShift(bandwidth=2.5, bin_seeding=True, cluster_all=False),
    MeanShift(bandwidth=3, bin_seeding=True, min_bin_freq=3, max_iter=2),
    GaussianMixture(4, random_state=0),
    GaussianMixture(3, covariance_type="diag", n_init=2, reg_covar=0.1, random_state=1),
    GaussianMixture(3, covariance_type="spherical", init_params="random_from_data", random_state=2),
    GaussianMixture(3, init_params="k-means++", random_state=3),
    SpectralClustering(5, affinity="nearest_neighbors", n_neighbors=12, random_state=0),
]


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("estimator", SUPPORTED, ids=lambda each: type(each).__name__)
def test_the_fitted_attributes_are_the_same(estimator, columns):
    estimator = clone(estimator)
    assert_same_fit(estimator, blobs(columns))
    assert estimator.fallback_reason_ == ""


@pytest.mark.parametrize(
    "estimator",
    [DBSCAN(eps=1.1), KMeans(random_state=0), GaussianMixture(3, random_state=0)],
    ids=lambda each: type(each).__name__,
)
def test_float32_gives_float32_and_the_same_start(estimator):
    assert_same_fit(estimator, blobs().astype(np.float32), tolerance=1e-3)
    assert estimator.fallback_reason_ == ""


def test_k_means_draws_the_same_centres_across_blocks_and_chunks():
    assert_same_fit(KMeans(12, max_iter=1, random_state=5), blobs(count=70_000) + 5e5)


@settings(max_examples=40)
@given(st.integers(0, 1000), st.sampled_from([1, 1.5, 2]), st.integers(1, 7), st.integers(1, 3))
def test_dbscan_gives_disputed_border_points_to_the_same_cluster(seed, eps, min_samples, columns):
    grid = np.random.default_rng(seed).integers(0, [60, 12, 3][:columns], (200, columns))
    assert_same_fit(DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree"), grid * 1.0)


def test_mean_shift_from_every_point_and_from_stranded_seeds():
    assert_same_fit(MeanShift(), blobs(count=40))
    estimator = MeanShift(bandwidth=2, seeds=[*blobs()[:9], [500, 0, 0]])
    assert_same_fit(estimator, blobs())
    assert estimator.fallback_reason_ == ""


def test_hdbscan_differs_only_where_distances_tie():
    data, estimator = make_moons(600, noise=0.08, random_state=0)[0], HDBSCAN(20)
    theirs = original(estimator).fit(data)
    estimator.fit(data)
    assert adjusted_rand_score(estimator.labels_, theirs.labels_) > 0.99
    cuts = estimator.dbscan_clustering(0.15), theirs.dbscan_clustering(0.15)
    assert adjusted_rand_score(*cuts) == 1


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(6, 500), st.integers(2, 30), st.integers(1, 6), st.sampled_from([0, 1, 9]))
def test_hdbscan_selects_and_numbers_as_scikit_learn_does(count, size, min_samples, decimals):
    """Rounding makes duplicates and ties, so both get the same dendrogram."""
    estimator = HDBSCAN(size, min_samples).fit(blobs(2, count, count).round(decimals))
    labels, probabilities = tree_to_labels(estimator._single_linkage_tree_, size)
    assert estimator.labels_.tolist() == labels.tolist()
    np.testing.assert_allclose(estimator.probabilities_, probabilities)


@given(st.integers(0, 999), st.integers(2, 200))
def test_hdbscan_links_a_spanning_tree_as_scikit_learn_does(seed, count):
    random, theirs = np.random.default_rng(seed), np.empty(count - 1, MST_edge_dtype)
    later = np.arange(1, count)
    edges = random.permutation(count)[np.c_[random.integers(later), later]].astype(np.int32)
    lengths = random.integers(0, 20, count - 1) * 0.5
    (theirs["current_node"], theirs["next_node"]), theirs["distance"] = edges.T, lengths
    assert _linkage(edges, lengths).tolist() == _process_mst(theirs).tolist()


def test_a_mixture_predicts_and_warns_alike():
    data, estimator = blobs(), GaussianMixture(5, max_iter=1, random_state=0)
    with pytest.warns(ConvergenceWarning):
        labels = estimator.fit_predict(data)
    with pytest.warns(ConvergenceWarning):
        assert labels.tolist() == original(estimator).fit_predict(data).tolist()
    assert labels.tolist() == pickle.loads(pickle.dumps(estimator)).predict(data).tolist()


@pytest.mark.parametrize(
    ("estimator", "data", "arguments", "reason"),
    [
        (DBSCAN(2, metric="manhattan"), blobs(), {}, "metric"),
        (DBSCAN(2, metric="minkowski", p=1), blobs(), {}, "p is"),
        (DBSCAN(1), blobs(), {"sample_weight": np.arange(400) % 3}, "weights"),
        (DBSCAN(1), sparse.csr_array(blobs()), {}, "sparse"),
        (DBSCAN(5), blobs(7), {}, "columns"),
        (HDBSCAN(alpha=2), blobs(), {}, "alpha"),
        (HDBSCAN(), np.vstack([blobs(), [np.nan, 0, 0]]), {}, "finite"),
        (KMeans(2, init=[[0, 0, 0], [1e3, 0, 0]]), blobs(), {}, "empty"),
        (KMeans(3, random_state=0), np.eye(2).repeat(5, axis=0), {}, "distinct"),
        (GaussianMixture(2, covariance_type="tied", random_state=0), blobs(), {}, "covariance"),
        (GaussianMixture(2, random_state=0), blobs() * [1, 0, 1], {}, "constant"),
        (SpectralClustering(2, gamma=0.1, random_state=0), blobs(count=60), {}, "affinity"),
        (
            SpectralClustering(4, n_components=3, affinity="nearest_neighbors", random_state=0),
            make_blobs(300, random_state=10)[0],
            {},
            "distinct",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_what_we_do_not_do_goes_to_scikit_learn(estimator, data, arguments, reason):
    assert_same_fit(estimator, data, **arguments)
    assert reason in estimator.fallback_reason_


@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_a_fit_that_gives_up_leaves_the_random_state_alone():
    data, mine, theirs = np.eye(2).repeat(5, axis=0), *map(np.random.RandomState, (0, 0))
    KMeans(3, random_state=mine).fit(data)
    KMeans.__base__(3, random_state=theirs).fit(data)
    assert mine.random_sample() == theirs.random_sample()


def test_pipelines_and_grid_searches():
    def best(estimator):
        pipeline = make_pipeline(StandardScaler(), estimator)
        search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2).fit(blobs())
        return search.best_score_, search.predict(blobs()).tolist()

    (score, labels), (expected, same) = map(best, (mine := KMeans(random_state=0), original(mine)))
    assert (score, labels) == (pytest.approx(expected), same)


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator_passes(name):
    # scikit-learn's own k-means fails these two, and weights go to that class.
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    known = dict.fromkeys(checks if "KMeans" in name else (), "random draws differ")
    results = check_estimator(getattr(ours, name)(), expected_failed_checks=known)
    assert [result["status"] for result in results].count("passed") > 30
