import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

import workbench as wb
from tests.clouds import same_partition
from tests.surveys import suburb
from workbench.clustering.crowns.canopy import find_canopy, grow_crowns
from workbench.clustering.crowns.raster import (
    EMPTY,
    STEPS,
    STRIDE,
    cells_around,
    neighbors_of,
    rasterize,
    with_margin,
)
from workbench.clustering.crowns.tops import find_tops, local_maxima
from workbench.core.cloud import Source
from workbench.core.work import Work
from workbench.segmentation.corrections import Reassignment, corrected
from workbench.spatial.points import Points

HEIGHT = "height_above_ground"


def normalized(xyz, **fields):
    return wb.PointCloud(xyz, attributes={HEIGHT: xyz[:, 2], **fields})


def rough_canopy(count, side, seed=0):
    """Trees that touch everywhere, and heights in whole decimetres so that there are ties."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-side / 2, side / 2, (2, count))
    z = 12 + 3 * np.sin(x + np.sin(y / 3)) * np.cos(0.8 * y) - random.exponential(0.6, count)
    return np.column_stack([x, y, z.round(1)])


def assert_each_object_is_a_cluster(result, cloud, objects):
    truth = cloud.field("truth")
    assert result.cluster_count == len(objects)
    for number, (*_, is_house) in enumerate(objects):
        label = int(np.median(result.labels[truth == number]))
        own, found = truth == number, result.labels == label
        assert (own & found).sum() > 0.9 * (own | found).sum()
        assert result.table["class"][label] == ("building" if is_house else "vegetation")


@pytest.mark.parametrize("density", [1.5, 4, 12, 50])
def test_forest_finds_each_tree_with_its_top_and_area(density):
    cloud, trees = suburb(density, side=3, houses=False)
    result = wb.run(cloud, "forest")
    assert_each_object_is_a_cluster(result, cloud, trees)
    table = result.table
    for x, y, height, _ in trees:
        misses = np.hypot(table["top_x"] - x, table["top_y"] - y)
        assert misses.min() < 2
        assert table["top_height"][misses.argmin()] == pytest.approx(
            height, abs=0.5 + 1.5 / density
        )
    assert (table["crown_area"] > 15).all()
    assert (table["crown_area"] < np.pi * 4.5**2).all()


@pytest.mark.parametrize("with_returns", [True, False])
@pytest.mark.parametrize("density", [0.3, 2, 50])
def test_airborne_keeps_a_house_whole_and_never_reads_the_classes(density, with_returns):
    cloud, objects = suburb(density, side=3)
    fields = dict(cloud.attributes) if with_returns else {}
    fields["classification"] = np.full(len(cloud), 6)
    result = wb.run(wb.PointCloud(cloud.xyz, attributes=fields, source=cloud.source), "airborne")
    assert_each_object_is_a_cluster(result, cloud, objects)
    assert result.algorithm.returns == with_returns
    assert np.array_equal(np.isnan(result.table["crown_area"]), result.table["class"] == "building")


def test_feet_and_another_up_direction_give_the_same_objects():
    cloud, objects = suburb(4, side=3)
    xyz = (cloud.xyz - cloud.xyz[0])[:, [0, 2, 1]] * [1, 1, -1] / 0.3048
    result = wb.run(wb.PointCloud(xyz, source=Source(unit="ft", up=(0, 1, 0))), "airborne")
    assert_each_object_is_a_cluster(result, cloud, objects)


def test_auto_chooses_by_whether_there_are_buildings():
    for houses, kind in (True, wb.BuildingsAndTrees), (False, wb.TreeCrowns):
        assert type(wb.run(suburb(2, side=6, houses=houses)[0], "auto").algorithm) is kind


def test_without_buildings_both_algorithms_find_the_same_trees():
    cloud = normalized(rough_canopy(20_000, 50))
    trees = wb.cluster(cloud, wb.TreeCrowns())
    assert trees.cluster_count > 50
    assert np.array_equal(wb.cluster(cloud, wb.BuildingsAndTrees()).labels, trees.labels)


def test_a_tree_that_overhangs_a_roof_stays_a_tree():
    random = np.random.default_rng(0)
    roof = random.uniform([0, 0, 5], [12, 12, 5.05], (2000, 3))
    x, y = random.uniform(-4, 4, (2, 900))
    crown = np.column_stack([x - 1, y + 6, 14 - np.hypot(x, y) - random.exponential(0.6, 900)])
    result = wb.cluster(normalized(np.vstack([roof, crown])), wb.BuildingsAndTrees())
    assert result.table["class"].tolist() == ["building", "vegetation"]
    assert np.mean(result.labels == np.repeat([0, 1], [2000, 900])) > 0.99


def test_birds_points_below_the_ground_and_shrubs_in_the_open_are_noise():
    canopy = rough_canopy(4000, 20)
    others = [[0, 0, 80], [3, 3, -6], *([30 + n / 9, 0, 1.5] for n in range(20))]
    result = wb.cluster(normalized(np.vstack([canopy, others])), wb.TreeCrowns())
    assert (result.labels[4000:] == wb.NOISE).all()
    assert same_partition(
        result.labels[:4000], wb.cluster(normalized(canopy), wb.TreeCrowns()).labels
    )


@pytest.mark.parametrize("kind", [wb.TreeCrowns, wb.BuildingsAndTrees])
@pytest.mark.parametrize(("count", "spread", "height"), [(2, 0, 30), (9, 0.7, 70), (300, 3, 900)])
def test_a_duplicated_bird_a_flock_and_a_cloud_are_noise(kind, count, spread, height):
    canopy = rough_canopy(4000, 20)
    air = np.random.default_rng(0).normal([3, 3, height], spread, (count, 3))
    result = wb.cluster(normalized(np.vstack([canopy, air])), kind(cell=0.5))
    assert (result.labels[4000:] == wb.NOISE).all()
    assert same_partition(result.labels[:4000], wb.cluster(normalized(canopy), kind()).labels)


def test_giant_trees_and_a_tower_with_a_chimney_do_not_float():
    canopy = rough_canopy(4000, 20)
    giants = np.vstack([canopy + np.array([0, 0, 80]), canopy[::20] * [1, 1, 4]])
    assert (wb.cluster(normalized(giants), wb.TreeCrowns()).labels >= 0).all()
    random = np.random.default_rng(0)
    roof = random.uniform([0, 0, 90], [12, 12, 90.05], (2000, 3))
    chimney, bird = random.uniform([5, 5, 92], [6, 6, 94], (20, 3)), [[9, 9, 110]]
    result = wb.cluster(normalized(np.vstack([roof, chimney, bird])), wb.BuildingsAndTrees())
    assert result.labels.tolist() == [0] * 2020 + [wb.NOISE]


@pytest.mark.parametrize(("slope", "twig", "is_apex"), [(3.5, 0, 1), (1, 0, 0), (1, 4, 0)])
def test_a_spruce_is_a_top_whatever_the_surface_but_no_dome_or_twig_is(slope, twig, is_apex):
    x, y = np.mgrid[-12:13, -12:13].reshape(2, -1) / 4
    z, work = 20 - slope * np.hypot(x, y) + twig * (np.hypot(x, y) == 0), Work()
    raster = rasterize(Points(np.column_stack([x, y, z]) + 0.1), 0.5, work)
    canopy = find_canopy(raster, neighbors_of(raster, work), z, 2.0, 2.0, 10.0, 0.6, work)
    ramp = canopy._replace(surface=np.arange(raster.size, dtype=float))
    tops = find_tops(ramp, np.full(raster.size, 3.0), 0.5, work)
    assert tops.tolist() == [canopy.maxima.argmax()] * is_apex + [raster.size - 1]


def test_two_dense_sides_of_one_cone_are_one_tree():
    x, y = np.mgrid[-4:5, -4:5].reshape(2, -1) + 0.5
    z, work = 20 - np.hypot(x - 0.5, y - 0.5), Work()
    raster = rasterize(Points(np.column_stack([x, y, z])), 1.0, work)
    canopy = find_canopy(raster, neighbors_of(raster, work), z, 2.0, 2.0, 10.0, 0.6, work)
    lopsided = canopy._replace(surface=z + (y == 0.5) * (3 * (x == -0.5) + 2 * (x == 1.5)))
    radii = np.full(raster.size, 1.5)
    assert x[local_maxima(lopsided, lopsided.surface, radii, work)].tolist() == [-0.5, 1.5]
    assert x[find_tops(lopsided, radii, 1.0, work)].tolist() == [-0.5]


def test_the_crown_area_follows_a_split():
    square = np.array([[x, y, 9 - np.hypot(x, y)] for x in range(-2, 3) for y in range(-2, 3)])
    result = wb.cluster(normalized(square), wb.TreeCrowns(cell=1))
    split = Reassignment(np.arange(10, dtype=np.int32), np.array([5], np.int32))
    parts = result.with_clusters(corrected(result.segmentation, [split], Work()))
    assert result.table["crown_area"].tolist() == [16]
    assert parts.table["crown_area"].tolist() == [8, 4]
    assert parts.table["class"].tolist() == ["vegetation"] * 2


@pytest.mark.parametrize("kind", [wb.TreeCrowns, wb.BuildingsAndTrees])
def test_neither_the_order_nor_points_beyond_the_halo_matter(kind):
    xyz = rough_canopy(60_000, 110)
    xyz[(xyz[:, :2] % 25 < 8).all(axis=1), 2] = 7
    whole = wb.cluster(normalized(xyz), kind(max_radius=5))
    rows = np.flatnonzero(xyz[:, 0] < whole.algorithm.halo - 30)[::-1]
    part, is_inner = wb.cluster(normalized(xyz[rows]), whole.algorithm), xyz[rows, 0] < -30
    assert len(rows) < 0.9 * len(xyz)
    assert same_partition(part.labels[is_inner], whole.labels[rows][is_inner])


@pytest.mark.parametrize("far", [1e5, 1e13])
def test_memory_follows_the_occupied_area(far):
    strip = rough_canopy(30_000, 8)
    strip[:, :2] += np.arange(30_000)[:, None] // 200 * 8
    cloud = normalized(np.vstack([strip, [[far, -far, 10]]]))
    alone = wb.cluster(normalized(strip), wb.BuildingsAndTrees())
    tracemalloc.start()
    labels = wb.cluster(cloud, wb.BuildingsAndTrees()).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same_partition(labels[:-1], alone.labels)
    assert peak < 600 * len(cloud)


def test_the_steps_show_the_canopy_the_tops_and_growing_crowns():
    canopy, tops, *rounds = wb.steps(normalized(rough_canopy(4000, 20)), wb.TreeCrowns())
    assert 0.2 < np.mean(canopy.highlight(Work()) > 0) < 1
    assert "treetops" in tops.caption
    counts = [np.count_nonzero(step.labels >= 0) for step in (canopy, tops, *rounds)]
    assert counts == sorted(counts)
    assert (counts[0], counts[-1], len(set(counts)) > 5) == (0, 4000, True)


@given(st.integers(0, 999), st.sampled_from([20, 120]))
def test_neighbours_tops_and_crowns_are_those_of_brute_force(seed, count):
    xyz, work = rough_canopy(count, 8, seed), Work()
    raster = with_margin(rasterize(Points(xyz), 1.0, work))
    neighbors = neighbors_of(raster, work)
    canopy = find_canopy(raster, neighbors, xyz[:, 2].copy(), 2.0, 2.0, 10.0, 0.6, work)
    places, surface = np.column_stack(np.divmod(raster.keys[:-1], STRIDE)), canopy.surface
    assert len(np.unique(places[raster.cells.of_points(work)] - np.floor(xyz[:, :2]), axis=0)) == 1
    index = {tuple(place): cell for cell, place in enumerate(places)}
    expected = [[index.get(tuple(place + step), EMPTY) for step in STEPS] for place in places]
    assert neighbors.tolist() == expected
    assert cells_around(raster.keys, np.arange(raster.size), STEPS).tolist() == expected

    squares, is_canopy = ((places[:, None] - places) ** 2), np.isfinite(canopy.heights)
    weights = np.exp(-squares.sum(2) / 0.72) * (squares.max(2) <= 16) * is_canopy
    without = find_canopy(raster, neighbors, xyz[:, 2].copy(), 2.0, 1e-12, 10.0, 0.6, work).surface
    assert np.allclose(without, weights @ canopy.heights.clip(0) / weights.sum(axis=1))

    radii = np.random.default_rng(seed).uniform(1.5, 4, len(places))
    is_near = np.linalg.norm(places[:, None] - places, axis=2) <= radii[:, None]
    tops = local_maxima(canopy, surface, radii, work)
    highest = np.where(is_near, surface, -np.inf)[:, ::-1].argmax(axis=1)
    assert tops.tolist() == np.flatnonzero(highest == np.arange(len(places))[::-1]).tolist()

    cells, steps = np.nonzero(canopy.neighbors != EMPTY)
    others = canopy.neighbors[cells, steps]
    costs = np.hypot(*STEPS[steps].T) + 4 * (surface[others] - surface[cells]).clip(0)
    paths = dijkstra(coo_array((costs, (cells, others))).tocsr(), indices=tops)
    crowns = np.full(len(places), -1)
    for front in grow_crowns(canopy, tops, 1.0, 64):
        crowns[front.cells] = front.crowns
    assert np.array_equal(crowns >= 0, np.isfinite(paths.min(axis=0)))
    assert np.allclose(paths[crowns, np.arange(len(places))], paths.min(axis=0))
