import numpy as np
import pytest

import workbench as wb
from tests import plots, terrains
from workbench.core.cloud import HEIGHT
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def apply(xyz):
    return wb.ForestFloor().apply(select_valid(wb.PointCloud(xyz), Work()), Work())


@pytest.fixture(scope="module", params=[3, 4])
def plot(request):
    return plots.plot(request.param, side=15, trees=15, shrubs=25, spacing=0.06)


def test_heights_under_trees_and_shrubs(plot):
    result = apply(plot.xyz)
    assert np.quantile(abs(result.derived[HEIGHT] - plot.heights), 0.95) < 0.1
    assert terrains.kappa(plot.tree == -2, ~result.kept) > 0.85


def test_stray_points_under_the_ground_do_not_pull_it_down(plot):
    random = np.random.default_rng(0)
    strays = random.choice(plot.xyz[plot.tree == -2], 40)
    strays[:, 2] -= random.uniform(0.7, 10, len(strays))
    heights = apply(np.vstack([plot.xyz, strays, [1e7, 0, -1e5]])).derived[HEIGHT]
    assert np.quantile(abs(heights[: len(plot.xyz)] - plot.heights), 0.95) < 0.1


def test_with_no_ground_the_crowns_are_not_taken_for_it(plot):
    is_tree = (plot.tree >= 0) & (plot.heights > 0.05)
    result, heights = apply(plot.xyz[is_tree]), plot.heights[is_tree]
    assert heights[~result.kept].max() < 2
    assert np.quantile(abs(result.derived[HEIGHT] - heights), 0.9) < 0.6


def test_a_normalised_scan_with_no_ground_keeps_its_heights(plot):
    xyz = np.column_stack([plot.xyz[:, :2], plot.heights])[plot.heights > 0.5]
    assert np.array_equal(apply(xyz).derived[HEIGHT], xyz[:, 2])


def test_one_tree_stands_on_its_foot(plot):
    xyz = plot.xyz[plot.tree == plot.stems[:, 2].argmax()]
    assert apply(xyz + 100).derived[HEIGHT].max() == pytest.approx(np.ptp(xyz[:, 2]), abs=0.5)


@pytest.mark.parametrize("site", [terrains.forest, terrains.mountain])
def test_it_follows_hills(site):
    xyz, ground = site(4)
    is_near = (xyz - xyz.min(axis=0))[:, :2].max(axis=1) < 90
    xyz, ground = xyz[is_near], ground[is_near]
    assert terrains.kappa(ground, ~apply(xyz).kept) > 0.9
