"""Draws a frame: the points, then the overlay and the clipping box, then the HUD."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from OpenGL import GL
from PySide6.QtGui import QImage

from workbench.core.arrays import Bytes
from workbench.gui.view import gl
from workbench.gui.view.hud import HudImage
from workbench.gui.view.points import GBuffer, PointRenderer
from workbench.rendering.clipping import Clip
from workbench.rendering.scene import MARKER_DIAMETER, RenderState, Scene, ViewOverlay

_FREED_AT_ONCE = 48
"""Freeing all the vertex buffers of a large scene at once would freeze the window."""
_MARKER = np.dtype([("position", np.float32, 3), ("color", np.uint8, 4)])
_SEGMENT = np.dtype([("start", np.float32, 3), ("end", np.float32, 3), ("color", np.uint8, 4)])
_CORNERS = 6
"""A segment is two triangles."""
_OUTLINE_WIDTH = 1.0
_FEW_SEGMENTS = 2_000
_BOX_COLOR = (255, 255, 255, 130)


class Renderer:
    """Owns all of a view's OpenGL objects. Its methods need the view's context to be current."""

    def __init__(self) -> None:
        self._shaders = gl.Shaders()
        self._point_budget = gl.FrameBudget(seconds=0.016, first_batch=16_384)
        self._segment_budget = gl.FrameBudget(seconds=0.008, first_batch=1_024)
        self._points: PointRenderer | None = None
        self._overlay: _OverlayRenderer | None = None
        self._box: _OverlayRenderer | None = None
        self._clip: Clip | None = None
        self._old_blocks: list[gl.VertexBuffer] = []
        self._hud = _HudRenderer(self._shaders)
        self.frame_is_complete = False
        """Whether no part of the last frame had to wait for a shader."""

    @property
    def g_buffer(self) -> GBuffer | None:
        return self._points.g_buffer if self._points else None

    def is_complete(self, state: RenderState) -> bool:
        """Whether nothing is left to refine."""
        items = [item for item in (self._points, self._overlay) if item is not None]
        return self.frame_is_complete and all(item.is_complete(state) for item in items)

    def has_work(self, state: RenderState) -> bool:
        """Whether to refine now. The points wait during a preview, as refining would end it."""
        if self.frame_is_complete and self.g_buffer and self.g_buffer.is_previewing:
            return self._overlay is not None and not self._overlay.is_complete(state)
        return not self.is_complete(state)

    def load(
        self, state: RenderState | None, colors: Bytes | None, overlay: ViewOverlay | None
    ) -> None:
        """Upload what has changed, and free what is gone. `colors` is None unless they are new."""
        if self._points and (state is None or state.scene is not self._points.scene):
            self._old_blocks += self._points.release()
            self._points = None
        if self._overlay and (self._points is None or overlay is not self._overlay.overlay):
            self._overlay.release()
            self._overlay = None
        if self._box and (self._points is None or state is None or state.clip != self._clip):
            self._box.release()
            self._box = None
        if state is None:
            self._free_blocks(len(self._old_blocks))
            return
        self._points = self._points or PointRenderer(state.scene, self._shaders, self._point_budget)
        if colors is not None:
            self._points.g_buffer.set_colors(colors)
        if overlay is not None and self._overlay is None:
            self._overlay = _OverlayRenderer(
                overlay, state.scene, self._shaders, self._segment_budget
            )
        if state.clip and self._box is None:
            self._clip, edges = state.clip, state.clip.edges()
            colors = np.full((len(edges), 4), _BOX_COLOR, np.uint8)
            box = ViewOverlay(segments=edges, segment_colors=colors, line_width=1.2)
            self._box = _OverlayRenderer(
                box, state.scene, self._shaders, self._segment_budget, is_clipped=False
            )

    def paint(
        self,
        state: RenderState | None,
        hud: Sequence[HudImage],
        framebuffer: int,
        background: tuple[float, ...],
    ) -> None:
        gl.fill(background)
        if state is None or self._points is None:
            return
        self._shaders.begin_time_slice()
        try:
            self._points.catch_up(state)
            self._points.g_buffer.paint(framebuffer, background)
            if self._overlay:
                self._overlay.catch_up(state)
            gl.bind_target(framebuffer, state.size)
            for lines in filter(None, (self._overlay, self._box)):
                lines.paint(state)
            self._hud.paint(hud, state.size[1])
        except gl.CompilerBusyError:
            self.frame_is_complete = False
        else:
            self.frame_is_complete = True

    def draw_first_level(self, state: RenderState) -> None:
        """Draw a new scene's points now, however many time slices that takes."""
        self._free_blocks(len(self._old_blocks))  # No refinement may follow that would free them.
        self._shaders.begin_time_slice()
        with suppress(gl.CompilerBusyError):
            while self._points and not (
                self._points.is_complete(state) or self._points.refine(state)
            ):
                pass

    def refine(self, state: RenderState) -> bool:
        """Work off screen for one time slice. Returns True if a new frame should be painted."""
        if self._points is None or not self.frame_is_complete:
            return True
        if self._old_blocks:
            self._free_blocks(_FREED_AT_ONCE)
            return False
        self._shaders.begin_time_slice()
        overlay = self._overlay
        item = overlay if overlay and not overlay.is_complete(state) else self._points
        try:
            return item.refine(state)
        except gl.CompilerBusyError:
            return False

    def release(self) -> None:
        self.load(None, None, None)
        self._hud.release()
        self._shaders.release()

    def _free_blocks(self, count: int) -> None:
        for block in self._old_blocks[:count]:
            block.release()
        del self._old_blocks[:count]


