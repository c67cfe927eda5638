"""The widget that shows a cloud."""

from dataclasses import replace

import numpy as np
from pyqtgraph.opengl import GLViewWidget
from PySide6.QtCore import QPointF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from workbench.core.arrays import Bytes
from workbench.gui.view.camera import Camera
from workbench.gui.view.mouse import Mouse
from workbench.gui.view.opengl import run_in_spare_context
from workbench.gui.view.overlay import ViewOverlay
from workbench.gui.view.renderer import Renderer
from workbench.gui.view.scene import Scene
from workbench.gui.view.shot import Shot

_BACKGROUND = "#14171c"
_STILL_AFTER_MS = 60
_NO_OVERLAY = ViewOverlay()


class CloudView(GLViewWidget):  # type: ignore[misc]
    """Shows a `Scene`. All positions that go in or come out are in the file's coordinates."""

    frame_shown = Signal()
    settled = Signal()
    """A frame with every point in it has been shown."""
    point_clicked = Signal(int)
    """The point's row, or -1 for a click on the background."""
    marker_moved = Signal(int, object)
    marker_added = Signal(object)
    marker_removed = Signal(int)

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.scene: Scene | None = None
        self.overlay = _NO_OVERLAY
        self.markers_editable = False
        self._camera = Camera()
        self._is_fitted = True
        self._point_size = 1.0
        self._lighting = True
        self._new_colors: Bytes | None = None
        self._mouse: Mouse | None = None
        self._renderer: Renderer | None = None
        self._painted_shot: Shot | None = None
        self._is_stale = False
        self._refinement = QTimer(self, singleShot=True)
        self._refinement.timeout.connect(self._refine)
        self.frameSwapped.connect(self._announce_frame)
        self.set_background(_BACKGROUND)
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    def set_scene(self, scene: Scene | None, keep_camera: bool = False) -> None:
        """Show another cloud, grey until it is given colours and with no overlay."""
        if keep_camera and self.scene and scene and self.scene.is_flat == scene.is_flat:
            self.set_camera(self.camera)
        else:
            self.fit()
        # A copy, so that the same scene given again also starts afresh.
        self.scene = scene and replace(scene)
        self._mouse = Mouse(self, scene) if scene else None
        self._new_colors, self.overlay = None, _NO_OVERLAY

    def set_colors(self, rgba: Bytes) -> None:
        """(N, 4) uint8 by row; alpha is padding. The array is read when the next frame is drawn."""
        shape = 0 if self.scene is None else len(self.scene.positions), 4
        if rgba.shape != shape or rgba.dtype != np.uint8:
            raise ValueError(f"colours must be uint8 of {shape}, not {rgba.dtype} of {rgba.shape}")
        self._new_colors = np.ascontiguousarray(rgba)
        self._request_frame()

    def set_overlay(self, overlay: ViewOverlay | None) -> None:
        self.overlay = overlay or _NO_OVERLAY
        self._request_frame()

    def set_markers_editable(self, editable: bool) -> None:
        """The view only reports edits; a marker moves when it is given a new overlay."""
        self.markers_editable = editable
        self.unsetCursor()

    def set_point_size(self, factor: float) -> None:
        self._point_size = factor
        self._request_frame()

    def set_lighting(self, on: bool) -> None:
        self._lighting = on
        self._request_frame()

    def set_background(self, color: QColor | str) -> None:
        self.setBackgroundColor(color)
        self._request_frame()

    @property
    def camera(self) -> Camera:
        width, height = max(self.width(), 1), max(self.height(), 1)
        has_size = (self._camera.width, self._camera.height) == (width, height)
        if self._is_fitted and self.scene and not has_size:
            self._camera = self.scene.opening_camera(width, height)
        return replace(self._camera, width=width, height=height)

    def set_camera(self, camera: Camera) -> None:
        self._camera, self._is_fitted = camera, False
        self._request_frame()

    def fit(self) -> None:
        """Go back to the opening view, which follows the widget's size until the camera moves."""
        self._camera, self._is_fitted = Camera(width=0, height=0), True
        self._request_frame()

    @property
    def is_settled(self) -> bool:
        """Whether the last frame is up to date and has every point."""
        shot = self._shot()
        if self._renderer is None or self._is_stale or shot != self._painted_shot:
            return False
        return shot is None or self._renderer.is_complete(shot)

    def row_at(self, place: QPointF) -> int | None:
        """The row of the nearest drawn point within a few pixels."""
        shot = self._shot()
        if self._renderer is None or shot is None:
            return None
        self.makeCurrent()
        return self._renderer.row_at(shot, (place.x(), place.y()))

    def initializeGL(self) -> None:
        self._renderer = Renderer()
        # Textures and buffers belong to all contexts, so they would outlive this one.
        release = self._renderer.release
        self.destroyed.connect(lambda: run_in_spare_context(release))

    def paintGL(self) -> None:
        # pyqtgraph's own loop is not used: it would swallow exceptions.
        assert self._renderer is not None
        shot, before = self._shot(), self._painted_shot
        overlay = None if self.overlay is _NO_OVERLAY else self.overlay
        self._renderer.load(shot, self._new_colors, overlay)
        self._renderer.paint(shot, self.defaultFramebufferObject(), self.opts["bgcolor"])
        self._painted_shot, self._new_colors, self._is_stale = shot, None, False
        if not self.is_settled:
            is_moving = shot and before and shot.scene is before.scene and shot != before
            if is_moving or not self._refinement.isActive():
                self._refinement.start(_STILL_AFTER_MS if is_moving else 0)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._mouse:
            self._mouse.press(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._mouse:
            self._mouse.move(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._mouse:
            self._mouse.release(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._mouse:
            self._mouse.double_click(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._mouse:
            self._mouse.wheel(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.ignore()  # pyqtgraph would keep the keys from the window.

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        event.ignore()

    def _shot(self) -> Shot | None:
        if self.scene is None:
            return None
        ratio = self.devicePixelRatioF()
        return Shot(self.scene, self.camera, ratio, self._point_size, self._lighting)

    def _request_frame(self) -> None:
        self._is_stale = True
        self.update()

    def _refine(self) -> None:
        shot = self._shot()
        if self._renderer is None or shot is None or shot != self._painted_shot:
            return  # A frame is due, and it starts the refinement again.
        if self._renderer.is_complete(shot):
            return
        self.makeCurrent()
        if self._renderer.refine(shot):
            self._request_frame()
        else:
            self._refinement.start(0)

    def _announce_frame(self) -> None:
        self.frame_shown.emit()
        if self.is_settled:
            self.settled.emit()
