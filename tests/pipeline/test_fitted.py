import json
import pickle

import numpy as np
import pytest
from sklearn import cluster, manifold, mixture, neighbors

import workbench as wb
from tests.clouds import UTM, blobs, squared_distances
from workbench.cli.main import run
from workbench.stages.selection import Finished


def uneven(count=600, spread=1.0):
    """Four groups whose order by size is not their order in the file."""
    values, truth = blobs(count, spread=spread)
    return values[np.random.default_rng(0).random(count) < (truth + 2) / 5]


def test_kmeans_has_scikit_learns_centres_and_inertia():
    values = uneven() + UTM
    result = wb.cluster(values, wb.KMeans(centers=values[:5], tol=0))
    peer = cluster.KMeans(5, init=values[:5], n_init=1, tol=0).fit(values)
    centers = result.fitted["centers"][result.labels]
    assert np.allclose(centers, peer.cluster_centers_[peer.labels_], rtol=0, atol=1e-6)
    assert result.fitted["inertia"] == pytest.approx(peer.inertia_)


@pytest.mark.parametrize("algorithm", [wb.BisectingKMeans(k=5), wb.SplitMerge()])
def test_the_relatives_of_kmeans_have_the_means_and_their_inertia(algorithm):
    values = uneven()
    result = wb.cluster(values, algorithm)
    assert np.array_equal(result.fitted["centers"], result.centers)
    offsets = values - result.fitted["centers"][result.labels]
    assert result.fitted["inertia"] == pytest.approx((offsets**2).sum())


@pytest.mark.parametrize("kind", ["full", "diagonal", "spherical"])
def test_a_mixture_has_scikit_learns_parameters(kind):
    values = uneven(spread=1.5)
    own = wb.GaussianMixture(k=4, covariance=kind, tol=1e-12, regularization=1e-15, max_iter=999)
    result = wb.cluster(values, own)
    peer = mixture.GaussianMixture(
        4, covariance_type=kind.removesuffix("onal"), means_init=result.centers, random_state=0
    )
    peer.set_params(tol=1e-12, reg_covar=0, max_iter=999).fit(values)
    covariances = peer.covariances_
    if kind != "full":
        covariances = covariances.reshape(4, 1, -1) * np.eye(3)
    assert np.array_equal(peer.predict(values), result.labels)
    assert np.allclose(result.fitted["weights"], peer.weights_, atol=1e-4)
    assert np.allclose(result.fitted["means"], peer.means_, atol=1e-3)
    assert np.allclose(result.fitted["covariances"], covariances, atol=1e-3)


def test_covariances_are_without_the_weights_and_zero_in_a_constant_column():
    xyz = np.random.default_rng(0).normal(size=(300, 3)) @ [[1, 0, 2], [0, 0, 1], [0, 0, 3]]
    cloud = wb.PointCloud(xyz, attributes={"heat": xyz[:, 0] ** 2})
    fitted = wb.cluster(cloud, wb.GaussianMixture(k=1), features="xy=3,heat=50").fitted
    columns = np.column_stack([xyz[:, :2], xyz[:, 0] ** 2])
    assert np.allclose(fitted["means"], columns.mean(axis=0))
    assert np.allclose(fitted["covariances"], np.cov(columns.T, bias=True), atol=1e-4)


@pytest.mark.parametrize("count", [600, 6000])
def test_medoid_rows_are_rows_of_the_cloud(count):
    values = uneven(count)
    values[::7] = np.nan
    result = wb.cluster(values, wb.KMedoids(k=4))
    rows, kept = result.fitted["medoid_rows"], result.labels >= 0
    assert result.labels[rows].tolist() == [0, 1, 2, 3]
    assert np.array_equal(values[rows], result.fitted["centers"])
    distances = np.sqrt(squared_distances(values[kept], values[rows]).min(axis=1))
    assert result.fitted["total_distance"] == pytest.approx(distances.sum())


def test_mean_shift_has_scikit_learns_modes():
    values = uneven()
    result, peer = wb.cluster(values, wb.MeanShift(radius=4)), cluster.MeanShift(bandwidth=4)
    peer.set_params(bin_seeding=True).fit(values)
    modes = result.fitted["centers"][result.labels]
    assert np.allclose(modes, peer.cluster_centers_[peer.labels_], atol=0.05)


def affinities(values):
    chosen = neighbors.kneighbors_graph(values, 9).toarray()
    return (chosen + chosen.T) / 2


