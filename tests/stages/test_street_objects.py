"""The driving preset's classes, boxes and merges on simulated sweeps of boxes."""

from functools import cache

import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM
from tests.sweeps import cast, finds, turn
from workbench.core.work import Work
from workbench.segmentation.corrections import Annotation, Reassignment, carried_over, corrected

SENSORS = {16: (-15, 15), 32: (-30, 11), 64: (-24, 8), 128: (-22, 22)}


def car(x, y, yaw):
    return [(x, y, yaw, 4.3, 1.8, 0.2, 0.95), (x, y, yaw, 2.3, 1.5, 0.95, 1.5)]


def person(x, y, height=1.78):
    return [(x, y, 20, 0.3, 0.48, 0, height - 0.27), (x, y, 20, 0.18, 0.16, 0, height)]


def scan(objects, beams=64, mount=1.8, leafy=()):
    """The points, and the number of the object that each is on. Leaves scatter the ranges."""
    elevations = np.linspace(*SENSORS[beams], beams)
    tilt, azimuth = np.radians(np.meshgrid(elevations, np.arange(0, 360, 0.3))).reshape(2, -1)
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(tilt)])
    boxes = [(*box[:5], box[5] - mount, box[6] - mount) for each in objects for box in each]
    xyz, struck = cast(rays, boxes, -mount, 45, 0.01)
    owners = np.repeat(np.arange(len(objects)), [len(each) for each in objects])
    truth = np.where(struck < 0, struck, owners[struck.clip(0)])
    depths = np.random.default_rng(0).exponential(0.35, len(xyz)) * np.isin(truth, leafy)
    xyz *= 1 + (depths / np.linalg.norm(xyz, axis=1).clip(1))[:, None]
    return xyz[truth != wb.LEFT_OUT], truth[truth != wb.LEFT_OUT]


def run(xyz, **setup):
    setup = {"unit": "m", "up": "+z", "sensor": (0, 0, 0)} | setup
    return wb.run(wb.PointCloud(xyz).with_setup(**setup), "driving")


def label_of(result, truth, number):
    return np.bincount(result.labels[(truth == number) & (result.labels >= 0)]).argmax()


def box_of(result, label):
    names = "box_x", "box_y", "box_z", "length", "width", "height"
    return [result.table[name][label] for name in names]


STREET = [
    ("vehicle", car(9, 4, 10)),
    ("vehicle", car(-10, 0.2, 0)),
    ("person", person(3, -6)),
    ("cyclist", [(-3, -6, 0, 1.75, 0.2, 0.05, 0.95), *person(-3, -6, 1.75)]),
    ("pole", [(-5, 6, 0, 0.2, 0.2, 0, 5)]),
    ("building", [(2, 16, 0, 14, 1, 0, 7)]),
    ("vegetation", [(10, -4, 60, 4.3, 1.4, 0, 1.5)]),
]


@cache
def street(beams=64, mount=1.8):
    xyz, truth = scan([boxes for _, boxes in STREET], beams, mount, leafy=[6])
    return run(xyz), truth


@pytest.mark.parametrize(("beams", "mount"), [(16, 0.9), (32, 1.9), (64, 1.8), (128, 2.2)])
def test_each_class_is_found_with_a_reason_and_nothing_else_is_a_vehicle(beams, mount):
    result, truth = street(beams, mount)
    labels = [label_of(result, truth, number) for number in range(len(STREET))]
    classes = result.table["class"]
    assert classes[labels].tolist() == [name for name, _ in STREET]
    assert np.count_nonzero(classes == "vehicle") == 2
    assert np.array_equal(classes == "", result.table["reason"] == "")
    assert float(result.table["reason"][labels[5]].split()[0]) == pytest.approx(14, abs=0.2)


def test_a_box_is_completed_behind_the_one_end_that_is_seen():
    result, truth = street()
    label = label_of(result, truth, 1)
    assert np.ptp(result.cloud.xyz[truth == 1, 0]) < 3.5
    assert box_of(result, label) == pytest.approx([-10, 0.2, -1.05, 4.3, 1.8, 1.5], abs=0.15)
    assert abs(np.sin(np.radians(result.table["yaw"][label]))) < 0.05
    corners = result.table.boxes.edges(np.array([label])).reshape(-1, 3)
    assert corners.min(axis=0) == pytest.approx([-12.15, -0.7, -1.8], abs=0.2)


