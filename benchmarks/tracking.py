"""From files to tracks, against Patchwork++, `dbscan`, KISS-ICP and a Kalman filter."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import laspy
import numpy as np
import pypatchworkpp
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import workbench as wb
from benchmarks.driving import peer_labels
from benchmarks.race import Figure, Outcome, Race, silenced
from benchmarks.scans import Scans
from workbench.core.arrays import Floats, Keys, Labels
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.sequences.tracking.frames import track_frames
from workbench.sequences.tracking.model import Tracking

_BAR, _ROUNDS = 4, 2
_PEER = "Patchwork++, dbscan, KISS-ICP and Kalman"
_MOST_DRIFT = 0.02
_GATE, _PATIENCE = 2.0, 5


def outcomes(scans: Scans) -> Iterator[Outcome]:
    yield _drift(SAMPLE_CLOUDS / "drive")
    for folder in sorted(scans.folder.glob("sequences/*/")):
        with tempfile.TemporaryDirectory() as scratch:
            for file in folder.glob("*.laz"):
                _read(file).astype(np.float32).tofile(Path(scratch, f"{file.stem}.bin"))
            yield _race(f"{folder.name}, .bin", sorted(Path(scratch).iterdir()))
        yield _race(f"{folder.name}, LAZ", sorted(folder.glob("*.laz")))


def _race(case: str, files: list[Path]) -> Race:
    """The contestants take turns, and each one's best time counts."""
    rounds = [[_timed(run, files) for run in (_ours, _theirs)] for _ in range(_ROUNDS)]
    (ours, our_path), (theirs, their_path) = (
        min(each, key=lambda run: run[0]) for each in zip(*rounds, strict=True)
    )
    apart, driven = np.linalg.norm(our_path[-1] - their_path[-1]), _length(their_path)
    check = f"{1 / ours:.0f} frames a second; the paths end {apart:.2f} m apart in {driven:.0f} m"
    return Race(
        f"{case}, a frame", ours, _PEER, theirs, _BAR, check, bool(apart < _MOST_DRIFT * driven)
    )


def _timed(run: Callable[[list[Path]], Floats], files: list[Path]) -> tuple[float, Floats]:
    started = time.perf_counter()
    path = run(files)
    return (time.perf_counter() - started) / len(files), path


def _drift(folder: Path) -> Figure:
    sequence = wb.read_sequence(folder)
    poses = np.array([sequence.pose(index) for index in range(len(sequence))])
    true, files = (np.linalg.inv(poses[0]) @ poses)[:, :3, 3], sorted(folder.glob("*.laz"))
    paths = _our_path(wb.CloudsInMemory(sequence)), _theirs(files)
    ours, theirs = (np.linalg.norm(path[-1] - true[-1]) for path in paths)
    return Figure(
        f"drift on the simulated drive of {_length(true):.0f} m, which starts at speed: "
        f"{ours:.2f} m, KISS-ICP {theirs:.2f} m",
        bool(ours <= theirs),
    )


def _length(path: Floats) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def _ours(files: list[Path]) -> Floats:
    return _our_path(wb.read_sequence(files[0].parent))


def _our_path(sequence: wb.CloudSequence) -> Floats:
    path = []
    for frame in track_frames(sequence, wb.load_recipe("driving"), Tracking(), wb.Work()):
        assert len(frame.result.columns["track"]) > frame.result.labels.max()
        path.append(frame.pose[:3, 3])
    return np.array(path)


def _read(file: Path) -> Floats:
    if file.suffix == ".bin":
        return np.fromfile(file, np.float32).reshape(-1, 4).astype(np.float64)
    scan = laspy.read(file)
    return np.column_stack([scan.xyz, scan.intensity / 65535])


def _theirs(files: list[Path]) -> Floats:
    settings, config = pypatchworkpp.Parameters(), load_config(None)
    settings.verbose = config.data.deskew = False
    with silenced():
        patchwork = pypatchworkpp.patchworkpp(settings)
    odometry, tracker, path = KissICP(config), _KalmanTracker(), []
    for file in files:
        labels = peer_labels(patchwork, sweep := _read(file))
        odometry.register_frame(np.ascontiguousarray(sweep[:, :3]), np.empty(0))
        pose = odometry.last_pose
        tracker.update((_centroids(sweep, labels) @ pose[:3, :3].T + pose[:3, 3])[:, :2])
        path.append(pose[:3, 3])
    return np.array(path)


def _centroids(sweep: Floats, labels: Labels) -> Floats:
    rows = np.flatnonzero(labels >= 0)
    sums = np.column_stack([np.bincount(labels[rows], sweep[rows, axis]) for axis in range(3)])
    return np.asarray(sums / np.bincount(labels[rows])[:, None].clip(min=1))


class _KalmanTracker:
    """Constant velocity in plan, with Hungarian matching. Time is counted in frames."""

    def __init__(self) -> None:
        self.states, self.covariances = np.empty((0, 2, 2)), np.empty((0, 2, 2))
        self.numbers, self.missed, self.count = np.empty(0, np.int64), np.empty(0, np.int64), 0

    def update(self, places: Floats) -> Keys:
        step = np.array([[1.0, 1], [0, 1]])
        states, covariances = (
            step @ self.states,
            step @ self.covariances @ step.T + 0.01 * np.eye(2),
        )
        distances = cdist(states[:, 0], places).clip(max=_GATE)
        old, new = linear_sum_assignment(distances)
        old, new = (each[distances[old, new] < _GATE] for each in (old, new))
        gains = covariances[old, :, :1] / (covariances[old, :1, :1] + 0.1)
        states[old] += gains * (places[new] - states[old, 0])[:, None]
        covariances[old] -= gains * covariances[old, :1]
        numbers, born = np.empty(len(places), np.int64), np.setdiff1d(range(len(places)), new)
        numbers[new], numbers[born] = self.numbers[old], self.count + np.arange(len(born))
        self.missed += 1
        self.missed[old], kept = 0, self.missed <= _PATIENCE
        kept[old], self.count = True, self.count + len(born)
        self.states = np.vstack([states[kept], places[born, None] * [[1], [0]]])
        self.covariances = np.vstack([covariances[kept], np.tile(np.eye(2), (len(born), 1, 1))])
        self.numbers = np.append(self.numbers[kept], numbers[born])
        self.missed = np.append(self.missed[kept], 0 * born)
        return numbers
