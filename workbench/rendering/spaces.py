"""The space that is clustered as a scene of its own, with its axes."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Bytes, Floats
from workbench.core.color_spaces import hsv, hue_colors
from workbench.core.wording import in_digits, round_length
from workbench.pipeline.coordinates import EMBEDDING, Space
from workbench.rendering.scene import Scene, extremes

_Notes = list[tuple[Floats, str]]

_AXIS_COLOR = (152, 161, 176, 170)
_MARGIN, _EMBEDDING_MARGIN = 0.1, 0.45
"""Of the longest side. An axis reaches this far past the points."""
_ANGLES = -62.0, 22.0
_HEADROOM = 66
_MOST_SPOTS, _SPOT_SCALE = 8, 2.2
_RIM_SEGMENTS = 72
_TICKS, _TICK_LENGTH = 3, 0.012
"""The least number of ticks on the longest axis, and their length as a share of it."""


class SpaceScene(NamedTuple):
    space: Space
    scene: Scene
    segments: Floats
    """The axes."""
    colors: Bytes
    notes: _Notes
    """The names of the axes."""
    ticks: _Notes

    @classmethod
    def of(cls, space: Space) -> Self:
        values = space.values()
        scene = Scene.of_positions(values, (1.0, 0.0, 0.0) if space.kind == "lab" else (0, 0, 1.0))
        inside = scene.outline
        if space.kind and len(scene.order):  # A small cluster far away is no stray here.
            inside = np.vstack([inside, *extremes(values)])
        low, high = inside.min(axis=0), inside.max(axis=0)
        segments, colors, notes = _cone() if space.kind == "hsv" else _axes(space, low, high)
        marks, ticks = _ticks(space, segments)
        is_flat = scene.is_flat and not np.ptp(segments[..., 2])
        ends = np.vstack([segments.reshape(-1, 3), inside])
        if space.kind == EMBEDDING and (spots := _spots(scene)):
            scene, notes = replace(scene, point_scale=_SPOT_SCALE), notes + spots
        scene = replace(scene, outline=ends, is_flat=is_flat, angles=_ANGLES, headroom=_HEADROOM)
        colors = np.vstack([colors, np.full((len(marks), 4), _AXIS_COLOR, np.uint8)])
        return cls(space, scene, np.vstack([segments, marks]), colors, notes, ticks)

    def has_values_of(self, space: Space) -> bool:
        return space.source is self.space.source and space.axes == self.space.axes


def _spots(scene: Scene) -> _Notes:
    """If all points lie on a few spots, notes say how many each has, which a dot cannot show."""
    if len(np.unique(scene.positions[scene.order[:500]], axis=0)) > _MOST_SPOTS:
        return []
    places = scene.positions[scene.order]
    _, firsts, counts = np.unique(places @ np.sqrt([2, 3, 5]), True, return_counts=True)
    notes = [(places[a], f"{n:,}×") for a, n in zip(firsts, counts, strict=True)]
    return notes if len(notes) <= _MOST_SPOTS else []


def _axes(space: Space, low: Floats, high: Floats) -> tuple[Floats, Bytes, _Notes]:
    """They cross at zero where that means something, and at the lowest corner otherwise."""
    crossing = low
    if space.kind in (EMBEDDING, "lab"):
        crossing, low, high = np.zeros(3), np.minimum(low, 0), np.maximum(high, 0)
    longest = float((high - low).max()) or 1.0
    margin = _EMBEDDING_MARGIN if space.kind == EMBEDDING else _MARGIN
    # An axis along which nothing varies is left out, as z is for flat data.
    shown = [a for a in range(len(space.axes)) if high[a] > low[a] or (a < 2 and space.kind)]
    segments = np.tile(crossing, (max(len(shown), 1), 2, 1))
    for ends, axis in zip(segments, shown, strict=False):
        ends[:, axis] = low[axis], max(high[axis], low[axis] + longest / 3) + margin * longest
    # The ticks give a feature's own values, not those times its weight.
    names = [name.replace(" × ", ", stretched × ") for name in space.axes]
    notes = [(ends[1], names[a]) for ends, a in zip(segments, shown, strict=False)]
    return segments, np.full((len(segments), 4), _AXIS_COLOR, np.uint8), notes


def _ticks(space: Space, axes: Floats) -> tuple[Floats, _Notes]:
    """Short marks across the axes at round values of their features, and those values."""
    spans = axes[:, 1] - axes[:, 0]
    longest, marks, ticks = float(spans.max()), [], []
    for (start, end), span in zip(axes, spans, strict=True) if space.kind != "hsv" else ():
        if span[axis := int(span.argmax())] <= 0:
            continue
        weight = space.weights[axis] if space.weights else 1.0
        gap = round_length(longest / _TICKS / weight)
        across = np.eye(3)[int(axis == 0)] * _TICK_LENGTH * longest
        for value in gap * np.arange(np.ceil(start[axis] / weight / gap), end[axis] / weight / gap):
            (place := start.copy())[axis] = value * weight
            marks.append([place - across, place + across])
            ticks.append((place, in_digits(value + 0.0, 12)))
    return np.reshape(marks, (-1, 2, 3)), ticks


def _cone() -> tuple[Floats, Bytes, _Notes]:
    """Its rim has the colour of each hue."""
    hues = hue_colors(np.linspace(0, 360, _RIM_SEGMENTS + 1))
    rim, top, tip = hsv(hues), np.array([0, 0, 100.0]), np.zeros(3)
    spokes = [(tip, each) for each in rim[: -1 : _RIM_SEGMENTS // 6]]
    segments = np.array([*pairwise(rim), *spokes, (tip, 1.55 * top), (top, rim[0])])
    colors = np.full((len(segments), 4), _AXIS_COLOR, np.uint8)
    colors[:_RIM_SEGMENTS, :3], colors[_RIM_SEGMENTS:-2, 3] = hues[:-1], 70
    notes = [(rim[_RIM_SEGMENTS * third // 3], f"hue {120 * third}°") for third in range(3)]
    return segments, colors, [(1.55 * top, "value"), *notes]
