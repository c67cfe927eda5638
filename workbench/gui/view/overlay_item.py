"""Draws markers and line segments on top of the points."""

import numpy as np
from OpenGL import GL

from workbench.gui.view import gl
from workbench.gui.view.overlay import MARKER_DIAMETER, ViewOverlay
from workbench.gui.view.pace import Pace
from workbench.gui.view.scene import Scene
from workbench.gui.view.shot import Shot

_MARKER = np.dtype([("position", np.float32, 3), ("color", np.uint8, 4)])
_SEGMENT = np.dtype([("start", np.float32, 3), ("end", np.float32, 3), ("color", np.uint8, 4)])
_CORNERS = 6
"""A segment is two triangles."""
_CASING = 1.0
_FEW_SEGMENTS = 2_000


class OverlayItem:
    """One overlay on the graphics card.

    A few segments are drawn afresh in each frame. Many gather in a layer of their own, over as many
    turns as they need, and the layer lasts as long as the shot.
    """

    def __init__(self, overlay: ViewOverlay, scene: Scene, shaders: gl.Shaders, pace: Pace) -> None:
        self.overlay = overlay
        self._shaders = shaders
        self._pace = pace
        markers = np.empty(len(overlay.markers), _MARKER)
        markers["position"] = scene.localize(overlay.markers)
        markers["color"] = overlay.marker_colors
        self._markers = gl.Vertices(markers)

        self._count = len(overlay.segments)
        self._is_layered = self._count > _FEW_SEGMENTS
        segments = np.empty(self._count, _SEGMENT)
        segments["start"], segments["end"] = scene.localize(overlay.segments).swapaxes(0, 1)
        segments["color"] = overlay.segment_colors
        if self._is_layered:  # Any prefix is then a fair sample.
            segments = segments.take(np.random.default_rng(0).permutation(self._count))
        self._segments = gl.Vertices(segments.repeat(_CORNERS))

        # All casings go under all lines, or each would cut into its neighbour at a joint.
        self._casings = (_CASING, 0.0) if overlay.line_width > 1 else (0.0,)
        self._strokes = self._count * len(self._casings)
        self._layer: gl.Framebuffer | None = None
        self._layer_shot: Shot | None = None
        self._drawn = 0

    def is_complete(self, shot: Shot) -> bool:
        return not self._is_layered or (self._layer_shot == shot and self._drawn == self._strokes)

    def refine(self, shot: Shot) -> bool:
        """Do a turn's work on the layer. True if that completed it."""
        if self.is_complete(shot):
            return False
        self._layer = gl.sized(self._layer, GL.GL_RGBA8, shot.size)
        if self._layer_shot != shot:
            self._layer.clear()
            self._layer_shot, self._drawn = shot, 0
        self._drawn = self._pace.draw(
            lambda start, stop: self._draw_strokes(shot, start, stop), self._drawn, self._strokes
        )
        return self.is_complete(shot)

    def follow(self, shot: Shot) -> None:
        """If the layer is of another shot, start it again now."""
        if self._layer_shot != shot:
            self.refine(shot)

    def paint(self, shot: Shot) -> None:
        """Draw over the bound framebuffer."""
        gl.set_state(blend=True)
        if self._layer is not None:
            self._shaders.use("layer", layer=self._layer.textures[0])
            self._shaders.cover_screen()
        else:
            self._draw_strokes(shot, 0, self._strokes)
        if self._markers.count:
            diameter = MARKER_DIAMETER * shot.pixel_ratio
            self._shaders.use("markers", to_clip=shot.matrix, diameter=diameter)
            self._markers.draw(GL.GL_POINTS, 0, self._markers.count)

    def release(self) -> None:
        for each in (self._markers, self._segments, self._layer):
            if each is not None:
                each.release()

    def _draw_strokes(self, shot: Shot, start: int, stop: int) -> None:
        """Strokes count through the casings, if there are any, and then through the lines."""
        gl.set_state(blend=True)
        for index, casing in enumerate(self._casings):
            first = max(start - index * self._count, 0)
            last = min(stop - index * self._count, self._count)
            if first < last:
                self._shaders.use(
                    "segments",
                    to_clip=shot.matrix,
                    view_size=shot.size,
                    width=(self.overlay.line_width + 2 * casing) * shot.pixel_ratio,
                    is_casing=casing,
                )
                self._segments.draw(GL.GL_TRIANGLES, first * _CORNERS, last * _CORNERS)
