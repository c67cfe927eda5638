"""Poses as (4, 4) matrices, and the text files of times, poses and calibration beside sweeps."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.formats.common.files import failures_of
from workbench.formats.common.lines import Dialect, LineReader, is_comment

_EARTH_RADIUS = 6378137.0
_DATE = re.compile(r'(?m)^[ \t"]*(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d(?:[.,]\d+)?)')


@dataclass(frozen=True, eq=False)
class Calibration:
    """How a KITTI sensor's points map into its left colour camera."""

    sensor_to_camera: Floats
    """(4, 4), to the rectified coordinates of camera 0, in which KITTI gives boxes and poses."""
    projection: Floats
    """(3, 4) P2, from those coordinates to pixels."""
    imu_to_sensor: Floats | None = None


def homogeneous(rows: Floats) -> Floats:
    """Pad (..., 3, 3) rotations or (..., 3, 4) transforms to (..., 4, 4)."""
    matrices = np.tile(np.eye(4), (*rows.shape[:-2], 1, 1))
    matrices[..., :3, : rows.shape[-1]] = rows
    return matrices


def pose_matrices(poses: Floats) -> Floats:
    """Convert (..., 7) positions and quaternions, in the order x y z qx qy qz qw."""
    quaternions = poses[..., 3:] / np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)
    x, y, z, w = np.moveaxis(quaternions, -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), poses[..., 0]],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), poses[..., 1]],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), poses[..., 2]],
    ]
    return homogeneous(np.moveaxis(np.array(rows), (0, 1), (-2, -1)))


def interpolated(times: Floats, poses: Floats, wanted: Floats) -> Floats:
    """Interpolate (N, 4, 4) poses at rising `times`. Beyond either end, the motion continues."""
    if len(times) == 1:
        return np.repeat(poses, len(wanted), axis=0)
    from scipy.spatial.transform import Rotation

    after = np.searchsorted(times, wanted).clip(1, len(times) - 1)
    share = ((wanted - times[after - 1]) / (times[after] - times[after - 1]))[:, None]
    first, second = poses[after - 1], poses[after]
    turns = Rotation.from_matrix(first[:, :3, :3].mT @ second[:, :3, :3]).as_rotvec()
    result = homogeneous(first[:, :3, :3] @ Rotation.from_rotvec(share * turns).as_matrix())
    result[:, :3, 3] = (1 - share) * first[:, :3, 3] + share * second[:, :3, 3]
    return result


def read_times(path: Path) -> Floats:
    """Seconds after the first line. Each line has a number, or a date and a time of day."""
    with failures_of("read", path):
        if dates := _DATE.findall(_text(path)):
            try:
                stamps = np.array(["T".join(d).replace(",", ".") for d in dates], "datetime64[ns]")
            except ValueError as error:
                raise WorkbenchError("it holds a date that does not exist") from error
            return np.asarray((stamps - stamps[0]) / np.timedelta64(1, "s"))
        return in_seconds(_table(path, (1,))[:, 0])


