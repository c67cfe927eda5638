"""A quick simulated drive past boxes, with true tracks and poses."""

from typing import NamedTuple

import numpy as np

import workbench as wb
from tests.sweeps import cast, turn

FLOOR = -1.75
CAR, VAN, PERSON = (4.3, 1.8, 0.2, 1.5), (5.5, 2.0, 0.2, 2.5), (0.5, 0.5, 0, 1.75)


class Mover(NamedTuple):
    x: float
    y: float
    size: tuple
    """Length, width, and the heights of the bottom and the top."""
    velocity: tuple = (0, 0)
    yaw: float = 0


TRAFFIC = (
    Mover(12, 0, CAR, (6, 0)),
    Mover(10, 3.5, VAN, (-9, 0), 180),
    Mover(9, -5, CAR),
    Mover(-7, 7, CAR),
    Mover(4, 9, PERSON, (1.3, 0)),  # The van hides this one for half a second.
    Mover(4, -8, PERSON, (0, 1.2), 90),
)


def drive(frames=12, movers=TRAFFIC, speed=5, turning=4, rate=10, beams=32, firings=600):
    """The clouds, whose field `label` is the mover's number, and the sensor's (N, 4, 4) poses.

    `turning` is in degrees a second. `wb.CloudsInMemory(clouds, poses=poses)` makes a sequence.
    """
    tilt, azimuth = np.meshgrid(np.linspace(-20, 4, beams), np.arange(firings) * 360 / firings)
    tilt, azimuth = np.radians([tilt.T.ravel(), azimuth.T.ravel()])
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(tilt)])
    clouds, poses, place = [], np.tile(np.eye(4), (frames, 1, 1)), np.zeros(3)
    for time, pose in zip(np.arange(frames) / rate, poses, strict=True):
        pose[:3, :3], pose[:3, 3] = turn("z", turning * time).T, place
        boxes = []
        for x, y, (length, width, bottom, top), (along_x, along_y), yaw in movers:
            seen = ([x + along_x * time, y + along_y * time, 0] - place) @ pose[:3, :3]
            heights = FLOOR + bottom, FLOOR + top
            boxes.append((*seen[:2], yaw - turning * time, length, width, *heights))
        xyz, truth = cast(rays, boxes, FLOOR, 60, 0.01)
        hit = truth != wb.LEFT_OUT
        clouds.append(wb.PointCloud(xyz[hit], attributes={"label": truth[hit].astype(np.int32)}))
        place = place + pose[:3, 0] * speed / rate
    return clouds, poses


def save_drive(folder, clouds, poses=None, suffix=".ply"):
    """Write a folder of frames, with poses.txt if there are poses."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, cloud in enumerate(clouds):
        wb.write(folder / f"{index:06d}{suffix}", cloud)
    if poses is not None:
        np.savetxt(folder / "poses.txt", poses[:, :3].reshape(-1, 12))
    return folder
