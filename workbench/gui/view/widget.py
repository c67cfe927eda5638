"""The widget that shows a cloud, and lets the user navigate, pick and select."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pyqtgraph.opengl import GLViewWidget
from PySide6.QtCore import QEasingCurve, QPointF, Qt, QTimer, QVariantAnimation, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QWheelEvent

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Mask
from workbench.gui.theme import COLORS
from workbench.gui.view.gl import run_in_temporary_context
from workbench.gui.view.hud import Hud, Legend
from workbench.gui.view.mouse import Mouse, Tool
from workbench.gui.view.points import GBuffer
from workbench.gui.view.renderer import Renderer
from workbench.rendering.camera import Camera
from workbench.rendering.clipping import Clip
from workbench.rendering.scene import Motion, RenderState, Scene, ViewOverlay

_SIDES = {"top": (-90.0, 90.0), "front": (-90.0, 0.0), "side": (0.0, 0.0)}
"""The azimuth and the elevation of each standard view."""
_STILL_AFTER_MS = 60
_MOST_PARTIAL_FRAMES = 16
"""This many frames may be incomplete while shaders compile."""
_NO_OVERLAY = ViewOverlay()
_MOTION_MS = 1000


class _CameraController:
    """Holds a view's camera, which stays fitted to the scene until the user moves it.

    Only until then does it zoom to a `focus`, so it never takes away a view that the user chose.
    """

    def __init__(self) -> None:
        self._camera = Camera()
        self._fit: Callable[[Scene, Camera], Camera] | None = Scene.opening_view
        self._fitted_to: tuple[Scene, Camera] | None = None
        self._focus: Floats | None = None

    def camera(self, scene: Scene | None, width: int, height: int) -> Camera:
        self._camera = replace(self._camera, width=width, height=height)
        if scene and self._fit and self._fitted_to != (scene, self._camera):
            self._camera = scene.close_up(self._fit(scene, self._camera), self._focus)
            self._fitted_to = scene, self._camera
        return self._camera

    def focus_on(self, focus: Floats | None) -> None:
        if focus is not None or self._focus is not None:
            self._focus, self._fitted_to = focus, None

    def place(self, camera: Camera) -> None:
        self._camera, self._fit, self._fitted_to = camera, None, None

    def reset(self, up_axis: str) -> None:
        self._camera = replace(self._camera, up_axis=up_axis)
        self._fit, self._fitted_to, self._focus = Scene.opening_view, None, None

    def look_from(self, side: str) -> None:
        azimuth, elevation = _SIDES[side]
        self._camera = replace(self._camera, azimuth=azimuth, elevation=elevation)
        self._fit = self._fit and Scene.fit_all

    def set_orthographic(self, on: bool) -> None:
        self._camera = replace(self._camera, orthographic=on)


class CloudView(GLViewWidget):  # type: ignore[misc]
    """Shows a `Scene`, and adds detail while the camera is still.

    All positions that go in or come out are in the file's coordinates.
    """

    frame_shown = Signal()
    point_clicked = Signal(int)
    """The point's row, or -1 for a click on the background. See `click_modifiers`."""
    region_selected = Signal(object, object)
    """A `Region`, and the keyboard modifiers that were held at its end."""
    camera_changed = Signal()
    """`set_camera` and `set_scene` do not emit this, so that two views can follow each other."""
    clip_dragged = Signal(object)
    """The `Clip` that a drag of a handle asks for. It takes effect through `set_clip`."""
    arrived = Signal()
    """The points have reached their places after `move_to_scene`."""
    marker_moved = Signal(int, object)
    marker_added = Signal(object)
    marker_removed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.overlay = _NO_OVERLAY
        self.clip: Clip | None = None
        self._controller = _CameraController()
        self._hud = Hud()
        self._hidden = b""
        self._is_light = False
        self._point_size = 1.0
        self._lighting = True
        self._new_colors: Bytes | None = None
        self._renderer: Renderer | None = None
        self._painted_state: RenderState | None = None
        self._is_stale = False
        self._is_new_frame = False
        self.markers_editable = False
        self.tool: Tool = "orbit"
        self.click_modifiers = Qt.KeyboardModifier.NoModifier
        self._mouse: Mouse | None = None
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self._refinement = QTimer(self, singleShot=True)
        self._refinement.timeout.connect(self._refine)
        self._motion: Motion | None = None
        self._animation = QVariantAnimation(self, startValue=0.0, endValue=1.0, duration=_MOTION_MS)
        self._animation.setEasingCurve(QEasingCurve.Type.InOutCubic)
        self._animation.valueChanged.connect(self._move_points)
        self.frameSwapped.connect(self.frame_shown)
        self.set_background(COLORS["canvas"])

    def set_scene(self, scene: Scene | None, keep_camera: bool = False) -> None:
        """Show another cloud. It starts grey, with no overlay and no hidden points."""
        self._controller.focus_on(None)
        if keep_camera and self.scene and scene and scene.can_share_camera(self.scene):
            self.set_camera(self.camera)
        else:
            self._controller.reset(scene.up_axis if scene else "+z")
        # It is copied, so that giving the same scene again also resets the view.
        self.scene = scene and replace(scene)
        self._mouse = Mouse(self, scene) if scene else None
        self._new_colors, self._hidden, self.overlay = None, b"", _NO_OVERLAY
        self._motion = None
        self._animation.stop()
        self._request_frame()

    def move_to_scene(self, scene: Scene, start: "CloudView") -> None:
        """Show the same rows at other places. They move there from where `start` shows them."""
        before, camera = start.scene, start.camera
        self.set_scene(scene)
        if before and before.positions.shape == scene.positions.shape:
            self._motion = Motion(before.positions, camera, self.camera)
            self._animation.start()

    @property
    def is_moving(self) -> bool:
        return self._motion is not None

    def click(
        self, row: int, modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier
    ) -> None:
        """Report a click on this row's point, or on the background if the row is -1."""
        self.click_modifiers = modifiers
        self.point_clicked.emit(row)

    def set_frame(self, scene: Scene) -> None:
        """Show another frame of a recording. The camera, the overlay and any drag go on."""
        self._controller.focus_on(None)
        self.set_camera(self.camera)
        self.scene, self._new_colors, self._hidden = replace(scene), None, b""
        self._is_new_frame = True
        if self._mouse:
            self._mouse.scene = scene

    def set_colors(self, rgba: Bytes) -> None:
        """(N, 4) uint8, whose alpha is ignored. It is not copied. Set it again if it changes."""
        self._new_colors = _checked(rgba, "colours", np.uint8, (self._row_count(), 4))
        self._request_frame()

    def visible_rows(self) -> Indices:
        """The visible rows, in ascending order. The array is the same until the view changes."""
        g_buffer = self._g_buffer()
        return g_buffer.visible_rows() if g_buffer else np.empty(0, np.int32)

    def preview_colors(self, rows: Indices, rgba: Bytes) -> bool:
        """Colour the array that `visible_rows` gave. Returns False if that is out of date.

        The preview lasts until the next `set_colors` or camera move, and refinement waits for that.
        """
        rgba = _checked(rgba, "colours", np.uint8, (len(rows), 4))
        g_buffer = self._g_buffer()
        if g_buffer is None or not g_buffer.preview(rows, rgba):
            return False
        self._request_frame()
        return True

    def set_hidden(self, mask: Mask | None) -> None:
        """A bool for each row. Hidden points are neither drawn nor picked."""
        bits = np.empty(0, np.uint8)
        if mask is not None:
            mask = _checked(mask, "the mask", np.bool_, (self._row_count(),))
            bits = np.packbits(mask, bitorder="little")
        self._hidden = bits.tobytes() + bytes(-len(bits) % 4) if bits.any() else b""
        self._request_frame()

    def set_clip(self, clip: Clip | None) -> None:
        """Whatever is outside it is neither drawn, nor picked, nor taken by a lasso or a box."""
        self.clip = clip
        self._request_frame()

    def set_overlay(self, overlay: ViewOverlay | None) -> None:
        self.overlay = overlay or _NO_OVERLAY
        self._request_frame()

    def set_decorations(self, on: bool, unit: str = "") -> None:
        """Show or hide the axes and the scale bar. `unit` is that of the positions."""
        self._hud.has_axes_and_scale, self._hud.unit = on, unit
        self._request_frame()

    def set_legend(self, legend: Legend | None) -> None:
        self._hud.legend = legend
        self._request_frame()

    @property
    def caption(self) -> str:
        return self._hud.caption

    def set_caption(self, text: str, is_low: bool = False) -> None:
        self._hud.caption, self._hud.is_caption_low = text, is_low
        self._request_frame()

    def set_covered_top(self, height: int) -> None:
        """Keep the legend and the caption below a widget that covers the top of the view."""
        self._hud.covered_top = height
        self._request_frame()

    def set_point_size(self, factor: float) -> None:
        self._point_size = factor
        self._request_frame()

    def set_lighting(self, on: bool) -> None:
        self._lighting = on
        self._request_frame()

    def set_background(self, color: QColor | str) -> None:
        self.setBackgroundColor(color)
        self._is_light = QColor(color).lightnessF() > 0.5
        self._request_frame()

    @property
    def camera(self) -> Camera:
        return self._controller.camera(self.scene, max(self.width(), 1), max(self.height(), 1))

    def set_camera(self, camera: Camera) -> None:
        self._controller.place(camera)
        self._request_frame()

    def set_markers_editable(self, editable: bool) -> None:
        """The view only reports edits. A marker moves when the view is given a new overlay."""
        self.markers_editable = editable
        self.reset_cursor()

    def set_tool(self, tool: Tool) -> None:
        self.tool = tool
        self._hud.has_handles = tool == "orbit"
        self.reset_cursor()
        if self._mouse:
            self._mouse.cancel()

    def reset_cursor(self) -> None:
        if self.tool == "orbit":
            self.unsetCursor()
        else:
            self.setCursor(Qt.CursorShape.CrossCursor)

    def move_camera(self, camera: Camera) -> None:
        """Like `set_camera`, but it emits `camera_changed`."""
        self._controller.place(camera)
        self._emit_camera_changed()

    def fit(self) -> None:
        """Go back to the opening view, which follows the widget's size until the camera moves."""
        self._controller.reset(self.camera.up_axis)
        self._emit_camera_changed()

    def set_focus(self, positions: Floats | None) -> None:
        """Show them in close-up if they are small, unless the user has moved the camera."""
        before = self.camera
        self._controller.focus_on(positions)
        if self.camera != before:
            self._painted_state = None  # No further move will follow, so refining need not wait.
            self._emit_camera_changed()

    def look_from(self, side: str) -> None:
        """Look from the "top", "front" or "side". A moved camera keeps its pivot."""
        self._controller.look_from(side)
        self._emit_camera_changed()

    def set_orthographic(self, on: bool) -> None:
        self._controller.set_orthographic(on)
        self._emit_camera_changed()

    def zoom_to(self, positions: Floats) -> None:
        """Fit the view to (M, 3) positions, keeping its direction."""
        if self.scene:
            self.move_camera(self.scene.fit_to(self.camera, positions))

    @property
    def is_settled(self) -> bool:
        """Whether the last frame is up to date and has every point."""
        state = self._state()
        if self._renderer is None or self._is_stale or self._motion or state != self._painted_state:
            return False
        return state is None or self._renderer.is_complete(state)

    def row_at(self, place: QPointF) -> int | None:
        """The row of the nearest drawn point within a few pixels."""
        g_buffer = self._g_buffer()
        return g_buffer.row_at((place.x(), place.y())) if g_buffer else None

    def snapshot(self) -> Bytes:
        """The current frame, as (height, width, 3) device pixels."""
        for _ in range(_MOST_PARTIAL_FRAMES):
            image = self.grabFramebuffer()
            if not (self.scene and self._renderer) or self._renderer.frame_is_complete:
                break
        return pixels_of(image)

    def initializeGL(self) -> None:
        self._renderer = Renderer()
        # Textures and buffers are shared between contexts, so they would outlive this one.
        release = self._renderer.release
        self.destroyed.connect(lambda: run_in_temporary_context(release))

    def paintGL(self) -> None:
        # pyqtgraph's own loop is not used: it would swallow exceptions.
        assert self._renderer is not None
        state, before = self._state(), self._painted_state
        self._hud.outline = self._mouse.outline if self._mouse else ()
        overlay = _NO_OVERLAY if self._motion else self.overlay
        hud = self._hud.images(state, overlay.notes, overlay.ticks) if state else []
        self._load(self._renderer, state)
        if state and self._is_new_frame:  # The view would otherwise blink between frames.
            self._renderer.draw_first_level(state)
            self._is_new_frame = False
            self.makeCurrent()
        self._renderer.paint(state, hud, self.defaultFramebufferObject(), self.opts["bgcolor"])
        self._painted_state, self._is_stale = state, False
        if state and self._renderer.has_work(state):
            # A new size, as when a pane opens, is seldom followed by another.
            is_alike = before and state.scene is before.scene and state.size == before.size
            is_moving = is_alike and state != before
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

    def _emit_camera_changed(self) -> None:
        self._request_frame()
        self.camera_changed.emit()

    def _state(self) -> RenderState | None:
        if self.scene is None:
            return None
        options = self._point_size, self._lighting, self._is_light, self._hidden, self.clip
        return RenderState(
            self.scene, self.camera, self.devicePixelRatioF(), *options, self._motion
        )

    def _move_points(self, fraction: float) -> None:
        if self._motion:
            self._motion = replace(self._motion, fraction=fraction) if fraction < 1 else None
            self._request_frame()
            if self._motion is None:
                self.arrived.emit()

    def _row_count(self) -> int:
        return len(self.scene.positions) if self.scene else 0

    def _load(self, renderer: Renderer, state: RenderState | None) -> None:
        has_overlay = self.overlay is not _NO_OVERLAY and self._motion is None
        renderer.load(state, self._new_colors, self.overlay if has_overlay else None)
        self._new_colors = None

    def _g_buffer(self) -> GBuffer | None:
        """The G-buffer of the current scene. This also makes the context current."""
        if self._renderer is None:
            return None
        self.makeCurrent()
        self._load(self._renderer, self._state())
        return self._renderer.g_buffer

    def _request_frame(self) -> None:
        self._is_stale = True
        self.update()

    def _refine(self) -> None:
        state = self._state()
        if self._renderer is None or state is None or state != self._painted_state:
            return  # A frame is due, and it starts the refinement again.
        if not self._renderer.has_work(state):
            return
        self.makeCurrent()
        if self._renderer.refine(state):
            self._request_frame()
        else:
            self._refinement.start(0)


def pixels_of(image: QImage) -> Bytes:
    """As (height, width, 3)."""
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    pixels = np.frombuffer(image.constBits(), np.uint8)
    return np.array(pixels.reshape(image.height(), image.width(), 4)[..., :3])


def _checked(array: AnyArray, name: str, kind: type, shape: tuple[int, ...]) -> AnyArray:
    if array.shape != shape or array.dtype != kind:
        wanted = f"{np.dtype(kind)} of {shape}"
        raise ValueError(f"{name} must be {wanted}, not {array.dtype} of {array.shape}")
    return np.ascontiguousarray(array)
