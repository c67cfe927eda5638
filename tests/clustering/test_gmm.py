import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture as Reference

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, lattice_clouds, same_partition, scan
from tests.clouds import squared_distances as squares
from workbench.clustering.gmm.e_step import Densities, e_step, memberships
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial.points import Points

COVARIANCES = {"full": "full", "diagonal": "diag", "spherical": "spherical"}


def last_step(values, **parameters):
    *_, last = wb.GaussianMixture(**parameters).steps(Points(values), Work())
    return last


def reference_fit(values, start, covariance, **settings):
    """scikit-learn's mixture, from Gaussians fitted to the points nearest to each centre."""
    nearest = squares(values, start).argmin(axis=1)
    groups = [values[nearest == center] for center in range(len(start))]
    precisions = {
        "full": [np.linalg.inv(np.cov(group.T, bias=True)) for group in groups],
        "diagonal": [1 / group.var(axis=0) for group in groups],
        "spherical": [1 / group.var(axis=0).mean() for group in groups],
    }
    return Reference(
        len(start),
        covariance_type=COVARIANCES[covariance],
        reg_covar=0,
        weights_init=np.bincount(nearest) / len(values),
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=precisions[covariance],
        **settings,
    ).fit(values)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_equals_scikit_learn_from_the_same_start(covariance, dimensions):
    """In two dimensions this shows that the constant third column counts for nothing."""
    values, _ = blobs(3001, 5, dimensions, spread=3)
    values = values @ np.random.default_rng(1).normal(size=(dimensions, dimensions))
    reference = reference_fit(values, values[:5], covariance, tol=1e-4, max_iter=500)
    start = Points(values[:5]).values
    last = last_step(
        values,
        k=5,
        centers=start,
        covariance=covariance,
        regularization=1e-15,
        tol=1e-4,
        max_iter=500,
    )
    assert f"Converged after {reference.n_iter_} iterations" in last.caption
    assert np.allclose(last.centers[:, :dimensions], reference.means_, rtol=0, atol=1e-6)
    assert last.metrics["log-likelihood"] == pytest.approx(reference.score(values), abs=1e-8)
    assert last.metrics["BIC"] == pytest.approx(reference.bic(values))
    assert np.array_equal(last.labelling(Work()), reference.predict(values))
    probability = last.fields(Work())["probability"]
    assert np.allclose(probability, reference.predict_proba(values).max(axis=1), atol=1e-6)
    assert np.array_equal(last.highlight(Work()), 1 - probability)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 700), st.sampled_from([1, 3, 24]), st.integers(1, 20))
def test_the_e_step_follows_its_definition_though_it_skips_components(seed, count, width, k):
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, width)).cumsum(axis=0)
    means, weights = values[random.integers(count, size=k)], random.dirichlet(np.ones(k))
    roots = np.tril(random.normal(0, 0.2, (k, width, width)), -1)
    roots += np.eye(width) * random.uniform(0.5, 3, (k, 1, 1))
    logs = np.log(weights) + np.column_stack(
        [
            multivariate_normal(mean, root @ root.T).logpdf(values)
            for mean, root in zip(means, roots, strict=True)
        ]
    )
    shares = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    peaks = np.log(weights) - np.log(np.linalg.diagonal(roots) * (2 * np.pi) ** 0.5).sum(axis=1)
    densities = Densities(means, np.linalg.inv(roots) / 2**0.5, peaks, False)

    moments, offsets = e_step(values.T.copy(), densities, Work()), values[:, None] - means
    assert moments.log_likelihood == pytest.approx(logsumexp(logs, axis=1).sum(), rel=1e-10)
    assert np.allclose(moments.counts, shares.sum(axis=0), rtol=1e-9, atol=1e-12)
    assert np.allclose(moments.offset_sums, np.einsum("nk,nki->ki", shares, offsets))
    assert np.allclose(moments.products, np.einsum("nk,nki,nkj->kij", shares, offsets, offsets))
    found = memberships(values.T.copy(), np.arange(count, dtype=np.int32), densities, Work())
    assert np.array_equal(found.ids, logs.argmax(axis=1))
    assert np.allclose(found.probabilities, shares.max(axis=1), rtol=1e-9)


