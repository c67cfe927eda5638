import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import squared_distances
from workbench.clustering.dbscan import contact
from workbench.clustering.dbscan.contact import sets_touch
from workbench.core.work import Work


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 400), st.sampled_from([1, 6]))
def test_the_closest_pair_decides_to_the_last_bit(seed, count, other_count, decimals):
    random = np.random.default_rng(seed)
    ours = random.random((count, 3)).round(decimals)
    theirs = random.random((other_count, 3)).round(decimals) + random.uniform(-1.5, 1.5, 3)
    closest = squared_distances(ours, theirs).min()
    coords = np.vstack([ours, theirs]).T.copy()
    members = np.arange(count + other_count, dtype=np.int32)
    assert sets_touch(coords, members, count, closest, Work())
    assert not closest or not sets_touch(coords, members, count, np.nextafter(closest, 0), Work())


@given(
    st.integers(0, 999),
    st.sampled_from([0, 1e-12, 1e-6, 0.01, 0.3]),
    st.sampled_from([0, 5e6]),
    st.sampled_from([3, 6]),
    st.booleans(),
)
def test_a_clump_inside_a_shell_to_the_last_bit(seed, size, offset, dimensions, is_hollow):
    random = np.random.default_rng(seed)
    directions = random.normal(size=(2, 700, dimensions)) + random.uniform(0, 9)
    clump, shell = directions / np.linalg.norm(directions, axis=2, keepdims=True)
    clump = clump * size * (1 if is_hollow else random.random((700, 1))) + offset
    shell = shell * (1 + size) + offset
    closest = squared_distances(clump, shell).min()
    others = np.zeros((9000, dimensions))
    coords = np.vstack([clump, shell, others]).T.copy()
    assert sets_touch(coords, np.arange(1400, dtype=np.int32), 700, closest, Work())
    assert not sets_touch(
        coords, np.arange(1400, dtype=np.int32), 700, np.nextafter(closest, 0), Work()
    )


@pytest.mark.parametrize(("dimensions", "across"), [(3, 1), (3, 2), (3, 3), (6, 5), (6, 6)])
@pytest.mark.parametrize("offset", [0, 5e6])
def test_sheets_pipes_and_shells_are_decided_by_their_shape(
    dimensions, across, offset, monkeypatch
):
    random = np.random.default_rng(0)
    outward = random.normal(size=(600, across)) + 9 * (across == 1)
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    along = random.random((600, dimensions - across))
    inner = np.hstack([outward * 1e-3 * (across == dimensions), along])
    outer = inner + np.hstack([outward * (1 + 1e-6), 0 * along])
    turn = np.linalg.qr(random.normal(size=(dimensions, dimensions))).Q
    values = np.vstack([inner, outer]) @ turn + offset

    def touch(squared_radius):
        members = np.arange(1200, dtype=np.int32)
        return sets_touch(values.T.copy(), members, 600, squared_radius, Work())

    with monkeypatch.context() as patch:
        patch.delattr(contact, "_narrow")
        assert not touch(1.0)
    values[601] += (values[1] - values[601]) * 1e-5  # The fit's sample lacks this point.
    closest = squared_distances(values[:600], values[600:]).min()
    assert touch(closest)
    assert not touch(np.nextafter(closest, 0))
