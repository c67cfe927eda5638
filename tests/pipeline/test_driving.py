"""The driving preset on simulated sweeps."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM
from tests.sweeps import sweep
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.pipeline.hints import hint
from workbench.pipeline.pipeline import Pipeline


def mean_iou(truth, labels):
    """Over the true objects of 30 points or more, each with the cluster that fits it best."""
    ious, sizes = [], np.bincount(labels[labels >= 0])
    for number in np.flatnonzero(np.bincount(truth[truth >= 0]) >= 30):
        inside = labels[truth == number]
        shared = np.bincount(inside[inside >= 0], minlength=len(sizes))
        ious.append((shared / (len(inside) + sizes - shared)).max())
    return np.mean(ious)


@pytest.mark.parametrize(("seed", "beams"), [(20, 64), (21, 32)])
def test_finds_the_road_users_of_a_crowded_street(seed, beams, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    from street.crowded import crowded_street

    cloud = crowded_street(seed, beams)
    truth, labels = cloud.attributes["label"], wb.run(cloud, "driving").labels
    assert np.mean((labels == wb.GROUND) == (truth == wb.GROUND)) > 0.95
    road_users = np.where(cloud.attributes["road_user"], truth, -1)
    plain = wb.run(cloud, wb.Recipe(wb.DBSCAN(eps=0.5, min_samples=5), [wb.SweepGround()]))
    assert mean_iou(road_users, labels) > max(0.85, mean_iou(road_users, plain.labels) + 0.05)


def test_threads_do_not_matter_and_an_offset_hardly_does():
    cloud, recipe = wb.read(SAMPLE_CLOUDS / "street.ply"), wb.load_recipe("driving")
    first, second = (Pipeline(cloud).result(recipe, Work(threads)).labels for threads in (1, 5))
    assert np.array_equal(first, second)
    assert mean_iou(first, wb.run(cloud.xyz + UTM, recipe).labels) > 0.9


def test_a_stage_that_needs_the_ground_says_that_it_did_nothing():
    xyz, stages = sweep()[0], [wb.ClusterSparse(), wb.ClassifyObjects()]
    plain, staged = (wb.run(xyz, wb.Recipe(wb.DBSCAN(eps=0.5), each)) for each in ([], stages))
    assert np.array_equal(staged.labels, plain.labels)
    assert hint(staged).endswith("nothing: Cluster sparse structures, Classify street objects.")
    assert "nothing" not in hint(wb.run(xyz, "driving"))
