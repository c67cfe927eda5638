"""Folders of frames and KITTI's layouts: their order, times, poses and calibration."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from workbench.core.parameters import ParameterError
from workbench.sequences.opening import as_sequence, is_sequence


def frames(folder, names, suffix=".bin"):
    """The x of each frame's points is its place among the names."""
    folder.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(names):
        np.array([[place, 1, 2, 0.5]] * 2, "<f4").tofile(folder / f"{name}{suffix}")
    return folder


def order(sequence):
    return [cloud.xyz[0, 0] for cloud in sequence]


def rigid(place, angles):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("ZYX", angles).as_matrix(), place
    return matrix


def line(values):
    return " ".join(f"{each:.12e}" for each in np.ravel(values))


def poses_of(sequence):
    return np.array([sequence.pose(index) for index in range(len(sequence))])


POSES = np.array([rigid((2 * n, 0.1 * n, 0), (0.05 * n, 0.01 * n, -0.02 * n)) for n in range(4)])
TO_CAMERA = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])
RECTIFY, FROM_IMU = rigid(0, (0.01, 0.007, 0.004)), rigid((-0.8, 0.3, -0.8), (0, 0.002, 0.015))
P2 = np.array([[721.5, 0, 609.6, 44.9], [0, 721.5, 172.9, 0.2], [0, 0, 1, 0.003]])
NUMBERS = [f"{n:06d}" for n in range(4)]


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (["scan9", "scan10", "scan11"], [0, 0.1, 0.2]),
        (["000005", "000010", "000015"], [0, 0.1, 0.2]),
        (["000084", "000085", "000088"], [0, 0.1, 0.4]),
        (["1673400471.25", "1673400471.5", "1673400472.05"], [0, 0.25, 0.8]),
        (["c_1583836591_982590976", "c_1583836592_82590976"], [0, 0.1]),
        (["1673400471250", "1673400471300"], [0, 0.05]),
        (["315969904359876000", "315969904459876000"], [0, 0.1]),
        (
            [f"n015-2018-07-24-11-22-45__TOP__15324029276{n}7951.pcd" for n in (4, 9)],
            [0, 0.05],
        ),
        (["2024-05-01_10-00-59.950", "2024-05-01_10-01-00.150"], [0, 0.2]),
        (["9.800", "10.050"], [0, 0.25]),
    ],
)
def test_names_give_the_order_and_the_times(names, times, tmp_path):
    sequence = wb.read_sequence(frames(tmp_path, names))
    assert is_sequence(tmp_path)
    assert order(sequence) == list(range(len(names)))
    assert sequence.name(1) == names[1]
    np.testing.assert_allclose(sequence.times, times, atol=1e-6)
    assert ("10 frames a second are assumed" in sequence.notice) == (names[0][:2] in ("sc", "00"))


def test_a_rate_replaces_the_stated_times_and_the_options_reach_each_frame(tmp_path):
    (frames(tmp_path, NUMBERS) / "times.txt").write_text("nonsense")
    sequence = wb.read_sequence(tmp_path, rate=4, unit="mm")
    assert (sequence.times.tolist(), sequence.notice) == ([0, 0.25, 0.5, 0.75], "")
    assert sequence[-1].source.unit == "mm"


@pytest.mark.parametrize(
    "text",
    [
        "5.0\n5.2\n5.3\n5.6",
        "\ufeffTimes of the drive\r\n\r\nseconds\r\n5,0\r\n5,2\r\n\r\n5,3\r\n5,6\r\n",
        "".join(f"1673400471{n}00000000\n" for n in (0, 2, 3, 6)),
        "".join(f"2011-09-26 13:02:25.{n}00000001\n" for n in (0, 2, 3, 6)),
    ],
)
def test_a_file_of_times_is_read_as_people_save_it(text, tmp_path):
    (frames(tmp_path, NUMBERS) / "Times.TXT").write_bytes(text.encode())
    sequence = wb.read_sequence(tmp_path)
    assert (len(sequence), sequence.notice) == (4, "")
    np.testing.assert_allclose(sequence.times, [0, 0.2, 0.3, 0.6], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\n1\n", "2 rows for 4 frames"),
        ("0\n2\n1\n3", "do not rise"),
        ("0\nx\n2\n3", "line 2"),
        ("n/a\n1\n2\n3\n4", "line 1"),
        ("about 0.5\n1\n2\n3\n4", "line 1"),
    ],
)
def test_wrong_times_are_refused(text, cause, tmp_path):
    (frames(tmp_path, NUMBERS) / "times.txt").write_text(text)
    with pytest.raises(wb.WorkbenchError, match=f"{cause}.*give --rate"):
        wb.read_sequence(tmp_path)


def test_other_files_are_no_frames(tmp_path):
    frames(frames(tmp_path, [*NUMBERS, "map"]), NUMBERS, ".png")
    frames(tmp_path / "data", ["1", "2"])
    sequence = wb.read_sequence(tmp_path)
    assert order(sequence) == [0, 1, 2, 3]
    assert "Left out 5 other files" in sequence.notice
    assert not is_sequence(frames(tmp_path / "scans", ["church", "bridge"]))
    for path, cause in [("map.bin", "one cloud"), ("nothing", "no such file")]:
        assert not is_sequence(tmp_path / path)
        with pytest.raises(wb.WorkbenchError, match=cause):
            wb.read_sequence(tmp_path / path)


