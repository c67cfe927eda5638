"""Bags that `rosbags` has written give back the frames, times and poses that went in."""

import shutil
import sqlite3
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.bags import DATATYPES, KINDS, Bag
from workbench import formats
from workbench.cli.main import run
from workbench.core.setup.model import ScanKind
from workbench.sequences.opening import is_sequence


def points(frame, count=200):
    return np.random.default_rng(frame).uniform(-9, 9, (count, 3)).astype(np.float32)


def recorded(kind, path, frames=8, count=200):
    bag = Bag(kind)
    for frame in range(frames):
        bag.cloud(frame / 10, points(frame, count))
        bag.add(frame / 10, "/chatter", bag.new("std_msgs/String", "hello"))
    return bag.write(path)


def data_file(path):
    return path if path.is_file() else next(path.glob(f"{path.name}*"))


def assert_frames(sequence, count=200):
    for frame, cloud in enumerate(sequence):
        np.testing.assert_array_equal(cloud.xyz, points(frame, count))


@pytest.mark.parametrize("kind", KINDS)
def test_any_thread_reads_any_frame_of_a_folder_or_a_bare_file(kind, tmp_path):
    path = recorded(kind, tmp_path / "50% of a drive")
    for each in {path, data_file(path)}:
        sequence = wb.read_sequence(each)
        assert is_sequence(each)
        assert (sequence.notice, sequence.options.topic, sequence.pose(0)) == ("", "/points", None)
        np.testing.assert_allclose(sequence.times, np.arange(8) / 10)
        order = [5, 0, 7, 2, 2, 6, 1] * 3
        with ThreadPoolExecutor(3) as pool:
            for frame, cloud in zip(order, pool.map(sequence.__getitem__, order), strict=True):
                np.testing.assert_array_equal(cloud.xyz, points(frame))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data())
def test_any_layout_of_points_is_read(tmp_path_factory, data):
    draw, order = data.draw, data.draw(st.sampled_from("<>"))
    types = {axis: order + draw(st.sampled_from(["f4", "f8", "i2"])) for axis in "xyz"}
    types["one"] = order + draw(st.sampled_from(DATATYPES))
    types["many"] = (order + draw(st.sampled_from(DATATYPES)), 3)
    types["rgb"], names = order + "u4", ["x", *draw(st.permutations(["y", "z", "one", "many"]))]
    names, offsets, size = [*names, "rgb"], [], 0
    for name in names:
        offsets.append(size := size + draw(st.integers(0, 5)))
        size += np.dtype(types[name]).itemsize
    layout = {"names": names, "formats": [types[n] for n in names], "offsets": offsets}
    shape = draw(st.integers(1, 3)), 4
    rows = np.zeros(shape, np.dtype(layout | {"itemsize": size + draw(st.integers(0, 5))}))
    rng = np.random.default_rng(0)
    for name in names:
        rows[name] = 0x102030 if name == "rgb" else rng.integers(1, 100, rows[name].shape)
    bag = Bag(draw(st.sampled_from(["bag", "mcap"])))
    bag.cloud(0, rows, pad=draw(st.integers(0, 7)))
    cloud, flat = wb.read(bag.write(tmp_path_factory.mktemp("layout") / "a")), rows.ravel()
    np.testing.assert_array_equal(cloud.xyz, np.column_stack([flat[axis] for axis in "xyz"]))
    np.testing.assert_array_equal(cloud.field("one"), flat["one"])
    np.testing.assert_array_equal(cloud.field("many"), flat["many"])
    assert (cloud.colors == (0x10, 0x20, 0x30)).all()
    assert cloud.source.grid == (shape if shape[0] > 1 else None)


def test_a_cameras_cloud_keeps_its_missing_pixels_and_has_y_down(tmp_path):
    rows = np.zeros((40, 50), [(name, "<f4") for name in ("x", "y", "z", "rgb")])
    rows["x"], rows["y"], rows["z"] = points(0, 2000).T.reshape(3, 40, 50)
    rows["rgb"] = np.uint32(0xFF8000).view("f4")
    rows["z"][0] = np.nan
    bag = Bag()
    bag.cloud(0, rows, frame="camera_depth_optical_frame", row_step=0)
    cloud = wb.read(bag.write(tmp_path / "a"))
    assert (len(cloud), cloud.valid_count, cloud.colors[0].tolist()) == (2000, 1950, [255, 128, 0])
    assert (cloud.setup.kind, cloud.setup.up) == (ScanKind.DEPTH_VIEW, (0, -1, 0))


