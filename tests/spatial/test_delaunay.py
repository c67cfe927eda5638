import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from workbench.core.work import Work
from workbench.spatial.delaunay import STEPS, interpolate_gaps


def interpolated(points, side, max_radius):
    raster = np.full((side, side), np.nan)
    interpolate_gaps(raster, points, max_radius, Work())
    return raster


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([0.05, 0.4, 1]), st.sampled_from([2.5, 50]))
def test_it_is_qhulls_interpolation_without_the_large_triangles(seed, share, max_radius):
    random = np.random.default_rng(seed)
    cells = np.argwhere(random.random((24, 24)) < share)
    plan, z = cells + random.integers(0, STEPS, cells.shape) / STEPS, random.random(len(cells))
    triangles, centers = Delaunay(plan), np.moveaxis(np.mgrid[:24, :24][::-1] + 0.5, 0, -1)
    a, b, c = (plan[triangles.simplices] @ (1, 1j)).T
    radii = abs((a - b) * (b - c) * (c - a) / (2 * ((b - a).conj() * (c - a)).imag))
    expected = LinearNDInterpolator(triangles, z)(centers)
    expected[radii[triangles.find_simplex(centers)] > max_radius] = np.nan
    found = interpolated(np.c_[plan, z], 24, max_radius)
    # Four points that are nearly on one circle may get the other diagonal.
    assert np.isclose(found, expected, equal_nan=True).mean() > 0.99


def test_gridded_points_give_the_same_values_wherever_the_raster_begins():
    random = np.random.default_rng(0)
    cells = np.argwhere(random.random((30, 30)) < 0.7) + 0.25
    points = np.c_[cells, random.random(len(cells))]
    moved = interpolated(np.add(points, (7, 13, 0))[::-1], 50, 5)
    np.testing.assert_allclose(moved[13:43, 7:37], interpolated(points, 30, 5))


def test_points_in_a_line_fill_nothing_and_values_that_are_there_stay():
    line = np.c_[np.arange(20) + 0.5, np.arange(20) + 0.5, np.ones(20)]
    assert np.isnan(interpolated(line, 20, 50)).all()
    raster = np.array([[7, np.nan], [np.nan, np.nan]])
    interpolate_gaps(
        raster, np.array([(0, 0, 1), (1.9, 0, 1), (0, 1.9, 1), (1.9, 1.9, 1)]), 5, Work()
    )
    assert raster.tolist() == [[7, 1], [1, 1]]
