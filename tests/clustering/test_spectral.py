import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import workbench as wb
from tests.clouds import blobs, lattice_clouds, same_partition, scan, squared_distances
from workbench.clustering.spectral import chebyshev, dense, graph
from workbench.clustering.spectral import embedding as spectrum
from workbench.clustering.spectral.embedding import best_run, nearest_ids
from workbench.core.errors import CancelledError
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial.points import Points

GRAPHS = "nearest", "mutual", "radius", "gaussian"
LAPLACIANS = "random-walk", "symmetric", "unnormalized"
NEIGHBORS, RADIUS, SIGMA = 9, 1.5, 0.7


def sheet(count, seed=0):
    """A wavy sheet, and a clump far from it."""
    values = np.random.default_rng(seed).uniform(0, [20, 13, 0.5], (count, 3))
    values[:, 2] += np.sin(values[:, 0])
    values[:30] = values[:30] / 20 + 50
    return values


def defined_weights(values, kind):
    squares = squared_distances(values, values)
    chosen = 1.0 * (squares <= np.sort(squares, axis=1)[:, [NEIGHBORS - 1]])
    weights = {
        "nearest": (chosen + chosen.T) / 2,
        "mutual": chosen * chosen.T,
        "radius": 1.0 * (squares <= RADIUS**2),
        "gaussian": np.exp(-squares / (2 * SIGMA**2)),
    }[kind]
    np.fill_diagonal(weights, 0)
    return weights


def built_graph(values, kind):
    if kind in ("nearest", "mutual"):
        return graph.neighbor_graph(Points(values), NEIGHBORS, kind == "mutual", Work())
    if kind == "radius":
        return graph.radius_graph(Points(values), RADIUS, Work())
    return graph.gaussian_graph(Points(values), SIGMA, Work())


def guide_of(values, algorithm):
    (guide,) = Pipeline(wb.PointCloud(values)).guides(algorithm, Work())
    return guide


@pytest.mark.parametrize("kind", GRAPHS)
def test_graphs_follow_their_definitions(kind):
    values = sheet(400)
    starts, targets, weights = built_graph(values, kind)
    found = sparse.csr_array((weights, targets, starts), (400, 400)).toarray()
    assert np.allclose(found, defined_weights(values, kind), rtol=1e-12, atol=2e-16)


@pytest.mark.parametrize("solver", ["sparse_eigenpairs", "dense_eigenpairs"])
@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("kind", GRAPHS)
def test_both_solvers_equal_lapack(kind, laplacian, solver, monkeypatch):
    monkeypatch.setattr(spectrum, "_solve", getattr(spectrum, solver))
    values, k = sheet(600), 20
    weights = defined_weights(values, kind)
    degrees = weights.sum(axis=1)
    masses = np.ones(600) if laplacian == "unnormalized" else np.where(degrees > 0, degrees, 1)
    expected, vectors = linalg.eigh(np.diag(degrees) - weights, np.diag(masses))
    vectors = vectors[:, :k]
    if laplacian == "symmetric":
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    ours = spectrum.Spectrum(built_graph(values, kind), laplacian, Work())
    found, embedding = ours.eigenvalues(k, Work()), ours.embedding(k, Work())
    assert ours.component_count == (expected < 1e-12).sum() > 1
    assert np.allclose(found, expected[: len(found)], rtol=0, atol=1e-9)
    # Dot products do not depend on the signs of the vectors, or on the basis of the zeros.
    assert np.allclose(embedding.T @ embedding, vectors @ vectors.T, rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(3000, 1, 1), (30, 30, 1), (11, 11, 11)])
def test_the_sparse_solver_finds_tiny_and_repeated_eigenvalues(shape):
    lattice = np.indices(shape).reshape(3, -1).T.astype(float)
    algorithm = wb.Spectral(k=2, graph="radius", radius=1, laplacian="unnormalized")
    exact = np.sort((2 - 2 * np.cos(np.pi * lattice / shape)).sum(axis=1))
    assert np.allclose(guide_of(lattice, algorithm).curves["eigenvalue"], exact[:11], rtol=1e-5)


def gaussian_laplacian(count):
    built = built_graph(sheet(count), "gaussian")
    return graph.laplacian_of(built, graph.connected_components(built, Work()), True, Work())


def test_the_dense_solver_gives_the_same_bits_with_any_number_of_blas_threads():
    matrix = gaussian_laplacian(700)
    on_all_cores = dense.dense_eigenpairs(matrix, 10, Work()).vectors
    with threadpool_limits(1):
        assert np.array_equal(dense.dense_eigenpairs(matrix, 10, Work()).vectors, on_all_cores)


def test_the_dense_solver_is_cancelled_while_it_is_still_busy():
    matrix, work = gaussian_laplacian(100), Work()
    threading.Timer(0.05, work.cancel).start()
    with dense._ONE_AT_A_TIME, pytest.raises(CancelledError):
        dense.dense_eigenpairs(matrix, 10, work)


