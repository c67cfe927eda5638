"""The lit picture that is on show, and the colours that it is shown in."""

from math import ceil

import numpy as np
from OpenGL import GL

from workbench.core.arrays import Bytes, Indices
from workbench.gui.view import gl
from workbench.gui.view.camera import Pixel
from workbench.gui.view.shot import Shot
from workbench.gui.view.shown_rows import ShownRows

_MOST_UPLOADED = 2_000_000
_PICK_REACH = 5.0


class Picture:
    """A row and a brightness for each pixel.

    A small cloud's colours go to the graphics card, which looks them up by row. A large cloud's
    would stall the window on their way there, so only each pixel's colour goes, as for a preview.
    """

    def __init__(self, row_count: int, shaders: gl.Shaders) -> None:
        self.is_previewing = False
        self._shaders = shaders
        self._shot: Shot | None = None
        self._lit: gl.Framebuffer | None = None
        self._shown_rows: ShownRows | None = None
        self._colors: Bytes | None = None
        self._is_small = row_count <= _MOST_UPLOADED
        self._by_row = gl.table(GL.GL_RGBA8, row_count if self._is_small else 0)
        self._by_pixel: gl.Framebuffer | None = None
        self._pixels_are_current = False

    def develop(self, canvas: gl.Framebuffer, shot: Shot) -> None:
        """Light a canvas of row numbers and depths, and show that from now on."""
        self._shaders.use(
            "light",
            numbers=canvas.textures[0],
            depths=canvas.textures[1],
            pixel_ratio=shot.pixel_ratio,
            focal_length=shot.camera.focal_length,
            strength=float(shot.lighting and not shot.scene.is_flat),
        )
        self._lit = gl.sized(self._lit, GL.GL_RG32UI, shot.size)
        gl.set_state()
        self._shaders.cover_screen()
        self._shot, self._shown_rows = shot, None
        self.is_previewing = self._pixels_are_current = False

    def set_colors(self, rgba: Bytes) -> None:
        self._colors = rgba
        self.is_previewing = self._pixels_are_current = False
        if self._is_small:
            self._by_row.write(rgba)

    def preview(self, rows: Indices, rgba: Bytes) -> bool:
        """False, and no change, unless `rows` are this picture's `visible_rows`."""
        if self._shown_rows is None or rows is not self._shown_rows.rows or len(rows) == 0:
            return False
        self._upload_pixels(self._shown_rows.pixels_from_shown(rgba))
        self.is_previewing = True
        return True

    def paint(self, framebuffer: int, background: tuple[float, ...]) -> None:
        if self._lit is None:
            return
        if self._colors is not None and not (self._is_small or self._pixels_are_current):
            self._upload_pixels(self._read_rows(self._lit).pixels_from_all(self._colors))
        by_pixel = self._by_pixel if self._pixels_are_current else None
        self._shaders.use(
            "color",
            picture=self._lit.textures[0],
            colors=by_pixel.textures[0] if by_pixel else self._by_row,
            has_colors=self._colors is not None or self.is_previewing,
            by_pixel=by_pixel is not None,
            background=background[:3],
        )
        gl.bind_target(framebuffer, self._lit.size)
        gl.set_state()
        self._shaders.cover_screen()

    def visible_rows(self) -> Indices:
        return np.empty(0, np.int32) if self._lit is None else self._read_rows(self._lit).rows

    def row_at(self, pixel: Pixel) -> int | None:
        """The row of the point on show that is nearest to `pixel`, if one is within reach."""
        if self._lit is None or self._shot is None:
            return None
        ratio, (width, height) = self._shot.pixel_ratio, self._lit.size
        x = int(pixel[0] * ratio)
        y = height - 1 - int(pixel[1] * ratio)
        reach = _PICK_REACH * ratio
        columns = range(max(x - ceil(reach), 0), min(x + ceil(reach) + 1, width))
        lines = range(max(y - ceil(reach), 0), min(y + ceil(reach) + 1, height))
        if not columns or not lines:
            return None
        numbers = self._lit.read(columns, lines)
        distances = np.hypot(np.array(columns) - x, np.array(lines)[:, None] - y)
        distances[numbers == 0] = np.inf
        return int(numbers.flat[distances.argmin()]) - 1 if distances.min() <= reach else None

    def release(self) -> None:
        for each in (self._lit, self._by_row, self._by_pixel):
            if each is not None:
                each.release()

    def _read_rows(self, lit: gl.Framebuffer) -> ShownRows:
        self._shown_rows = self._shown_rows or ShownRows(lit.read(*map(range, lit.size)))
        return self._shown_rows

    def _upload_pixels(self, pixels: Bytes) -> None:
        assert self._lit is not None
        self._by_pixel = gl.sized(self._by_pixel, GL.GL_RGBA8, self._lit.size)
        self._by_pixel.textures[0].write(pixels)
        self._pixels_are_current = True
