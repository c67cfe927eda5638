import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import workbench as wb
from tests import terrains
from tests.clouds import awkward_clouds
from workbench.core.cloud import HEIGHT, Source
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.stages.ground import smrf
from workbench.stages.ground.dtm import find_cell_minima
from workbench.stages.ground.segments import EdgeLimits, Segments
from workbench.stages.ground.smrf import progressive_opening
from workbench.stages.selection import select_valid


def apply(xyz, threads=2, **parameters):
    selection, work = select_valid(wb.PointCloud(xyz), Work()), Work(threads)
    return wb.TerrainGround(**parameters).resolved(selection, work).apply(selection, work)


@pytest.mark.parametrize("site", terrains.SITES)
@pytest.mark.parametrize("density", [0.2, 1, 4])
def test_difficult_ground(site, density):
    xyz, ground = site(density)
    # Where a deck runs out onto its bank, no height tells it from the ground.
    # Nor does a height tell a cliff face from a tree that grows in front of it.
    least = {terrains.bridge: 0.8, terrains.cliffs: 0.89}.get(site, 0.9)
    assert terrains.kappa(ground, ~apply(xyz).kept) > least


@pytest.mark.parametrize(("site", "most"), [(terrains.cliffs, 0.005), (terrains.mountain, 0.015)])
def test_little_sparse_ground_is_lost_at_break_lines(site, most):
    xyz, ground = site(0.2)
    assert apply(xyz).kept[ground].mean() < most


def test_the_ground_does_not_climb_into_undergrowth():
    site = terrains.Site(lambda x, y: 0.05 * x, 1, side=100)
    shrubs = site.random.random(len(site.z)) < 0.5
    site.z[shrubs] += site.random.uniform(0.3, 2, shrubs.sum())
    assert apply(site.scan()[0]).kept[site.z > site.level + 0.8].mean() > 0.99


def segments_of(site):
    xyz = np.column_stack([site.x, site.y, site.z])
    minima = find_cell_minima(Points(xyz), 1.0, Work()).points
    block = smrf.RasterBlocks(minima, 1.0, 60, Work())[0]
    return Segments(block, EdgeLimits(1.0, 0.1, 0.9, 60.0)), *block.xyz.T


def test_a_roof_that_is_partly_taken_for_ground_is_found_whole():
    segments, x, _, z = segments_of(
        terrains.Site(lambda x, _: 0 * x, 1, 60).build(30, 30, 30, 20, 4)
    )
    assert np.array_equal(segments.roofs((z < 2) | (x < 24)), z > 2)


def test_the_edge_of_a_terrace_is_recovered_but_not_a_bridge_that_leaves_it():
    site = terrains.Site(lambda x, _: 5.0 * (x < 30), 2, 60)
    site.z[site.inside(40, 30, 24, 8)] += 5.0 * (site.x[site.inside(40, 30, 24, 8)] >= 30)
    segments, x, y, z = segments_of(site)
    found = segments.terraces((z < 2) | (x < 20), segments.raised(0.9) == 0)
    assert found[(x > 20) & (x < 28) & (abs(y - 30) > 8)].mean() > 0.9
    assert not found[x > 32].any()


@pytest.mark.parametrize(("gap", "is_raised"), [(20, True), (70, False)])
def test_land_beyond_the_halo_makes_no_step_edge(gap, is_raised):
    site = terrains.Site(lambda x, _: 5.0 * (abs(x - 20) < 10), 1, 60)
    site.x[site.x >= 30] += gap
    segments, _, _, z = segments_of(site)
    assert segments.raised(0.9)[z > 2].any() == is_raised


@pytest.mark.parametrize(("radius", "rise"), [(1, 0.02), (5, 0.25), (19, 0.06)])
def test_the_opening_equals_scipys(radius, rise):
    levels = np.full((32, 42), np.inf, np.float32)
    inner = levels[1:-1, 1:-1]
    inner[:] = np.random.default_rng(0).uniform(0, 3, (6, 8)).repeat(5, 0).repeat(5, 1)
    disc, before, wanted = np.ones((1, 1), bool), inner, np.zeros(inner.shape, bool)
    for size in range(1, radius + 1):
        step = ndimage.generate_binary_structure(2, 2 - size % 2)
        disc = ndimage.binary_dilation(np.pad(disc, 1), step)
        eroded = ndimage.grey_erosion(inner, footprint=disc, mode="constant", cval=np.inf)
        opened = ndimage.grey_dilation(eroded, footprint=disc, mode="constant", cval=-np.inf)
        wanted, before = wanted | (before - opened > rise * size), opened
    assert 0.02 < wanted.mean() < 0.98
    found = progressive_opening(levels, radius, rise, Work()).objects
    assert np.array_equal(found[1:-1, 1:-1], wanted)