def test_an_empty_frame_is_empty_and_a_short_one_is_refused(tmp_path):
    bag = Bag()
    bag.cloud(0, points(0), width=0, fields=[], data=np.empty(0, np.uint8))
    bag.cloud(1, points(0), width=201)
    bag.cloud(2, points(0), point_step=10)
    sequence = wb.read_sequence(bag.write(tmp_path / "a"))
    assert len(sequence[0]) == 0
    for frame, cause in [(1, "lacks some of its 201 points"), (2, "'z' reaches beyond")]:
        with pytest.raises(wb.WorkbenchError, match=f"^Cannot read a: .*{cause}"):
            sequence[frame]


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "db3-message"])
def test_times_are_those_of_measuring_where_the_recorder_lagged(kind, tmp_path):
    bag = Bag(kind)
    for frame in range(6):
        bag.cloud(frame / 10, points(frame), delay=frame / 20)
    path = bag.write(tmp_path / "a")
    np.testing.assert_allclose(wb.read_sequence(path).times, np.arange(6) / 10)
    np.testing.assert_allclose(wb.read_sequence(path, rate=5).times, np.arange(6) / 5)


def test_stamps_that_do_not_rise_give_way_to_the_times_of_recording(tmp_path):
    bag = Bag()
    for frame in range(3):
        bag.cloud(0, points(frame), delay=frame / 4)
    assert wb.read_sequence(bag.write(tmp_path / "a")).times.tolist() == [0, 0.25, 0.5]


def test_several_topics_are_listed_for_the_user_to_choose(tmp_path):
    bag = Bag("bag")
    for frame, topic in enumerate(["/front", "/rear", "/rear"]):
        bag.cloud(frame, points(frame), topic)
    path = bag.write(tmp_path / "a")
    for topic in (None, "/top"):
        with pytest.raises(formats.AmbiguousTopicError, match=r"--topic from /front \(1") as caught:
            wb.read_sequence(path, topic=topic)
        assert caught.value.topics == {"/front": 1, "/rear": 2}
    np.testing.assert_array_equal(wb.read_sequence(path, topic="rear")[1].xyz, points(2))


def test_one_cloud_of_a_bag_is_the_first_unless_another_is_chosen(tmp_path, capsys):
    path = recorded("mcap", tmp_path / "a")
    with pytest.warns(UserWarning, match="first of 8 frames"):
        np.testing.assert_array_equal(wb.read(path).xyz, points(0))
    with pytest.raises(wb.WorkbenchError, match="--frame should be at most 7"):
        wb.read(path, frame=8)
    assert run(["info", str(path)], "", pytest.fail) == 0
    said = capsys.readouterr()
    assert "/points, frame 0 (8 in all)" in said.out
    assert "--frame chooses another" in said.err
    assert run(["cluster", "dbscan", str(path), "--eps", "1"], "", pytest.fail) == 0
    assert "first of 8 frames" in capsys.readouterr().err
    assert run(["convert", str(path), f"{tmp_path}/3.ply", "--frame", "3"], "", pytest.fail) == 0
    np.testing.assert_array_equal(wb.read(tmp_path / "3.ply").xyz, points(3))


def test_a_batch_does_not_take_the_first_frame_for_the_whole_bag(tmp_path):
    path, algorithm = recorded("bag", tmp_path / "a"), wb.DBSCAN(eps=1)
    assert "is a recording" in str(wb.run_batch(algorithm, path, tmp_path / "out").failures)
    assert not wb.run_batch(algorithm, path, tmp_path / "out", frame=2).failures


