"""Selects points with a lasso or a box, by a point in polygon test on the screen."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Floats, Keys, Mask, read_only
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.rendering.camera import Camera, Pixel
from workbench.rendering.clipping import Clip

_CHUNK = 1 << 19


@dataclass(frozen=True)
class Region:
    """A lasso or box as `camera` saw it. A part that it circles twice is also inside."""

    camera: Camera
    outline: tuple[Pixel, ...]
    clip: Clip | None = None

    def contains(self, positions: Floats, work: Work) -> Mask:
        """Which of (N, 3) positions project inside it and are not clipped, seen or not."""
        inside = np.zeros(len(positions), bool)
        if len(self.outline) < 3:
            return inside
        corners = np.array(self.outline, float)
        low, high = corners.min(axis=0), corners.max(axis=0)
        # `to_pixel` maps offsets from the pivot to homogeneous pixels in the outline's bounds.
        pivot = np.array(self.camera.pivot, float)
        half = np.array(self.camera.size) / 2
        x, y, _, w = self.camera.matrix(pivot, 1.0)
        to_pixel = np.array([(w + x) * half[0] - w * low[0], (w - y) * half[1] - w * low[1], w])
        outline = *_edges_by_line(corners - low), high - low
        positions = read_only(np.ascontiguousarray(positions, float))
        work.spread(_mark_inside, len(inside), _CHUNK, positions, pivot, to_pixel, *outline, inside)
        if self.clip:
            work.spread(_drop_clipped, len(inside), _CHUNK, self.clip, positions, inside)
        return inside


def _drop_clipped(clip: Clip, positions: Floats, inside: Mask, start: int, stop: int) -> None:
    rows = start + np.flatnonzero(inside[start:stop])
    inside[rows] = clip.contains(positions[rows])


def _edges_by_line(corners: Floats) -> tuple[Floats, Keys]:
    """The edges (x, y, next x, next y) that touch each line of pixels, and where each starts."""
    edges = np.hstack([corners, np.roll(corners, -1, axis=0)])
    first, last = np.sort(edges[:, 1::2].astype(np.int64), axis=1).T
    lines = np.arange(last.max() + 2)
    line_of, edge_of = np.nonzero((first <= lines[:, None]) & (lines[:, None] <= last))
    return edges[edge_of], np.searchsorted(line_of, lines)


@kernel
def _mark_inside(
    positions: Floats,
    pivot: Floats,
    to_pixel: Floats,
    edges: Floats,
    line_starts: Keys,
    extent: Floats,
    inside: Mask,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        offset = (
            positions[row, 0] - pivot[0],
            positions[row, 1] - pivot[1],
            positions[row, 2] - pivot[2],
        )
        depth = _apply(to_pixel, 2, offset)
        x, y = _apply(to_pixel, 0, offset) / depth, _apply(to_pixel, 1, offset) / depth
        if depth > 0 and 0 <= x <= extent[0] and 0 <= y <= extent[1]:  # This is false for NaN.
            inside[row] = _winding(edges, line_starts[int(y)], line_starts[int(y) + 1], x, y) != 0


@inline
def _apply(matrix: Floats, line: int, offset: tuple[float, float, float]) -> float:
    x, y, z = offset
    return float(matrix[line, 0] * x + matrix[line, 1] * y + matrix[line, 2] * z + matrix[line, 3])


@inline
def _winding(edges: Floats, start: int, stop: int, x: float, y: float) -> int:
    """The winding number of the outline around (x, y), for the point-in-polygon test."""
    turns = 0
    for edge in range(start, stop):
        x0 = edges[edge, 0]
        y0 = edges[edge, 1]
        x1 = edges[edge, 2]
        y1 = edges[edge, 3]
        side = (x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)
        turns += int((y0 <= y) & (y < y1) & (side > 0)) - int((y1 <= y) & (y < y0) & (side < 0))
    return turns