class _OverlayRenderer:
    """Draws one overlay's markers and line segments.

    A few segments are drawn again in each frame. Many are drawn into an off-screen layer, in as
    many time slices as they need. The layer stays valid until the render state changes.
    """

    def __init__(
        self,
        overlay: ViewOverlay,
        scene: Scene,
        shaders: gl.Shaders,
        budget: gl.FrameBudget,
        is_clipped: bool = True,
    ) -> None:
        self.overlay = overlay
        self._is_clipped = is_clipped
        self._shaders = shaders
        self._budget = budget
        markers = np.empty(len(overlay.markers), _MARKER)
        markers["position"] = scene.localize(overlay.markers)
        markers["color"] = overlay.marker_colors
        self._markers = gl.VertexBuffer(markers)

        self._count = len(overlay.segments)
        self._is_layered = self._count > _FEW_SEGMENTS
        segments = np.empty(self._count, _SEGMENT)
        segments["start"], segments["end"] = scene.localize(overlay.segments).swapaxes(0, 1)
        segments["color"] = overlay.segment_colors
        order = np.arange(self._count)
        if self._is_layered:  # Any prefix is then a uniform sample.
            np.random.default_rng(0).shuffle(order)
        self._segments = gl.VertexBuffer(segments.take(order.repeat(_CORNERS)))

        self._layer: gl.Framebuffer | None = None
        self._layer_state: RenderState | None = None
        self._drawn = 0

    def is_complete(self, state: RenderState) -> bool:
        return not self._is_layered or (self._layer_state == state and self._drawn == self._count)

    def refine(self, state: RenderState) -> bool:
        """Work on the layer for one time slice. Returns True if that completed it."""
        if self.is_complete(state):
            return False
        self._layer = gl.bind_resized(self._layer, GL.GL_RGBA8, state.size)
        if self._layer_state != state:
            self._layer.clear()
            self._layer_state, self._drawn = state, 0
        self._drawn = self._budget.draw(
            partial(self._draw_segments, state), self._drawn, self._count
        )
        return self.is_complete(state)

    def catch_up(self, state: RenderState) -> None:
        """If the layer is out of date, start it again now."""
        if self._layer_state != state:
            # A new overlay gets more time, because a half-drawn one flickers during playback.
            for _ in range(3 if self._layer is None else 1):
                self.refine(state)

    def paint(self, state: RenderState) -> None:
        """Draw over the bound framebuffer."""
        gl.set_state(blend="over")
        if self._layer is not None:
            self._shaders.use("layer", layer=self._layer.textures[0], corner=(0, 0))
            self._shaders.cover_screen()
        elif self._count:
            self._draw_segments(state, 0, self._count)
        if self._markers.count:
            diameter = MARKER_DIAMETER * state.pixel_ratio
            self._shaders.use(
                "markers", to_clip=state.matrix, diameter=diameter, **state.clip_uniforms()
            )
            self._markers.draw(GL.GL_POINTS, 0, self._markers.count)

    def release(self) -> None:
        for each in (self._markers, self._segments, self._layer):
            if each is not None:
                each.release()

    def _draw_segments(self, state: RenderState, start: int, stop: int) -> None:
        # All outlines go under all lines, or each would cut into its neighbour at a joint.
        for outline in (_OUTLINE_WIDTH, 0.0) if self.overlay.line_width > 1 else (0.0,):
            self._shaders.use(
                "segments",
                to_clip=state.matrix,
                view_size=state.size,
                width=(self.overlay.line_width + 2 * outline) * state.pixel_ratio,
                is_outline=outline,
                is_light=state.is_light,
                **state.clip_uniforms(self._is_clipped),
            )
            gl.set_state(blend="under" if outline and self._is_layered else "over")
            self._segments.draw(GL.GL_TRIANGLES, start * _CORNERS, stop * _CORNERS)


class _HudRenderer:
    """Draws the HUD's images. Each stays on the graphics card for as long as it is shown."""

    def __init__(self, shaders: gl.Shaders) -> None:
        self._shaders = shaders
        self._textures: dict[int, gl.Texture] = {}

    def paint(self, hud: Sequence[HudImage], frame_height: int) -> None:
        """Draw over the bound framebuffer."""
        for key in self._textures.keys() - {image.cacheKey() for image, _ in hud}:
            self._textures.pop(key).release()
        gl.set_state(blend="over")
        for image, (x, y) in hud:
            if image.cacheKey() not in self._textures:
                self._textures[image.cacheKey()] = _upload(image)
            texture = self._textures[image.cacheKey()]
            ratio = image.devicePixelRatio()
            corner = round(x * ratio), frame_height - round(y * ratio) - image.height()
            self._shaders.use("layer", layer=texture, corner=corner)
            GL.glViewport(*corner, *texture.size)
            self._shaders.cover_screen()

    def release(self) -> None:
        self.paint([], 0)


def _upload(image: QImage) -> gl.Texture:
    texture = gl.Texture(GL.GL_RGBA8, (image.width(), image.height()))
    lines = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1, 4)
    texture.write(lines[::-1].reshape(-1, 4))
    return texture
