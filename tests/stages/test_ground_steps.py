"""The finer steps of the ground stages are states of plain RANSAC and of plain openings."""

import re

import numpy as np
import pytest
from scipy import ndimage

import workbench as wb
from tests import terrains
from tests.clouds import UTM, awkward_clouds
from tests.views import box, view
from workbench.core.work import Work
from workbench.stages.ground import smrf
from workbench.stages.selection import select_valid


def watched(xyz, stage):
    selection = select_valid(wb.PointCloud(xyz), Work())
    result = stage.resolved(selection, Work()).apply(selection, Work())
    return result.detail(Work()), result


def inliers(xyz, corners, distance):
    normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    return abs((xyz - corners[0]) @ normal) <= distance * np.linalg.norm(normal)


def floor_and_wall(wall_count):
    random = np.random.default_rng(0)
    floor = random.uniform((0, 0, -0.005), (4, 4, 0.005), (1500, 3))
    wall = random.uniform((-0.005, 0, 0), (0.005, 4, 3), (wall_count, 3))
    return np.vstack([floor, wall, random.uniform((1, 1, 0), (3, 3, 0.6), (1000, 3))])


def test_each_trial_is_a_plane_through_three_points_with_its_inliers():
    xyz = floor_and_wall(600) + UTM
    (*trials, refit), result = watched(xyz, wb.PlaneGround(distance=0.02))
    best, best_share = np.zeros(len(xyz), bool), 0
    for step in trials:
        segments, ids = step.lines()
        corners, labels = segments[ids == 0, 0], step.labelling(Work())
        assert all((xyz == corner).all(axis=1).any() for corner in corners)
        assert inliers(segments.reshape(-1, 3), corners, 1e-5).all()
        own, share = inliers(xyz, corners, 0.02), float(re.search(r"([\d.]+)%", step.caption)[1])
        assert np.array_equal(labels == 0, own)
        assert share == pytest.approx(100 * own.mean(), abs=4)
        if step.line == "keep":
            assert share >= best_share
            best, best_share = own, share
        else:
            assert share <= best_share
            assert np.array_equal(labels == wb.GROUND, best & ~own)
    assert {step.line for step in trials} == {"keep", "count"}
    assert best[:1500].mean() > 0.9
    assert np.array_equal(refit.labelling(Work()) == 0, ~result.kept)


def test_a_wall_that_wins_the_trials_gives_way_to_the_floor():
    (*_, refit, choice), result = watched(floor_and_wall(4000), wb.PlaneGround(distance=0.02))
    assert (refit.labelling(Work())[1500:5500] == 0).all()
    assert np.array_equal(choice.labelling(Work()) == 0, ~result.kept)
    assert not result.kept[:1500].any()


def test_the_trials_come_before_the_stage_in_a_run():
    xyz = view(box((-0.1, 0.1), (0.6, 0.7), (0, 0.1)))[0]
    steps = wb.steps(xyz, wb.Recipe(wb.Euclidean(), [wb.PlaneGround()]))
    *_, refit, stage = (step for step in steps if step.stage)
    assert np.array_equal(refit.labels == 0, stage.labels == wb.GROUND)


@pytest.mark.parametrize("side", [512, 32], ids=["one block", "several"])
def test_each_opening_equals_scipys(monkeypatch, side):
    monkeypatch.setattr(smrf, "_CELLS_PER_SIDE", side)
    x, y = np.mgrid[:40, :40] + 0.5
    z = np.round(x / 16 * 1024) / 1024
    z[5:7, 5:8] += 2
    z[10:15, 25:36] += 4
    z[22:31, 8:20] += 6
    xyz = np.column_stack([each.ravel() for each in (x, y, z)])
    (first, *openings, last), result = watched(xyz, wb.TerrainGround(cell=1, max_width=14))
    assert (first.labelling(Work()) == wb.GROUND).all()
    disc, before, objects = np.ones((1, 1), bool), z, np.zeros(z.shape, bool)
    for radius in range(1, 8):
        grown = ndimage.generate_binary_structure(2, 2 - radius % 2)
        disc = ndimage.binary_dilation(np.pad(disc, 1), grown)
        # A disc may have its centre in an empty cell that shares a side with an occupied one.
        padded = np.pad(z, 1, constant_values=np.inf)
        eroded = ndimage.grey_erosion(padded, footprint=disc, mode="constant", cval=np.inf)
        eroded[::41, ::41] = -np.inf
        opened = ndimage.grey_dilation(eroded, footprint=disc, mode="constant", cval=-np.inf)
        opened = opened[1:-1, 1:-1]
        new = (before - opened > 0.15 * radius) & ~objects
        before, objects = opened, objects | new
        if new.any():
            step = openings.pop(0)
            assert f"narrower than {2 * radius + 1} cells." in step.caption
            assert np.array_equal(step.labelling(Work()) == 0, objects.ravel())
            assert np.array_equal(step.highlight(Work()) > 0, new.ravel())
            ends = step.lines().segments.reshape(-1, 3)
            assert len(ends) > 400
            assert np.allclose(ends[:, 2], opened[*ends[:, :2].astype(int).T])
    assert not openings
    assert objects.sum() == 6 + 55 + 108
    assert np.array_equal(last.labelling(Work()) == wb.GROUND, ~result.kept)


def test_the_corrections_give_back_what_the_openings_cut_off_a_ridge():
    xyz, ground = terrains.embankments(0.5)
    (*_, opened, corrected), result = watched(xyz, wb.TerrainGround())
    before, after = (step.labelling(Work()) == 0 for step in (opened, corrected))
    assert np.array_equal(corrected.highlight(Work()) > 0, before != after)
    assert (after & ground).sum() < (before & ground).sum() / 2
    assert np.mean(after == result.kept) > 0.9


@pytest.mark.parametrize("name", awkward_clouds())
@pytest.mark.parametrize(
    "stage", [wb.PlaneGround(trials=32), wb.TerrainGround()], ids=["plane", "terrain"]
)
def test_awkward_clouds_have_steps_that_can_be_drawn(stage, name):
    xyz = awkward_clouds()[name]
    for step in watched(xyz, stage)[0]:
        assert len(step.labelling(Work())) == len(xyz)
        assert step.line in stage.textbook.pseudocode
        assert step.lines is None or np.isfinite(step.lines().segments).all()
