import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import awkward_clouds, lattice_clouds, scan, squared_distances
from workbench.core.work import Work
from workbench.spatial.normals import estimate_normals
from workbench.spatial.points import Points


def check(values, k):
    tree = Points(values).tree(Work())
    surface, coords = estimate_normals(tree, k, True, Work()), tree.coords.T
    squares = squared_distances(coords, coords)
    found = np.take_along_axis(squares, surface.neighbors, axis=1)
    assert np.allclose(np.sort(found), np.sort(squares)[:, :k], rtol=1e-12, atol=0)
    assert np.diff(np.sort(surface.neighbors)).all()

    offsets = coords[surface.neighbors] - coords[:, None]
    assert np.allclose(surface.centers, coords + offsets.mean(axis=1), rtol=1e-12, atol=1e-12)
    offsets -= offsets.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(offsets.mT @ offsets)
    across = (np.vecdot(offsets, surface.normals[:, None]) ** 2).sum(axis=1)
    assert np.allclose(np.linalg.norm(surface.normals, axis=1), 1)
    assert (across <= variances[:, 0] + 1e-6 * variances[:, 2]).all()


@given(lattice_clouds(), st.integers(3, 40))
def test_neighbours_are_the_nearest_and_planes_fit_best_despite_ties(values, k):
    check(values, k)


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    check(awkward_clouds()[name], 30)


def test_a_scan():
    check(scan(2000), 30)


def test_copies_of_one_point_share_their_neighbours_and_cost_no_more_than_others():
    class Counting(Work):
        checks = 0

        def check(self):
            self.checks += 1

    work = Counting(1)
    surface = estimate_normals(Points(np.ones((100_000, 3))).tree(Work()), 10, True, work)
    assert len(np.unique(surface.neighbors)) == 10
    assert work.checks < 100  # Each stands for a fixed amount of searching.
