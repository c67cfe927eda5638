"""The kernels give exactly what Python's `float` and `repr` give, or give up."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.formats.common import kernels

QUICK = settings(max_examples=300)


def parse(words):
    text = np.frombuffer("".join(f"{word}\n" for word in words).encode(), np.uint8)
    column = np.empty((1, len(words)))
    count = kernels.parse_numbers(
        text, ord(" "), ord("."), 1, np.zeros(1, bool), column, np.ones(1, bool)
    )
    return None if count == kernels.FALLBACK else column[0, :count]


def spell(values):
    table = np.array([values])
    whole = np.array([table.dtype.kind == "i"])
    text = np.empty(len(values) * kernels.MAX_NUMBER_LENGTH, np.uint8)
    size = kernels.format_numbers(table.view(float), table.view(np.int64), whole, ord(" "), text)
    return None if size == kernels.FALLBACK else text[:size].tobytes().decode().split()


def usual_floats():
    random = np.random.default_rng(0)
    spread = random.normal(size=20_000) * 10.0 ** random.integers(-30, 14, 20_000)
    surveyed = random.integers(0, 10**8, 20_000) * 0.01 + 500_000
    powers = np.concatenate([2.0 ** np.arange(-90, 50), 10.0 ** np.arange(-30, 15)])
    edges = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), [0.0, -0.0]]
    return np.concatenate([spread, spread.astype(np.float32), surveyed, *edges]).tolist()


def test_usual_floats_are_spelled_as_repr_spells_them():
    values = [*usual_floats(), float("nan")]
    assert spell(values) == [repr(value) for value in values]


@pytest.mark.parametrize("style", ["{!r}", "{:.3f}", "{:.12f}", "{:.18e}", "{:+.7G}", "{:.24e}"])
def test_usual_numbers_are_read_as_float_reads_them(style):
    words = [style.format(value) for value in usual_floats()]
    assert parse(words).tobytes() == np.array([float(word) for word in words]).tobytes()


@QUICK
@given(st.floats())
def test_any_float_is_spelled_right_or_not_at_all(value):
    assert spell([value]) in (None, [repr(value)])


@QUICK
@given(st.integers(-(2**63) + 1, 2**63 - 1))
def test_integers_are_spelled_in_full(value):
    assert spell([value]) == [str(value)]


@QUICK
@given(st.text("0123456789+-.eEna", min_size=1, max_size=8) | st.from_regex(r"\A[0-9.]{15,40}\Z"))
def test_any_word_is_read_right_or_not_at_all(word):
    if (values := parse([word])) is not None:
        np.testing.assert_array_equal(values, [float(word)])


def test_a_number_halfway_between_two_floats_is_left_to_python():
    assert parse(["1.00000000000000011102230246251565404236316680908203125"]) is None
    assert parse(["9007199254740993"]) is None
