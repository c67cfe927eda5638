import threading
import tracemalloc
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest

import workbench as wb
from tests.drives import CAR, PERSON, TRAFFIC, Mover, drive
from tests.sweeps import turn
from workbench.core.errors import CancelledError
from workbench.core.parameters import ParameterError
from workbench.sequences.sequence import CloudsInMemory
from workbench.sequences.tracking.frames import track_frames
from workbench.sequences.tracking.model import VELOCITY, Tracking

HOUSES = tuple(
    Mover(x, y, (9, 7, 0, 8), yaw=x)
    for x, y in [(-12, 19), (6, 20), (24, 17), (-5, -18), (19, -17)]
)


@cache
def street():
    return drive(movers=TRAFFIC + HOUSES)


def frames_of(sequence, recipe="driving", threads=2, **options):
    recipe = wb.load_recipe(recipe) if isinstance(recipe, str) else recipe
    return list(track_frames(sequence, recipe, Tracking(**options), wb.Work(threads)))


@cache
def tracked_street():
    return frames_of(CloudsInMemory(street()[0]))


def rows_by_object(results, fewest=20):
    """For each true object, its frames and its cluster's row in their tables."""
    rows = defaultdict(dict)
    for index, result in enumerate(results):
        truth, table = result.cloud.field("label"), result.table.columns()
        for number in np.unique(truth[(truth >= 0) & (truth < len(TRAFFIC))]):
            labels = result.labels[(truth == number) & (result.labels >= 0)]
            if len(labels) >= fewest:
                label = np.bincount(labels).argmax()
                rows[number][index] = {name: values[label] for name, values in table.items()}
    return rows


def numbers_of(rows):
    return {number: {row["track"] for row in own.values()} for number, own in rows.items()}


def assert_lasting(results, count):
    numbers = numbers_of(rows_by_object(results))
    assert [len(each) for each in numbers.values()] == [1] * count
    assert len(set.union(*numbers.values())) == count


def velocity_of(row):
    return np.array([row[name] for name in VELOCITY])


def test_each_object_keeps_its_number_and_colour_through_an_occlusion():
    results = [frame.result for frame in tracked_street()]
    assert_lasting(results, len(TRAFFIC))
    rows = rows_by_object(results)
    assert {0, 11} <= rows[4].keys()
    assert 6 not in rows[4]
    for own in rows.values():
        assert len({(row["red"], row["green"], row["blue"]) for row in own.values()}) == 1
    for result in results:
        assert len(set(result.table["track"])) == result.cluster_count


def test_an_object_that_is_hidden_for_longer_than_max_gap_gets_a_new_number():
    numbers = numbers_of(rows_by_object(wb.track(street()[0], "driving", max_gap=0.1)))
    assert len(numbers[4]) == 2
    assert len(numbers[2]) == 1


def test_velocities_are_over_the_ground_in_the_frames_axes():
    rows, poses = rows_by_object(each.result for each in tracked_street()), street()[1]
    for number, mover in enumerate(TRAFFIC):
        found = [poses[i, :3, :3] @ velocity_of(row) for i, row in rows[number].items()]
        errors = np.linalg.norm(np.array(found) - [*mover.velocity, 0], axis=1)
        assert np.median(errors) <= (0.3 if any(mover.velocity) else 0)
        assert any(mover.velocity) or errors.max() == 0


def test_a_moving_vehicle_heads_where_it_goes():
    rows = rows_by_object(each.result for each in tracked_street())
    for number in (0, 1):
        for index, row in rows[number].items():
            assert row["class"] == "vehicle"
            assert abs((row["yaw"] + 0.4 * index - TRAFFIC[number].yaw + 180) % 360 - 180) < 5


def test_a_parked_van_points_towards_its_bonnet_while_the_sensor_passes():
    van = Mover(5, 5, (5, 1.9, 0.2, 1.1)), Mover(5.7, 5, (3.6, 1.8, 1.1, 2))
    clouds, poses = drive(8, van, speed=14, turning=0)
    rows = rows_by_object(wb.track(CloudsInMemory(clouds, poses=poses), "driving"))[0]
    assert [abs(row["yaw"]) for row in rows.values()] == pytest.approx([180] * 8, abs=5)


def test_the_size_comes_from_the_best_views():
    """The van is first seen from the front, and later from its side."""
    clouds, poses = drive(10, (Mover(14, 3.5, (5.6, 2.0, 0.2, 2.2), (-12, 0), 180),))
    rows = rows_by_object(wb.track(CloudsInMemory(clouds, poses=poses), "driving"))[0]
    assert wb.run(clouds[1], "driving").table["length"][0] < 5.1
    assert [row["length"] for row in rows.values()] == pytest.approx([5.6] * 10, abs=0.3)


@pytest.mark.parametrize("rate", [5, 20])
def test_fast_traffic_at_other_rates(rate):
    movers = Mover(30, 4, CAR, (-25, 0), 180), Mover(12, 0, CAR, (22, 0)), Mover(16, -6, CAR)
    clouds, poses = drive(6, movers, speed=20, rate=rate, firings=900)
    results = list(wb.track(CloudsInMemory(clouds, rate=rate, poses=poses), "driving"))
    assert_lasting(results, 3)
    speeds = [own[3]["speed"] for own in rows_by_object(results).values()]
    assert speeds == pytest.approx([25, 22, 0], abs=1)


def test_dropped_and_empty_frames():
    clouds, poses = street()
    empty, kept = clouds[0].take(np.arange(0)), [0, 1, 2, 3, 4, 9, 10, 11]
    given = [empty if index in (0, 10) else clouds[index] for index in kept]
    frames = frames_of(CloudsInMemory(given, times=np.array(kept) / 10), "auto")
    assert [each.number for each in frames] == list(range(len(kept)))
    assert frames[0].result.cluster_count == len(frames[6].result.table["track"]) == 0
    assert_lasting([each.result for each in frames], len(TRAFFIC))
    assert frames[-1].pose == pytest.approx(np.linalg.inv(poses[1]) @ poses[-1], abs=0.1)


