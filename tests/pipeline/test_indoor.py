"""The indoor preset, on simulated rooms and on rooms whose every surface is sampled."""

import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.views import overlaps
from workbench.core.setup.model import UP_AXES, level_axes
from workbench.core.work import Work
from workbench.document.drawing import with_overlay
from workbench.segmentation.colors import Coloring, rgba


@cache
def simulated(seed):
    """A laser scan, a depth view and the number of walls."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(Path(__file__).parents[2] / "scripts"), *sys.path])
        from room import scene

    room = scene.furnished(random := np.random.default_rng(seed))
    return scene.laser_scan(room, random, 1.0), scene.depth_view(room, random), room.wall_count


def mean_iou(truth, labels):
    sizes = np.bincount(truth[truth >= 0])
    return overlaps(truth, labels)[sizes >= 30].mean()


def box(x, y, z, spacing=0.025):
    """Points on the faces of a box, whose sides may be single numbers."""
    spans = [np.broadcast_to(each, 2) for each in (x, y, z)]
    ticks = [np.linspace(low, high, round((high - low) / spacing) + 1) for low, high in spans]
    faces = [
        np.stack(np.meshgrid(*ticks[:axis], end, *ticks[axis + 1 :]), -1).reshape(-1, 3)
        for axis in range(3)
        for end in set(spans[axis])
    ]
    return np.unique(np.vstack(faces), axis=0)


def legs(x, y, height):
    return [box((a - 0.02, a + 0.02), (b - 0.02, b + 0.02), (0, height)) for a, b in product(x, y)]


FLOOR, CEILING = (box((0, 5), (0, 4), z, 0.04) for z in (0, 2.7))
WALLS = [box(x, (0, 4), (0, 2.7), 0.04) for x in (0, 5)]
WALLS += [box((0, 5), y, (0, 2.7), 0.04) for y in (0, 4)]
TABLE = np.vstack([box((1, 2.6), (1, 1.9), (0.72, 0.75)), *legs((1.05, 2.55), (1.05, 1.85), 0.72)])
TOUCHING_THE_TABLE = {
    "a chair pushed in": [
        box((1.5, 1.95), (1.5, 1.94), (0.42, 0.45)),
        box((1.5, 1.95), (1.9, 1.94), (0.45, 0.95)),
        *legs((1.52, 1.93), (1.52, 1.92), 0.42),
    ],
    "a carton on it": [box((1.6, 1.9), (1.3, 1.55), (0.76, 0.95))],
    "a cabinet at its end": [box((2.6, 3.1), (1.1, 1.7), (0, 1.3))],
    "a carton under it": [box((1.5, 1.9), (1.25, 1.65), (0, 0.5))],
}


def run_on(*objects, floor=FLOOR, recipe="indoor"):
    xyz = np.vstack([floor, *objects])
    truth = np.repeat([wb.GROUND, *range(len(objects))], [len(floor), *map(len, objects)])
    return truth, wb.run(np.random.default_rng(0).normal(xyz, 0.002), recipe)


def classes_of(truth, result):
    best = (np.bincount(result.labels[truth == n].clip(0)).argmax() for n in range(truth.max() + 1))
    return [result.table["class"][label] for label in best]


@pytest.mark.parametrize("seed", [500, 502])
def test_finds_the_shell_and_the_furniture_of_a_scanned_room(seed):
    scan, _, walls = simulated(seed)
    truth, result = scan.field("label"), wb.run(scan, "indoor")
    assert mean_iou(truth, result.labels) > 0.8
    assert np.mean((result.labels == wb.GROUND) == (truth == wb.GROUND)) > 0.99
    assert classes_of(truth, result)[: walls + 1] == ["ceiling", *["wall"] * walls]
    assert np.count_nonzero(result.table["class"] != "") == walls + 1
    assert result.cluster_count < 1.4 * (truth.max() + 1)
    errors = result.cloud.field("height_above_ground") - scan.xyz[:, 2]
    assert np.quantile(abs(errors), 0.99) < 0.015


@pytest.mark.parametrize(
    ("angles", "scale"), [((-90, 0, 0), 1000), ((4, 3, 30), 100), ((130, 40, 7), 1)]
)
def test_auto_finds_the_same_room_in_any_frame(angles, scale):
    scan = simulated(500)[0]
    xyz = Rotation.from_euler("xyz", angles, degrees=True).apply(np.array(scan.xyz)) * scale
    result = wb.run(xyz, "auto")
    assert mean_iou(scan.field("label"), result.labels) > 0.8
    errors = result.cloud.field("height_above_ground") / scale - scan.xyz[:, 2]
    assert np.quantile(abs(errors), 0.99) < 0.015


@pytest.mark.parametrize("axis", UP_AXES)
@pytest.mark.parametrize("has_ceiling", [True, False])
def test_a_furnished_room_may_be_levelled_along_any_axis(axis, has_ceiling):
    xyz = simulated(502)[0].xyz
    cloud = wb.PointCloud(xyz[has_ceiling | (xyz[:, 2] < 2.2)] @ level_axes(UP_AXES[axis]))
    assert (cloud.setup.kind, cloud.setup.up) == ("a room", UP_AXES[axis])


UNFURNISHED = {
    "a high corridor": [(14, 2.2, 4), *(((x, x + 1), (0, 0.2), (0.3, 1)) for x in (2, 6, 10))],
    "ducts": [(9, 7, 3.4), *(((0, 7), (y, y + 0.5), (2.3, 2.7)) for y in (1, 2.7, 4.4))],
    "a galley": [
        (4, 2.2, 2.6),
        ((0.2, 3), (0, 0.6), (0.1, 0.9)),
        ((0.2, 3), (0, 0.35), (1.5, 2.2)),
    ],
    "lamps": [(6, 4, 2.6), *(((x, x + 0.4), (1.8, 2.2), (1.6, 1.9)) for x in (1, 2.5, 4))],
}


@pytest.mark.parametrize("name", UNFURNISHED)
@pytest.mark.parametrize("heading", [0, 90, 200])
def test_what_hangs_on_walls_and_ceilings_does_not_turn_a_room_over(name, heading):
    size, *fixtures = UNFURNISHED[name]
    xyz = np.vstack([box(*each, 0.06) for each in ([(0, end) for end in size], *fixtures)])
    xyz = np.random.default_rng(0).normal(xyz, 0.003)
    setup = wb.PointCloud(Rotation.from_euler("z", heading, degrees=True).apply(xyz)).setup
    assert (setup.kind, setup.up) == ("a room", (0, 0, 1))


def test_an_up_that_is_stated_some_degrees_off_does_no_harm(tmp_path):
    scan = simulated(500)[0]
    wb.write(tmp_path / "room.npy", scan.xyz)
    result = wb.run(wb.read(tmp_path / "room.npy", up="0.15,0.1,1"), "indoor")
    assert mean_iou(scan.field("label"), result.labels) > 0.8


def test_a_depth_view_gets_its_floor_and_objects():
    view = simulated(500)[1]
    truth, labels = view.field("label"), wb.run(view, "indoor").labels
    assert np.mean((labels == wb.GROUND) == (truth == wb.GROUND)) > 0.98
    assert mean_iou(truth, labels) > 0.7


@pytest.mark.parametrize("name", TOUCHING_THE_TABLE)
def test_a_table_stays_apart_from(name):
    truth, result = run_on(TABLE, np.vstack(TOUCHING_THE_TABLE[name]))
    assert result.cluster_count == 2
    assert overlaps(truth, result.labels).min() > 0.75


def test_what_is_fixed_to_the_shell_gets_the_right_class():
    beam, lamp = box((1, 1.2), (0, 4), (2.45, 2.7)), box((3, 4.2), (2, 2.3), (2.4, 2.5))
    wardrobe, picture = box((2, 3.5), (3.4, 3.98), (0, 2.2)), box(0.06, (1, 2), (1, 1.8))
    column = box((4, 4.4), (1, 1.4), (0, 2.7))
    truth, result = run_on(CEILING, beam, *WALLS, column, wardrobe, picture, lamp)
    assert classes_of(truth, result) == ["ceiling"] * 2 + ["wall"] * 5 + [""] * 3
    assert result.cluster_count == 9


@pytest.mark.parametrize("axes", [[0, 1, 2], [1, 2, 0]], ids=["z up", "y up"])
def test_a_room_without_its_floor_takes_no_wall_or_table_for_it(axes):
    objects = CEILING, *WALLS, TABLE, box((2, 3.5), (3.4, 3.98), (0, 1.8))
    objects = [each[each[:, 2] > 0] for each in objects]
    truth = np.repeat(range(len(objects)), [*map(len, objects)])
    result = wb.run(np.random.default_rng(0).normal(np.vstack(objects), 0.002)[:, axes], "auto")
    assert not np.any(result.labels == wb.GROUND)
    assert classes_of(truth, result) == ["ceiling", *["wall"] * 4, "", ""]


def test_auto_recognises_a_storey_of_many_rooms():
    shifts = [(5.15 * x, 4.15 * y, 0) for x, y in product(range(4), range(3))]
    floors, ceilings, walls = (
        np.vstack([each[::5] + shift for shift in shifts])
        for each in (FLOOR, CEILING, np.vstack(WALLS))
    )
    tables = [TABLE[::2] + shift for shift in shifts]
    truth, result = run_on(ceilings, *tables, walls, floor=floors, recipe="auto")
    assert classes_of(truth, result) == ["ceiling", *[""] * 12, "wall"]
    assert overlaps(truth, result.labels)[:-1].min() > 0.85


@pytest.mark.parametrize("axes", [[0, 1, 2], [1, 0, 2]], ids=["facing x", "facing y"])
def test_a_facade_with_balconies_is_not_laid_on_its_side(axes):
    balconies = [box((0, 1.2), (y, y + 2), (z, z + 1), 0.08) for y in (1, 5, 9) for z in (3, 6)]
    xyz = np.vstack([box(0, (0, 12), (0, 9), 0.08), box((0, 3), (0, 12), 0, 0.08), *balconies])
    assert wb.PointCloud(np.random.default_rng(0).normal(xyz[:, axes], 0.003)).setup.up == (0, 0, 1)


def test_a_cabinet_that_the_camera_sees_over_is_no_wall(tmp_path):
    front, wall = box((1.5, 3), 1.5, (0, 1.2)), box((0, 5), 4, (0.9, 1.9), 0.04)
    xyz, truth = np.vstack([FLOOR, front, wall]), np.repeat([0, 1], [len(front), len(wall)])
    wb.write(tmp_path / "view.npy", xyz[np.r_[FLOOR[:, 1] < 1.5, truth >= 0]])
    result = wb.run(wb.read(tmp_path / "view.npy", up="+z", sensor="2.2,-0.5,1.5"), "indoor")
    labels = result.labels[-len(truth) :]
    assert [result.table["class"][int(np.median(labels[truth == n]))] for n in (0, 1)] == [
        "",
        "wall",
    ]


def test_a_low_object_that_the_camera_blurs_into_the_floor_is_found():
    floor = box((0, 2.5), (0, 2), 0, 0.01)
    floor[:, 2] = 0.15 * np.exp(-((np.hypot(*(floor[:, :2] - 1).T) / 0.25) ** 2))
    is_high, is_low = floor[:, 2] > 0.08, floor[:, 2] < 0.005
    truth, result = run_on(floor[is_high], box((0, 2.5), 2, (0, 0.9), 0.01), floor=floor[~is_high])
    assert np.mean(result.labels[truth == wb.GROUND][is_low[~is_high]] == wb.GROUND) > 0.98
    assert np.mean(result.labels[truth == 0] >= 0) > 0.9
    assert classes_of(truth, result) == ["", "wall"]


def test_each_storey_has_its_own_floor_and_furniture():
    upstairs = [np.add(each, (0, 0, 3)) for each in (FLOOR, CEILING, *WALLS, TABLE)]
    ceilings, floors = np.vstack([CEILING, upstairs[1]]), np.vstack([FLOOR, upstairs[0]])
    truth, result = run_on(ceilings, *WALLS, TABLE, *upstairs[2:], floor=floors)
    assert overlaps(truth, result.labels).min() > 0.85
    assert np.mean(result.labels[truth == wb.GROUND] == wb.GROUND) > 0.95
    heights = result.cloud.field("height_above_ground")[truth == truth.max()]
    assert heights.max() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("algorithm", [wb.KMeans(k=1), wb.Euclidean(distance=0.1)], ids=repr)
def test_other_algorithms_and_stages_leave_the_shell_as_it_is(algorithm):
    stages = [
        wb.RoomShell(),
        wb.VoxelThin(size=0.05),
        wb.SplitAtPeaks(),
        wb.SizeLimits(max_points=6500),
    ]
    truth, result = run_on(CEILING, *WALLS, TABLE, recipe=wb.Recipe(algorithm, stages, unit="m"))
    assert classes_of(truth, result) == ["ceiling", *["wall"] * 4, ""]
    assert overlaps(truth, result.labels).min() > 0.9
    assert result.metrics["clusters"] == result.cluster_count == 6
    assert np.allclose(result.centers[0], (2.5, 2, 2.7), atol=0.05)


def test_the_shell_keeps_its_ids_in_every_step_and_centres_keep_their_colours():
    xyz = np.vstack([FLOOR, CEILING, *WALLS, TABLE])
    first, *others = wb.steps(xyz, wb.Recipe(wb.KMeans(k=2), [wb.RoomShell()], unit="m"))
    assert "1 ceiling and 4 walls" in first.caption
    shell = first.ids(Work())
    assert all(np.array_equal(each.ids(Work())[shell >= 0], shell[shell >= 0]) for each in others)
    coloring, last = Coloring(xyz), others[-1].ids(Work())
    swatches = coloring.of_step(last, Work())
    markers = with_overlay(others[-1], coloring, None).marker_colors
    assert np.array_equal(markers, rgba(swatches, np.array([5, 6], np.int32)))
