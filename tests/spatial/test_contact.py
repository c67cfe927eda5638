import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import squared_distances
from workbench.spatial.contact import sets_touch


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 400), st.sampled_from([1, 6]))
def test_the_closest_pair_decides_to_the_last_bit(seed, count, other_count, decimals):
    random = np.random.default_rng(seed)
    ours = random.random((count, 3)).round(decimals)
    theirs = random.random((other_count, 3)).round(decimals) + random.uniform(-1.5, 1.5, 3)
    closest = squared_distances(ours, theirs).min()
    coords = np.vstack([ours, theirs]).T.copy()
    members = np.arange(count + other_count, dtype=np.int32)
    assert sets_touch((0, 1, 2), coords, members, count, closest)
    assert not closest or not sets_touch(
        (0, 1, 2), coords, members, count, np.nextafter(closest, 0)
    )
