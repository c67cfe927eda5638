import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, scan, squared_distances
from workbench.core.work import Work
from workbench.spatial.points import Points

METHODS = ["macqueen", "hartigan"]


def plain_passes(values, start, method):
    """The ids after each pass that changes any, straight from the definition."""
    ids = squared_distances(values, start).argmin(axis=1)
    sizes = np.bincount(ids).astype(float)
    sums = np.array([values[ids == each].sum(axis=0) for each in range(len(start))])
    order, extra = Points(values).tree(Work()).rows, method == "hartigan"
    while True:
        before = ids.copy()
        for row in order:
            own, squares = ids[row], ((sums / sizes[:, None] - values[row]) ** 2).sum(axis=1)
            costs = squares * sizes / (sizes + extra)
            costs[own] = np.inf
            target = costs.argmin()
            if sizes[own] > 1 and costs[target] < squares[own] * sizes[own] / (sizes[own] - extra):
                ids[row] = target
                sizes[[own, target]] += -1, 1
                sums[[own, target]] += -values[row], values[row]
        if np.array_equal(ids, before):
            return
        yield ids.copy()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("count", "k", "dimensions"), [(2500, 5, 3), (1500, 70, 3), (400, 150, 5)])
def test_every_pass_equals_the_definition(method, count, k, dimensions):
    values = blobs(count, dimensions=dimensions, spread=3)[0]
    steps = wb.steps(values, wb.KMeans(centers=values[:k], method=method, tol=0))
    passes = [step for step in steps if step.step.line == "pass"]
    assert len(passes) > 1
    for step, ids in zip(passes, plain_passes(values, values[:k], method), strict=True):
        assert np.array_equal(step.ids(Work()), ids)
        means = np.array([values[ids == each].mean(axis=0) for each in range(k)])
        assert np.allclose(step.step.centers, means, rtol=0, atol=1e-12)
        assert step.metrics["squared error"] == pytest.approx(((values - means[ids]) ** 2).sum())


@settings(max_examples=60)
@given(lattice_clouds(most=1500), st.integers(1, 30), st.sampled_from(METHODS))
def test_no_transfer_is_left_to_make_among_ties_and_duplicates(values, k, method):
    result = wb.cluster(values, wb.KMeans(k=k, init="random", method=method, tol=0))
    assert result.caption.endswith("no point changes cluster.")
    squares = squared_distances(values, result.centers[:, : values.shape[1]])
    sizes, extra = result.sizes, method == "hartigan"
    own_sizes, own = sizes[result.labels], (np.arange(len(values)), result.labels)
    staying = squares[own] * own_sizes / np.maximum(own_sizes - extra, 1)
    squares[own] = np.inf
    assert (staying <= (squares * sizes / (sizes + extra)).min(axis=1) + 1e-6).all()


def test_hartigan_improves_on_where_lloyd_settles():
    values = scan(1500)
    lloyd = wb.cluster(values, wb.KMeans(k=100, tol=0))
    hartigan = wb.cluster(values, wb.KMeans(centers=lloyd.centers, method="hartigan"))
    assert hartigan.metrics["squared error"] < 0.999 * lloyd.metrics["squared error"]


@pytest.mark.parametrize("method", ["lloyd", *METHODS])
def test_new_points_get_their_nearest_centre(method):
    values, new = scan(5000) + UTM, scan(500, seed=1) * 3 + UTM
    result = wb.cluster(values, wb.KMeans(k=12, method=method, max_iter=3))
    assert np.array_equal(result.predict(values), result.labels)
    assert np.array_equal(
        result.predict(new), squared_distances(new, result.centers).argmin(axis=1)
    )