def test_what_holds_no_clouds_says_what_it_holds(tmp_path):
    bag = Bag("db3")
    bag.add(0, "/velodyne_packets", bag.new("std_msgs/String", ""))
    path = bag.write(tmp_path / "a")
    with pytest.raises(wb.WorkbenchError, match=r"no PointCloud2 topic, only String$"):
        wb.read_sequence(path)
    with closing(sqlite3.connect(data_file(path))) as database, database:
        database.execute("UPDATE topics SET type = 'velodyne_msgs/msg/VelodyneScan'")
    with pytest.raises(wb.WorkbenchError, match="raw packets; play it into velodyne_pointcloud"):
        wb.read_sequence(path)
    (tmp_path / "a.pcap").write_bytes(b"\xd4\xc3\xb2\xa1\2\0\4\0")
    with pytest.raises(wb.WorkbenchError, match="raw network packets; convert it"):
        wb.read_sequence(tmp_path / "a.pcap")


@pytest.mark.parametrize(
    ("kind", "count", "lost"),
    [("bag", 200, 0), ("bag-lz4", 200, 3), ("mcap", 200, 0), ("mcap-storage", 45_000, 2)],
)
def test_a_file_that_is_cut_anywhere_gives_its_whole_frames(kind, count, lost, tmp_path):
    file = data_file(recorded(kind, tmp_path / "a", count=count))
    whole, lengths = file.read_bytes(), []
    for size in np.linspace(1, len(whole) - 9, 12 if lost else 80).astype(int):
        file.write_bytes(whole[:size])
        try:
            sequence = wb.read_sequence(file)
        except wb.WorkbenchError:
            lengths.append(0)
        else:
            assert f"cut off or damaged after {len(sequence)} whole" in sequence.notice
            assert_frames(sequence, count)
            lengths.append(len(sequence))
        if not lost:
            assert lengths[-1] in [
                sum(points(n).tobytes() in whole[: size - slack] for n in range(8))
                for slack in (0, 1)  # A flag follows the points.
            ]
    assert lengths == sorted(lengths)
    assert lengths[-1] == 8
    assert max(np.diff(lengths)) <= max(lost, 1)


def test_a_killed_ros_1_recorder_leaves_a_last_chunk_without_a_size(tmp_path):
    data = bytearray((path := recorded("bag", tmp_path / "a")).read_bytes())
    index = data.index(b"index_pos=") + 10
    data[index : index + 8] = bytes(8)
    size = data.rindex(b"size=") + 5
    data[size : size + 8] = bytes(8)
    path.write_bytes(data[: data.index(points(7).tobytes()) + 100])
    sequence = wb.read_sequence(path)
    assert len(sequence) == 7
    assert_frames(sequence)


def test_a_database_that_is_cut_off_gives_only_whole_frames(tmp_path):
    file = data_file(recorded("db3", tmp_path / "a", frames=30, count=2000))
    whole = file.read_bytes()
    for share in (0.3, 0.55, 0.8, 0.9999):
        file.write_bytes(whole[: int(share * len(whole))])
        sequence = wb.read_sequence(file)
        assert "cut off" in sequence.notice
        assert len(sequence) >= 30 * share - 5
        assert_frames(sequence, 2000)


def test_a_killed_recorders_write_ahead_log_is_read_without_any_metadata(tmp_path):
    file = data_file(recorded("db3", tmp_path / "a", frames=2))
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; INSERT INTO messages (topic_id, timestamp, data) "
            "SELECT topic_id, timestamp + 1000000000, data FROM messages"
        )
        shutil.copytree(file.parent, tmp_path / "b", ignore=shutil.ignore_patterns("*.yaml"))
    assert len(wb.read_sequence(tmp_path / "b")) == 4


def test_the_files_of_a_split_bag_are_joined_in_the_order_of_time(tmp_path):
    (folder := tmp_path / "split").mkdir()
    for part, frames in [(9, (0, 1)), (10, (2, 3))]:
        bag = Bag("bag")
        for frame in frames:
            bag.cloud(frame, points(frame))
        bag.write(folder / f"drive_{part}")
    sequence = wb.read_sequence(folder)
    assert len(sequence) == 4
    assert_frames(sequence)
    recorded("bag", folder / "walk")
    with pytest.raises(wb.WorkbenchError, match="several recordings"):
        wb.read_sequence(folder)


