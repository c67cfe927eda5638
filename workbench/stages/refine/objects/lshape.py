"""L-shape fitting by the closeness criterion (Zhang et al., 2017), in metres from the sensor."""

import math

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import inline
from workbench.core.simd import (
    WIDTH,
    broadcast,
    lane_count,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    select,
    store,
)

_ANGLES = 18
_PANEL = 0.1
"""How far the panels of a vehicle curve away from its box."""
_SIDE = 0.4
"""Points within this distance of a side count towards its place."""
_COST_OF_AREA = 0.2
_COMPASS = np.array([part(np.arange(8) * np.pi / 4) for part in (np.cos, np.sin)])


@inline
def fit_corner(plan: Floats, count: int, outline: Floats, is_fine: bool) -> tuple[float, float]:
    """The yaw of the two sides that these points follow, and how closely they do, from 0 to 1.

    One rounded corner fits many yaws, so a wide rectangle around the whole outline has a cost.
    """
    coarse = _ANGLES if is_fine else _ANGLES // 3
    yaw, step, best, flatness = np.pi / 4, np.pi / 2 / coarse, -np.inf, 0.0
    for turns in (coarse, 7):
        middle = yaw
        for turn in range(turns):
            angle = middle + (turn - turns // 2) * step
            cos, sin = math.cos(angle), math.sin(angle)
            back, front, right, left = bounds(outline, 8, cos, sin)
            along, across = front - back, left - right
            cost = _COST_OF_AREA * along * across / max(math.sqrt(along**2 + across**2), 1.0)
            if 1 - cost > best:
                closeness = _closeness(plan, count, cos, sin)
                if closeness - cost > best:
                    yaw, best, flatness = angle, closeness - cost, closeness
        step /= 4
    return yaw, flatness


@inline
def bounds(plan: Floats, count: int, cos: float, sin: float) -> tuple[float, float, float, float]:
    """The least and the greatest coordinate of (2, N) points along a direction, and across."""
    back = right = broadcast(np.inf)
    front = left = broadcast(-np.inf)
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, plan[0, 0]), load(plan[1], i, count, plan[1, 0])
        along, across = x * cos + y * sin, y * cos - x * sin
        back, front = minimum(back, along), maximum(front, along)
        right, left = minimum(right, across), maximum(left, across)
    return lane_min(back), lane_max(front), lane_min(right), lane_max(left)


@inline
def _closeness(plan: Floats, count: int, cos: float, sin: float) -> float:
    back, front, right, left = bounds(plan, count, cos, sin)
    end = back if back + front > 0 else front
    side = right if right + left > 0 else left
    # A stray point would hold a side away from the others, so each moves to its points' mean.
    ends, sides, at_end, at_side = broadcast(0.0), broadcast(0.0), 0, 0
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, np.nan), load(plan[1], i, count, np.nan)
        along, across = x * cos + y * sin - end, y * cos - x * sin - side
        is_end = (along * along < _SIDE**2) & (along * along < across * across)
        is_side = (across * across < _SIDE**2) & ~is_end
        ends, at_end = ends + select(is_end, along, 0.0), at_end + lane_count(is_end)
        sides, at_side = sides + select(is_side, across, 0.0), at_side + lane_count(is_side)
    end, side = end + lane_sum(ends) / max(at_end, 1), side + lane_sum(sides) / max(at_side, 1)
    total = broadcast(0.0)
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, 1e9), load(plan[1], i, count, 2e9)
        along, across = x * cos + y * sin - end, y * cos - x * sin - side
        squares = minimum(along * along, across * across)
        total = total + broadcast(_PANEL**2) / (squares + _PANEL**2)
    return lane_sum(total) / max(count, 1)


@inline
def trace_outline(points: Floats, yaw: float, stride: int, reach: Floats, outline: Floats) -> None:
    """The outermost points in eight directions from the yaw on, and how far they reach."""
    east, north = load(_COMPASS[0], 0, 8, 0.0), load(_COMPASS[1], 0, 8, 0.0)
    cos = east * math.cos(yaw) - north * math.sin(yaw)
    sin = north * math.cos(yaw) + east * math.sin(yaw)
    farthest, x, y = broadcast(-np.inf), broadcast(0.0), broadcast(0.0)
    for i in range(0, len(points), stride):
        along = cos * points[i, 0] + sin * points[i, 1]
        is_farther = farthest < along
        if is_farther:
            x, y = select(is_farther, points[i, 0], x), select(is_farther, points[i, 1], y)
            farthest = maximum(farthest, along)
    store(reach, 0, 8, farthest)
    store(outline[0], 0, 8, x)
    store(outline[1], 0, 8, y)
