import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import UTM, lattice_clouds, scan, squared_distances
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import row_bits, sort_packed
from workbench.spatial.points import Points, median_spacing
from workbench.spatial.tree import LEAF, LEAF_SIZE, tree_order


@given(lattice_clouds(dimensions=(3, 5), most=600))
def test_every_node_describes_its_points(values):
    tree = Points(values).tree(Work())
    assert sorted(tree.rows) == list(range(len(values)))
    assert np.array_equal(tree.coords.T + tree.origin, values[tree.rows])
    for node, child in enumerate(tree.child):
        inside = tree.coords.T[tree.start[node] : tree.stop[node]]
        assert np.array_equal([tree.low[node], tree.high[node]], [inside.min(0), inside.max(0)])
        assert np.allclose(tree.mean[node], inside.mean(0))
        assert np.isclose(tree.scatter[node], ((inside - inside.mean(0)) ** 2).sum())
        if child == LEAF:
            assert 0 < len(inside) <= LEAF_SIZE
        else:
            assert tree.stop[child] == tree.start[child + 1]
            assert (tree.start[child], tree.stop[child + 1]) == (tree.start[node], tree.stop[node])


def test_a_stray_point_does_not_spoil_the_order():
    values = np.random.default_rng(0).random((20_000, 3))
    values[0] = 1e8
    order = tree_order(values, Work())
    assert sorted(order) == list(range(len(values)))
    # Two random points are 0.66 apart on average.
    assert np.median(np.linalg.norm(np.diff(values[order], axis=0), axis=1)) < 0.1


def test_a_stray_point_does_not_spoil_the_boxes():
    def usual_leaf_width(values):
        tree = Points(values).tree(Work())
        return np.median((tree.high - tree.low)[tree.child == LEAF].max(axis=1))

    assert usual_leaf_width(np.vstack([scan(), [[1e9] * 3]])) < 1.5 * usual_leaf_width(scan())


@given(lattice_clouds(dimensions=(3, 5)), st.integers(1, 70))
def test_nearest_neighbors_equal_brute_force(values, k):
    queries = values[::3] + np.resize([0, 0.125], values[::3].shape)
    found = nearest_neighbors(Points(values).tree(Work()), queries, k, Work())
    expected = squared_distances(queries, values)
    assert np.array_equal(found.squared_distances, np.sort(expected)[:, :k])
    assert np.array_equal(np.take_along_axis(expected, found.rows, 1), found.squared_distances)
    assert all(len(set(rows)) == len(rows) for rows in found.rows)


def test_a_sort_in_several_pieces_equals_a_stable_argsort():
    keys = np.random.default_rng(0).integers(0, 50_000, 1_300_001)
    packed = keys << row_bits(len(keys)) | np.arange(len(keys))
    assert np.array_equal(sort_packed(packed, Work()), keys.argsort(kind="stable"))
    assert np.array_equal(packed, np.sort(keys))


def test_spacing_ignores_copies_of_a_point():
    lattice = np.indices((12, 12, 1)).reshape(3, -1).T * 0.5 + UTM
    assert median_spacing(Points(lattice.repeat(3, axis=0)), Work()) == 0.5
    assert 0.1 < median_spacing(Points(lattice.repeat(30, axis=0)), Work()) < 1


def test_crowds_at_many_scales_get_tight_leaves_and_right_neighbours():
    random = np.random.default_rng(0)
    crowds = [random.normal(size=(12_000, 3)) * scale for scale in (1, 1e-6, 0)]
    values = random.permutation(np.vstack([*crowds, [[1e9] * 3]]))
    tree = Points(values).tree(Work())
    assert np.array_equal(tree.coords.T, values[tree.rows])
    assert np.array_equal(np.sort(tree.rows), np.arange(len(values)))
    assert np.quantile((tree.high - tree.low)[tree.child == LEAF].max(axis=1), 0.5) < 2e-6
    found = nearest_neighbors(tree, values[:100], 5, Work()).squared_distances
    assert np.array_equal(found, np.sort(squared_distances(values[:100], values))[:, :5])


def test_a_crowd_too_small_for_a_curve_is_still_cut_up():
    values = np.zeros((20_000, 3))
    values[0] = 1e-303
    tree = Points(values).tree(Work())
    assert (tree.stop - tree.start)[tree.child == LEAF].max() <= LEAF_SIZE