def test_steps_alternate_and_the_likelihood_only_rises():
    _, *steps = wb.steps(scan(3000), wb.GaussianMixture(k=6, max_iter=7, tol=0))
    assert len(steps) == 15
    assert all("E step" in step.caption and step.step.highlight for step in steps[:-1:2])
    assert all("M step" in step.caption for step in steps[1::2])
    assert steps[-1].caption.startswith("Stopped at the limit of 7 iterations")
    gains = np.diff([step.metrics["log-likelihood"] for step in steps])
    assert (gains[::2] > 0).all()
    assert not gains[1::2].any()
    assert max(len(step.caption) for step in steps) <= 150


@pytest.mark.parametrize(
    ("varying", "ellipses"), [([0, 1, 2], 3), ([0, 1], 1), ([0, 2], 1), ([0, 1, 2, 3, 4], 3)]
)
def test_outlines_lie_at_two_standard_deviations(varying, ellipses):
    random = np.random.default_rng(0)
    values = np.full((2000, max(3, len(varying))), 7.0)
    values[:, varying] += random.normal(size=(2000, len(varying))) @ random.normal(
        size=(len(varying),) * 2
    )
    segments, ids = last_step(values, k=1, regularization=1e-15).lines()
    assert segments.shape == (48 * ellipses, 2, values.shape[1])
    assert not ids.any()
    drawn = varying[:3]
    offsets = segments[:, 0] - values.mean(axis=0)
    precision = np.linalg.inv(np.cov(values[:, drawn].T, bias=True))
    assert np.allclose(np.vecdot(offsets[:, drawn] @ precision, offsets[:, drawn]), 4)
    assert np.allclose(np.delete(offsets, drawn, axis=1), 0)


def test_predicts_its_own_labels_and_those_of_new_points():
    values, truth = blobs(1500, spread=1)
    result = wb.cluster(values[:1000] + UTM, wb.GaussianMixture(k=4))
    predicted = result.predict(values + UTM)
    assert np.array_equal(predicted[:1000], result.labels)
    assert same_partition(predicted, truth)
    assert result.predict(np.array([[1e99, 0, 0]]))[0] >= 0


@pytest.mark.parametrize("groups", [1, 3, 7])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_automatic_k_is_where_the_guide_is_lowest(groups, dimensions):
    pipeline = Pipeline(wb.PointCloud(Points(blobs(4500, groups, dimensions)[0]).values))
    (guide,) = pipeline.guides(wb.GaussianMixture(), Work())
    assert guide.values[guide.curves["ICL"].argmin()] == groups
    assert pipeline.result(wb.GaussianMixture(), Work()).algorithm.k == groups
    assert "sample" in guide.advice


def test_separates_streaks_that_k_means_cuts_across():
    cloud = wb.read(SAMPLE_CLOUDS / "aniso.csv")
    truth = cloud.attributes["label"]
    assert adjusted_rand_score(truth, wb.cluster(cloud, wb.GaussianMixture()).labels) > 0.97
    assert adjusted_rand_score(truth, wb.cluster(cloud, wb.KMeans(k=3)).labels) < 0.8


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_changes_nothing(scale):
    values, algorithm = blobs(spread=3)[0], wb.GaussianMixture(k=4)
    plain, scaled = wb.cluster(values, algorithm), wb.cluster(values * scale, algorithm)
    assert np.array_equal(plain.labels, scaled.labels)
    assert np.allclose(plain.fields["probability"], scaled.fields["probability"])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_stray_point_takes_one_component_and_blurs_no_other(covariance):
    result = wb.cluster(awkward_clouds()["stray point"], wb.GaussianMixture(covariance=covariance))
    assert same_partition(result.labels, np.append(blobs(300)[1], 4))


@settings(max_examples=60)
@given(lattice_clouds(), st.integers(1, 9), st.sampled_from(list(COVARIANCES)))
def test_degenerate_clouds_get_probabilities_and_outlines(values, k, covariance):
    last = last_step(values, k=k, covariance=covariance)
    probability = last.fields(Work())["probability"]
    assert 1 / k - 1e-12 <= probability.min() <= probability.max() <= 1
    assert np.isfinite(list(last.metrics.values())).all()
    assert np.isfinite(last.lines().segments).all()


def test_a_centre_that_wins_no_point_stays_where_it_is():
    values, _ = blobs()
    last = last_step(values, k=2, centers=[values[0].tolist(), [500, 0, 0]])
    assert last.centers[1].tolist() == [500, 0, 0]
    assert not last.labelling(Work()).any()


def test_centres_must_agree_with_k():
    with pytest.raises(ValueError, match="centers: 1 are given, but k is 2"):
        wb.GaussianMixture(k=2, centers=[[0, 0, 0]])
