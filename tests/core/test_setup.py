"""What is made of a scan's kind, unit, up direction and sensor, and that runs go by it."""

import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from tests import terrains
from tests.clouds import UTM, awkward_clouds, blobs
from tests.sweeps import finds, optical, room, sweep, table, turn
from workbench.core.cloud import Source
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.pipeline.hints import hint
from workbench.pipeline.recipe_file import preset_for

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


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip(np.dot(first, second), -1, 1)))


TURNS = {
    "level": np.eye(3),
    "pitched": turn("y", 30),
    "rolled a little": turn("x", 9),
    "inverted": turn("x", 180),
    "y up": turn("x", -90),
    "anyhow": turn("xyz", [50, 110, -70]),
}


@pytest.mark.parametrize("name", TURNS)
@pytest.mark.parametrize(("unit", "scale"), [("m", 1), ("mm", 1000)])
def test_a_sweep_at_any_tilt_gives_its_cars_and_their_boxes(name, unit, scale):
    xyz, truth = sweep()
    result = wb.run(moved := scale * xyz @ TURNS[name], "auto")
    setup = result.cloud.setup
    assert (setup.unit, setup.sensor, setup.basis("up")) == (unit, (0, 0, 0), "inferred")
    assert degrees_between(setup.up, TURNS[name][2]) < 0.5
    assert finds(result.labels, truth, 5)
    assert result.table.columns()["height"][:5] / scale == pytest.approx(1.25, abs=0.15)
    assert np.array_equal(result.cloud.xyz, moved)


@pytest.mark.parametrize("sensor", [(1.2, 0, 1.75), (431_200, 5_211_000, 80)], ids=["car", "map"])
def test_a_sweep_in_another_frame(sensor):
    xyz, truth = sweep()
    result = wb.run(xyz + sensor, "auto")
    assert result.cloud.setup.sensor == pytest.approx(sensor, abs=1e-6)
    assert np.array_equal(result.labels == wb.LEFT_OUT, truth == wb.LEFT_OUT)
    returned = truth != wb.LEFT_OUT
    result = wb.run(xyz[returned] + sensor, "auto")
    assert result.cloud.setup.sensor == pytest.approx(sensor, abs=2.5)
    assert finds(result.labels, truth[returned], 5)


@pytest.mark.parametrize(("pitch", "wall"), [(45, False), (14, True)])
@pytest.mark.parametrize("frame", ["camera", "camera in mm", "robot"])
def test_a_table_in_any_frame_even_before_a_larger_wall(pitch, wall, frame):
    xyz, truth = table(pitch, wall)
    assert not wall or np.sum(truth == 3) > np.sum(truth == wb.GROUND)
    moved = {
        "camera": xyz @ optical(pitch),
        "camera in mm": 1000 * xyz @ optical(pitch),
        "robot": xyz @ turn("z", 130) + [1.5, 0.2, 1.4],
    }
    labels = wb.run(moved[frame], "auto").labels
    assert np.mean(labels[truth == wb.GROUND] == wb.GROUND) > 0.98
    assert finds(labels, truth, 3)


@pytest.mark.parametrize("name", ["level", "pitched", "y up", "anyhow"])
def test_the_supporting_plane_of_a_room_is_its_floor(name):
    xyz, truth = room()
    assert np.sum(truth == 6) > np.sum(truth == wb.GROUND)
    recipe = wb.Recipe(wb.Euclidean(distance=0.2), [wb.PlaneGround(distance=0.02)])
    result = wb.run(xyz @ TURNS[name], recipe)
    assert np.mean((result.labels == wb.GROUND) == (truth == wb.GROUND)) > 0.99
    assert degrees_between(result.cloud.setup.up, TURNS[name][2]) < 1


def test_what_is_stated_overrules_the_geometry(tmp_path):
    np.save(path := tmp_path / "sweep.npy", sweep()[0])
    setup = wb.read(path, unit="ft", up="-Y", sensor=(1, 2, 3.5)).setup
    assert (setup.unit, setup.up, setup.sensor) == ("ft", (0, -1, 0), (1, 2, 3.5))
    assert str(setup) == "ft (stated), -y up (stated), sensor at 1, 2, 3.5 (stated)"
    assert wb.read(path, up=(0, 3, 4)).setup.up == pytest.approx((0, 0.6, 0.8))
    assert str(wb.PointCloud(blobs()[0]).setup) == "m (assumed), +z up (assumed)"


