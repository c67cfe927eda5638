import numpy as np
import psutil
import pytest

import workbench as wb
from workbench.core import pointwise, spill
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.spill import release, spilled
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial import points


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "f8"])
def test_a_spilled_array_has_the_same_values_and_is_not_copied_into_a_cloud(dtype):
    values = np.random.default_rng(0).integers(0, 99, (1000, 4)).astype(dtype)[::2, 1:]
    copy = spilled(values, Work())
    release(copy)
    assert copy.dtype == values.dtype
    assert np.array_equal(copy, values)
    assert not np.shares_memory(copy, values)
    cloud = wb.PointCloud(np.zeros((500, 3)), attributes={"field": copy})
    assert np.shares_memory(cloud.attributes["field"], copy)


@pytest.mark.skipif(not psutil.LINUX, reason="Other systems release the pages when they need them")
def test_releasing_gives_back_the_memory():
    copy = spilled(np.ones(4_000_000), Work())
    assert copy.sum() == len(copy)
    before = psutil.Process().memory_info().rss
    release(copy[5:9])
    assert before - psutil.Process().memory_info().rss > 0.8 * copy.nbytes


def test_an_array_stays_in_memory_if_it_cannot_be_written(monkeypatch, tmp_path):
    (file := tmp_path / "file").touch()
    monkeypatch.setattr(spill, "cache_folder", lambda: file / "folder")
    assert spilled(values := np.ones(5), Work()) is values


def test_saving_memory_changes_no_result():
    cloud = wb.read(SAMPLE_CLOUDS / "terrain.laz")
    usual, saving = Pipeline(cloud), Pipeline(cloud, saves_memory=True)
    for plan in wb.load_recipe("airborne"), wb.DBSCAN(eps=2), wb.load_recipe("forest"):
        ours, theirs = saving.result(plan, Work()), usual.result(plan, Work())
        assert np.array_equal(ours.labels, theirs.labels)
        for name, values in theirs.cloud.attributes.items():
            assert np.array_equal(ours.cloud.attributes[name], values, equal_nan=True)


def test_masks_compress_and_expand_across_slices(monkeypatch):
    monkeypatch.setattr(pointwise, "POINTS_AT_ONCE", 7)
    random = np.random.default_rng(0)
    values, kept = random.random((100, 3)), random.random(100) < 0.3
    assert np.array_equal(pointwise.compressed(values, kept, Work()), values[kept])
    spread = pointwise.expanded(values[kept], kept, -1, Work())
    assert np.array_equal(spread, np.where(kept[:, None], values, -1))


def test_slabs_give_about_the_same_slider_range(monkeypatch):
    xyz = np.random.default_rng(0).random((60_000, 3)) * (100, 30, 0)
    exact = points.useful_lengths(points.Points(xyz), Work())
    monkeypatch.setattr(points, "LARGE_CLOUD", 1000)
    monkeypatch.setattr(points, "_POINTS_PER_SLAB", 2000)
    assert points.useful_lengths(points.Points(xyz), Work()) == pytest.approx(exact, rel=0.15)