def test_vectors_that_did_not_converge_are_called_approximate(monkeypatch):
    assert not wb.cluster(sheet(1000), wb.Spectral(k=4)).approximation
    monkeypatch.setattr(chebyshev, "_MAX_PRODUCTS", 20)
    assert "did not fully converge" in wb.cluster(sheet(1000), wb.Spectral(k=4)).approximation


@pytest.mark.parametrize("k", [3, 6])
def test_agrees_with_scikit_learn(k):
    values = blobs(2000, k, spread=k / 1.7)[0]
    reference = SpectralClustering(k, affinity="nearest_neighbors", random_state=0)
    result = wb.cluster(values, wb.Spectral(k=k))
    assert result.metrics["pieces"] == 1
    assert adjusted_rand_score(reference.fit_predict(values), result.labels) > 0.99


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("name", ["circles", "moons"])
def test_separates_the_intertwined_samples(name, kind, laplacian):
    cloud = wb.read(SAMPLE_CLOUDS / f"{name}.csv")
    result = wb.cluster(cloud, wb.Spectral(k=2, graph=kind, laplacian=laplacian))
    assert same_partition(result.labels, cloud.attributes["label"].astype(int))


@pytest.mark.parametrize("name", ["circles", "moons", "blobs", "aniso", "varied"])
def test_the_eigengap_counts_the_shapes_in_each_sample(name):
    cloud = wb.read(SAMPLE_CLOUDS / f"{name}.csv")
    result = wb.cluster(cloud, wb.Spectral())
    assert result.algorithm.k == len(np.unique(cloud.attributes["label"]))


@pytest.mark.parametrize("groups", [2, 3, 5])
def test_the_eigengap_counts_groups_that_touch(groups):
    values, _ = blobs(1500, groups, spread=groups / 2.2 + 0.7)
    result = wb.cluster(values, wb.Spectral())
    assert result.metrics["pieces"] < groups == result.algorithm.k


def test_surplus_components_join_the_closest_large_one_and_the_caption_says_so():
    sizes, places = [200, 100, 30, 20], [0, 100, 120, -30]
    values = np.random.default_rng(0).normal(size=(350, 3))
    values[:, 0] += np.repeat(places, sizes)
    result = wb.cluster(values, wb.Spectral(k=2))
    assert np.array_equal(result.labels, np.repeat([0, 1, 1, 0], sizes))
    assert "4 connected components, but k is 2" in result.caption


def test_landmarks_are_declared_and_carry_their_points_along():
    values, truth = blobs(5000)
    exact, sampled = (wb.cluster(values, wb.Spectral(landmarks=n)) for n in (5000, 500))
    assert not exact.approximation
    assert "500 landmarks" in sampled.approximation
    assert same_partition(sampled.labels, truth)
    assert "2,000 landmarks" in wb.cluster(values, wb.Spectral(k=4, graph="gaussian")).approximation


def test_copies_of_points_change_nothing():
    values, algorithm = sheet(800), wb.Spectral(k=5)
    copied = wb.cluster(np.repeat(values, 15, axis=0), algorithm).labels
    assert adjusted_rand_score(np.repeat(wb.cluster(values, algorithm).labels, 15), copied) > 0.97
    assert (copied.reshape(-1, 15) == copied[::15, None]).all()


def test_dragging_k_solves_once_and_gives_what_a_fresh_run_does(monkeypatch):
    pipeline, solved, solve = Pipeline(wb.PointCloud(sheet(1000))), [], spectrum._solve
    monkeypatch.setattr(spectrum, "_solve", lambda *given: solved.append(1) or solve(*given))
    results = [pipeline.result(wb.Spectral(k=k), Work()) for k in (30, 5, 12, 8, 35)]
    assert len(solved) == 2
    for result in results:
        assert result.cluster_count == result.algorithm.k
        assert np.array_equal(result.labels, wb.cluster(sheet(1000), result.algorithm).labels)


def test_steps_show_the_graph_then_eigenvectors_then_k_means():
    values = sheet(12_000)
    joined, pieces, *rest = wb.steps(values, wb.Spectral(k=5))
    segments, _ = joined.step.lines()
    assert 5_000 < len(segments) <= 10_000
    assert np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1).max() < 1.5
    assert "only some are drawn" in joined.caption
    assert pieces.result.sizes.tolist() == [11_970, 30]
    for step in rest[:3]:
        colors = step.step.colors(Work())
        assert (colors.shape, colors.dtype) == ((12_000, 3), np.uint8)
    # The lowest vibration of a sheet is along its length.
    assert abs(np.corrcoef(rest[0].step.colors(Work())[30:, 2], values[30:, 0])[0, 1]) > 0.8
    assert (np.diff([step.metrics["squared error"] for step in rest[5:]]) <= 0).all()
    assert (rest[-1].ids(Work())[:30] == 1).all()