@pytest.mark.parametrize("yaw", [0, 90, 180, 270])
def test_a_car_points_towards_its_bonnet(yaw):
    """The cars are seen from an end, from a side and from a corner."""
    places, (x, y) = [(10, 0), (0, 7), (-9, -7)], turn("z", yaw)[0, :2]
    cars = [
        [(a, b, yaw, 4.3, 1.8, 0.2, 0.95), (a - 0.6 * x, b - 0.6 * y, yaw, 2.3, 1.5, 0.95, 1.5)]
        for a, b in places
    ]
    xyz, truth = scan(cars)
    result = run(xyz)
    yaws = result.table["yaw"][[label_of(result, truth, each) for each in range(3)]]
    assert (yaws - yaw + 180) % 360 - 180 == pytest.approx([0] * 3, abs=5)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_box_is_completed_behind_what_hides_the_car(side):
    xyz, truth = scan([car(0, 12, 0), [(1.6 * side, 6, 0, 2.6, 0.2, 0, 3)]])
    result = run(xyz)
    assert np.ptp(xyz[truth == 0, 0]) < 3
    assert box_of(result, label_of(result, truth, 0))[:2] == pytest.approx([0, 12], abs=0.2)


def test_the_unit_the_orientation_and_the_order_do_not_matter():
    result, truth = street()
    order, rotation = np.random.default_rng(0).permutation(len(truth)), turn("x", -90)
    moved = result.cloud.xyz[order] @ rotation * 1000 + UTM
    other = run(moved, unit="mm", up="+y", sensor=UTM)
    for number, (name, _) in enumerate(STREET):
        first, second = label_of(result, truth, number), label_of(other, truth[order], number)
        assert other.table["class"][second] == name
        if name == "vehicle":
            box = np.array(box_of(result, first)) * 1000
            expected = [*box[:3] @ rotation + UTM, *box[3:]]
            assert box_of(other, second) == pytest.approx(expected, abs=80)


def test_a_correction_drops_the_box_and_the_reason_of_what_it_changes():
    result, truth = street()
    clusters, rows = result.segmentation, np.flatnonzero(truth == 1)
    cut, named = (label_of(result, truth, number) for number in (1, 0))
    changes = [
        Reassignment(rows[:5].astype(np.int32), np.int32([wb.NOISE])),
        Annotation(clusters.ranking.ids[[named]], "class", "taxi"),
    ]
    edited = corrected(clusters, changes, Work())
    for table in (
        result.with_clusters(each).table for each in (edited, carried_over(edited, clusters))
    ):
        assert table["length"][cut] < 3.5
        assert table["length"][named] == result.table["length"][named]
        assert table["reason"][[cut, named]].tolist() == ["", ""]


def test_the_ego_vehicle_is_left_out_but_not_those_beside_it():
    ego = [(-0.3, 0, 0, 2, 1.3, 1.3, 1.55), (1.6, 0, 0, 1, 1.6, 0.7, 0.95)]
    xyz, truth = scan([car(0.5, -2.4, 0), person(0.3, 1.7), ego], beams=32)
    result = run(xyz)
    assert np.count_nonzero(truth == 2) > 100
    assert (result.labels[truth == 2] == wb.LEFT_OUT).all()
    assert np.count_nonzero(result.labels[truth != 2] == wb.LEFT_OUT) < 10
    assert finds(result.labels, truth, 2)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_sparse_crown_is_a_cluster_but_low_scatter_stays_noise(unit):
    solid, truth = scan([car(28, 3, 0), person(8, -2)], beams=32)
    rng = np.random.default_rng(0)
    crown = np.mgrid[27:32:1.1, 1:5:0.8, 2:6:1.5].reshape(3, -1).T
    weeds = rng.uniform((22, -20, -1.3), (32, -12, -0.5), (40, 3))
    cloud = wb.PointCloud(np.vstack([solid, crown, weeds]) * unit)
    cloud = cloud.with_setup(unit="m" if unit == 1 else "mm", up="+z", sensor=(0, 0, 0))
    recipe = wb.load_recipe("driving")
    others = [stage for stage in recipe.stages if stage.slot != "sparse"]
    before = wb.run(cloud, wb.Recipe(recipe.algorithm, others, unit="m")).labels
    after = wb.run(cloud, recipe).labels
    in_crown = np.isin(np.arange(len(cloud)), len(solid) + np.arange(len(crown)))
    assert (before[in_crown] == wb.NOISE).all()
    assert np.array_equal(after == after[in_crown][0], in_crown)
    assert finds(after[: len(solid)], truth, 2)
    assert np.array_equal(after[~in_crown] == wb.NOISE, before[~in_crown] == wb.NOISE)
    assert np.count_nonzero(after[-len(weeds) :] == wb.NOISE) > 20


