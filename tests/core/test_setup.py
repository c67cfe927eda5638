"""What is made of a scan's kind, unit, up direction and sensor, and that runs go by it."""

import numpy as np
import pyproj
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import workbench as wb
from tests import terrains
from tests.clouds import UTM, awkward_clouds, blobs
from tests.sweeps import cast, finds, optical, room, sweep, table, turn
from workbench.core.cloud import Source
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.pipeline.auto import suited_presets
from workbench.pipeline.hints import hint

PRESETS = {
    "street.ply": "driving",
    "tabletop.ply": "tabletop",
    "room.laz": "indoor",
    "terrain.laz": "airborne",
}
SAMPLES = [path for path in SAMPLE_CLOUDS.iterdir() if path.suffix in (".ply", ".laz", ".csv")]


def preset_for(cloud):
    return next(iter(suited_presets(cloud)), None)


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
    expected = "indoor" if size[2] < 12 else None
    assert preset_for(wb.PointCloud(xyz)) == expected
    assert preset_for(wb.PointCloud(xyz[xyz[:, 2] < xyz[:, 2].max() - 0.01])) == expected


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
    # The boxes stand on the ground, and the roofs are 1.5 m above it.
    assert result.table.columns()["height"][:5] / scale == pytest.approx(1.5, abs=0.05)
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
@pytest.mark.parametrize("frame", ["camera", "camera in mm", "robot", "robot in cm"])
def test_a_table_in_any_frame_even_before_a_larger_wall(pitch, wall, frame):
    xyz, truth = table(pitch, wall)
    assert not wall or np.sum(truth == 3) > np.sum(truth == wb.GROUND)
    moved = {
        "camera": xyz @ optical(pitch),
        "camera in mm": 1000 * xyz @ optical(pitch),
        "robot": xyz @ turn("z", 130) + [1.5, 0.2, 1.4],
        "robot in cm": 100 * xyz @ turn("xz", [70, 130]) + [150, 20, 140],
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
        np.random.default_rng(0).normal([37, 7.4, 9000], [0.2, 0.04, 2000], (300, 3)).round(2),
    ],
    ids=["utm", "a northing like the earth's radius", "small", "a pole", "flat", "measurements"],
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
    assert (setup.kind, setup.unit, setup.up) == ("an airborne scan", "", (0, 0, 1))


def test_a_stem_and_a_crown_keep_z_up():
    random = np.random.default_rng(0)
    angles, heights = random.uniform(0, 7, 9000), random.exponential(6, 9000)
    stem = np.column_stack([np.cos(angles), np.sin(angles), heights]) * [0.4, 0.4, 1]
    plan = random.uniform(-10, 10, (9000, 2))
    crown = np.column_stack([plan, -np.hypot(*plan.T)])
    for xyz in stem + np.eye(3)[0], crown + UTM:
        assert str(wb.PointCloud(xyz).setup) == "m (assumed), +z up (assumed)"


