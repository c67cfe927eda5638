"""Puts a drawing into the view, with whatever else is to be drawn over it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Bytes, Floats
from workbench.document.drawing import Drawing, in_colors
from workbench.gui.view import CloudView, Legend, ViewOverlay
from workbench.segmentation.colors import CLUSTER_COLORS

# Segments in all, and those that layers add to the drawing's own.
_HAIRLINES_FROM, _ADDED_HAIRLINES_FROM = 3000, 400
_NOTHING = Drawing(np.empty((0, 4), np.uint8))


class Layer(NamedTuple):
    """Places are like the cloud's `positions`."""

    segments: Floats = _NOTHING.segments
    colors: Bytes = _NOTHING.segment_colors
    notes: Sequence[tuple[Floats, str]] = ()
    ticks: Sequence[tuple[Floats, str]] = ()


class Canvas:
    def __init__(self, view: CloudView) -> None:
        self.view = view
        self.drawing = _NOTHING
        self.starts: Floats | None = None
        self._layers: dict[str, Layer] = {}

    def clear(self) -> None:
        self.drawing, self.starts, self._layers = _NOTHING, None, {}
        self.view.set_legend(None)

    def show_drawing(self, drawing: Drawing, hides: bool = True) -> None:
        """Unless it `hides`, the points that are hidden stay so."""
        self.drawing = drawing
        if drawing.rows is None:
            self.view.set_colors(drawing.colors)
        else:
            self.view.preview_colors(drawing.rows, drawing.colors)
        if hides:
            self.view.set_hidden(drawing.hidden)
        self.view.set_legend(Legend(*drawing.key) if drawing.key else None)
        self._compose()
        self.view.set_focus(drawing.focus)

    def show_starts(self, starts: Floats | None) -> None:
        """These take the place of the drawing's markers, and can be edited."""
        if starts is not None or self.starts is not None:
            self.starts = starts
            self.view.set_markers_editable(starts is not None)
            self._compose()

    def show_layer(self, name: str, layer: Layer | None) -> None:
        if layer is not None:
            self._layers[name] = layer
        elif self._layers.pop(name, None) is None:
            return
        self._compose()

    def _compose(self) -> None:
        drawing, layers = self.drawing, self._layers.values()
        if len(self._layers.get("trace", Layer()).segments):
            # A picked point's path would be lost among the step's own lines.
            drawing = replace(drawing, segments=Layer().segments, segment_colors=Layer().colors)
        markers, marker_colors = drawing.markers, drawing.marker_colors
        if self.starts is not None:
            markers = self.starts
            colors = np.vstack([marker_colors, in_colors(CLUSTER_COLORS).colors])
            marker_colors = np.resize(colors, (len(markers), 4))
        segments = np.vstack([drawing.segments, *(each.segments for each in layers)])
        colors = np.vstack([drawing.segment_colors, *(each.colors for each in layers)])
        notes = [*drawing.notes, *(note for each in layers for note in each.notes)]
        ticks = [tick for each in layers for tick in each.ticks]
        added = len(segments) - len(drawing.segments)
        is_crowded = len(segments) > _HAIRLINES_FROM or added > _ADDED_HAIRLINES_FROM
        width = 1.0 if is_crowded else 1.6
        overlay = ViewOverlay(markers, marker_colors, segments, colors, width, notes, ticks)
        self.view.set_overlay(overlay if len(markers) or len(segments) or notes else None)
