"""What holds for every stage in the table."""

import doctest

import numpy as np
import pytest

import workbench as wb
from tests.cancelling import assert_cancels_cleanly
from tests.clouds import awkward_clouds, ranked, scan
from workbench.core.cloud import Source
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.stages.selection import select_valid
from workbench.stages.stage import Preparation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=wb.STAGES, ids=lambda kind: kind.__name__)
def stage(request):
    return wb.Crop(where="class<3") if request.param is wb.Crop else request.param()


@pytest.fixture
def recipe(stage):
    """A refinement gets ground and left-out rows to step over."""
    before = [] if isinstance(stage, Preparation) else [wb.Crop(where="class<3"), wb.ClassGround()]
    return wb.Recipe(wb.DBSCAN(eps=0.6, min_samples=3), [*before, stage], unit="m")


def classified(xyz, unit=""):
    """With the classes of `scan`'s objects and ground, and now and then a third."""
    rows = np.arange(len(xyz))
    classes = np.where(rows % 50 == 49, 7, np.where(rows % 3 == 0, 1, 2))
    return wb.PointCloud(xyz, None, {"class": classes}, Source(unit=unit))


def test_describes_itself(stage):
    assert stage.advice.endswith(".")
    assert all(spec.help and not spec.help.endswith(".") for spec in stage.specs())
    assert getattr(wb, type(stage).__name__) is type(stage)


def test_the_example_in_its_docstring_uses_it(stage):
    (example,) = doctest.DocTestParser().get_examples(type(stage).__doc__)
    exec(example.source, names := {"wb": wb})
    assert type(stage) in map(type, names["recipe"].stages)


@pytest.mark.parametrize(
    "stage",
    [
        wb.Crop(max_z=0.5),
        wb.ClassGround(field="class"),
        wb.RadiusOutliers(radius=0.7),
        wb.VoxelThin(size=1),
    ],
    ids=lambda stage: type(stage).__name__,
)
def test_points_beyond_the_halo_do_not_matter(stage):
    def kept(cloud):
        selection = select_valid(cloud, Work())
        return selection.per_row(stage.apply(selection, Work()).kept, False)

    cloud = classified(scan(6000))
    (rows,) = np.nonzero(cloud.xyz[:, 0] <= stage.halo)
    inner = cloud.xyz[rows, 0] <= 0
    expected = kept(cloud)[rows][inner]
    assert len(rows) < len(cloud)
    assert 0 < expected.mean() < 1
    assert np.array_equal(kept(cloud.take(rows))[inner], expected)


def test_any_number_of_threads_gives_the_same_labels(recipe):
    cloud = classified(scan(70_000))
    one, five = (Pipeline(cloud).result(recipe, Work(threads)) for threads in (1, 5))
    assert np.array_equal(one.labels, five.labels)


def test_it_has_a_step_and_derives_what_it_says(stage, recipe):
    steps = list(wb.steps(classified(scan(3000)), recipe))
    *_, own = (step for step in steps if type(step.stage) is type(stage))
    assert own.caption.endswith(".")
    assert all(len(step.labels) == 3000 for step in steps)
    result = steps[-1].result
    assert result.metrics["clusters"] == result.cluster_count
    if isinstance(stage, Preparation):
        assert result.cloud.attributes.keys() == {"class", *stage.derives}
        assert all(np.isfinite(result.cloud.field(name)).all() for name in stage.derives)
    else:
        before = steps[-2].labels
        assert np.array_equal(np.minimum(own.labels, wb.NOISE), np.minimum(before, wb.NOISE))


def test_the_recorded_recipe_repeats_the_run_from_its_file(recipe, tmp_path):
    result = wb.run(cloud := classified(scan(3000)), recipe)
    wb.save_recipe(tmp_path / "r.toml", result.recipe)
    assert np.array_equal(wb.run(cloud, tmp_path / "r.toml").labels, result.labels)


def test_it_holds_no_length_that_is_not_converted(recipe):
    xyz = scan(6000) + np.random.default_rng(0).normal(0, 0.003, (6000, 3))  # Without ties.
    in_metres, in_cm = (
        wb.run(classified(xyz * scale, unit), recipe) for unit, scale in (("m", 1), ("cm", 100))
    )
    assert np.array_equal(in_metres.labels, in_cm.labels)


def test_rows_that_are_not_finite_change_nothing(recipe):
    cloud = classified(scan(3000))
    broken = wb.PointCloud(
        np.insert(cloud.xyz, [0, 9], [[np.nan] * 3, [0, np.inf, 0]], axis=0),
        attributes={"class": np.insert(cloud.field("class"), [0, 9], 2)},
    )
    labels = wb.run(broken, recipe).labels
    assert labels[0] == labels[10] == wb.LEFT_OUT
    assert np.array_equal(np.delete(labels, [0, 10]), wb.run(cloud, recipe).labels)


def test_cancelling_at_any_check_stops_the_run_and_spoils_no_later_one(recipe):
    assert_cancels_cleanly(classified(scan(3000)), recipe)


AWKWARD = awkward_clouds() | {
    "a wall": awkward_clouds()["flat"][:, ::-1],
    "a pole": awkward_clouds()["a line"][:, ::-1],
    "no returns at the origin": np.vstack([scan(6000), np.zeros((900, 3))]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_clouds_get_valid_labels_or_a_reason(recipe, name):
    try:
        result = wb.run(classified(AWKWARD[name]), recipe)
    except wb.WorkbenchError as error:
        assert str(error).startswith(("no points are left", "no point has class"))  # noqa: PT017
        return
    assert result.labels.shape == (len(AWKWARD[name]),)
    assert result.labels.min() >= wb.LEFT_OUT
    assert np.array_equal(result.labels, ranked(result.labels))
    assert np.isfinite(result.centers).all()
