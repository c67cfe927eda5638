"""Turns mouse events into camera moves, clicks, drags of markers and handles, and selections."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import dist
from typing import TYPE_CHECKING, Literal

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QGuiApplication, QMouseEvent, QWheelEvent

from workbench.core.arrays import Floats
from workbench.gui.view.hud import HANDLE_RADIUS
from workbench.rendering.camera import Pixel
from workbench.rendering.clipping import Clip, Handle
from workbench.rendering.region import Region
from workbench.rendering.scene import MARKER_DIAMETER, Scene

if TYPE_CHECKING:
    from workbench.gui.view.widget import CloudView

Tool = Literal["orbit", "lasso", "box"]
"""What a drag with the left button can do."""

_DEGREES_PER_PIXEL = 0.35
_LASSO_STEP = 2
_ZOOM_PER_NOTCH = 1.25
_NOTCH = 120
"""The angle that one click of a wheel reports. Touchpads report fractions of it."""
_NEAREST, _FARTHEST = 1e-4, 1e3
"""The limits of zooming, in radii of the scene."""

_Cursor = Qt.CursorShape
_Button = Qt.MouseButton
_Modifier = Qt.KeyboardModifier


@dataclass
class _Gesture:
    """A pressed button, which becomes either a drag or a click."""

    button: Qt.MouseButton
    place: QPointF
    drag: Callable[[QPointF, QPointF], None]
    cursor: Qt.CursorShape
    is_dragging: bool = False


class Mouse:
    """The mouse over one scene in one view."""

    def __init__(self, view: "CloudView", scene: Scene) -> None:
        self._view = view
        self.scene = scene
        self._gesture: _Gesture | None = None
        self.outline: list[Pixel] = []
        """The lasso or box that the user is drawing."""

    def cancel(self) -> None:
        """Cancel the current drag."""
        self._gesture, self.outline = None, []
        self._view.update()

    def press(self, event: QMouseEvent) -> None:
        if event.buttons() != event.button():
            return
        if self.outline:  # The last release went to another window.
            self.cancel()
        place, is_left = event.position(), event.button() == _Button.LeftButton
        marker = self._marker_at(place)
        drag: Callable[[QPointF, QPointF], None]
        if is_left and marker is not None:
            depth = self._view.camera.depth_of(self._view.overlay.markers[marker])
            drag = partial(self._move_marker, marker, depth)
            cursor = _Cursor.ClosedHandCursor
        elif is_left and (clip := self._view.clip) and (handle := self._handle_at(place)):
            if event.modifiers() & _Modifier.ShiftModifier:
                handle = handle._replace(side=None)
            drag = partial(self._move_handle, clip, handle, _pixel(place))
            cursor = _Cursor.ClosedHandCursor
        elif is_left and self._view.tool != "orbit":
            drag = partial(self._draw_outline, _pixel(place))
            cursor = _Cursor.CrossCursor
        elif is_left and not (self.scene.is_flat or event.modifiers() & _Modifier.ShiftModifier):
            drag, cursor = self._orbit, _Cursor.ArrowCursor
        else:
            drag = partial(self._pan, self._depth_at(place))
            cursor = _Cursor.SizeAllCursor
        self._gesture = _Gesture(event.button(), place, drag, cursor)

    def move(self, event: QMouseEvent) -> None:
        gesture, place = self._gesture, event.position()
        if gesture is None or not event.buttons() & gesture.button:
            self._hover(event)
            return
        threshold = QGuiApplication.styleHints().startDragDistance() / 2
        if gesture.is_dragging or (place - gesture.place).manhattanLength() > threshold:
            self._view.setCursor(gesture.cursor)
            gesture.drag(gesture.place, place)
            gesture.place, gesture.is_dragging = place, True

    def release(self, event: QMouseEvent) -> None:
        gesture = self._gesture
        if gesture is None or event.button() != gesture.button:
            return
        self._gesture = None
        if not gesture.is_dragging:
            self._click(event)
        elif self.outline:
            region = Region(self._view.camera, tuple(self.outline), self._view.clip)
            self.cancel()
            self._view.region_selected.emit(region, event.modifiers())
        self._hover(event)

    def double_click(self, event: QMouseEvent) -> None:
        """On a point, this makes it the pivot. Elsewhere it is an ordinary press."""
        is_plain = event.button() == _Button.LeftButton and not event.modifiers()
        position = self._point_at(event.position()) if is_plain else None
        if position is None or self._marker_at(event.position()) is not None:
            self.press(event)
        else:
            camera = self._view.camera
            distance = camera.apparent_depth(camera.depth_of(position))
            self._view.move_camera(camera.looking_at(position, distance))

    def wheel(self, event: QWheelEvent) -> None:
        notches = (event.angleDelta().y() or event.pixelDelta().y()) / _NOTCH
        if notches:
            depth = self._depth_at(event.position())
            radius = self.scene.radius
            camera = self._view.camera
            apparent = camera.apparent_depth(depth)
            limits = min(_NEAREST * radius, apparent), max(_FARTHEST * radius, apparent)
            new_depth = float(np.clip(apparent / _ZOOM_PER_NOTCH**notches, *limits))
            self._view.move_camera(camera.zoomed(_pixel(event.position()), depth, new_depth))

    def _orbit(self, start: QPointF, end: QPointF) -> None:
        step = (end - start) * _DEGREES_PER_PIXEL
        self._view.move_camera(self._view.camera.orbited(-step.x(), step.y()))

    def _pan(self, depth: float, start: QPointF, end: QPointF) -> None:
        self._view.move_camera(self._view.camera.panned(_pixel(start), _pixel(end), depth))

    def _draw_outline(self, first: Pixel, start: QPointF, end: QPointF) -> None:
        x, y = _pixel(end)
        if self._view.tool == "box":
            self.outline = [first, (x, first[1]), (x, y), (first[0], y)]
        elif not self.outline:
            self.outline = [first, (x, y)]
        elif dist(self.outline[-1], (x, y)) >= _LASSO_STEP:
            self.outline.append((x, y))
        self._view.update()

    def _move_marker(self, index: int, depth: float, start: QPointF, end: QPointF) -> None:
        if self._view.markers_editable and index < len(self._view.overlay.markers):
            self._view.marker_moved.emit(index, self._marker_position(end, depth))

    def _move_handle(
        self, clip: Clip, handle: Handle, first: Pixel, start: QPointF, end: QPointF
    ) -> None:
        """`clip` and `first` are those of the press, so a face that was stopped loses no ground."""
        if self._view.clip is None:  # It was switched off in the middle of the drag.
            return
        camera, (axis, side, _) = self._view.camera, handle
        shift = clip.under(handle, camera, _pixel(end)) - clip.under(handle, camera, first)
        if side is None:
            moved = clip.with_slab(axis, clip.middle(axis) + shift, clip.thickness(axis))
        else:
            moved = clip.with_face(axis, side, clip.spans[axis][side] + shift)
        self._view.clip_dragged.emit(moved)

    def _click(self, event: QMouseEvent) -> None:
        view, place = self._view, event.position()
        if event.button() == _Button.RightButton:
            if (marker := self._marker_at(place)) is not None:
                view.marker_removed.emit(marker)
        elif event.button() == _Button.LeftButton:
            if self._would_add_marker(event):
                view.marker_added.emit(self._marker_position(place, view.camera.distance))
            else:
                row = view.row_at(place)
                view.click(-1 if row is None else row, event.modifiers())

    def _hover(self, event: QMouseEvent) -> None:
        if self._would_add_marker(event):
            self._view.setCursor(_Cursor.CrossCursor)
        elif self._marker_at(event.position()) is not None or self._handle_at(event.position()):
            self._view.setCursor(_Cursor.OpenHandCursor)
        else:
            self._view.reset_cursor()

    def _would_add_marker(self, event: QMouseEvent) -> bool:
        return self._view.markers_editable and bool(event.modifiers() & _Modifier.ControlModifier)

    def _marker_at(self, place: QPointF) -> int | None:
        """The editable marker under `place`."""
        if not self._view.markers_editable:
            return None
        offsets = self._view.camera.project(self._view.overlay.markers) - _pixel(place)
        distances = np.hypot(*offsets.T)
        if self._view.clip:
            distances[~self._view.clip.contains(self._view.overlay.markers)] = np.nan
        is_near = (distances <= MARKER_DIAMETER / 2 + 2).any()
        return int(np.nanargmin(distances)) if is_near else None

    def _handle_at(self, place: QPointF) -> Handle | None:
        """While the lasso or the box is in use, there are no handles to get in its way."""
        camera, clip = self._view.camera, self._view.clip
        handles = clip.handles(camera) if clip and self._view.tool == "orbit" else []
        gaps = [dist(camera.project(each.position), _pixel(place)) for each in handles]
        return handles[int(np.argmin(gaps))] if gaps and min(gaps) <= HANDLE_RADIUS + 2 else None

    def _marker_position(self, place: QPointF, depth: float) -> Floats:
        """Snap to the point under `place`, or else stay at `depth`. Flat data has no snapping."""
        position = self._view.camera.unproject(_pixel(place), depth)
        if self.scene.is_flat:
            position[2] = self.scene.origin[2]
            return position
        point = self._point_at(place)
        return position if point is None else point

    def _point_at(self, place: QPointF) -> Floats | None:
        row = self._view.row_at(place)
        if row is None:
            return None
        position: Floats = self.scene.positions[row].copy()
        # The G-buffer may be a frame older than the camera.
        camera = self._view.camera
        return position if camera.apparent_depth(camera.depth_of(position)) > 0 else None

    def _depth_at(self, place: QPointF) -> float:
        camera, position = self._view.camera, self._point_at(place)
        return camera.distance if position is None else camera.depth_of(position)


def _pixel(place: QPointF) -> Pixel:
    return place.x(), place.y()
