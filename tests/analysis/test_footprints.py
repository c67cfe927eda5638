import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import box
from shapely.affinity import rotate

from tests.sites import iou
from workbench.analysis.footprints import footprint

SQUARE_PLANS = {
    "house": box(0, 0, 14, 9),
    "L": box(0, 0, 22, 16) - box(10, 8, 30, 30),
    "T": (box(0, 0, 26, 8) | box(9, 0, 17, 18)).simplify(0),
    "courtyard": box(0, 0, 36, 30) - box(10, 10, 26, 20),
    "two wings": box(0, 0, 14, 9) | box(0, 20, 14, 29),
}


def scanned(plan, density, seed=0):
    random, spacing = np.random.default_rng(seed), density**-0.5
    xy = np.mgrid[-40:50:spacing, -20:50:spacing].reshape(2, -1).T
    xy += random.normal(0, 0.2 * spacing, xy.shape)
    return xy[shapely.contains_xy(plan, *xy.T)]


def corner_angles(polygon):
    rings = (
        shapely.get_coordinates(r) @ (1, 1j) for r in shapely.get_rings(shapely.get_parts(polygon))
    )
    walls = [np.diff(ring) for ring in rings]
    return np.concatenate([abs(np.angle(each / np.roll(each, 1), deg=True)) for each in walls])


@pytest.mark.parametrize(("density", "least_iou"), [(1, 0.85), (10, 0.95)])
@pytest.mark.parametrize("turn", [0, 17, 45])
@pytest.mark.parametrize("name", SQUARE_PLANS)
def test_a_square_plan_gets_its_own_corners_and_they_are_right_angles(
    name, turn, density, least_iou
):
    plan = rotate(SQUARE_PLANS[name], turn, (0, 0))
    found = footprint(scanned(plan, density))
    assert iou(found, plan) > least_iou
    assert corner_angles(found) == pytest.approx(corner_angles(plan))


def test_an_oblique_wall_stays_oblique_and_a_skylight_is_no_courtyard():
    plan = shapely.Polygon([(0, 0), (30, 0), (20, 14), (0, 14)])
    found = footprint(scanned(plan - box(5, 5, 7.5, 7.5), 10))
    assert sorted(corner_angles(found)) == pytest.approx(sorted(corner_angles(plan)), abs=2)


@settings(max_examples=60)
@given(st.integers(0, 9999), st.integers(1, 600), st.sampled_from([0.01, 1, 8, 1e5]))
def test_any_points_give_a_valid_polygon_near_them_or_none(seed, count, size):
    random = np.random.default_rng(seed)
    xy = random.normal(size=(count, 2)).cumsum(axis=0) * size / 10 * random.choice([0, 1, 1, 1], 2)
    if (found := footprint(xy)) is not None:
        assert found.is_valid
        assert found.geom_type in ("Polygon", "MultiPolygon")
        assert found.within(shapely.multipoints(xy).envelope.buffer(np.ptp(xy) + 1))