def test_k_means_ends_with_every_node_at_its_nearest_centre():
    embedding = np.random.default_rng(0).normal(size=(11, 1003))
    centers, error, _ = best_run(embedding, np.zeros(1003, np.int32), 0, Work())[-1]
    squares = squared_distances(embedding.T, centers)
    ids = nearest_ids(embedding, centers, Work())
    assert np.array_equal(ids, squares.argmin(axis=1))
    assert error == pytest.approx(squares.min(axis=1).sum())
    assert np.allclose(centers, [embedding.T[ids == i].mean(axis=0) for i in range(11)], atol=0.05)


@settings(max_examples=80)
@given(lattice_clouds(), st.integers(1, 30), st.sampled_from(GRAPHS), st.sampled_from(LAPLACIANS))
def test_degenerate_clouds_get_k_clusters_if_they_have_so_many_places(values, k, kind, laplacian):
    result = wb.cluster(values, wb.Spectral(k=k, graph=kind, laplacian=laplacian))
    assert result.labels.min() == 0
    assert result.cluster_count == min(k, len(np.unique(values, axis=0)))
    assert len(result.caption) <= 150


@pytest.mark.parametrize(
    ("parameters", "cure"),
    [
        ({"graph": "radius", "radius": 100}, "lower the radius"),
        ({"neighbors": 1000}, "lower neighbors"),
        ({"k": 500}, "lower k"),
    ],
)
def test_what_cannot_fit_is_refused_with_a_way_out(parameters, cure):
    with pytest.raises(wb.WorkbenchError, match=cure):
        wb.cluster(scan(8000), wb.Spectral(**parameters))


@pytest.mark.parametrize("seed", range(3))
def test_fewer_places_than_neighbours_are_still_cut_by_distance(seed):
    random = np.random.default_rng(seed)
    sides = random.permutation(8) % 2
    places = random.normal(0, 1, (8, 3)) + 100 * sides[:, None]
    labels = wb.cluster(np.repeat(places, 30, axis=0), wb.Spectral(k=2)).labels
    assert adjusted_rand_score(np.repeat(sides, 30), labels) == 1


def embedding_steps(values, algorithm):
    steps = list(wb.steps(values, algorithm))
    return [each for each in steps if each.step.embedding], steps[-1]


def test_the_steps_in_the_embedding_are_lloyds_algorithm_there():
    values = np.random.default_rng(3).random((400, 2)) * [1.4, 1]
    (moved, started, *halves), last = embedding_steps(values, wb.Spectral(k=4))
    embedding = last.result.fitted["embedding"][:, 1:]  # The first eigenvector is constant.
    assert np.array_equal(moved.step.embedding(Work()).values, embedding)
    centers = started.step.embedding(Work()).centers
    assert len(halves) > 4
    for number, step in enumerate(halves):
        if number % 2 == 0:
            ids = ((embedding[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
        else:
            centers = np.array([embedding[ids == each].mean(axis=0) for each in range(4)])
        shown = step.step.embedding(Work())
        assert shown.values is moved.step.embedding(Work()).values
        assert np.allclose(shown.centers, centers)
        assert np.array_equal(step.ids(Work()), ids)
        assert step.metrics["squared error"] == pytest.approx(
            ((embedding - centers[ids]) ** 2).sum()
        )
    assert last.step.embedding is None
    assert np.array_equal(last.ids(Work()), ids)


@pytest.mark.parametrize("laplacian", ["random-walk", "symmetric", "unnormalized"])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_each_component_lands_on_one_spot_which_is_its_centroid(k, laplacian):
    values = np.random.default_rng(0).random((90, 2)) + np.repeat([0, 5, 11], [20, 30, 40])[:, None]
    (*_, assigned), last = embedding_steps(values, wb.Spectral(k=k, laplacian=laplacian))
    shown = assigned.step.embedding(Work())
    assert len(np.unique(shown.centers, axis=0)) == k
    assert np.array_equal(shown.values, shown.centers[last.ids(Work())])
    assert np.array_equal(shown.values[:, :k], last.result.fitted["embedding"])


def test_a_small_affinity_matrix_is_the_graph_ordered_by_cluster():
    values = np.random.default_rng(0).random((120, 2))
    *_, last = wb.steps(values, wb.Spectral(k=3, graph="radius", radius=0.2))
    _, matrix, points, _ = last.step.figure(Work())
    distances = np.linalg.norm(values[points, None] - values[points], axis=2)
    assert sorted(points) == list(range(120))
    assert np.array_equal(matrix, (distances > 0) & (distances <= 0.2))
    assert (np.diff(last.ids(Work())[points]) >= 0).all()


def test_a_large_affinity_matrix_has_a_block_for_each_component_and_nothing_between():
    *_, last = wb.steps(wb.read("sample_clouds/moons.csv"), wb.Spectral(k=2))
    _, matrix, points, _ = last.step.figure(Work())
    within = last.labels[points, None] == last.labels[points]
    assert np.allclose(matrix, matrix.T)
    assert matrix[within].mean() > 0.3
    assert matrix[~within].max() == 0
