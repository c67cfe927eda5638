import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, scan
from workbench.clustering.choosing import choose_algorithm
from workbench.clustering.sample import dimension, is_scan
from workbench.clustering.separation import Density
from workbench.core.work import Work
from workbench.spatial.points import Points


def chosen(values):
    return choose_algorithm(Points(values), Work())


def spheres(count, places):
    """Surfaces of radius 1 at these x, as a scanner would sample them."""
    random = np.random.default_rng(0)
    values, truth = random.normal(size=(count, 3)), random.integers(len(places), size=count)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    values[:, 0] += np.take(places, truth)
    return values, truth


def touching(count):
    return blobs(count, groups=6, dimensions=2, spread=2.4)


def uneven(count):
    values, truth = blobs(count, groups=3, dimensions=2, spread=0.1)
    values[truth == 1] += values[truth == 0].mean(axis=0) - values[truth == 1].mean(axis=0) + 0.7
    values[truth == 2] += np.random.default_rng(0).normal(0, 1.5, values[truth == 2].shape)
    return values, truth


CASES = {
    "moons": (make_moons(800, noise=0.05, random_state=0), (wb.DBSCAN, wb.HDBSCAN)),
    "many moons": (make_moons(30_000, noise=0.05, random_state=0), (wb.DBSCAN, wb.HDBSCAN)),
    "touching": (touching(1500), wb.GaussianMixture),
    "many touching": (touching(30_000), wb.GaussianMixture),
    "uneven": (uneven(900), wb.Algorithm),
    "surfaces": (spheres(20_000, [0, 2.6, 9]), (wb.DBSCAN, wb.HDBSCAN)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_choice_suits_the_whole_cloud(name):
    (values, truth), kinds = CASES[name]
    choice = chosen(values)
    assert isinstance(choice.algorithm, kinds)
    result = wb.cluster(values, choice.algorithm)
    assert result.algorithm == choice.algorithm
    assert result.cluster_count == truth.max() + 1
    assert adjusted_rand_score(truth, result.labels) > 0.93
    assert choice.algorithm not in choice.alternatives


@pytest.mark.parametrize(
    "values",
    [
        blobs(1000, groups=1)[0],
        np.random.default_rng(0).random((2000, 2)),
        spheres(9000, [0])[0] * [3, 1, 1],
    ],
    ids=["blob", "uniform", "surface"],
)
def test_one_thing_is_one_cluster(values):
    assert wb.cluster(values, chosen(values).algorithm).sizes[0] > 0.98 * len(values)


def test_a_mixture_does_not_cut_curves_into_pieces():
    random = np.random.default_rng(1)
    along, truth = random.uniform(0, 12, 1400), np.arange(1400) % 2
    angles = along + np.pi * truth
    values = random.normal(np.column_stack([np.cos(angles), np.sin(angles), along / 3]), 0.07)
    values = np.vstack([values, random.uniform([-1, -1, 0], [1, 1, 4], (70, 3))])
    labels = wb.cluster(values, chosen(values).algorithm).labels
    assert adjusted_rand_score(truth, labels[:1400]) > 0.9


@pytest.mark.parametrize("name", ["moons", "touching", "surfaces"])
@pytest.mark.parametrize("scale", [1e-3, 3.28])
def test_unit_offset_and_rotation_change_nothing(name, scale):
    values = Points(CASES[name][0][0]).values
    moved = Rotation.from_rotvec([0.3, -1.1, 0.6]).apply(values.copy()) * scale + UTM / 1000
    first, second = chosen(values).algorithm, chosen(moved).algorithm
    assert type(first) is type(second)
    labels = wb.cluster(values, first).labels, wb.cluster(moved, second).labels
    assert adjusted_rand_score(*labels) > 0.99


@pytest.mark.parametrize("name", awkward_clouds())
def test_every_choice_runs_on_an_awkward_cloud(name):
    values = awkward_clouds()[name]
    choice = chosen(values)
    assert wb.cluster(values, choice.algorithm).cluster_count >= 1
    for algorithm in choice.alternatives:
        assert len(wb.cluster(values, algorithm).labels) == len(values)


def test_separation_is_the_entropy_across_gaps_and_falls_with_any_other_cut():
    values, truth = blobs(800)
    density = Density(Points(values), Work())
    shares = np.bincount(truth) / 800
    right = density.separation(truth)
    assert right.score == pytest.approx(-shares @ np.log(shares))
    assert right.clarity == pytest.approx(1)
    halved, merged = 2 * truth + (values[:, 2] > 0), truth // 2
    with_noise = np.where(abs(values[:, 2]) < 0.5, truth, -1)
    assert density.separation(halved).score < 0.1 * right.score
    assert density.separation(merged).score == pytest.approx(right.score / 2, rel=0.02)
    assert density.separation(with_noise).score < 0.7 * right.score
    assert density.separation(np.full(800, -1)) == (0, 0, 0, 1)


def test_surfaces_in_space_are_a_scan_and_planes_and_volumes_are_not():
    cube = np.random.default_rng(0).random((3000, 3))
    for values, expected in ((cube * [1, 0, 0], 1), (spheres(3000, [0])[0], 2), (cube, 3)):
        assert dimension(Points(values), Work()) == pytest.approx(expected, rel=0.1)
    tilted = Rotation.from_rotvec([1, 2, 3]).apply(cube * [1, 1, 0])
    found = [is_scan(Points(values), Work()) for values in (scan(), cube, tilted)]
    assert found == [True, False, False]
