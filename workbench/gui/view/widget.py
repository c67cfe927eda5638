"""The widget that shows a cloud, and lets the user move about it, pick and select."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent

from workbench.core.arrays import Floats
from workbench.gui.view.camera import Camera
from workbench.gui.view.mouse import Mouse, Tool
from workbench.gui.view.scene import Scene
from workbench.gui.view.surface import Surface


class CloudView(Surface):
    point_clicked = Signal(int)
    """The point's row, or -1 for a click on the background. See `click_modifiers`."""
    region_selected = Signal(object, object)
    """A `Region`, and the keyboard modifiers that were held at its end."""
    camera_changed = Signal()
    """Not for `set_camera` or `set_scene`, so that two views can follow each other."""
    marker_moved = Signal(int, object)
    marker_added = Signal(object)
    marker_removed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.markers_editable = False
        self.tool: Tool = "orbit"
        self.click_modifiers = Qt.KeyboardModifier.NoModifier
        self._mouse: Mouse | None = None
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    def set_scene(self, scene: Scene | None, keep_camera: bool = False) -> None:
        super().set_scene(scene, keep_camera)
        self._mouse = Mouse(self, scene) if scene else None

    def set_markers_editable(self, editable: bool) -> None:
        """The view only reports edits; a marker moves when it is given a new overlay."""
        self.markers_editable = editable
        self.reset_cursor()

    def set_tool(self, tool: Tool) -> None:
        self.tool = tool
        self.reset_cursor()
        if self._mouse:
            self._mouse.abandon()

    def reset_cursor(self) -> None:
        if self.tool == "orbit":
            self.unsetCursor()
        else:
            self.setCursor(Qt.CursorShape.CrossCursor)

    def move_camera(self, camera: Camera) -> None:
        """Like `set_camera`, but as the user's doing."""
        self._rig.place(camera)
        self._announce_camera()

    def fit(self) -> None:
        """Go back to the opening view, which follows the widget's size until the camera moves."""
        self._rig.open(self.camera.up_axis)
        self._announce_camera()

    def look_from(self, side: str) -> None:
        """From the "top", "front" or "side". A fitted view stays so; another keeps its pivot."""
        self._rig.look_from(side)
        self._announce_camera()

    def set_orthographic(self, on: bool) -> None:
        self._rig.set_orthographic(on)
        self._announce_camera()

    def zoom_to(self, positions: Floats) -> None:
        """Frame (M, 3) positions from the present direction."""
        if self.scene:
            self.move_camera(self.scene.close_up(self.camera, positions))

    def paintGL(self) -> None:
        self._decorations.outline = self._mouse.outline if self._mouse else ()
        super().paintGL()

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

    def _announce_camera(self) -> None:
        self._request_frame()
        self.camera_changed.emit()
