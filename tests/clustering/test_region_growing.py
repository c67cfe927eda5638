import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph

import workbench as wb
from tests.clouds import blobs, same_partition, scan
from tests.views import box, overlaps, view
from workbench.clustering.region_growing.regions import curvatures_of, find_borders, find_patches
from workbench.core.work import Work
from workbench.spatial.normals import cached_normals
from workbench.spatial.points import Points

STACK = box((-0.15, 0.1), (0.6, 0.8), (0, 0.05)), box((-0.08, 0.04), (0.66, 0.74), (0.05, 0.12))


def fold(degrees):
    """Two squares that meet at this angle, as a valley if it is positive; and each point's one."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-1, 1, (2, 12_000))
    half = np.radians(degrees) / 2
    xyz = np.column_stack([x * np.cos(half), y, abs(x) * np.sin(half)])
    return random.normal(xyz, 0.002), (x > 0).astype(int)


@pytest.mark.parametrize(
    ("degrees", "convex", "count"),
    [(90, False, 2), (-90, False, 2), (90, True, 2), (-90, True, 1), (10, False, 1), (10, True, 1)],
)
def test_a_sharp_fold_divides_unless_it_is_convex_and_may_be_crossed(degrees, convex, count):
    xyz, truth = fold(degrees)
    result = wb.cluster(xyz, wb.RegionGrowing(convex=convex, facing="up"))
    assert result.cluster_count == count
    assert overlaps(truth % count, result.labels).min() > 0.97


def test_stacked_boxes_come_apart_from_each_other_and_the_table_which_dbscan_cannot_do():
    xyz, truth = view(*STACK)
    truth[truth == wb.GROUND] = 2
    assert overlaps(truth, wb.cluster(xyz, wb.RegionGrowing(convex=True)).labels).min() > 0.9
    assert overlaps(truth, wb.cluster(xyz, wb.DBSCAN(eps=0.01)).labels).min() < 0.2


def test_neither_the_unit_nor_the_order_of_the_rows_matters():
    xyz, algorithm = view(*STACK)[0], wb.RegionGrowing(convex=True)
    order = np.random.default_rng(0).permutation(len(xyz))
    labels = wb.cluster(xyz, algorithm).labels
    assert same_partition(wb.cluster(xyz[order] * 1024, algorithm).labels, labels[order])


def test_a_surface_stays_whole_as_its_spacing_grows_a_hundredfold():
    random = np.random.default_rng(0)
    ranges, angles = 100 ** random.random(20_000), random.uniform(0, 1, 20_000)
    xyz = ranges[:, None] * np.column_stack(
        [np.cos(angles), np.sin(angles), random.normal(0, 0.001, 20_000)]
    )
    assert not wb.cluster(xyz, wb.RegionGrowing()).labels.any()


def test_on_flat_data_the_clusters_are_the_components_of_the_neighbour_graph():
    values, _ = blobs(2000, groups=6, dimensions=2)
    _, components = connected_components(kneighbors_graph(values, 29))
    labels = wb.cluster(values, wb.RegionGrowing()).labels
    assert (labels >= 0).mean() > 0.99
    assert same_partition(labels[labels >= 0], components[labels >= 0])


def test_stray_points_are_noise():
    xyz = np.vstack([fold(0)[0], [[0, 0, 1], [1e6, 0, 0]]])
    labels = wb.cluster(xyz, wb.RegionGrowing()).labels
    assert np.flatnonzero(labels).tolist() == [12_000, 12_001]
    assert labels[-2:].tolist() == [wb.NOISE] * 2


def test_borders_add_up_every_link_between_two_patches():
    work = Work()
    surface = cached_normals(Points(scan(20_000)), 20, work)
    bends = curvatures_of(surface, False, work)
    patches = find_patches(surface, bends, work)
    borders = find_borders(surface, bends, patches, work)
    own, other = np.arange(20_000).repeat(20), surface.neighbors.ravel()
    radii = np.sqrt(surface.squared_radii)
    crossing = (patches[own] != patches[other]) & (radii[own] <= 3 * radii[other])
    own, other = own[crossing], other[crossing]
    ends = np.sort([patches[own], patches[other]], axis=0)
    plain = np.ones(len(own)), np.maximum(bends[own], bends[other])
    for totals, values in zip(borders.totals, plain, strict=True):
        expected = coo_array((values, ends))
        expected.sum_duplicates()
        assert np.array_equal(borders.pairs, expected.coords)
        assert np.allclose(totals, expected.data)


def test_the_steps_show_normals_then_edges_then_fewer_and_fewer_regions():
    xyz, truth = fold(90)
    normals, edges, *growth, _ = wb.steps(xyz, wb.RegionGrowing(facing="up"))
    colors = normals.step.colors(Work())
    assert np.allclose(np.median(colors[truth == 0], axis=0), [218, 128, 218], atol=2)
    assert np.allclose(np.median(colors[truth == 1], axis=0), [38, 128, 218], atol=2)
    paleness, offsets = edges.highlight(Work()), abs(xyz[:, 0])
    assert paleness[offsets < 0.01].mean() > 0.5 > 0.05 > paleness[offsets > 0.2].mean()
    counts = [len(np.unique(step.ids(Work()))) for step in growth]
    assert counts == [step.metrics["clusters"] for step in growth]
    assert counts[0] > 50
    assert (np.diff(counts) < 0).all()
