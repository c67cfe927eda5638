from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.core.errors import WorkbenchError
from workbench.document.table_filter import matching

COLUMNS = {
    "cluster": np.array([0, 1, 2, 5]),
    "name": np.array(["", "Old Oak", "", "Straße 1"], object),
    "class": np.array(["wall", "vegetation", "", "street light"], object),
    "points": np.array([12_000, 1000, 40, 3]),
    "height": np.array([2.504, 18.0, 0.5, 6.0]),
    "top_height": np.array([2.6, 19.0, np.nan, 1.0]),
}


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("height > 2", [0, 1, 5]),
        ("HEIGHT>=6", [1, 5]),
        ("height ≤ 0,5", [2]),
        ("height > 2 m and height < 10m", [0, 5]),
        ("height > 2, points < 1,000", [5]),
        ("points > 1e3", [0]),
        ("points = 1e3", [1]),
        ("height = 2.5", [0]),
        ("height != 2.5", [1, 2, 5]),
        ("top_height > 2", [0, 1]),
        ("Top height < 2", [5]),
        ("class = wall", [0]),
        ('class = "street light"', [5]),
        ('class != ""', [0, 1, 5]),
        ("oak", [1]),
        ("STRASSE", [5]),
        ("2", [2]),
        ("veg height > 20", []),
        ("height >", [0, 1, 2, 5]),
    ],
)
def test_a_filter_keeps_the_rows_that_meet_every_term(text, labels):
    assert COLUMNS["cluster"][matching(text, COLUMNS, "m").rows].tolist() == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("heigth > 2", "no column called heigth"),
        ("height > tall", "with a number"),
        ("height > 20 cm", "lengths in m"),
        ("class > wall", "it is text"),
        ("wall or oak", "must all hold"),
        ("2 < height < 5", "no column called 2"),
    ],
)
def test_a_filter_that_cannot_be_applied_says_why(text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        matching(text, COLUMNS, "m")


@given(st.lists(st.sampled_from([*COLUMNS, *' <>=!",.-e19²(\\']), max_size=8))
def test_whatever_is_typed_gives_rows_or_a_message(parts):
    with suppress(WorkbenchError):
        assert matching("".join(parts), COLUMNS).rows.shape == (4,)
