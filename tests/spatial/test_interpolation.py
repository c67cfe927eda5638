import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import UTM, squared_distances
from workbench.core.work import Work
from workbench.spatial.interpolation import normalized_heights


@given(st.integers(0, 999), st.sampled_from([1, 3, 4, 5, 400]), st.sampled_from([0, 1, 9, 300]))
def test_heights_are_those_of_brute_force(seed, on_ground, above):
    random = np.random.default_rng(seed)
    xyz = random.standard_cauchy((on_ground + above, 3)) + UTM
    ground = random.permutation(len(xyz)) < on_ground
    squares = squared_distances(xyz[~ground, :2], xyz[ground, :2])
    weights = (squares <= np.sort(squares)[:, :4].max(axis=1, keepdims=True)) / squares
    wanted = np.zeros(len(xyz))
    wanted[~ground] = xyz[~ground, 2] - weights @ xyz[ground, 2] / weights.sum(axis=1)
    np.testing.assert_allclose(normalized_heights(xyz, ground, Work()), wanted, atol=1e-8)