def test_poses_in_tums_form_are_interpolated(tmp_path):
    (frames(tmp_path, NUMBERS[:2]) / "times.txt").write_text("10.25\n11.5\n")
    rows = [[10 + t, 2 * t, 0, 0, 0, 0, np.sin(t / 4), np.cos(t / 4)] for t in range(3)]
    np.savetxt(tmp_path / "poses.txt", rows, header="timestamp tx ty tz qx qy qz qw")
    expected = [rigid((2 * t, 0, 0), (t / 2, 0, 0)) for t in (0.25, 1.5)]
    np.testing.assert_allclose(poses_of(wb.read_sequence(tmp_path)), expected, atol=1e-9)


@pytest.mark.parametrize("poses", ["sequences/00/poses.txt", "poses/00.txt"])
def test_the_camera_poses_of_kitti_odometry_become_the_sensors(poses, tmp_path):
    home = frames(tmp_path / "sequences/00/velodyne", NUMBERS[1:]).parent
    (tmp_path / "poses").mkdir()
    of_camera = TO_CAMERA @ POSES @ np.linalg.inv(TO_CAMERA)
    np.savetxt(tmp_path / poses, of_camera[:, :3].reshape(-1, 12))
    np.savetxt(home / "times.txt", [0, 0.1, 0.25, 0.3])
    unconverted = wb.read_sequence(home)
    assert unconverted.pose(0) is None
    assert "calib.txt is missing" in unconverted.notice

    (home / "calib.txt").write_text(
        f"P0: {line(0 * P2)}\nP2: {line(P2)}\nTr: {line(TO_CAMERA[:3])}"
    )
    for path in (home, home / "velodyne"):
        sequence = wb.read_sequence(path)
        np.testing.assert_allclose(poses_of(sequence), POSES[1:], atol=1e-9)
        np.testing.assert_allclose(sequence.times, [0, 0.15, 0.2])
        np.testing.assert_allclose(sequence.calibration.projection, P2)
    np.savetxt(tmp_path / poses, POSES[:, :3].reshape(-1, 12))
    np.testing.assert_allclose(poses_of(wb.read_sequence(home)), POSES[1:], atol=1e-9)


def oxts_lines():
    """What an IMU records while the sensor has POSES, with x to the east at 49 degrees north."""
    for pose in POSES @ FROM_IMU:
        east, north = np.degrees(pose[:2, 3] / 6378137)
        yaw, pitch, roll = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX")
        place = 49 + north, 8 + east / np.cos(np.radians(49)), 110 + pose[2, 3]
        yield line([*place, roll, pitch, yaw, *[0] * 24]) + "\n"


def assert_drive(sequence):
    assert (order(sequence), sequence.notice) == ([0, 1, 2, 3], "")
    found = poses_of(sequence)
    np.testing.assert_allclose(np.linalg.inv(found[0]) @ found, POSES, atol=1e-4)
    np.testing.assert_allclose(
        sequence.calibration.sensor_to_camera, RECTIFY @ TO_CAMERA, atol=1e-9
    )
    np.testing.assert_allclose(sequence.calibration.projection, P2)


def test_a_kitti_tracking_sequence_finds_its_calibration_and_gps(tmp_path):
    folder = frames(tmp_path / "velodyne/0007", NUMBERS)
    calibration = (
        f"P2: {line(P2)}  \nR_rect {line(RECTIFY[:3, :3])}  \nTr_velo_cam {line(TO_CAMERA[:3])}  \n"
        f"Tr_imu_velo {line(FROM_IMU[:3])}  \n"
    )
    for name, text in [("calib", calibration), ("oxts", "".join(oxts_lines()))]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "0007.txt").write_text(text)
    assert_drive(wb.read_sequence(folder))
    with pytest.raises(wb.WorkbenchError, match=r"several sequences; open one, such as .*0007"):
        wb.read_sequence(tmp_path)


def test_a_raw_kitti_drive_finds_its_days_calibration(tmp_path):
    drive = tmp_path / "2011_09_26_drive_0001_sync"
    sweeps = frames(drive / "velodyne_points/data", [f"{n:010d}" for n in range(4)])
    stamps = "".join(f"2011-09-26 13:02:25.{n}03000000\n" for n in range(4))
    (sweeps.parent / "timestamps.txt").write_text(stamps)
    (drive / "oxts/data").mkdir(parents=True)
    for number, text in enumerate(oxts_lines()):
        (drive / f"oxts/data/{number:010d}.txt").write_text(text)
    head = "calib_time: 15-Mar-2012 11:37:16\n"
    for name, matrix in [("velo_to_cam", TO_CAMERA), ("imu_to_velo", FROM_IMU)]:
        text = f"{head}R: {line(matrix[:3, :3])}\nT: {line(matrix[:3, 3])}\n"
        (tmp_path / f"calib_{name}.txt").write_text(text)
    cameras = f"{head}R_rect_00: {line(RECTIFY[:3, :3])}\nP_rect_02: {line(P2)}\n"
    (tmp_path / "calib_cam_to_cam.txt").write_text(cameras)
    for path in (drive, sweeps.parent, sweeps):
        assert_drive(wb.read_sequence(path))


def test_arrays_in_memory_are_a_sequence():
    arrays = [np.full((5, 3), n) for n in range(4)]
    assert order(as_sequence(arrays)) == [0, 1, 2, 3]
    sequence = wb.CloudsInMemory(arrays, times=[3, 4, 6, 7], poses=POSES)
    assert sequence.times.tolist() == [0, 1, 3, 4]
    np.testing.assert_array_equal(poses_of(sequence), POSES)
    for wrong in ({"times": [1, 1, 2, 3]}, {"poses": POSES[:2]}, {"rate": 0}):
        with pytest.raises(ParameterError, match=next(iter(wrong))):
            wb.CloudsInMemory(arrays, **wrong)