@pytest.mark.parametrize("shape", [(3, 3), (5, 40), (37, 31)])
def test_dilation_by_doubling_equals_single_steps(shape):
    wanted = np.random.default_rng(0).random(shape, np.float32)
    padded = np.pad(wanted, 1, constant_values=-np.inf)
    for radius in range(1, 34):
        step = ndimage.generate_binary_structure(2, 2 - radius % 2)
        wanted = ndimage.grey_dilation(wanted, footprint=step, mode="nearest")
        assert np.array_equal(smrf._dilated(np.stack([padded] * 2), radius)[1:-1, 1:-1], wanted)


def test_heights_on_a_slope():
    site = terrains.Site(lambda x, y: 0.4 * x, 2, side=100).build(50, 50, 14, 10, 5).plant(30)
    xyz, _ = site.scan()
    errors = abs(apply(xyz).derived[HEIGHT] - (site.z - site.level))
    assert np.median(errors) < 0.06
    assert errors.max() < 1.5


def test_neither_threads_nor_row_order_nor_a_stray_point_matter():
    xyz, _ = terrains.town(1)
    xyz = xyz.round(1)
    alone, order = apply(xyz, threads=1), np.random.default_rng(0).permutation(len(xyz))
    shuffled = apply(xyz[order], threads=4)
    assert np.array_equal(shuffled.kept, alone.kept[order])
    assert np.array_equal(shuffled.derived[HEIGHT], alone.derived[HEIGHT][order])
    for stray in ([1e12, -1e12, 0], [*xyz[999, :2], -1e9], [*xyz[999, :2], 1e60]):
        assert (apply(np.vstack([xyz, stray])).kept[:-1] != alone.kept).sum() <= 2


def test_raster_blocks_leave_no_seams(monkeypatch):
    xyz, _ = terrains.town(1)
    whole = apply(xyz).kept
    monkeypatch.setattr(smrf, "_CELLS_PER_SIDE", 70)
    assert (apply(xyz).kept != whole).mean() < 1e-3


@pytest.mark.parametrize(
    "site", [terrains.quarry, terrains.cliffs, terrains.town, terrains.low_outliers]
)
def test_a_tile_with_its_halo_matches_the_whole(site):
    xyz = site(1)[0].round(2)
    along = xyz[:, 0] - np.quantile(xyz[:, 0], 0.7)
    tile = along > -wb.TerrainGround().halo
    whole, part = apply(xyz, cell=1), apply(xyz[tile], cell=1)
    assert np.array_equal(part.kept[along[tile] > 0], whole.kept[along > 0])
    assert np.array_equal(part.derived[HEIGHT][along[tile] > 0], whole.derived[HEIGHT][along > 0])


def test_the_land_beside_a_diagonal_corridor_takes_no_memory():
    random = np.random.default_rng(0)
    along, across = random.uniform([0, 0], [4000, 15], (60_000, 2)).T
    xyz = np.column_stack([along + across, along - across, 0.05 * along])
    xyz[::20, 2] += 5
    apply(xyz[:100])
    tracemalloc.start()
    kept = apply(xyz, cell=1).kept
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4000**2 * 4
    assert terrains.kappa(np.arange(len(xyz)) % 20 == 0, kept) > 0.99


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    xyz = awkward_clouds()[name]
    result = apply(xyz)
    assert np.isfinite(result.derived[HEIGHT]).all()
    assert not result.kept.all()
    if name in ("flat", "two columns", "a line", "all equal"):
        assert not result.kept.any()


def test_a_cell_far_too_fine_is_refused():
    with pytest.raises(wb.WorkbenchError, match="increase the ground stage's cell"):
        apply(np.eye(3), cell=0.001)


@pytest.mark.parametrize(("unit", "scale"), [("m", 1), ("ft", 1 / 0.3048)])
@pytest.mark.parametrize("density", [0.2, 2, 30])
def test_the_preset_finds_each_house(density, unit, scale):
    site = terrains.Site(lambda x, y: 0.1 * x, density, side=80)
    houses = [(x, y, 16, 12) for x in (20, 55) for y in (15, 40, 65)]
    for house in houses:
        site.build(*house, 5, 0.6)
    cloud = wb.PointCloud(site.scan()[0] * scale, source=Source(unit=unit))
    result = wb.run(cloud, "airborne")
    assert result.cluster_count == len(houses)
    for house in houses:
        inside = site.inside(*house)
        found = result.labels == np.median(result.labels[inside])
        assert (inside & found).sum() > 0.95 * (inside | found).sum()