def test_frames_without_any_points():
    with pytest.raises(wb.WorkbenchError, match="none of the frames"):
        next(wb.track([np.empty((0, 3))] * 3, "driving"))


def test_recorded_poses_are_used_where_there_are_any():
    clouds, poses = street()
    world = np.eye(4)
    world[:3, :3], world[:3, 3] = turn("z", 40), (500_000, 5_000_000, 30)

    class WithGaps(CloudsInMemory):
        def pose(self, index):
            return None if index == 4 else super().pose(index)

    found = np.array(
        [each.pose for each in frames_of(WithGaps(clouds[:7], poses=world @ poses[:7]))]
    )
    assert found[:4] == pytest.approx(world @ poses[:4], abs=1e-6)
    assert found == pytest.approx(world @ poses[:7], abs=0.05)


def test_another_unit_and_up_direction():
    rotation, (clouds, poses) = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), street()
    turned = [
        wb.PointCloud(1000 * each.xyz @ rotation, attributes=each.attributes) for each in clouds
    ]
    frames = frames_of(CloudsInMemory(each.with_setup(unit="mm", up="+y") for each in turned))
    assert_lasting([each.result for each in frames], len(TRAFFIC))
    row = rows_by_object(each.result for each in frames)[0][5]
    assert velocity_of(row) == pytest.approx([6000, 0, 0] @ poses[5, :3, :3] @ rotation, abs=300)
    assert frames[-1].pose[:3, 3] == pytest.approx(1000 * poses[-1, :3, 3] @ rotation, abs=100)


def test_two_people_who_brush_past_each_other_stay_two():
    walkers = Mover(5, 0.3, PERSON, (1.4, 0)), Mover(7.4, -0.3, PERSON, (-1.4, 0), 180)
    clouds, _ = drive(20, walkers, speed=0, turning=0, firings=900)
    recipe = wb.Recipe(wb.Euclidean(distance=0.4), [wb.SweepGround()])
    assert wb.run(clouds[8], recipe).cluster_count == 1
    results = list(wb.track(clouds, recipe, fixed_sensor=True))
    assert_lasting(results, 2)
    assert results[8].cluster_count == 2


def test_the_fragments_of_a_car_behind_a_post_are_joined():
    movers = Mover(-3, 12, CAR, (6, 0)), Mover(0, 4, (0.3, 0.3, 0, 3))
    clouds, poses = drive(10, movers, speed=0, turning=0, firings=900)
    recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.ClassifyObjects()])
    is_car = clouds[5].field("label") == 0
    parts = Counter(wb.run(clouds[5], recipe).labels[is_car])
    assert sum(label >= 0 and size > 30 for label, size in parts.items()) == 2
    results = list(wb.track(CloudsInMemory(clouds, poses=poses), recipe))
    assert_lasting(results, 2)
    assert len(set(results[5].labels[is_car]) - {wb.GROUND}) == 1


def test_results_do_not_depend_on_the_number_of_threads():
    alone = frames_of(CloudsInMemory(street()[0]), threads=1)
    for one, two in zip(alone, tracked_street(), strict=True):
        np.testing.assert_equal(one.pose, two.pose)
        np.testing.assert_equal(one.result.labels, two.result.labels)
        np.testing.assert_equal(one.result.columns, two.result.columns)


class Flickering(CloudsInMemory):
    """Every frame has new clusters."""

    latest = 0

    def read(self, index, work):
        self.latest, random = max(self.latest, index), np.random.default_rng(index)
        return wb.PointCloud(
            random.uniform(-9, 9, (60, 3)).repeat(5, 0) + random.random((300, 3)) / 9
        )


def flickering(count, work, **options):
    sequence, recipe = Flickering([None] * count), wb.Recipe(wb.Euclidean(distance=0.3))
    return sequence, track_frames(sequence, recipe, Tracking(fixed_sensor=True, **options), work)


def test_memory_does_not_grow_with_the_length():
    _, frames = flickering(70, wb.Work(1), max_gap=0.3, look_ahead=0.3)
    tracemalloc.start()
    used = [tracemalloc.get_traced_memory()[0] for _ in frames]
    tracemalloc.stop()
    assert min(used[55:65]) < 1.1 * max(used[25:35])


def test_only_the_look_ahead_is_read_and_stopping_ends_the_threads():
    sequence, frames = flickering(500, work := wb.Work(2), look_ahead=0.5)
    assert next(frames).number == 0
    assert 5 <= sequence.latest <= 5 + 3
    work.cancel()
    with pytest.raises(CancelledError):
        next(frames)
    assert not [each for each in threading.enumerate() if "frames" in each.name]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_frames_before_one_that_cannot_be_read_come_out(threads):
    class Damaged(Flickering):
        def read(self, index, work):
            if index == 6:
                raise wb.WorkbenchError("damaged")
            return super().read(index, work)

    recipe, tracking = wb.Recipe(wb.Euclidean(distance=0.3)), Tracking(look_ahead=0)
    frames = track_frames(Damaged([None] * 9), recipe, tracking, wb.Work(threads))
    assert [next(frames).number for _ in range(6)] == list(range(6))
    with pytest.raises(wb.WorkbenchError, match="damaged"):
        next(frames)


def test_a_bad_option_is_refused_at_once():
    with pytest.raises(ParameterError, match="max_gap"):
        wb.track(street()[0], "driving", max_gap=-1)
