import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import lattice_clouds, squared_distances
from workbench.core.work import Work
from workbench.spatial.neighbors import pairs_within
from workbench.spatial.points import Points


@given(lattice_clouds(), st.sampled_from([0.1, 0.25, 0.5, 1.25, 100]))
def test_lists_exactly_the_pairs_in_reach(values, radius):
    tree, squares = Points(values).tree(Work()), squared_distances(values, values)
    in_reach = (squares <= radius**2) & ~np.eye(len(values), dtype=bool)
    starts, rows, found = pairs_within(tree, radius, in_reach.sum(), Work())
    owners = np.repeat(np.arange(len(values)), np.diff(starts))
    assert np.array_equal(np.sort(owners * len(values) + rows), np.flatnonzero(in_reach))
    assert np.array_equal(found, squares[owners, rows])
    assert pairs_within(tree, radius, in_reach.sum() - 1, Work()) is None
