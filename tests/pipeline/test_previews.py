"""Previews of the steps of whole recipes, whose stages remove and finish points."""

import numpy as np
import pytest

import workbench as wb
from tests.previews import assert_previews_match
from workbench.clustering.dbscan import expansion
from workbench.core import pointwise
from workbench.core.pointwise import Pointwise
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial.reordering import reordered


def yard():
    random = np.random.default_rng(0)
    ground = random.uniform(-15, 15, (2500, 3)) * (1, 1, 0.002)
    heaps = random.normal(0, 0.7, (1500, 3)) + random.integers(-2, 3, (1500, 1)) * (5, 3, 0)
    xyz = random.permutation(np.vstack([ground, np.add(heaps, (0, 0, 4))]))
    xyz[::97] = np.nan
    return wb.PointCloud(xyz).with_setup(unit="m", up="+z")


@pytest.mark.parametrize(
    "recipe",
    [
        "airborne",
        "indoor",
        wb.Recipe(wb.DBSCAN(), [wb.PlaneGround(), wb.VoxelThin(size=0.4), wb.SizeLimits()]),
        wb.Recipe(wb.KMeans(k=4, method="hartigan")),
    ],
    ids=["airborne", "indoor", "downsampled", "hartigan"],
)
def test_a_preview_shows_what_the_whole_step_does(recipe):
    assert_previews_match(wb.steps(yard(), recipe))


def test_slices_join_up_to_the_whole(monkeypatch):
    monkeypatch.setattr(pointwise, "POINTS_AT_ONCE", 64)
    values = np.arange(3000).reshape(-1, 3)
    assert np.array_equal(Pointwise.of(1000, lambda some, _: values[some])(Work()), values)


def test_reordered_values_are_found_for_any_points_in_any_order():
    random = np.random.default_rng(0)
    rows = random.permutation(500).astype(np.int32)
    own_row = reordered(rows, rows.__getitem__)
    assert np.array_equal(own_row(Work()), np.arange(500))
    for points in random.integers(500, size=(3, 200)):
        assert np.array_equal(own_row.at(points, Work()), points)


@pytest.mark.parametrize("algorithm", [wb.DBSCAN(eps=0.4), wb.Euclidean(distance=3)])
def test_the_batches_of_a_live_run_have_previews(algorithm, monkeypatch):
    monkeypatch.setattr(expansion, "_POINTS_PER_BATCH", 700)
    steps = list(Pipeline(yard()).steps(algorithm, Work()))
    assert sum("% done" in step.caption for step in steps) > 3
    assert_previews_match(steps)
