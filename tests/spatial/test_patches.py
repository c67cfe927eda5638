"""Surfels, patches and their planes, against brute force."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components as scipy_components
from scipy.spatial import KDTree

from tests.clouds import same_partition
from workbench.core.work import Work
from workbench.spatial.patches import (
    NONE,
    connected_components,
    fit_planes,
    grow_patches,
    make_surfels,
    members_of,
)
from workbench.spatial.points import Points


def test_surfels_are_the_voxels_centroids_with_their_mutual_neighbours():
    xyz = np.random.default_rng(0).normal(50, 0.3, (3000, 3))
    surfels = make_surfels(Points(xyz), 0.1, 1.0, Work())
    voxels = np.unique(np.floor(xyz / 0.1), axis=0, return_inverse=True)[1]
    assert same_partition(surfels.of_point, voxels)
    means = [xyz[surfels.of_point == each].mean(axis=0) for each in range(len(surfels.centers))]
    assert np.allclose(surfels.centers + surfels.origin, means)
    nearest = KDTree(surfels.centers).query(surfels.centers, 10)[1]
    for surfel, linked in enumerate(surfels.neighbors):
        assert set(linked) == {other for other in nearest[surfel] if surfel in nearest[other]}


def test_a_patch_follows_a_warp_but_stops_at_a_step_and_at_an_edge():
    random = np.random.default_rng(0)
    u, v = random.uniform(0, 3, (2, 40_000))
    floor = np.column_stack([2 * u, v, 0.03 * np.sin(u) + 0.06 * (u > 2)])
    wall = np.column_stack([np.zeros_like(u), v, u])
    surfels = make_surfels(Points(random.normal([*floor, *wall], 0.002)), 0.05, 3.0, Work())
    patches = grow_patches(surfels, 0.015, Work())[surfels.of_point]
    truth, is_clear = (
        np.append(u > 2, np.full(len(u), 2)),
        np.tile((u > 0.1) & (abs(u - 2) > 0.1), 2),
    )
    assert same_partition(patches[is_clear], truth[is_clear])
    assert patches[is_clear].min() > NONE


def test_planes_are_the_weighted_principal_axes():
    random = np.random.default_rng(0)
    xyz, weights = random.normal(3, (1, 2, 0.1), (900, 3)), random.random(900)
    groups = random.integers(NONE, 3, 900, np.int32)
    planes = fit_planes(xyz, weights, groups)
    for group, rows in enumerate(members_of(groups, np.arange(3))):
        assert np.array_equal(rows, np.flatnonzero(groups == group))
        variances, axes = np.linalg.eigh(np.cov(xyz[rows].T, aweights=weights[rows], ddof=0))
        assert np.allclose(planes.centers[group], np.average(xyz[rows], 0, weights[rows]))
        assert np.allclose(planes.sides[group] ** 2 / 12, variances)
        assert np.allclose(abs(planes.axes[group] @ axes), np.eye(3))


def test_components_are_scipys():
    random = np.random.default_rng(0)
    links, groups = random.integers(500, size=(500, 2), dtype=np.int32), random.integers(-1, 2, 500)
    rows, ranks = np.nonzero(groups[links] == groups[:, None])
    graph = coo_array((np.ones(len(rows)), (rows, links[rows, ranks])), (500, 500))
    found, kept = connected_components(links, groups), groups != NONE
    assert same_partition(found[kept], scipy_components(graph, directed=False)[1][kept])
    assert (found[~kept] == NONE).all()
