"""Draws the points: as row numbers and depths, then lit, then in colour."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from OpenGL import GL

from workbench.core.arrays import Bytes
from workbench.gui.view import gl
from workbench.gui.view.camera import Pixel
from workbench.gui.view.pace import Pace
from workbench.gui.view.scene import Scene
from workbench.gui.view.shot import Shot

_BLOCK = 1 << 18
"""Points in one upload."""
_COLORS_PER_LINE = 8192
"""As in common.glsl."""
_OPENING_COUNT = 250_000
_REFINEMENT = 8
_PICK_REACH = 5.0


@dataclass
class _Draft:
    """A picture of the first `count` points."""

    shot: Shot
    count: int
    drawn: int = 0


class PointItem:
    """One scene's points on the graphics card.

    A draft gathers off screen, over as many turns as it needs, and then replaces the picture on
    show. Each draft has several times the points of the last, until one has them all.
    """

    def __init__(self, scene: Scene, shaders: gl.Shaders, pace: Pace) -> None:
        self.scene = scene
        self._shaders = shaders
        self._pace = pace
        self._blocks: list[gl.Vertices] = []
        # Never a power of two in height: Mesa would compile the shader anew for such a texture.
        lines = (len(scene.positions) // _COLORS_PER_LINE + 2) | 1
        self._colors = gl.Texture(GL.GL_RGBA8, (_COLORS_PER_LINE, lines))
        self._has_colors = False
        self._canvas: gl.Framebuffer | None = None
        self._picture: gl.Framebuffer | None = None
        self._draft: _Draft | None = None
        self._shown: _Draft | None = None

    def is_complete(self, shot: Shot) -> bool:
        """Whether the picture on show is of this shot and has every point."""
        shown = self._shown
        return shown is not None and shown.shot == shot and shown.drawn == len(self.scene.vertices)

    def upload_colors(self, rgba: Bytes) -> None:
        self._colors.write(rgba)
        self._has_colors = True

    def refine(self, shot: Shot) -> bool:
        """Do a turn's work on the next draft. True if there is a new picture to show."""
        if self.is_complete(shot):
            return False
        if self._draft is None or self._draft.shot != shot:
            count = max(_OPENING_COUNT, self._shown.drawn * _REFINEMENT if self._shown else 0)
            total = len(self.scene.vertices)
            self._draft = _Draft(shot, total if total < 2 * count else count)
        if self._canvas is None or self._draft.drawn < self._draft.count:
            self._draw(self._draft)
            return False
        self._publish(self._draft)
        return True

    def follow(self, shot: Shot) -> None:
        """If the picture on show is of another shot, replace it now with what one turn allows."""
        if self._shown is not None and self._shown.shot != shot:
            draft = _Draft(shot, min(self._pace.affordable, len(self.scene.vertices)))
            self._draw(draft)
            self._publish(draft)

    def paint(self, background: tuple[float, ...]) -> None:
        """Fill the bound framebuffer with the picture, in colour."""
        if self._picture is None or self._shown is None:
            return
        self._shaders.use(
            "color",
            picture=self._picture.textures[0],
            colors=self._colors,
            has_colors=self._has_colors,
            background=background[:3],
        )
        gl.set_state()
        self._shaders.cover_screen()

    def row_at(self, pixel: Pixel) -> int | None:
        """The row of the point on show that is nearest to `pixel`, if one is within reach."""
        if self._picture is None or self._shown is None:
            return None
        ratio, (width, height) = self._shown.shot.pixel_ratio, self._picture.size
        x, y, reach = int(pixel[0] * ratio), height - 1 - int(pixel[1] * ratio), _PICK_REACH * ratio
        columns = range(max(x - ceil(reach), 0), min(x + ceil(reach) + 1, width))
        lines = range(max(y - ceil(reach), 0), min(y + ceil(reach) + 1, height))
        if not columns or not lines:
            return None
        numbers = self._picture.read(columns, lines)
        distances = np.hypot(np.array(columns) - x, np.array(lines)[:, None] - y)
        distances[numbers == 0] = np.inf
        return int(numbers.flat[distances.argmin()]) - 1 if distances.min() <= reach else None

    def release(self) -> None:
        for each in (*self._blocks, self._colors, self._canvas, self._picture):
            if each is not None:
                each.release()

    def _draw(self, draft: _Draft) -> None:
        shot = draft.shot
        self._shaders.use("points", to_clip=shot.matrix, diameters=shot.diameters(draft.count))
        self._canvas = gl.sized(self._canvas, GL.GL_R32UI, shot.size, with_depth=True)
        if draft.drawn == 0:
            self._canvas.clear()
        gl.set_state(depth_test=True)
        draft.drawn = self._pace.draw(self._draw_slice, draft.drawn, draft.count)

    def _draw_slice(self, start: int, stop: int) -> None:
        for index in range(start // _BLOCK, ceil(stop / _BLOCK)):
            first = index * _BLOCK
            if index == len(self._blocks):
                self._blocks.append(gl.Vertices(self.scene.vertices[first : first + _BLOCK]))
            self._blocks[index].draw(GL.GL_POINTS, max(start - first, 0), min(stop - first, _BLOCK))

    def _publish(self, draft: _Draft) -> None:
        """Light the canvas, and keep the result as the picture on show."""
        assert self._canvas is not None
        shot = draft.shot
        self._picture = gl.sized(self._picture, GL.GL_RG32UI, shot.size)
        self._shaders.use(
            "light",
            numbers=self._canvas.textures[0],
            depths=self._canvas.textures[1],
            pixel_ratio=shot.pixel_ratio,
            focal_length=shot.camera.focal_length,
            strength=float(shot.lighting and not self.scene.is_flat),
        )
        gl.set_state()
        self._shaders.cover_screen()
        self._shown, self._draft = draft, None
