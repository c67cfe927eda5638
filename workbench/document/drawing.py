"""What the view shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import rgba
from workbench.core.arrays import Bytes, Floats, Indices, Labels, Mask
from workbench.core.work import Work
from workbench.pipeline.prepared import Prepared
from workbench.pipeline.run_step import RunStep

_MOST_MARKERS = 1000
_NEUTRAL_LINE = (200, 205, 215, 150)


class Key(NamedTuple):
    """What the colours mean."""

    title: str
    colors: Bytes
    labels: Sequence[str]
    continuous: bool


@dataclass(frozen=True, eq=False)
class Drawing:
    """Colours are RGBA, and places are like the cloud's `positions`."""

    colors: Bytes
    markers: Floats = field(default_factory=lambda: np.empty((0, 3)))
    marker_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    segments: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    segment_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    rows: Indices | None = None
    """If the colours are only those of these rows."""
    key: Key | None = None
    hidden: Mask | None = None


def in_colors(colors: Bytes) -> Drawing:
    """Points in these (N, 3) colours, and nothing else."""
    return Drawing(np.pad(colors, ((0, 0), (0, 1)), constant_values=255))


def draw_step(step: RunStep, coloring: Coloring, rows: Indices | None, work: Work) -> Drawing:
    """Given `rows`, only those are labelled and coloured; the step must have a `preview`."""
    if rows is not None:
        ids, highlight = step.preview(rows, work)
        return with_overlay(
            step, coloring, rgba(coloring.spare(ids.max() + 1), ids, highlight), rows
        )
    ids = step.ids(work)
    swatches = coloring.of_step(ids, work).swatches
    if step.step.colors:
        return with_overlay(
            step, coloring, in_colors(step.selection.per_row(step.step.colors(work), 60)).colors
        )
    return with_overlay(step, coloring, rgba(swatches, ids, step.highlight(work)))


def with_overlay(
    step: RunStep, coloring: Coloring, colors: Bytes, rows: Indices | None = None
) -> Drawing:
    """Centres in colour space, say, have no place in the view, and are not drawn."""
    prepared, centers = step.prepared, step.step.centers
    if prepared.space.position_axes == 0:
        return Drawing(colors, rows=rows)
    if centers is None or len(centers) > _MOST_MARKERS:
        centers = np.empty((0, 3))
    no_ids: Labels = np.empty(0, np.int32)
    segments, line_ids = step.step.lines() if step.step.lines else (np.empty((0, 2, 3)), no_ids)
    swatches = coloring.spare(max(len(centers), line_ids.max(initial=-1) + 1))
    segment_colors = rgba(swatches, line_ids, np.full(len(line_ids), 0.55))
    segment_colors[line_ids < 0] = _NEUTRAL_LINE
    in_use = np.flatnonzero(np.isfinite(centers[:, 0])).astype(np.int32)
    marker_colors = rgba(swatches, in_use)
    markers, segments = _places(prepared, centers[in_use]), _places(prepared, segments)
    return Drawing(colors, markers, marker_colors, segments, segment_colors, rows)


def _places(prepared: Prepared, features: Floats) -> Floats:
    """Clustered on x and y alone, things are drawn at the cloud's usual height."""
    axes = prepared.space.position_axes
    places = np.empty((*features.shape[:-1], 3))
    places[..., :axes] = features[..., :axes] / prepared.space.column_weights[:axes]
    if axes < 3 and len(places):
        heights = prepared.selection.points.values[:, 2]
        places[..., 2] = np.median(heights[:: 1 + len(heights) // 1000])
    return places
