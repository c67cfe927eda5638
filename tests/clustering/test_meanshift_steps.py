"""A single window moves as plain mean shift moves it."""

import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, blobs
from workbench.core.work import Work

RADIUS = 1.5


def plain_path(values, start):
    path = [start]
    while len(path) < 2 or np.linalg.norm(path[-1] - path[-2]) > 1e-3 * RADIUS:
        path.append(values[np.linalg.norm(values - path[-1], axis=1) <= RADIUS].mean(axis=0))
    return np.array(path)


@pytest.fixture(params=[0, 1], ids=["near", "UTM"])
def values(request):
    return blobs(600, spread=1.0)[0] + UTM * request.param


def test_one_seed_is_followed_move_by_move_to_a_mode(values):
    placed, *steps, last = wb.steps(values, wb.MeanShift(radius=RADIUS))
    moves = [step for step in steps if step.caption.startswith("One seed")]
    start = moves[0].step.lines().segments[0, 0]
    assert (placed.step.centers == start).all(axis=1).any()
    path = plain_path(values, start)
    assert len(moves) == len(path) - 1 > 3
    for step, center, mean in zip(moves, path, path[1:], strict=False):
        inside = np.linalg.norm(values - center, axis=1) <= RADIUS
        assert np.array_equal(step.highlight(Work()), inside)
        assert f"holds {inside.sum()} point" in step.caption
        assert np.allclose(step.step.centers, mean, rtol=0, atol=1e-6)
        window = step.step.lines().segments[-120:]
        assert np.allclose(np.linalg.norm(window - center, axis=2), RADIUS)
    assert [step.step.line for step in moves[-2:]] == ["shift", "converge"]
    assert np.linalg.norm(last.step.centers - path[-1], axis=1).min() <= RADIUS
    assert np.array_equal(steps[-1].step.centers, last.step.centers)


def test_a_picked_point_follows_its_own_path_as_far_as_the_step_has_come(values):
    *steps, last = wb.steps(values, wb.MeanShift(radius=RADIUS))
    second = next(step for step in steps if step.caption.startswith("Iteration 2:"))
    for point in range(0, len(values), 97):
        path = plain_path(values, values[point])
        for step, drawn in ((second, path[:3]), (last, path)):
            segments, ids = step.step.trace(point, Work())
            assert np.allclose(segments[:-120, 0], drawn[:-1], rtol=0, atol=1e-6)
            assert np.allclose(np.linalg.norm(segments[-120:] - drawn[-1], axis=2), RADIUS)
        assert ids[-1] == np.linalg.norm(last.step.centers - path[-1], axis=1).argmin()


def test_a_window_that_runs_out_of_iterations_is_not_said_to_be_at_a_mode(values):
    steps = wb.steps(values, wb.MeanShift(radius=RADIUS, max_iter=2))
    assert [step.step.line for step in steps if "One seed" in step.caption] == ["shift"] * 2
