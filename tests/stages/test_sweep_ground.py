import tracemalloc

import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, awkward_clouds
from workbench.core.cloud import HEIGHT
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def judged(values, threads=2, **parameters):
    """Which points are ground, and each one's height."""
    work = Work(threads)
    result = wb.SweepGround(**parameters).apply(select_valid(wb.PointCloud(values), work), work)
    return ~result.kept, result.derived[HEIGHT]


def level(x, y):
    """A hilly road between kerbs, with a bank on one side."""
    return 1.5 * np.sin(x / 20) + 0.12 * (abs(y) > 5) + 0.22 * np.clip(y - 9, 0, 6) - 40


def street(count=80_000):
    """Points, and their true heights: the ground, and then a wall and a post that stand on it."""
    random = np.random.default_rng(0)
    ground = random.uniform([-30, -15, -0.01], [30, 20, 0.01], (count, 3))
    wall = random.uniform([-10, -8.02, 0], [10, -8, 2], (8000, 3))
    post = random.uniform([4, 11, 0], [4.1, 11.1, 3], (600, 3))
    values = np.vstack([ground, wall, post])
    heights = values[:, 2].copy()
    values[:, 2] += level(*values.T[:2])
    return values, heights


def test_follows_hills_kerbs_and_banks():
    values, heights = street()
    is_ground, found = judged(values)
    assert is_ground[:80_000].mean() > 0.999
    assert not is_ground[heights > 0.25].any()
    assert np.quantile(abs(found - heights), 0.95) < 0.04


def test_the_feet_of_objects_are_spared():
    values, heights = street()
    feet = (heights > 0.08) & (heights < 0.13)
    assert judged(values)[0][feet].mean() < 0.1
    assert judged(values, foot=0.15)[0][feet].mean() > 0.9


def test_reflections_from_under_the_road_do_not_drag_it_down():
    values, _ = street()
    scattered = values[:80_000:400] - np.outer(np.linspace(0.5, 8, 200), [0, 0, 1])
    mirrored = values[(abs(values[:, :2]) < 0.6).all(axis=1)] - [0, 0, 3]
    is_ground, heights = judged(np.vstack([values, scattered, mirrored]))
    assert is_ground[:80_000].mean() > 0.999
    assert heights[len(values) :].max() < -0.3


def test_a_roof_over_hidden_ground_is_not_ground():
    random = np.random.default_rng(0)
    road = random.uniform([-20, -5, 0], [20, 5, 0.01], (20_000, 3))
    roofs = random.uniform([0, 10, 1.4], [5, 12, 1.41], (1000, 3))
    is_ground, heights = judged(np.vstack([road, roofs]))
    assert np.array_equal(is_ground, np.arange(21_000) < 20_000)
    assert np.allclose(heights[20_000:], 1.4, atol=0.02)


def test_order_threads_and_offset_change_nothing():
    values = np.round(street()[0] * 2**20) / 2**20
    is_ground, heights = judged(values, threads=1)
    order = np.random.default_rng(0).permutation(len(values))
    assert np.array_equal(judged(values[order], threads=5)[1], heights[order])
    assert np.array_equal(judged(values + UTM)[0], is_ground)


@pytest.mark.parametrize("stray", [(3e7, -3e7, 3e7), (3e7, 0, -3e7), (0, 0, -3e7), (1e99, 0, 0)])
def test_a_stray_point_costs_neither_memory_nor_ground(stray):
    values = np.vstack([street()[0], stray])
    judged(values)
    tracemalloc.start()
    is_ground, _ = judged(values)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert is_ground[:80_000].mean() > 0.999
    assert peak < 50e6


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_get_heights(name):
    is_ground, heights = judged(awkward_clouds()[name])
    assert np.isfinite(heights).all()
    assert is_ground.any()
    if name in ("one point", "all equal", "flat", "two columns", "a line"):
        assert is_ground.all()
        assert not heights.any()


@pytest.mark.parametrize(("cell", "offset"), [(0.82, 0), (1.6405, 0), (0.5, 1e17)])
def test_a_profile_along_the_edge_of_the_raster_has_its_ground(cell, offset):
    along = np.linspace(0, 30, 300)
    profile = np.column_stack([along, np.full(300, offset), 0 * along])
    is_ground, _ = judged(np.vstack([profile, [[9, offset, 5]]]), cell=cell)
    assert is_ground.tolist() == [True] * 300 + [False]
