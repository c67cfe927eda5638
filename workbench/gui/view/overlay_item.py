"""Draws markers and line segments on top of the points."""

from functools import partial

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
        order = np.arange(self._count)
        if self._is_layered:  # Any prefix is then a fair sample.
            np.random.default_rng(0).shuffle(order)
        self._segments = gl.Vertices(segments.take(order.repeat(_CORNERS)))

        self._layer: gl.Framebuffer | None = None
        self._layer_shot: Shot | None = None
        self._drawn = 0

    def is_complete(self, shot: Shot) -> bool:
        return not self._is_layered or (self._layer_shot == shot and self._drawn == self._count)

    def refine(self, shot: Shot) -> bool:
        """Do a turn's work on the layer. True if that completed it."""
        if self.is_complete(shot):
            return False
        self._layer = gl.sized(self._layer, GL.GL_RGBA8, shot.size)
        if self._layer_shot != shot:
            self._layer.clear()
            self._layer_shot, self._drawn = shot, 0
        self._drawn = self._pace.draw(partial(self._draw_segments, shot), self._drawn, self._count)
        return self.is_complete(shot)

    def follow(self, shot: Shot) -> None:
        """If the layer is of another shot, start it again now."""
        if self._layer_shot != shot:
            # A new overlay gets longer, as the points rest: a half-drawn one flickers in playback.
            for _ in range(3 if self._layer is None else 1):
                self.refine(shot)

    def paint(self, shot: Shot) -> None:
        """Draw over the bound framebuffer."""
        gl.set_state(blend="over")
        if self._layer is not None:
            self._shaders.use("layer", layer=self._layer.textures[0], corner=(0, 0))
            self._shaders.cover_screen()
        elif self._count:
            self._draw_segments(shot, 0, self._count)
        if self._markers.count:
            diameter = MARKER_DIAMETER * shot.pixel_ratio
            self._shaders.use("markers", to_clip=shot.matrix, diameter=diameter)
            self._markers.draw(GL.GL_POINTS, 0, self._markers.count)

    def release(self) -> None:
        for each in (self._markers, self._segments, self._layer):
            if each is not None:
                each.release()

    def _draw_segments(self, shot: Shot, start: int, stop: int) -> None:
        # All casings go under all lines, or each would cut into its neighbour at a joint.
        for casing in (_CASING, 0.0) if self.overlay.line_width > 1 else (0.0,):
            self._shaders.use(
                "segments",
                to_clip=shot.matrix,
                view_size=shot.size,
                width=(self.overlay.line_width + 2 * casing) * shot.pixel_ratio,
                is_casing=casing,
                is_light=shot.is_light,
            )
            gl.set_state(blend="under" if casing and self._is_layered else "over")
            self._segments.draw(GL.GL_TRIANGLES, start * _CORNERS, stop * _CORNERS)
