"""Each kind of step of the centroid-based methods is a true state of the textbook procedure."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import Voronoi, distance

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, scan, squared_distances
from workbench.clustering.kmeans.voronoi import voronoi_borders
from workbench.core.work import Work
from workbench.spatial.points import Points

PLANS = [
    *(wb.KMeans(k=5, method=method, restarts=2) for method in ("lloyd", "macqueen", "hartigan")),
    wb.KMeans(k=3, init="bands"),
    wb.BisectingKMeans(k=3),
    wb.SplitMerge(),
    wb.KMedoids(k=4),
    wb.GaussianMixture(k=3),
    wb.Spectral(k=1),
    wb.Spectral(k=5),
]


def flat(count=500):
    return np.pad(blobs(count, dimensions=2, spread=3)[0], ((0, 0), (0, 1)))


def figures_in(caption):
    text = caption.split(": ")[1].replace(",", "")
    return [float(each) for each in re.findall(r"\d+\.?\d*(?:e[-+]\d+)?", text)]


@pytest.mark.parametrize("algorithm", PLANS, ids=lambda each: each.command)
def test_each_step_marks_a_line_of_the_pseudocode_and_the_last_is_the_result(algorithm):
    steps = list(wb.steps(flat(), algorithm))
    assert {each.step.line for each in steps} <= algorithm.textbook.pseudocode.keys()
    assert len(steps) < 200
    assert max(len(each.caption) for each in steps) <= 175
    assert np.array_equal(steps[-1].labels, wb.cluster(flat(), algorithm).labels)


@pytest.mark.parametrize("name", awkward_clouds())
def test_every_step_of_an_awkward_cloud_can_be_drawn(name):
    values, work = awkward_clouds()[name], Work()
    hartigan, medoids = wb.KMeans(k=4, method="hartigan", init="random"), wb.KMedoids(k=4, p=100)
    for algorithm in hartigan, medoids.replace(restarts=1), wb.Spectral(k=4):
        for each in wb.steps(values, algorithm):
            step = each.step
            drawn = [step.lines and step.lines().segments, each.highlight(work)]
            drawn += [step.focus and step.focus()]
            drawn += [show and show(work).values for show in (step.embedding, step.figure)]
            assert all(np.isfinite(array).all() for array in drawn if array is not None)
            assert not re.search(r"\b(nan|inf)\b", each.caption)
        assert all(np.isfinite(array).all() for array in each.result.fitted.values())


def test_e_and_m_steps_are_lloyds_and_the_reassigned_points_are_pale():
    values, ids = flat(), None
    centers = values[:6]
    steps = list(wb.steps(values, wb.KMeans(centers=centers, tol=0)))[:-1]
    assert len(steps) > 6
    for e_step, m_step in zip(steps[::2], steps[1::2], strict=True):
        earlier, ids = ids, squared_distances(values, centers).argmin(axis=1)
        assert earlier is None or np.array_equal(e_step.highlight(Work()) > 0, ids != earlier)
        for step in e_step, m_step:
            segments, line_ids = step.step.lines()
            assert np.array_equal(step.ids(Work()), ids)
            assert np.allclose(segments[line_ids < 0], voronoi_borders(Points(values), centers))
        centers = np.array([values[ids == each].mean(axis=0) for each in range(6)])
        assert np.allclose(m_step.step.centers, centers)


def test_only_flat_data_and_euclidean_distances_have_borders():
    def has_borders(values, algorithm):
        *_, last = wb.steps(values, algorithm)
        return (last.step.lines().ids < 0).any()

    assert has_borders(flat()[:, [0, 2, 1]] + UTM, wb.KMeans(k=3))
    assert has_borders(flat(), wb.KMedoids(k=3))
    assert not has_borders(flat(), wb.KMedoids(k=3, p=1))
    assert not has_borders(scan(500), wb.KMeans(k=3))


def test_the_borders_are_scipys_ridges():
    centers = np.random.default_rng(0).random((40, 2))
    diagram, box = Voronoi(centers), Points(np.array([[-1e4, -1e4], [1e4, 1e4]]))
    borders = voronoi_borders(box, np.pad(centers, ((0, 0), (0, 1))))[..., :2]
    assert len(borders) == len(diagram.ridge_points)
    assert distance.cdist(diagram.vertices, borders.reshape(-1, 2)).min(axis=1).max() < 1e-8


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 2, st.integers(0, 1)), min_size=2, max_size=9))
def test_among_ties_the_borders_are_all_and_only_where_the_nearest_centre_changes(centers):
    centers = np.array(centers, float)
    borders = voronoi_borders(Points(np.array([[0.0, 0], [4, 4]])), centers)
    shares = np.linspace(0, 1, 200)[:, None, None]
    on_borders = (borders[:, 0] * shares + borders[:, 1] * (1 - shares)).reshape(-1, 3)
    squares = np.sort(squared_distances(on_borders, np.unique(centers, axis=0)), axis=1)
    assert np.allclose(squares[:, :1], squares[:, 1:2])
    path = np.linspace([0.01, 0.3, 0], [3.9, 3.37, 0], 200)
    for place in path[1:][np.diff(squared_distances(path, centers).argmin(axis=1)) != 0]:
        assert np.linalg.norm(on_borders - place, axis=1).min() < 0.05


def plain_moves(values, start, extra):
    """By pass and move: the point, its costs, and the ids before and after."""
    ids, order = squared_distances(values, start).argmin(axis=1), Points(values).tree(Work()).rows
    moves = {}
    for number in range(1, 5):
        count = 0
        for row in order:
            own, sizes = ids[row], np.bincount(ids)
            squares = ((means_of(values, ids) - values[row]) ** 2).sum(axis=1)
            costs = squares * sizes / (sizes + extra)
            costs[own] = squares[own] * sizes[own] / (sizes[own] - extra)
            if costs.argmin() != own:
                before, ids, count = ids, ids.copy(), count + 1
                ids[row] = costs.argmin()
                moves[number, count] = row, costs[[own, ids[row]]], before, ids
    return moves


def means_of(values, ids):
    return (
        np.column_stack([np.bincount(ids, each) for each in values.T]) / np.bincount(ids)[:, None]
    )


@pytest.mark.parametrize("method", ["macqueen", "hartigan"])
@pytest.mark.parametrize("offset", [0, UTM])
def test_single_moves_are_those_of_a_plain_loop(method, offset):
    values = np.round(blobs(400, spread=4)[0] * 2**20) / 2**20
    moves = plain_moves(values, values[:9], method == "hartigan")
    algorithm = wb.KMeans(centers=values[:9] + offset, method=method, max_iter=4, tol=0)
    steps = [each for each in wb.steps(values + offset, algorithm) if ", move " in each.caption]
    assert len(steps) >= 16
    for compared, moved in zip(steps[::2], steps[1::2], strict=True):
        number, move, _ = map(int, re.findall(r"\d+", compared.caption.split(":")[0]))
        row, costs, before, after = moves[number, move]
        shown = costs if method == "hartigan" else np.sqrt(costs)
        assert figures_in(compared.caption) == pytest.approx(shown, rel=0.006)
        for (place, text), ids, cost in zip(
            compared.step.notes, (before, after), shown, strict=True
        ):
            assert np.array_equal(place, compared.step.centers[ids[row]])
            assert figures_in(text) == pytest.approx([cost], rel=0.006)
        for step, ids in (compared, before), (moved, after):
            means = means_of(values, ids)
            assert np.array_equal(step.ids(Work()), ids)
            assert np.allclose(step.step.centers - offset, means, rtol=0, atol=1e-8)
            assert step.metrics["squared error"] == pytest.approx(
                ((values - means[ids]) ** 2).sum()
            )
            spokes = [[values[row], means[each[row]]] for each in (before, after)]
            assert np.allclose(step.step.lines().segments[-2:] - offset, spokes, rtol=0, atol=1e-8)
        fall = compared.metrics["squared error"] - moved.metrics["squared error"]
        assert figures_in(moved.caption) == pytest.approx([fall], rel=0.006)


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_a_swap_states_what_it_gains_and_is_the_best_for_its_point(p):
    values = flat(300)
    steps = list(wb.steps(values, wb.KMedoids(k=6, p=p, restarts=1)))
    pairs = [pair for pair in pairwise(steps) if pair[0].step.line == "try"]
    assert len(pairs) > 3
    for trial, swapped in pairs:
        old, new = (
            distance.cdist(values, each.step.centers, "minkowski", p=p) for each in (trial, swapped)
        )
        (replaced,) = np.flatnonzero((old != new).any(axis=0))
        changes = new.min(axis=1) - old.min(axis=1)
        sums = [-changes[changes < 0].sum(), changes[changes > 0].sum()]
        assert figures_in(trial.caption) == pytest.approx(sums, rel=0.006)
        assert figures_in(swapped.caption) == pytest.approx([-changes.sum()], rel=0.006)
        clear = abs(changes) > 1e-9
        assert np.array_equal(trial.highlight(Work())[clear] > 0, changes[clear] < 0)
        assert not trial.highlight(Work())[changes == 0].any()
        others = [np.delete(old, each, axis=1).min(axis=1) for each in range(6)]
        assert np.minimum(others, new[:, replaced]).sum(axis=1).argmin() == replaced


def test_on_a_sample_the_gain_is_that_of_the_plotted_total():
    steps = list(wb.steps(scan(5000), wb.KMedoids(k=4, restarts=1)))
    trial, swapped = steps[1:3]
    gain, loss = figures_in(trial.caption)
    fall = trial.metrics["total distance"] - swapped.metrics["total distance"]
    assert gain - loss == pytest.approx(fall, abs=0.006 * gain)
