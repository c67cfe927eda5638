"""Simulated scans of boxes, by a sensor at the origin. The truth is a box's number, or a label."""

import numpy as np
from scipy.spatial.transform import Rotation

import workbench as wb


def turn(axis, degrees):
    """Rotates rows, as `points @ turn(...)`."""
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix().T


def cast(rays, boxes, floor, reach, noise):
    """Each box is x, y, yaw, length, width, bottom and top. A ray that hits nothing gives zeros."""
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) + 1e-12
    ranges = [np.where(rays[:, 2] < 0, floor / rays[:, 2], np.inf)]
    for x, y, yaw, length, width, bottom, top in boxes:
        back, half = turn("z", -yaw), np.array([length, width, top - bottom]) / 2
        middle = [x, y, (top + bottom) / 2] @ back
        ends = np.array([middle - half, middle + half])[:, None] / (rays @ back)
        near, far = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
        ranges.append(np.where((near > 0) & (near < far), near, np.inf))
    nearest, truth = np.min(ranges, axis=0), np.argmin(ranges, axis=0) - 1
    truth[truth < 0], truth[nearest > reach] = wb.GROUND, wb.LEFT_OUT
    measured = np.random.default_rng(0).normal(np.minimum(nearest, reach), noise)
    return rays * np.where(nearest > reach, 0, measured)[:, None] + 0.0, truth


def sweep():
    """Five cars, from a 40-beam LiDAR. Its upper beams return nothing."""
    tilt, azimuth = np.radians(np.mgrid[-22:6:40j, 0:360:0.45]).reshape(2, -1)
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(tilt)])
    places = [(7, 5, 10), (-8, 6, 80), (12, -4, 170), (-5, -8, 40), (1, 13, 120)]
    return cast(rays, [(*each, 4.3, 1.8, -1.55, -0.25) for each in places], -1.75, 70, 0.01)


def table(pitch=40, wall=False):
    """Three boxes, in a level frame with y ahead. Any wall is box 3, and the largest plane."""
    right, up = np.mgrid[-0.5:0.5:280j, -0.38:0.38:210j].reshape(2, -1)
    rays = np.column_stack([right, np.ones_like(up), up]) @ turn("x", -pitch)
    height = 0.9 * np.sin(np.radians(pitch))
    ahead = 0.9 * np.cos(np.radians(pitch))
    boxes = [(x, ahead - 0.05, 100 * x, 0.09, 0.07, -height, 0.11 - height) for x in (-0.2, 0, 0.2)]
    boxes += [(0, ahead + 0.1, 0, 5, 0.01, -height, 3)] * wall
    xyz, truth = cast(rays, boxes, -height, 3, 0.0006)
    is_on_the_table = xyz[:, 1] > ahead - 0.3
    return xyz[is_on_the_table], truth[is_on_the_table]


def optical(pitch):
    """From the table's frame to that of the camera, with z along the view and y down."""
    return turn("x", 90 + pitch)


def room():
    """From a tripod. The desks hide some of the floor, so the ceiling is the largest plane."""
    rays = np.random.default_rng(0).normal(size=(60_000, 3))
    desks = [(x, y, 0, 1.4, 0.7, -1.3, -0.55) for x in (-2, 0.2, 2.4) for y in (-1.2, 1.5)]
    ceiling = (0, 0, 0, 9, 7, 1.5, 1.6)
    walls = [(x, 0, 0, 0.1, 7, -2, 2) for x in (-3.5, 4)]
    walls += [(0, y, 0, 9, 0.1, -2, 2) for y in (-2.5, 3)]
    return cast(rays, [*desks, ceiling, *walls], -1.3, 20, 0.003)


def finds(labels, truth, count):
    """Whether each of the first boxes is, for the most part, one cluster by itself."""
    for number in range(count):
        inside = truth == number
        cluster = labels == np.bincount(labels[inside & (labels >= 0)], minlength=1).argmax()
        if (inside & cluster).sum() < 0.7 * (inside | cluster).sum():
            return False
    return True
