"""Outlines of neighbourhoods, to draw over a step."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.step import Lines
from workbench.spatial.points import Points

NEUTRAL = -1
"""The id of a line that has no cluster's colour."""

_MOST_SIDES, _FEWEST_SIDES, _MOST_SEGMENTS = 40, 16, 2000


def circles(points: Points, centers: Floats, radius: float, is_ball: bool = True) -> Floats:
    """(S, 2, D) segments of a circle around each centre, along the cloud's two longest axes.

    If it `is_ball`, a single centre in a cloud that is not flat gets all three great circles.
    """
    extents = (points.high - points.low)[:3]
    first, second, third = np.argsort(-extents, kind="stable")
    planes = [(first, second)]
    if is_ball and len(centers) == 1 and extents[third] > 0:
        planes += [(first, third), (second, third)]
    # Many circles are small on the screen, and each segment takes time to draw.
    sides = np.clip(_MOST_SEGMENTS // max(len(centers), 1), _FEWEST_SIDES, _MOST_SIDES)
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    rings = centers[:, None, None] + circle @ np.eye(len(points.axes))[np.array(planes)]
    return np.stack([rings[:, :, :-1], rings[:, :, 1:]], axis=3).reshape(-1, 2, len(points.axes))


def lines_of(*parts: tuple[Floats, int]) -> Lines:
    """Join sets of segments, each of which has the colour of one id."""
    ids = np.array([each for _, each in parts], np.int32)
    sets = [segments for segments, _ in parts]
    return Lines(np.concatenate(sets), ids.repeat([len(each) for each in sets]))
