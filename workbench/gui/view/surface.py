"""The widget that draws a cloud, and goes on refining the frame while nothing moves."""

from dataclasses import replace

import numpy as np
from pyqtgraph.opengl import GLViewWidget
from PySide6.QtCore import QPointF, QTimer, Signal
from PySide6.QtGui import QColor, QImage

from workbench.core.arrays import AnyArray, Bytes, Indices, Mask
from workbench.gui.theme import COLORS
from workbench.gui.view.camera import Camera
from workbench.gui.view.decorations import Decorations
from workbench.gui.view.legend import Legend
from workbench.gui.view.opengl import run_in_spare_context
from workbench.gui.view.overlay import ViewOverlay
from workbench.gui.view.picture import Picture
from workbench.gui.view.renderer import Renderer
from workbench.gui.view.rig import Rig
from workbench.gui.view.scene import Scene
from workbench.gui.view.shot import Shot

_STILL_AFTER_MS = 60
_MOST_SHADER_TURNS = 16
"""A frame may lack a part for this many turns, while shaders compile."""
_NO_OVERLAY = ViewOverlay()


class Surface(GLViewWidget):  # type: ignore[misc]
    """Shows a `Scene`. All positions that go in or come out are in the file's coordinates."""

    frame_shown = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.overlay = _NO_OVERLAY
        self._rig = Rig()
        self._decorations = Decorations()
        self._hidden = b""
        self._is_light = False
        self._point_size = 1.0
        self._lighting = True
        self._new_colors: Bytes | None = None
        self._renderer: Renderer | None = None
        self._painted_shot: Shot | None = None
        self._is_stale = False
        self._refinement = QTimer(self, singleShot=True)
        self._refinement.timeout.connect(self._refine)
        self.frameSwapped.connect(self.frame_shown)
        self.set_background(COLORS["canvas"])

    def set_scene(self, scene: Scene | None, keep_camera: bool = False) -> None:
        """Show another cloud, grey until it is given colours, with no overlay and none hidden."""
        if keep_camera and self.scene and scene and scene.is_seen_like(self.scene):
            self.set_camera(self.camera)
        else:
            self._rig.open(scene.up_axis if scene else "+z")
        # A copy, so that the same scene given again also starts afresh.
        self.scene = scene and replace(scene)
        self._new_colors, self._hidden, self.overlay = None, b"", _NO_OVERLAY
        self._request_frame()

    def set_colors(self, rgba: Bytes) -> None:
        """(N, 4) uint8 by row; alpha is padding. The array is kept: give it again if it changes."""
        self._new_colors = _checked(rgba, "colours", np.uint8, (self._row_count(), 4))
        self._request_frame()

    def visible_rows(self) -> Indices:
        """The rows on show, in ascending order. It is the same array until the picture changes."""
        picture = self._picture()
        return picture.visible_rows() if picture else np.empty(0, np.int32)

    def preview_colors(self, rows: Indices, rgba: Bytes) -> bool:
        """Colour the array that `visible_rows` gave; False if that is out of date.

        The preview lasts until the next `set_colors` or camera move, and refinement waits for that.
        """
        rgba = _checked(rgba, "colours", np.uint8, (len(rows), 4))
        picture = self._picture()
        if picture is None or not picture.preview(rows, rgba):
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

    def set_overlay(self, overlay: ViewOverlay | None) -> None:
        self.overlay = overlay or _NO_OVERLAY
        self._request_frame()

    def set_decorations(self, on: bool, unit: str = "") -> None:
        """The axes, and a scale bar in the unit of the positions."""
        self._decorations.has_gauges, self._decorations.unit = on, unit
        self._request_frame()

    def set_legend(self, legend: Legend | None) -> None:
        self._decorations.legend = legend
        self._request_frame()

    @property
    def caption(self) -> str:
        return self._decorations.caption

    def set_caption(self, text: str) -> None:
        self._decorations.caption = text
        self._request_frame()

    def set_covered_top(self, height: int) -> None:
        """Keep the legend and the caption clear of something that lies over the view's top."""
        self._decorations.covered_top = height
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
        return self._rig.camera(self.scene, max(self.width(), 1), max(self.height(), 1))

    def set_camera(self, camera: Camera) -> None:
        self._rig.place(camera)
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
        picture = self._picture()
        return picture.row_at((place.x(), place.y())) if picture else None

    def snapshot(self) -> Bytes:
        """The frame as it stands, as (height, width, 3) device pixels."""
        for _ in range(_MOST_SHADER_TURNS):
            image = self.grabFramebuffer()
            if not (self.scene and self._renderer) or self._renderer.frame_is_whole:
                break
        image = image.convertToFormat(QImage.Format.Format_RGBX8888)
        pixels = np.frombuffer(image.constBits(), np.uint8)
        return np.array(pixels.reshape(image.height(), image.width(), 4)[..., :3])

    def initializeGL(self) -> None:
        self._renderer = Renderer()
        # Textures and buffers belong to all contexts, so they would outlive this one.
        release = self._renderer.release
        self.destroyed.connect(lambda: run_in_spare_context(release))

    def paintGL(self) -> None:
        # pyqtgraph's own loop is not used: it would swallow exceptions.
        assert self._renderer is not None
        shot, before = self._shot(), self._painted_shot
        stickers = self._decorations.stickers(shot, self.overlay.notes) if shot else []
        self._load(self._renderer, shot)
        self._renderer.paint(shot, stickers, self.defaultFramebufferObject(), self.opts["bgcolor"])
        self._painted_shot, self._is_stale = shot, False
        if shot and self._renderer.has_work(shot):
            is_moving = before and shot.scene is before.scene and shot != before
            if is_moving or not self._refinement.isActive():
                self._refinement.start(_STILL_AFTER_MS if is_moving else 0)

    def _shot(self) -> Shot | None:
        if self.scene is None:
            return None
        look = self._point_size, self._lighting, self._is_light, self._hidden
        return Shot(self.scene, self.camera, self.devicePixelRatioF(), *look)

    def _row_count(self) -> int:
        return len(self.scene.positions) if self.scene else 0

    def _load(self, renderer: Renderer, shot: Shot | None) -> None:
        renderer.load(shot, self._new_colors, None if self.overlay is _NO_OVERLAY else self.overlay)
        self._new_colors = None

    def _picture(self) -> Picture | None:
        """That of the present scene, with its context current."""
        if self._renderer is None:
            return None
        self.makeCurrent()
        self._load(self._renderer, self._shot())
        return self._renderer.picture

    def _request_frame(self) -> None:
        self._is_stale = True
        self.update()

    def _refine(self) -> None:
        shot = self._shot()
        if self._renderer is None or shot is None or shot != self._painted_shot:
            return  # A frame is due, and it starts the refinement again.
        if not self._renderer.has_work(shot):
            return
        self.makeCurrent()
        if self._renderer.refine(shot):
            self._request_frame()
        else:
            self._refinement.start(0)


def _checked(array: AnyArray, name: str, kind: type, shape: tuple[int, ...]) -> AnyArray:
    if array.shape != shape or array.dtype != kind:
        wanted = f"{np.dtype(kind)} of {shape}"
        raise ValueError(f"{name} must be {wanted}, not {array.dtype} of {array.shape}")
    return np.ascontiguousarray(array)