def in_seconds(stamps: Floats) -> Floats:
    """Stamps since 1970 may count milli-, micro- or nanoseconds. Only one gives a recent date."""
    return stamps / 1000.0 ** max(0, int(np.log10(max(stamps[0], 1) / 1e8) // 3))


def read_poses(path: Path) -> tuple[Floats, Floats | None]:
    """The poses of a file in KITTI's form or TUM's, and their times if it has them."""
    with failures_of("read", path):
        table = _table(path, (8, 12, 16))
        times = in_seconds(table[:, 0]) if table.shape[1] == 8 else None
        if times is None:
            poses = homogeneous(table[:, :12].reshape(-1, 3, 4))
        elif (np.diff(times) > 0).all() and table[:, 4:].any(axis=1).all():
            poses = pose_matrices(table[:, 1:])
        else:
            raise WorkbenchError("its lines should be a rising time, x, y, z and a quaternion")
        if not np.allclose(poses[:, :3, :3] @ poses[:, :3, :3].mT, np.eye(3), atol=0.01):
            raise WorkbenchError("its lines are not the rows of rigid transforms")
    return poses, times


def read_oxts(paths: list[Path]) -> Floats:
    """The poses of KITTI's GPS and IMU, on a Mercator plane that is true at the first."""
    from scipy.spatial.transform import Rotation

    tables = []
    for path in paths:
        with failures_of("read", path):
            tables.append(_table(path, (30,))[:, :6])
    table = np.concatenate(tables)
    latitude, longitude = np.radians(table[:, :2].T)
    scale = _EARTH_RADIUS * np.cos(latitude[0])
    places = np.column_stack([scale * longitude, scale * np.arcsinh(np.tan(latitude)), table[:, 2]])
    poses = homogeneous(Rotation.from_euler("xyz", table[:, 3:]).as_matrix())
    poses[:, :3, 3] = places - places[0]
    return poses


def read_calibration(path: Path) -> Calibration:
    """Read the file of KITTI's odometry, tracking or object data, or the folder of a raw day."""
    with failures_of("read", path):
        if path.is_dir():
            cameras = _entries(path / "calib_cam_to_cam.txt")
            entries = {
                "p2": cameras.get("p_rect_02", np.empty(0)),
                "r_rect": cameras.get("r_rect_00", np.empty(0)),
                "tr": _rigid(path / "calib_velo_to_cam.txt"),
            }
            if (imu := path / "calib_imu_to_velo.txt").exists():
                entries["tr_imu_velo"] = _rigid(imu)
        else:
            entries = _entries(path)

        def matrix(columns: int, *names: str) -> Floats | None:
            if (name := next((each for each in names if each in entries), None)) is None:
                return None
            if len(entries[name]) != 3 * columns or not np.isfinite(entries[name]).all():
                raise WorkbenchError(f"its {name.capitalize()} should have {3 * columns} numbers")
            return homogeneous(entries[name].reshape(3, columns))

        to_camera, projection = matrix(4, "tr", "tr_velo_cam", "tr_velo_to_cam"), matrix(4, "p2")
        if to_camera is None or projection is None:
            raise WorkbenchError("it should have the lines P2 and Tr, as a KITTI calibration does")
        if (rectification := matrix(3, "r_rect", "r0_rect")) is not None:
            to_camera = rectification @ to_camera
        if not abs(np.linalg.det(to_camera) - 1) < 0.01:
            raise WorkbenchError("its Tr is not a rigid transform")
        return Calibration(to_camera, projection[:3], matrix(4, "tr_imu_velo", "tr_imu_to_velo"))


def _rigid(path: Path) -> Floats:
    entries = _entries(path)
    if (len(entries.get("r", ())), len(entries.get("t", ()))) != (9, 3):
        raise WorkbenchError(f"{path.name} should have the lines R and T")
    return np.column_stack([entries["r"].reshape(3, 3), entries["t"]]).ravel()


def _entries(path: Path) -> dict[str, Floats]:
    """The numbers of each line that begins with a name, by that name in lower case."""
    lines = re.findall(r"(?m)^\W*([A-Za-z]\w*)[\s:=\"]*?[ \t:=,;](.*)", _text(path))
    return {name.lower(): np.array(_numbers(rest.lstrip(" \t:=")), float) for name, rest in lines}


def _table(path: Path, widths: tuple[int, ...]) -> Floats:
    """Rows of equally many numbers. Comments, empty rows and titles above them are skipped."""
    rows: list[Floats] = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        values = [] if is_comment(line) else _numbers(line, widths)
        is_title = not rows and 2 * sum(isinstance(each, float) for each in values) < len(values)
        if not values or (is_title and None in values):
            continue
        allowed = (len(rows[0]),) if rows else widths
        if len(values) not in allowed or not np.isfinite(row := np.array(values, float)).all():
            wanted = " or ".join(map(str, allowed)) + (" number" if allowed == (1,) else " numbers")
            raise WorkbenchError(f"line {number:,} should have {wanted}")
        rows.append(row)
    if not rows:
        raise WorkbenchError("it holds no rows of numbers")
    return np.array(rows)


def _numbers(line: str, widths: tuple[int, ...] = (3, 9, 12)) -> list[float | None]:
    """None for a cell of text. Commas are decimal marks where that gives one of the widths."""
    cells = re.findall(r"[^\s;\"]+", line.strip().strip(","))
    if "." in line or len(cells) not in widths or any(each.endswith(",") for each in cells):
        cells = re.findall(r"[^\s;\",]+", line)
    return [Dialect().number(each.replace(",", ".")) for each in cells]


def _text(path: Path) -> str:
    with path.open("rb") as file, LineReader(file) as lines:
        return "\n".join(iter(lines.take_line, None))