def faces(size, place, count):
    """Points on the four sides and the top of a box that stands at `place`."""
    random, size = np.random.default_rng(count), np.array(size, float)
    areas = (size.prod() / size)[[0, 0, 1, 1, 2]]
    face, shares = random.choice(5, count, p=areas / areas.sum()), random.random((count, 3))
    shares[np.arange(count), face // 2] = 1 - face % 2
    return (shares - [0.5, 0.5, 0]) * size + place


def seen_by(xyz):
    setup = wb.PointCloud(xyz).setup
    return setup.unit or "m", setup.up


@pytest.mark.parametrize(
    ("beams", "floor", "ceiling"), [((-22, 22), -1.9, 0.8), ((-7, 52), -0.5, 3)]
)
def test_a_sweep_under_a_ceiling_is_not_inverted(beams, floor, ceiling):
    tilt, azimuth = np.meshgrid(np.radians(np.linspace(*beams, 48)), np.arange(0, 6.28, 0.01))
    rays = np.column_stack([np.cos(azimuth).flat, np.sin(azimuth).flat, np.tan(tilt).flat])
    boxes = [(0, 0, 0, 99, 99, ceiling, 9), (7, 5, 10, 4.3, 1.8, floor, floor + 1.4)]
    boxes += [(x, 0, 0, 0.1, 99, -3, 9) for x in (-25, 35)]
    boxes += [(0, y, 0, 99, 0.1, -3, 9) for y in (-15, 22)]
    xyz = cast(rays, boxes, floor, 99, 0.01)[0]
    for name in "level", "y up":
        setup = wb.PointCloud(xyz @ TURNS[name]).setup
        assert setup.kind == "a LiDAR sweep"
        assert degrees_between(setup.up, TURNS[name][2]) < 1


def test_an_inverted_sweep_between_fences_and_a_tilted_one_on_a_mast():
    tilt, azimuth = np.meshgrid(np.radians(np.linspace(-25, 8, 48)), np.arange(0, 6.28, 0.01))
    rays = np.column_stack([np.cos(azimuth).flat, np.sin(azimuth).flat, np.tan(tilt).flat])
    fences = [(0, y, 0, 99, 0.1, -2, 0.6) for y in (-6, 7)]
    assert seen_by(cast(rays, fences, -1.8, 70, 0.01)[0] @ TURNS["inverted"])[1] == (0, 0, -1)
    xyz = cast(rays, [(20, 5, 10, 4.3, 1.8, -6, -4.6)], -6, 120, 0.01)[0] @ TURNS["pitched"]
    assert degrees_between(seen_by(xyz)[1], TURNS["pitched"][2]) < 1


def test_lamps_and_legs_do_not_turn_a_scan_over():
    corners = [(x, y) for x in (-1, 1) for y in (-1, 1)]
    floor = faces((5, 4, 1e-3), 0, 8000)
    lamps = [faces((0.4, 0.4, 0.4), (x, y, 1.9), 400) for x, y in corners]
    legs = [faces((0.06, 0.06, 0.72), (0.7 * x, 0.3 * y, 0), 900) for x, y in corners]
    assert seen_by(np.vstack([floor, faces((5, 4, 2.6), 0, 27_000), *lamps])) == ("m", (0, 0, 1))
    assert seen_by(np.vstack([faces((1.6, 0.8, 0.01), (0, 0, 0.72), 12_000), *legs]))[1][2] == 1


def test_a_piece_of_wall_between_floor_and_ceiling_is_no_table():
    wall = faces((1.4, 1e-3, 2.8), 0, 12_000)
    slabs = [faces((1.4, 0.6, 1e-3), (0, 0.3, z), 2500) for z in (0, 2.8)]
    cupboards = [faces((0.3, 0.2, 0.4), (x, 0.1, 1.2 + x), 900) for x in (-0.3, 0.3)]
    assert seen_by(np.vstack([wall, *slabs, *cupboards])) == ("m", (0, 0, 1))


@pytest.mark.parametrize("offset", [0, UTM], ids=["local", "utm"])
def test_a_city_model_is_no_table_in_millimetres(offset):
    places = np.random.default_rng(0).uniform([-130, -130, 15], [130, 130, 45], (12, 3))
    blocks = [faces((40, 25, top), (x, y, 0), 2500 + n) for n, (x, y, top) in enumerate(places)]
    city = np.vstack([faces((400, 300, 0.01), 0, 60_000), *blocks])
    assert seen_by(city + offset) == ("m", (0, 0, 1))


@pytest.mark.parametrize("heading", [0, 40, 90])
def test_a_street_between_high_facades_is_no_land_on_its_side(heading):
    fronts = [faces((60, 0.01, 18), (0, y, 0), 22_000 + y) for y in (-4, 4)]
    cars = [faces((4, 1.8, 1.4), (x, 2.5, 0), 500 + x) for x in (-20, 0, 15)]
    street = np.vstack([faces((60, 8, 0.01), 0, 9000), *fronts, *cars])
    assert seen_by(street @ turn("z", heading)) == ("m", (0, 0, 1))


def test_a_quarry_face_on_a_map_keeps_z_up():
    along, height = np.random.default_rng(0).uniform(0, [200, 80], (40_000, 2)).T
    face = np.column_stack([along, 3 * np.sin(along / 20) + 0.15 * height, height])
    assert seen_by(face + UTM) == ("m", (0, 0, 1))


@pytest.mark.parametrize(("pitch", "wall"), [(85, False), (8, True), (12, False), (20, False)])
@pytest.mark.parametrize("whole", [False, True], ids=["exact", "whole millimetres"])
def test_a_camera_that_looks_straight_down_or_nearly_level(pitch, wall, whole):
    right, up = np.mgrid[-0.5:0.5:280j, -0.38:0.38:210j].reshape(2, -1)
    rays = np.column_stack([right, np.ones_like(up), up]) @ turn("x", -pitch)
    ahead = min(0.9, 0.25 / np.tan(np.radians(pitch))) + 0.5 * wall
    height = 0.9 if pitch > 45 else 0.25
    boxes = [(x, ahead, 100 * x, 0.09, 0.07, -height, 0.11 - height) for x in (-0.2, 0, 0.2)]
    boxes += [(0, ahead + 0.15, 0, 5, 0.01, -height, 3)] * wall
    xyz, truth = cast(rays, boxes, -height, 3, 0.0006)
    kept = (xyz[:, 1] > ahead - 0.4) | (not wall)
    xyz, truth = 1000 * xyz[kept] @ optical(pitch), truth[kept]
    result = wb.run(xyz.round() if whole else xyz, "tabletop")
    assert (result.cloud.setup.kind, result.cloud.setup.unit) == ("objects on a table", "mm")
    assert np.mean(result.labels[truth == wb.GROUND] == wb.GROUND) > 0.95
    assert finds(result.labels, truth, 3)


@pytest.mark.parametrize("relief", [0.01, 1, 30])
def test_a_raster_of_heights_is_no_depth_image(relief):
    x, y = np.mgrid[-100:100, -100:100].reshape(2, -1)
    land = np.column_stack([x, y, 500 + relief * np.sin(x / 30) * np.cos(y / 40)])
    assert seen_by(land) == ("m", (0, 0, 1))


def test_a_pole_is_not_in_degrees_but_a_beach_and_a_region_are():
    random = np.random.default_rng(0)
    pole = random.uniform([60, 80, 0], [60.1, 80.1, 9], (900, 3))
    leaning = pole + pole[:, 2:] * [0.05, 0, 0]
    for xyz in pole, leaning, np.add(pole, [500_000, 6_360_000, 0]):
        assert wb.PointCloud(xyz).with_setup().frame.description == ""
    plan = random.random((5000, 2))
    land = np.column_stack([plan, np.sin(7 * plan[:, 0]) * np.cos(5 * plan[:, 1])])
    for size in [0.001, 0.001, 0.01], [0.6, 0.4, 20]:
        cloud = wb.PointCloud(land * size + [8.5, 47.3, 2]).with_setup()
        assert cloud.frame.description == "degrees"


def test_stated_degrees_may_have_the_latitude_first_but_must_be_angles():
    ends = np.array([[37, -122, 0], [37.001, -122, 0]])
    positions = wb.PointCloud(ends).with_setup(unit="deg").positions
    assert positions[1] - positions[0] == pytest.approx([0, 111, 0], abs=0.1)
    with pytest.raises(wb.WorkbenchError, match="not longitude and latitude"):
        wb.PointCloud(ends + UTM).with_setup(unit="deg")


def grove_from_the_air(side=25):
    """Ground that is seen through the foliage of a few trees."""
    random = np.random.default_rng(0)
    plan = random.uniform(0, side, (12 * side**2, 2))
    away = np.linalg.norm(plan[:, None] - random.uniform(0, side, (12, 2)), axis=2).min(axis=1)
    crowns = 18 - 2 * away - random.exponential(2, len(plan))
    is_crown = (away < 4) & (crowns > 3) & (random.random(len(plan)) < 0.7)
    return np.c_[plan, np.where(is_crown, crowns, random.normal(0, 0.05, len(plan)))]


@pytest.mark.parametrize("name", ["level", "inverted", "y up", "anyhow"])
@pytest.mark.parametrize(("unit", "scale"), [("", 1), ("cm", 100), ("mm", 1000)])
def test_a_small_plot_from_the_air_in_any_unit_and_orientation(name, unit, scale):
    setup = wb.PointCloud(scale * grove_from_the_air() @ TURNS[name]).setup
    assert (setup.kind, setup.unit) == ("an airborne scan", unit)
    assert degrees_between(setup.up, TURNS[name][2]) < (25 if name == "anyhow" else 0.1)


def test_a_depth_image_of_one_depth_has_the_top_of_the_image_up(tmp_path):
    Image.fromarray(np.full((90, 120), 1500, np.uint16)).save(path := tmp_path / "wall.png")
    assert wb.read(path, intrinsics=(100, 100, 60, 45)).setup.up == (0, -1, 0)
