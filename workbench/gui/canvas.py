"""Puts drawings into the view, with the picked point and the centres that are placed by hand."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from workbench.analysis.palette import CLUSTER_COLORS
from workbench.core.arrays import Floats
from workbench.document.drawing import Drawing
from workbench.gui.view import CloudView, ViewOverlay

_WHITE = np.full((1, 4), 255, np.uint8)
_HAIRLINES_FROM = 5000
_TURN = np.linspace(0, 2 * np.pi, 65)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN])


class Canvas(QObject):
    """All places are like the cloud's `positions`."""

    starts_edited = Signal(object)

    def __init__(self, view: CloudView) -> None:
        super().__init__(view)
        self.view = view
        self.drawing: Drawing | None = None
        self._starts: Floats | None = None
        self._pick: tuple[Floats, float | None, bool] | None = None
        view.marker_moved.connect(self._move_start)
        view.marker_added.connect(self._add_start)
        view.marker_removed.connect(self._remove_start)

    def show_drawing(self, drawing: Drawing | None) -> None:
        self.drawing = drawing
        if drawing:
            self.view.set_colors(drawing.colors)
        self._compose()

    def show_starts(self, starts: Floats | None) -> None:
        """These take the place of the drawing's markers, and can be edited."""
        if starts is not None or self._starts is not None:
            self._starts = starts
            self.view.set_markers_editable(starts is not None)
            self._compose()

    def show_pick(self, place: Floats | None, radius: float | None, is_ball: bool) -> None:
        """With a radius, a ball or else a level circle is drawn round the place."""
        if place is not None or self._pick:
            self._pick = None if place is None else (place, radius, is_ball)
            self._compose()

    def _compose(self) -> None:
        drawing = self.drawing or Drawing(_WHITE)
        markers, marker_colors = drawing.markers, drawing.marker_colors
        segments, segment_colors = drawing.segments, drawing.segment_colors
        if self._starts is not None:
            markers = self._starts
            spare = np.pad(CLUSTER_COLORS, ((0, 0), (0, 1)), constant_values=255)
            marker_colors = np.resize(np.vstack([marker_colors, spare]), (len(markers), 4))
        if self._pick and self._starts is None:
            place, radius, is_ball = self._pick
            if radius is None:
                markers, marker_colors = (
                    np.vstack([markers, place]),
                    np.vstack([marker_colors, _WHITE]),
                )
            else:
                rings = place + radius * _rings(3 if is_ball else 1)
                segments = np.vstack([segments, rings])
                segment_colors = np.vstack([segment_colors, _WHITE.repeat(len(rings), axis=0)])
        width = 1.0 if len(segments) > _HAIRLINES_FROM else 2.0
        overlay = ViewOverlay(markers, marker_colors, segments, segment_colors, width)
        self.view.set_overlay(overlay if len(markers) or len(segments) else None)

    def _move_start(self, index: int, place: Floats) -> None:
        if self._starts is not None and index < len(self._starts):
            self.starts_edited.emit(
                np.vstack([self._starts[:index], place, self._starts[index + 1 :]])
            )

    def _add_start(self, place: Floats) -> None:
        if self._starts is not None:
            self.starts_edited.emit(np.vstack([self._starts, place]))

    def _remove_start(self, index: int) -> None:
        if self._starts is not None and len(self._starts) > max(index, 1):
            self.starts_edited.emit(np.delete(self._starts, index, axis=0))


def _rings(count: int) -> Floats:
    """The segments of unit circles about z, x and y."""
    circles = [np.roll(_CIRCLE, shift, axis=1) for shift in range(count)]
    return np.vstack([np.stack([circle[:-1], circle[1:]], axis=1) for circle in circles])
