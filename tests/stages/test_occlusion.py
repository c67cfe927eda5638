import numpy as np
import pytest

import workbench as wb
from tests.clouds import awkward_clouds
from tests.views import bowl, box, overlaps, view

SCREEN = box((-0.04, 0.04), (0.5, 0.54), (0, 0.2))


def fits(*solids):
    """The worst overlap with a true object, before and after."""
    xyz, truth = view(*solids)
    algorithm, plane = wb.RegionGrowing(convex=True), wb.PlaneGround(distance=0.003)
    before, after = (
        wb.run(xyz, wb.Recipe(algorithm, stages)).labels
        for stages in ([plane], [plane, wb.Rejoin()])
    )
    assert np.array_equal(np.minimum(before, 0), np.minimum(after, 0))
    return overlaps(truth, before).min(), overlaps(truth, after).min()


def test_a_box_that_shows_on_both_sides_of_another_becomes_one():
    before, after = fits(SCREEN, box((-0.15, 0.15), (0.62, 0.68), (0, 0.08)))
    assert before < 0.6 < 0.9 < after


def test_boxes_in_a_row_stay_apart_if_the_table_shows_between_them():
    row = [box(x, (0.62, 0.68), (0, 0.08)) for x in [(-0.15, -0.02), (0.02, 0.15)]]
    assert min(fits(*row)) > 0.9


def test_half_hidden_boxes_that_are_out_of_line_stay_apart():
    left, right = box((-0.15, 0), (0.62, 0.68), (0, 0.08)), box((0, 0.15), (0.64, 0.7), (0, 0.06))
    assert min(fits(SCREEN, left, right)) > 0.9


def test_a_bowl_joins_its_own_outside_and_not_its_neighbours():
    beside = box((-0.14, -0.08), (0.7, 0.8), (0, 0.08))
    before, after = fits(bowl(0, 0.85, 0.07), bowl(0.165, 0.85, 0.07), beside)
    assert before < 0.8 < 0.9 < after


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_are_left_as_they_are(name):
    values, algorithm = awkward_clouds()[name], wb.DBSCAN()
    rejoined = wb.run(values, wb.Recipe(algorithm, [wb.Rejoin()]))
    assert np.array_equal(rejoined.labels, wb.cluster(values, algorithm).labels)
