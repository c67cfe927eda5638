"""What holds for every algorithm in the table."""

import doctest
import pickle

import numpy as np
import pytest

import workbench as wb
from tests.cancelling import assert_cancels_cleanly
from tests.clouds import UTM, awkward_clouds, blobs, ranked, same_partition, scan
from tests.previews import assert_previews_match
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


@pytest.fixture(params=wb.ALGORITHMS, ids=lambda kind: kind.command)
def algorithm(request):
    return request.param()


def test_describes_itself(algorithm):
    assert algorithm.advice.endswith(".")
    assert all(spec.help and not spec.help.endswith(".") for spec in algorithm.specs())
    assert getattr(wb, type(algorithm).__name__) is type(algorithm)


def test_the_example_in_the_docstring_is_true(algorithm):
    example = doctest.DocTestParser().get_doctest(algorithm.__doc__, {"wb": wb}, "", None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > outcome.failed == 0


def test_any_number_of_threads_gives_the_same_bits(algorithm):
    cloud = wb.PointCloud(scan(150_000))
    first, *others = (Pipeline(cloud).result(algorithm, Work(threads)) for threads in (1, 2, 5))
    for other in others:
        assert np.array_equal(first.labels, other.labels)
        assert np.array_equal(first.centers, other.centers)
        assert first.metrics == other.metrics


def test_the_last_step_is_the_result_and_steps_never_change(algorithm):
    values, steps, seen = scan(2000), [], []
    for step in wb.steps(values, algorithm):
        steps.append(step)
        seen.append(step.ids(Work()).copy())
    assert len(steps) > 2
    assert np.array_equal(steps[-1].labels, wb.cluster(values, algorithm).labels)
    assert algorithm.metric in steps[-1].metrics
    for step, ids in zip(steps, seen, strict=True):
        assert np.array_equal(step.ids(Work()), ids)
        assert step.caption.endswith(".")
        assert np.isfinite(list(step.metrics.values())).all()
        if (highlight := step.highlight(Work())) is not None:
            assert len(highlight) == len(values)
            assert 0 <= highlight.min() <= highlight.max() <= 1
        if step.step.lines:
            segments, line_ids = step.step.lines()
            assert segments.shape == (len(line_ids), 2, 3)


def test_a_preview_of_any_step_shows_what_the_whole_step_does(algorithm):
    assert_previews_match(wb.steps(scan(700), algorithm))


def test_the_recorded_values_repeat_the_run(algorithm):
    values = scan(2000)
    result = wb.cluster(values, algorithm)
    assert np.array_equal(wb.cluster(values, result.algorithm).labels, result.labels)


def test_a_result_survives_pickling_and_predicts_its_own_labels(algorithm):
    values = scan(2000)
    result = wb.cluster(values, algorithm)
    twin = pickle.loads(pickle.dumps(result))
    assert np.array_equal(twin.centers, result.centers)
    if result._predict:
        assert np.array_equal(twin.predict(values), result.labels)


def test_what_was_cached_for_other_runs_changes_nothing(algorithm):
    pipeline = Pipeline(wb.PointCloud(scan(2000)))
    for kind in wb.ALGORITHMS:
        pipeline.result(kind(), Work())
    fresh = wb.cluster(pipeline.cloud, algorithm)
    assert np.array_equal(pipeline.result(algorithm, Work()).labels, fresh.labels)


def test_cancelling_at_any_check_stops_the_run_and_spoils_no_later_one(algorithm):
    assert_cancels_cleanly(wb.PointCloud(scan(2000)), algorithm)


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_get_valid_labels(algorithm, name):
    values = awkward_clouds()[name]
    result = wb.cluster(values, algorithm)
    assert result.labels.dtype == np.int32
    assert result.labels.shape == (len(values),)
    assert result.labels.min() >= wb.NOISE
    assert np.array_equal(result.labels, ranked(result.labels))
    assert result.centers.shape == (result.labels.max() + 1, 3)
    assert np.isfinite(result.centers).all()
    if name == "all equal":
        assert len(set(result.labels)) == 1


def test_defaults_find_well_separated_groups(algorithm):
    values, truth = blobs(1200)
    result = wb.cluster(values, algorithm)
    found = (result.labels >= 0) & (result.labels < 4)
    assert found.mean() > 0.9
    assert same_partition(result.labels[found], truth[found])
    for label in range(4):
        assert np.allclose(result.centers[label], values[result.labels == label].mean(0), atol=0.3)


def test_a_utm_offset_changes_nothing(algorithm):
    values = np.round(blobs(1200, spread=1.5)[0] * 2**20) / 2**20  # So the offset adds exactly.
    near, far = wb.cluster(values, algorithm), wb.cluster(values + UTM, algorithm)
    assert np.array_equal(near.labels, far.labels)
    assert np.allclose(near.centers + UTM, far.centers, rtol=0, atol=1e-6)


def test_rows_that_are_not_finite_keep_their_place(algorithm):
    values, _ = blobs()
    broken = np.insert(values, [0, 9, 600], [[np.nan] * 3, [0, np.inf, 0], [1e300, 0, 0]], axis=0)
    labels = wb.cluster(broken, algorithm).labels
    assert np.flatnonzero(labels == wb.LEFT_OUT).tolist() == [0, 10, 602]
    assert np.array_equal(labels[labels != wb.LEFT_OUT], wb.cluster(values, algorithm).labels)