def test_the_embedding_is_scikit_learns():
    values = np.random.default_rng(0).random((300, 2)) * [3, 1.3]
    fitted = wb.cluster(values, wb.Spectral(k=4)).fitted
    peer = manifold.spectral_embedding(affinities(values), n_components=4, drop_first=False)
    signs = np.sign((peer * fitted["embedding"]).sum(axis=0))
    assert np.allclose(fitted["embedding"], peer * signs, atol=1e-7)


@pytest.mark.parametrize("laplacian", ["random-walk", "unnormalized"])
@pytest.mark.parametrize("k", [2, 4, 6])
def test_the_embedding_holds_the_lowest_eigenvectors_whatever_the_components(k, laplacian):
    values = uneven(400, spread=0.3)
    result = wb.cluster(values, wb.Spectral(k=k, laplacian=laplacian))
    assert result.metrics["pieces"] == 4
    fitted, weights = pickle.loads(pickle.dumps(result)).fitted, affinities(values)
    degrees = weights.sum(axis=1)
    masses = degrees if laplacian == "random-walk" else np.ones(len(values))
    matrix, vectors = (np.diag(degrees) - weights) / masses[:, None], fitted["embedding"]
    assert np.allclose(fitted["eigenvalues"], np.sort(np.linalg.eigvals(matrix).real)[:k])
    assert np.allclose(matrix @ vectors, vectors * fitted["eigenvalues"])
    assert np.allclose(vectors.T * masses @ vectors, np.eye(k))


def test_the_embedding_has_a_row_for_each_row_of_the_cloud():
    values = uneven(3000)
    values[5] = np.nan
    recipe = wb.Recipe(wb.Spectral(k=6, landmarks=300), [wb.VoxelThin(size=0.5)])
    result = wb.run(values, recipe)
    embedding = result.fitted["embedding"]
    assert embedding.shape == (len(values), 6)
    assert np.flatnonzero(np.isnan(embedding).any(axis=1)).tolist() == [5]
    _, places = np.unique(np.delete(embedding, 5, axis=0), axis=0, return_inverse=True)
    assert (
        len(set(zip(places, np.delete(result.labels, 5), strict=True))) == places.max() + 1 <= 300
    )


def test_a_component_that_the_size_filter_drops_comes_after_the_labels():
    values = uneven()
    whole = wb.cluster(values, wb.GaussianMixture(k=4))
    limits = wb.SizeLimits(max_points=int(whole.sizes[0]) - 1)
    fitted = wb.run(values, wb.Recipe(wb.GaussianMixture(k=4), [limits])).fitted
    for name, array in whole.fitted.items():
        assert np.array_equal(fitted[name], array[[1, 2, 3, 0]])


def test_a_cluster_that_a_stage_made_has_no_values():
    class Shelf(wb.Preparation):
        slot, title = "shelf", "Shelf"

        def apply(self, selection, work):
            kept = np.arange(len(selection.points)) >= 200
            return wb.StageResult(kept, finished=Finished(-kept.astype(np.int32), ("shelf",)))

    values = uneven()
    result = wb.run(values, wb.Recipe(wb.KMedoids(k=4), [Shelf()]))
    rows, centers = result.fitted["medoid_rows"], result.fitted["centers"]
    assert rows[0] == -1
    assert result.labels[rows[1:]].tolist() == [1, 2, 3, 4]
    assert np.array_equal(centers, [[np.nan] * 3, *values[rows[1:]]], equal_nan=True)
    assert result.fitted.as_json()["centers"][0] == [None] * 3


def test_without_a_model_it_is_empty():
    values = uneven()
    result = wb.cluster(values, wb.KMeans(k=2))
    assert list(result.fitted) == ["centers", "inertia"]
    assert not result.with_clusters(result.segmentation).fitted
    assert not wb.run(values, wb.Recipe(wb.KMeans(k=2), [wb.SplitAtPeaks()])).fitted
    assert not wb.cluster(values, wb.DBSCAN()).fitted


@pytest.mark.parametrize(
    ("command", "kind"), [("gmm", wb.GaussianMixture), ("spectral", wb.Spectral)]
)
def test_the_command_line_prints_all_but_the_embedding(command, kind, tmp_path, capsys):
    np.save(path := tmp_path / "cloud.npy", uneven())
    assert run(["cluster", command, str(path), "--k", "5", "--json"], "", print) == 0
    fitted = wb.cluster(wb.read(path), kind(k=5)).fitted
    expected = {name: fitted[name].tolist() for name in fitted if name != "embedding"}
    assert json.loads(capsys.readouterr().out)["fitted"] == expected
