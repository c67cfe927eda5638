import numpy as np
import pytest

import workbench as wb
from workbench.pipeline.inputs import as_cloud

XYZ = np.random.default_rng(0).normal(size=(40, 3))
COLUMNS = {"id": np.arange(40), "Z": XYZ[:, 2], "X": XYZ[:, 0], "Y": XYZ[:, 1]}


class DataFrame:
    """As much of a pandas or polars data frame as is used."""

    def __init__(self, columns):
        self._columns, self.columns = columns, list(columns)
        self.shape = np.shape(self.__array__())

    def __getitem__(self, name):
        return self._columns[name]

    def __array__(self, dtype=None, copy=None):
        return np.column_stack(list(self._columns.values()))


def records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


@pytest.mark.parametrize("table", [dict, records, DataFrame])
def test_columns_are_used_by_name_and_the_others_are_only_fields(table):
    result = wb.cluster(table(COLUMNS), wb.KMeans(k=3))
    assert np.array_equal(result.cloud.xyz, XYZ)
    assert {n: v.tolist() for n, v in result.cloud.attributes.items()} == {"id": list(range(40))}
    assert np.array_equal(result.labels, wb.cluster(XYZ, wb.KMeans(k=3)).labels)
    assert np.array_equal(result.predict(table(COLUMNS)), result.labels)


def test_a_data_frame_that_names_no_coordinates_is_a_plain_array():
    cloud = as_cloud(DataFrame(dict(enumerate([*XYZ.T, XYZ[:, 0]]))))
    assert np.array_equal(cloud.xyz, XYZ)


def test_colours_text_and_missing_values_in_a_table():
    names = np.array(["a", "b"], object)
    cloud = as_cloud(
        {"y": [1, None], "x": [2, 3], "name": names, "r": [0, 255], "g": [9, 9], "b": [7, 7]}
    )
    assert np.array_equal(cloud.xyz, [[2, 1, 0], [3, np.nan, 0]], equal_nan=True)
    assert cloud.colors.tolist() == [[0, 9, 7], [255, 9, 7]]
    assert cloud.field("name").tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"a": [1], "b": [2]}, "need the fields x and y, but have a, b"),
        ({"x": [1], "y": ["north"]}, "'y' must hold one number per point"),
        ({"x": [1], "y": [1, 2]}, "equally long"),
    ],
)
def test_a_bad_table_is_refused(columns, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        as_cloud(columns)


@pytest.mark.parametrize("width", [2, 3, 5, "named"])
def test_results_and_pending_steps_outlive_the_callers_buffer(width):
    def given(values):
        return dict(zip("xyzab", values.T, strict=True)) if width == "named" else values

    buffer = np.random.default_rng(0).normal(size=(40, 5 if width == "named" else width))
    expected = wb.cluster(given(buffer.copy()), wb.DBSCAN(eps=9))
    result = wb.cluster(given(buffer), wb.DBSCAN(eps=9))
    steps = wb.steps(given(buffer), wb.DBSCAN(eps=9))
    buffer *= 1000
    assert np.array_equal(result.centers, expected.centers)
    assert all(abs(each).max() < 9 for each in result.cloud.attributes.values())
    assert np.array_equal(list(steps)[-1].labels, expected.labels)
