"""What the view shows for one step."""

from dataclasses import dataclass, field

import numpy as np

from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import rgba
from workbench.core.arrays import Bytes, Floats, Labels
from workbench.core.work import Work
from workbench.pipeline.prepared import Prepared
from workbench.pipeline.run_step import RunStep

_MOST_MARKERS = 1000
_NEUTRAL_LINE = (225, 230, 240, 150)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Colours are RGBA, and places are like the cloud's `positions`."""

    colors: Bytes
    markers: Floats = field(default_factory=lambda: np.empty((0, 3)))
    marker_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    segments: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    segment_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))


def in_colors(colors: Bytes) -> Drawing:
    """Points in these (N, 3) colours, and nothing else."""
    return Drawing(np.pad(colors, ((0, 0), (0, 1)), constant_values=255))


def draw(step: RunStep, ids: Labels, coloring: Coloring, highlighted: bool, work: Work) -> Drawing:
    """`ids` are the step's own, per row."""
    prepared, centers = step.prepared, step.step.centers
    has_places = prepared.space.position_axes > 0
    if centers is None or len(centers) > _MOST_MARKERS:
        centers = np.empty((0, 3))
    lines = step.step.lines() if step.step.lines and has_places else None
    segments, line_ids = lines or (np.empty((0, 2, 3)), np.empty(0, np.int32))
    swatches = coloring.of_step(ids, max(len(centers), line_ids.max(initial=-1) + 1), work).swatches

    if step.step.colors:
        colors = in_colors(step.selection.per_row(step.step.colors(work), 60)).colors
    else:
        colors = rgba(swatches, ids, step.highlight(work) if highlighted else None)
    segment_colors = rgba(swatches, line_ids, np.full(len(line_ids), 0.55))
    segment_colors[line_ids < 0] = _NEUTRAL_LINE
    marker_ids = np.arange(len(centers), dtype=np.int32)
    if has_places:
        markers = _places(prepared, centers)
    else:
        # Centres in colour space, say, have no place of their own.
        markers, marker_ids = np.empty((0, 3)), marker_ids[:0]
    marker_colors = rgba(swatches, marker_ids)
    return Drawing(colors, markers, marker_colors, _places(prepared, segments), segment_colors)


def _places(prepared: Prepared, features: Floats) -> Floats:
    """Clustered on x and y alone, things are drawn at the cloud's usual height."""
    axes = prepared.space.position_axes
    places = np.empty((*features.shape[:-1], 3))
    places[..., :axes] = features[..., :axes] / prepared.space.column_weights[:axes]
    if axes < 3 and len(places):
        heights = prepared.selection.points.values[:, 2]
        places[..., 2] = np.median(heights[:: 1 + len(heights) // 1000])
    return places