def test_memory_holds_a_few_frames_however_many_there_are(tmp_path):
    path = recorded("bag-lz4", tmp_path / "a", frames=100, count=5000)
    wb.read_sequence(path)[0]
    tracemalloc.start()
    assert sum(map(len, wb.read_sequence(path))) == 500_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def transform(x=0, y=0, z=0, **degrees):
    matrix = np.eye(4)
    for axis, angle in degrees.items():
        matrix[:3, :3] @= Rotation.from_euler(axis[-1], angle, degrees=True).as_matrix()
    matrix[:3, 3] = x, y, z
    return matrix


def robot(time):
    return transform(3 * time, -time, about_z=170 + 20 * time)


MOUNT, IMU = transform(1, 0, 2, about_y=15), transform(0, 0.5, 0, about_x=180)


def driven(kind, add_pose, frame="lidar", clock=0):
    bag = Bag(kind)
    bag.transform(0, "base_link", "lidar", MOUNT, "/tf_static")
    bag.transform(0, "base_link", "imu", IMU, "/tf_static")
    for time in np.arange(0, 2, 0.125):
        add_pose(bag, time)
    for time in (0.01, 0.4, 0.99, 1.9, 9):
        bag.cloud(time - clock, points(0), frame=frame, delay=clock or 0.03)
    return bag


def by_tf(bag, time):
    bag.transform(time, "/odom", "/base_link", robot(time))
    bag.transform(time, "map", "odom", transform(50 * (time > 1)))


@pytest.mark.parametrize("kind", ["bag-lz4", "db3"])
@pytest.mark.parametrize(
    "add_pose", [by_tf, lambda bag, time: bag.odometry(time, "imu", robot(time) @ IMU)]
)
def test_poses_are_interpolated_in_a_world_that_does_not_jump(kind, add_pose, tmp_path):
    sequence = wb.read_sequence(driven(kind, add_pose).write(tmp_path / "a"))
    for frame, time in enumerate((0.01, 0.4, 0.99, 1.9)):
        np.testing.assert_allclose(sequence.pose(frame), robot(time) @ MOUNT, atol=1e-3)
    assert sequence.pose(4) is None


def test_a_map_serves_where_the_robot_is_fixed_to_odom(tmp_path):
    bag = driven("mcap", lambda bag, time: bag.transform(time, "map", "odom", robot(time)))
    bag.transform(0, "odom", "base_link", np.eye(4), "/tf_static")
    pose = wb.read_sequence(bag.write(tmp_path / "a")).pose(1)
    np.testing.assert_allclose(pose, robot(0.4) @ MOUNT, atol=1e-4)


def test_a_sensor_with_a_clock_of_its_own_is_placed_by_the_time_of_recording(tmp_path):
    sequence = wb.read_sequence(driven("mcap", by_tf, clock=1000).write(tmp_path / "a"))
    np.testing.assert_allclose(sequence.pose(1), robot(0.4) @ MOUNT, atol=1e-4)


def test_clouds_in_a_map_need_no_moving(tmp_path):
    sequence = wb.read_sequence(driven("mcap", by_tf, "map").write(tmp_path / "a"))
    np.testing.assert_array_equal(sequence.pose(1), np.eye(4))


@pytest.mark.parametrize(
    ("add_pose", "notice"),
    [
        (lambda bag, time: bag.transform(time, "map", "base_link", np.eye(4)), ""),
        (lambda bag, time: bag.transform(time, "chassis", "base_link", robot(time)), ""),
        (lambda bag, time: bag.odometry(time, "gps", robot(time)), "link lidar to gps."),
    ],
)
def test_transforms_that_do_not_place_the_sensor_in_a_world_are_no_poses(
    add_pose, notice, tmp_path
):
    sequence = wb.read_sequence(driven("mcap", add_pose).write(tmp_path / "a"))
    assert sequence.pose(1) is None
    assert sequence.notice.endswith(notice)


def test_a_bag_s_metadata_stands_for_its_folder(tmp_path):
    bag = Bag()
    for frame in range(2):
        bag.cloud(frame / 10, np.eye(3))
    folder = bag.write(tmp_path / "drive")
    sequence = wb.read_sequence(folder / "metadata.yaml")
    assert (sequence.path, len(sequence)) == (folder, 2)