def test_the_size_limits_hold_for_sparse_structures_too():
    wall = [(14, 6, 0, 12, 0.3, 0, 4)]
    solid, _ = scan([wall, car(10, -3, 0)], beams=32)
    crown = np.mgrid[27:32:1.1, -9:-5:0.8, 2:6:1.5].reshape(3, -1).T
    cloud = wb.PointCloud(np.vstack([solid, crown])).with_setup(unit="m", sensor=(0, 0, 0))
    stages = [wb.SweepGround(), wb.ClusterSparse()]
    algorithm = wb.load_recipe("driving").algorithm
    sizes = wb.run(cloud, wb.Recipe(algorithm, stages)).sizes
    assert len(crown) in sizes
    limits = wb.SizeLimits(min_points=len(crown) + 1, max_points=int(sizes[0]) - 1)
    kept = wb.run(cloud, wb.Recipe(algorithm, [*stages, limits])).sizes
    assert kept.tolist() == [size for size in sizes[1:] if size > len(crown)]


def test_a_bus_that_a_shadow_cuts_is_one_vehicle_without_the_person_beside_it():
    bus, pole = [(14, 6, 0, 12, 2.5, 0.3, 3.1)], [(6, 2.4, 0, 0.16, 0.16, 0, 4)]
    xyz, truth = scan([bus, person(9, 4.2), pole])
    result = run(xyz)
    label = label_of(result, truth, 0)
    assert np.mean(result.labels[truth == 0] == label) > 0.98
    assert finds(result.labels, truth, 3)
    assert result.table["class"][label] == "vehicle"
    assert box_of(result, label) == pytest.approx([14, 6, -0.25, 12, 2.5, 3.1], abs=0.4)


def test_no_cars_are_built_from_the_crowns_of_trees():
    crowns = [[(x, y, 0, 5, 5, 3, 6)] for x in (-22, 0, 24) for y in (-20, 21)]
    xyz, _ = scan(crowns, beams=128)
    xyz[xyz[:, 2] > 0] *= np.random.default_rng(0).uniform(1, 1.4, ((xyz[:, 2] > 0).sum(), 1))
    stages = [wb.SweepGround(), wb.JoinFragments()]
    algorithm, cloud = wb.load_recipe("driving").algorithm, run(xyz).cloud
    apart, joined = (wb.run(cloud, wb.Recipe(algorithm, stages[:count])) for count in (1, 2))
    assert apart.cluster_count > 100
    assert joined.cluster_count == apart.cluster_count


def test_a_huddle_of_people_is_split():
    places = [(6, 0, 1.85), (6.1, 0.55, 1.7), (6.45, -0.45, 1.75), (6.6, 1, 1.8)]
    xyz, truth = scan([person(*each) for each in places])
    recipe = wb.Recipe(wb.DBSCAN(eps=0.5), [wb.SweepGround()])
    assert wb.run(xyz, recipe).cluster_count == 1
    assert finds(
        wb.run(xyz, wb.Recipe(recipe.algorithm, [*recipe.stages, wb.PartPeople()])).labels, truth, 4
    )


def test_few_beams_are_bridged():
    xyz, truth = scan([[(30, 0, 0, 0.3, 3, 0, 8)]], beams=16)
    algorithm = wb.load_recipe("driving").algorithm.replace(sensor=[(0, 0, 0)])
    assert wb.cluster(xyz[truth == 0], algorithm).cluster_count == 1
    assert wb.cluster(xyz[truth == 0], algorithm.replace(bridge_beams=False)).cluster_count > 5
