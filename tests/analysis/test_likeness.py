import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from workbench.analysis.likeness import preset_for

import workbench as wb
from tests import terrains
from tests.clouds import UTM, awkward_clouds, blobs
from workbench.core.cloud import Source
from workbench.core.resources import SAMPLE_CLOUDS

PRESETS = {"street.ply": "driving", "tabletop.ply": "tabletop", "terrain.laz": "airborne"}
SAMPLES = [path for path in SAMPLE_CLOUDS.iterdir() if path.suffix in (".ply", ".laz", ".csv")]


def scan_of_a_box(size, scanner):
    """What a scanner on a tripod sees of a room or a courtyard, with itself at the origin."""
    rays = np.random.default_rng(0).normal(size=(20_000, 3))
    reaches = (np.where(rays > 0, size, 0) - scanner) / rays
    return rays * reaches.min(axis=1, keepdims=True)


@pytest.mark.parametrize("path", sorted(SAMPLES), ids=lambda path: path.name)
def test_the_samples_by_their_points_alone(path):
    assert preset_for(wb.PointCloud(wb.read(path).xyz)) == PRESETS.get(path.name)


@pytest.mark.parametrize("site", terrains.SITES)
@pytest.mark.parametrize("density", [0.3, 1])
def test_terrain(site, density):
    assert preset_for(wb.PointCloud(site(density)[0])) == "airborne"


def test_a_table_at_any_angle_in_a_known_unit_with_missing_rows():
    xyz = Rotation.from_rotvec([1, 2, 3]).apply(wb.read(SAMPLE_CLOUDS / "tabletop.ply").xyz.copy())
    xyz[::3] = np.nan
    assert preset_for(wb.PointCloud(1000 * xyz, source=Source(unit="mm"))) == "tabletop"
    assert preset_for(wb.PointCloud(1000 * xyz, source=Source(unit="km"))) is None


@pytest.mark.parametrize("size", [(2, 2.5, 2.4), (6, 5, 2.6), (40, 30, 8), (120, 90, 15)])
@pytest.mark.parametrize("offset", [0, UTM], ids=["local", "utm"])
def test_rooms_and_scans_from_a_tripod(size, offset):
    xyz = scan_of_a_box(np.array(size), [size[0] / 3, size[1] / 2, 1.5]) + offset
    assert preset_for(wb.PointCloud(xyz)) is None
    assert preset_for(wb.PointCloud(xyz[xyz[:, 2] < xyz[:, 2].max() - 0.01])) is None


@pytest.mark.parametrize("scale", [0.1, 1, 10, 100])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_blobs(scale, dimensions):
    assert preset_for(wb.PointCloud(scale * blobs(20_000, dimensions=dimensions)[0])) is None


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    assert preset_for(wb.PointCloud(np.tile(awkward_clouds()[name], (40, 1)))) is None


def test_no_finite_point():
    assert preset_for(wb.PointCloud(np.full((9000, 3), np.nan))) is None
