import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from workbench.core import simd
from workbench.core.jit import kernel


@kernel
def exercise(values, count, out):
    loaded = simd.load(values, 1, 1 + count, 0.5)
    mixed = (loaded * loaded - 1) / 3.0
    mixed += simd.sqrt(simd.maximum(loaded, 0))
    small = loaded < 0.5
    simd.store(out, 1, 1 + count, simd.select(small, simd.minimum(mixed, 0.1), mixed + loaded))
    masks = small, loaded <= 0.5, loaded == simd.broadcast(0.5)
    folds = (
        simd.lane_sum(loaded),
        simd.lane_min(loaded),
        simd.lane_max(loaded),
        loaded[count % 8],
    )
    return masks, folds, simd.lane_count(small), simd.first_lane(small | 256)


@given(st.integers(0, 999), st.integers(0, 12))
def test_lanes_equal_numpy_to_the_bit(seed, count):
    values, out = np.random.default_rng(seed).normal(size=count + 1), np.zeros(14)
    masks, folds, small_count, first_small = exercise(values, count, out)

    loaded = np.append(values[1:], [0.5] * 8)[:8]
    mixed, small = (loaded * loaded - 1) / 3 + np.sqrt(loaded.clip(0)), loaded < 0.5
    written = np.where(small, mixed.clip(max=0.1), mixed + loaded)[:count]
    assert np.array_equal(out, np.pad(written, (1, 13 - len(written))))
    assert masks == tuple(m @ 2 ** np.arange(8) for m in (small, loaded <= 0.5, loaded == 0.5))
    total = loaded.reshape(2, 2, 2).sum(0).sum(0).sum(0)
    assert folds == (total, loaded.min(), loaded.max(), loaded[count % 8])
    assert (small_count, first_small) == (small.sum(), np.append(small, True).argmax())


@kernel
def raise_two(values):
    for start in range(0, len(values), simd.WIDTH):
        exponents = simd.load(values, start, len(values), 0.0)
        simd.store(values, start, len(values), simd.power_of_two(exponents))


def test_powers_of_two_are_exact():
    exponents = np.arange(-1022, 1024)
    values = exponents.astype(float)
    raise_two(values)
    assert np.array_equal(values, np.ldexp(1.0, exponents))


@kernel
def exercise_wide(values, out):
    loaded = simd.load(values, 0, len(values), simd.broadcast_wide(2.0))
    chosen = simd.select(loaded < 0, simd.multiply_add(loaded, loaded, 1), loaded)
    simd.store(out, 0, len(values), chosen)
    return loaded < 0, simd.lane_sum(loaded), simd.lane_min(loaded), simd.lane_max(loaded)


@given(st.lists(st.integers(-99, 99), max_size=simd.WIDE))
def test_wide_vectors_equal_numpy(numbers):
    values, out = np.array(numbers, float), np.zeros(simd.WIDE)
    found = exercise_wide(values, out)

    loaded = np.append(values, [2.0] * simd.WIDE)[: simd.WIDE]
    mask = (loaded < 0) @ 2 ** np.arange(simd.WIDE)
    assert found == (mask, loaded.sum(), loaded.min(), loaded.max())
    written = np.where(values < 0, values**2 + 1, values)
    assert np.array_equal(out, np.pad(written, (0, simd.WIDE - len(values))))


def test_aligned_zeros_start_on_a_cache_line():
    arrays = [simd.aligned_zeros(rows, 3) for rows in range(1, 20)]
    assert [each.shape for each in arrays] == [(rows, 3) for rows in range(1, 20)]
    assert not any(each.ctypes.data % 64 or each.any() for each in arrays)
