import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, squared_distances
from workbench.core.cloud import HEIGHT
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def apply(xyz, fields, **parameters):
    selection = select_valid(wb.PointCloud(xyz, attributes=fields), Work())
    return wb.ClassGround(**parameters).resolved(selection, Work()).apply(selection, Work())


@pytest.mark.parametrize("name", ["classification", "Class", "scalar_Classification"])
def test_heights_are_above_the_nearest_ground_points(name):
    random = np.random.default_rng(0)
    xyz, classes = random.uniform(0, 30, (500, 3)) + UTM, random.choice([1, 2, 6], 500)
    ground, others = xyz[classes == 2], xyz[classes != 2]
    squares = squared_distances(others[:, :2], ground[:, :2])
    weights = (squares <= np.sort(squares)[:, 3:4]) / squares
    result = apply(xyz, {name: classes})
    assert result.are_ground
    assert np.array_equal(result.kept, classes != 2)
    assert not result.derived[HEIGHT][classes == 2].any()
    wanted = others[:, 2] - weights @ ground[:, 2] / weights.sum(axis=1)
    np.testing.assert_allclose(result.derived[HEIGHT][classes != 2], wanted, atol=1e-9)


def test_a_point_straight_above_the_ground_and_rows_that_are_not_finite():
    xyz = [[np.nan, 0, 0], [0, 0, 1], [5, 0, 9], [0, 0, 4]]
    result = apply(xyz, {"kind": np.array([40, 40, 40, 7])}, field="kind", value=40)
    assert result.derived[HEIGHT].tolist() == [0, 0, 3]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "no classification field"),
        ({"classification": np.ones(2, np.uint8)}, "no point has classification 2"),
        ({"class": np.array(["a", "b"])}, "one number per point"),
    ],
)
def test_a_cloud_without_the_class_is_refused(fields, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        apply(np.eye(3)[:2], fields)
