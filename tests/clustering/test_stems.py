from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

import workbench as wb
from tests import plots
from tests.clouds import UTM
from workbench.clustering.stems import growth
from workbench.core.work import Work

SCANS = {
    "several scans": {},
    "one scan": {"scanners": 1},
    "handheld": {"scanners": 5, "noise": 0.02},
    "sparse": {"spacing": 0.07, "noise": 0.01},
}


@cache
def plot(kind="several scans"):
    return plots.plot(7, **{"side": 12, "trees": 10, "shrubs": 14, "spacing": 0.04} | SCANS[kind])


def run(xyz, unit="m", up="+z"):
    return wb.run(wb.PointCloud(xyz).with_setup(unit=unit, up=up), "stems")


def trunk(diameter, arc=360, lean=0.0, x=0.0, low=0.0, high=6.0, noise=0.003, seed=0):
    random = np.random.default_rng(seed)
    count = int(20 * diameter * arc * (high - low))
    angles, z = np.radians(random.uniform(0, arc, count)), random.uniform(low, high, count)
    across, along = diameter / 2 * np.cos(angles), diameter / 2 * np.sin(angles)
    xyz = np.column_stack([x + across * np.hypot(1, lean) + lean * z, along, z])
    return random.normal(xyz, noise)


def on_a_floor(*things):
    floor = np.random.default_rng(0).uniform(-4, 4, (4000, 3)) * (1, 1, 0)
    return run(np.vstack([floor, *things]))


@pytest.mark.parametrize("kind", SCANS)
def test_simulated_plots(kind):
    xyz, tree, stems, _ = plot(kind)
    result = run(xyz)
    table, rows = result.table, plots.matched(stems, result.table)
    assert np.count_nonzero(rows >= 0) >= len(stems) - (kind == "one scan")
    assert np.isfinite(table["stem_x"]).sum() == np.count_nonzero(rows >= 0)
    errors = (table["dbh"][rows] - stems[:, 2])[rows >= 0]
    assert np.isnan(errors).sum() <= 1
    assert np.sqrt(np.nanmean(errors**2)) < 0.01
    assert (result.labels[tree >= 0] == rows[tree[tree >= 0]]).mean() > 0.8
    assert set(table["class"]) == {"vegetation"}


@pytest.mark.parametrize("is_normalized", [False, True])
def test_a_plot_without_its_ground(is_normalized):
    xyz, _, stems, heights = plot()
    xyz = np.column_stack([xyz[:, :2], heights]) if is_normalized else xyz
    table = run(xyz[heights > 0.15]).table
    rows = plots.matched(stems, table)
    assert rows.min() >= 0
    assert table["dbh"][rows] == pytest.approx(stems[:, 2], abs=0.02)


def test_columns_are_in_the_unit_and_axes_of_the_file():
    xyz = plot("sparse").xyz
    plain, turned = run(xyz).table, run((xyz + UTM)[:, [1, 2, 0]] / 0.3048, "ft", "+y").table
    centers = np.column_stack([turned[name] for name in ("stem_z", "stem_x", "stem_y")])
    wanted = np.column_stack([plain[f"stem_{axis}"] for axis in "xyz"])
    is_stem = np.isfinite(wanted[:, 0])
    distances, rows = KDTree(np.nan_to_num(centers * 0.3048 - UTM)).query(wanted[is_stem])
    assert distances.max() < 0.1
    assert turned["dbh"][rows] * 0.3048 == pytest.approx(plain["dbh"][is_stem], abs=0.01)


@settings(max_examples=15)
@given(st.floats(0.06, 2), st.integers(130, 360), st.floats(0, 0.45))
def test_the_diameter_is_measured_across_the_axis(diameter, arc, lean):
    table = on_a_floor(trunk(diameter, arc, lean)).table
    assert table["dbh"] == pytest.approx([diameter], abs=0.006, rel=0.005)
    assert table["stem_x"] == pytest.approx([1.3 * lean], abs=0.03)


def test_stems_that_touch_are_two_trees():
    table = on_a_floor(trunk(0.3, lean=-0.05), trunk(0.2, x=0.25, lean=0.05)).table
    assert table["dbh"] == pytest.approx([0.3, 0.2], abs=0.005)


@pytest.mark.parametrize(
    "thing",
    [trunk(0.6, arc=50), trunk(0.4, low=2.2), trunk(0.06, noise=0.025)],
    ids=["a sliver", "hidden at breast height", "thinner than its noise"],
)
def test_a_diameter_that_cannot_be_trusted_is_nan(thing):
    assert np.isnan(on_a_floor(thing).table["dbh"]).tolist() == [True]


def test_a_wall_foliage_and_a_stump_are_no_stems():
    random = np.random.default_rng(0)
    wall = random.uniform([-3, 3, 0], [3, 3.01, 4], (20_000, 3))
    bushes = [random.normal([x, -2, 2], [0.4, 0.4, 0.8], (n, 3)) for x, n in ((-2, 600), (2, 9000))]
    stump = trunk(0.5, high=1.2)
    result = on_a_floor(wall, *(bush[bush[:, 2] > 0] for bush in bushes), stump)
    assert np.isnan(result.table["stem_x"]).all()
    assert result.labels[-len(stump) :].max() < 0


def test_a_crown_belongs_to_the_stem_that_carries_it_and_not_to_the_nearest():
    branch = np.linspace([0, 0, 7], [2.4, 0, 10], 200)
    result = on_a_floor(trunk(0.2, x=2.4, high=5), trunk(0.4, high=8), branch)
    assert result.table["dbh"][result.labels[-1]] == pytest.approx(0.4, abs=0.005)


@given(st.integers(0, 99), st.integers(2, 300))
def test_shortest_paths_equal_scipys(seed, count):
    random = np.random.default_rng(seed)
    graph = growth.neighbor_graph(random.uniform(0, 9, (count, 3)), 99, Work())
    distances, rows = KDTree(graph.xyz).query(graph.xyz, min(9, count))
    costs, starts = (64 * distances**2).astype(int) + 1, np.arange(count + 1) * rows.shape[1]
    matrix = csr_array((costs.ravel(), rows.ravel().astype(np.int32), starts.astype(np.int32)))
    wanted = dijkstra(matrix, directed=False, indices=[0, 1])
    found = growth.shortest_paths(graph, np.arange(count) < 2, 0, Work())
    assert np.array_equal(found.costs, np.nan_to_num(wanted.min(axis=0), posinf=growth.UNREACHED))
    is_reached = found.costs != growth.UNREACHED
    assert np.array_equal(wanted[found.sources[is_reached], is_reached], found.costs[is_reached])


@pytest.mark.parametrize("share", [0, 0.003])
def test_auto_recognises_a_plot_despite_false_returns_below_the_ground(share):
    xyz, random = plot().xyz.copy(), np.random.default_rng(7)
    is_false = random.random(len(xyz)) < share
    xyz[is_false, 2] -= random.uniform(15, 60, is_false.sum())
    assert wb.run(xyz, "auto").choice.preset == "stems"