@pytest.mark.parametrize(
    "option", [{"up": "w"}, {"up": (0, 0, 0)}, {"sensor": (1, 2)}, {"sensor": "a,b,c"}, {"unit": 3}]
)
def test_a_set_up_that_means_nothing_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))}"):
        wb.PointCloud(blobs()[0]).with_setup(**option)


def test_land_of_unknown_unit_is_taken_to_be_in_the_recipes():
    feet = terrains.town(1)[0] / 0.3048
    assert wb.run(feet, wb.Recipe(wb.DBSCAN(eps=3), unit="ft")).algorithm.eps == 3


@pytest.mark.parametrize("place", [(8.5, 47.3), (-122.3, 37.8), (151.2, -33.9), (18.1, 69.7)])
@pytest.mark.parametrize("code", [4326, 4978, 3857], ids=["degrees", "ECEF", "Web Mercator"])
def test_distances_are_true_on_the_earth(place, code):
    local = np.random.default_rng(0).uniform(0, [300, 200, 30], (400, 3))
    own = f"+proj=aeqd +lon_0={place[0]} +lat_0={place[1]} +datum=WGS84"

    def in_crs(crs):
        to = pyproj.Transformer.from_crs(pyproj.CRS(own).to_3d(), crs, always_xy=True)
        return np.column_stack(to.transform(*local.T))

    xyz = in_crs(pyproj.CRS(code).to_3d())
    clouds = [wb.PointCloud(xyz, source=Source(unit="m", crs=pyproj.CRS(code).to_wkt()))]
    clouds = clouds * (code != 4326) + [wb.PointCloud(xyz)] * (code != 3857)
    if code == 4326 and abs(place[0]) > 90:
        clouds.append(wb.PointCloud(xyz[:, [1, 0, 2]]))
    for cloud in (each.with_setup() for each in clouds):
        assert cloud.positions - cloud.positions[0] == pytest.approx(local - local[0], abs=0.02)
        assert cloud.frame.to_source(cloud.positions) == pytest.approx(
            cloud.xyz, rel=1e-11, abs=1e-6
        )
        assert np.shares_memory(cloud.with_setup(unit="m").positions, cloud.xyz)


@pytest.mark.parametrize(
    "xyz",
    [
        blobs()[0] + UTM,
        blobs()[0] + [500_000, 6_345_000, 100],
        blobs()[0] / 100 + [10, 20, 1],
        blobs()[0] * [0.01, 0.01, 1],
        blobs(dimensions=2)[0] + 50,
    ],
    ids=["utm", "a northing like the earth's radius", "small", "a pole", "flat"],
)
def test_lengths_are_not_taken_for_degrees_or_ecef(xyz):
    cloud = wb.PointCloud(xyz).with_setup()
    assert cloud.positions is cloud.xyz


def test_a_poor_result_first_casts_doubt_on_what_was_assumed():
    too_few_to_judge = wb.PointCloud(1000 * sweep()[0][::9])
    assert hint(wb.run(too_few_to_judge, "driving")).startswith(
        "First check the scan's set-up, which assumes m and +z up."
    )
    assert "set-up" not in hint(wb.run(too_few_to_judge.with_setup(unit="mm", up="z"), "driving"))


@pytest.mark.parametrize("site", [terrains.town, terrains.forest])
@pytest.mark.parametrize("origin", [np.min, np.mean])
def test_land_with_a_local_origin_is_no_table_and_no_sweep(site, origin):
    xyz = site(1)[0] * [2.5, 2, 3]
    setup = wb.PointCloud(xyz - origin(xyz, axis=0)).setup
    assert (setup.kind, setup.unit, setup.up) == ("a scan from the air", "", (0, 0, 1))


def test_a_stem_and_a_crown_keep_z_up():
    random = np.random.default_rng(0)
    angles, heights = random.uniform(0, 7, 9000), random.exponential(6, 9000)
    stem = np.column_stack([np.cos(angles), np.sin(angles), heights]) * [0.4, 0.4, 1]
    plan = random.uniform(-10, 10, (9000, 2))
    crown = np.column_stack([plan, -np.hypot(*plan.T)])
    for xyz in stem + np.eye(3)[0], crown + UTM:
        assert str(wb.PointCloud(xyz).setup) == "m (assumed), +z up (assumed)"
