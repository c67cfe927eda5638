"""Draws the points by deferred shading, at a rising level of detail.

The first pass rasterizes each point as a splat with its row number, and the depth buffer (z-buffer)
keeps the nearest one. The second adds eye-dome lighting and keeps the result in a G-buffer. The
last looks up the colour of each pixel, and only it runs every frame.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf

import numpy as np
from OpenGL import GL

from workbench.core.arrays import AnyArray, Bytes, Indices, read_only
from workbench.core.spill import release
from workbench.gui.view import gl
from workbench.rendering.camera import Pixel
from workbench.rendering.scene import Motion, RenderState, Scene

_BLOCK = 1 << 16
"""The number of points in one upload."""
_FIRST_COUNT = 250_000
_REFINEMENT = 8
_MOST_UPLOADED = 2_000_000
_MOST_BLOCKS_IN_SOFTWARE = 32
"""A software renderer takes longer to draw the others than it takes to make them again."""
_PICK_RADIUS = 5.0


@dataclass
class _Level:
    """A level of detail, which shows the first `count` points."""

    state: RenderState
    count: int
    drawn: int = 0


class PointRenderer:
    """One scene's points on the graphics card.

    Each level of detail is drawn off screen, in as many time slices as it needs, and then shown.
    It has several times the points of the level before it, until one has them all.
    """

    def __init__(self, scene: Scene, shaders: gl.Shaders, budget: gl.FrameBudget) -> None:
        self.scene = scene
        self.g_buffer = GBuffer(len(scene.positions), shaders)
        self._shaders = shaders
        self._budget = budget
        self._blocks: list[gl.VertexBuffer] = []
        self._most_blocks = _MOST_BLOCKS_IN_SOFTWARE if gl.is_software() else inf
        self._last_index = -1
        """The index of the last block. Beyond the most to keep, each replaces the one before."""
        self._motion: Motion | None = None
        """The motion for which the blocks were made."""
        self._hidden = b""
        self._hidden_words = gl.lookup_table(GL.GL_R32UI, len(scene.positions) // 32)
        self._ids: gl.Framebuffer | None = None
        self._level: _Level | None = None
        self._shown: _Level | None = None

    def is_complete(self, state: RenderState) -> bool:
        """Whether the G-buffer matches this state and has every point."""
        shown = self._shown
        return shown is not None and shown.state == state and shown.drawn == len(self.scene.order)

    def refine(self, state: RenderState) -> bool:
        """Work on the next level for one time slice. Returns True if it is ready to show."""
        if self.is_complete(state):
            return False
        if self._level is None or self._level.state != state:
            count = max(_FIRST_COUNT, self._shown.drawn * _REFINEMENT if self._shown else 0)
            total = len(self.scene.order)
            self._level = _Level(state, total if total < 2 * count else count)
        if self._ids is None or self._level.drawn < self._level.count:
            self._draw(self._level)
            return False
        self._show(self._level)
        return True

    def catch_up(self, state: RenderState) -> None:
        """If the G-buffer is out of date, replace it now with as many points as time allows."""
        if self._shown.state != state if self._shown else state.motion:
            level = _Level(state, min(self._budget.capacity, len(self.scene.order)))
            self._draw(level)
            self._show(level)

    def release(self) -> list[gl.VertexBuffer]:
        """Free all but the vertex buffers, which are returned for the caller to free gradually."""
        for each in (self._hidden_words, self._ids, self.g_buffer):
            if each is not None:
                each.release()
        return self._blocks

    def _draw(self, level: _Level) -> None:
        state = level.state
        if state.motion is not self._motion:
            for block in self._blocks:
                block.release()
            self._blocks, self._motion = [], state.motion
        if state.hidden and state.hidden is not self._hidden:
            self._hidden = state.hidden
            self._hidden_words.write(np.frombuffer(state.hidden, "<u4"))
        self._shaders.use(
            "points",
            to_clip=state.matrix,
            diameters=state.diameters(level.count),
            is_orthographic=state.camera.orthographic,
            hidden=self._hidden_words,
            has_hidden=bool(state.hidden),
            **state.clip_uniforms(),
        )
        self._ids = gl.bind_resized(self._ids, GL.GL_R32UI, state.size, with_depth=True)
        if level.drawn == 0:
            self._ids.clear()
        gl.set_state(depth_test=True)
        level.drawn = self._budget.draw(self._draw_batch, level.drawn, level.count)

    def _draw_batch(self, start: int, stop: int) -> None:
        for index in range(start // _BLOCK, ceil(stop / _BLOCK)):
            first = index * _BLOCK
            self._block(index).draw(GL.GL_POINTS, max(start - first, 0), min(stop - first, _BLOCK))

    def _block(self, index: int) -> gl.VertexBuffer:
        if index < min(len(self._blocks), self._most_blocks):
            return self._blocks[index]
        if not self._blocks or index != self._last_index:
            if len(self._blocks) > self._most_blocks:
                self._blocks.pop().release()
            vertices = self.scene.vertices(index * _BLOCK, (index + 1) * _BLOCK, self._motion)
            self._blocks.append(gl.VertexBuffer(vertices))
            self._last_index = index
            release(self.scene.order)
        return self._blocks[-1]

    def _show(self, level: _Level) -> None:
        assert self._ids is not None
        self.g_buffer.light(self._ids, level.state)
        self._shown, self._level = level, None


class _VisibleRows:
    """The rows that a G-buffer shows. With them, colouring costs time only for each pixel."""

    def __init__(self, numbers: AnyArray) -> None:
        """`numbers` has each pixel's row plus one, and zero for the background."""
        numbers = numbers.ravel()
        # A point covers several pixels in a line, and each such run is looked up once.
        starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
        self._run_rows = numbers.take(starts).astype(np.int64) - 1
        self._run_lengths = np.diff(starts, append=len(numbers))

    @property
    def rows(self) -> Indices:
        """Each row once, in ascending order."""
        return self._index[0]

    def pixels_from_all(self, rgba: Bytes) -> Bytes:
        """Each pixel's colour, given one for each of the cloud's rows."""
        return self._pixels(rgba, self._run_rows)

    def pixels_from_visible(self, rgba: Bytes) -> Bytes:
        """Each pixel's colour, given one for each of `rows`."""
        return self._pixels(rgba, self._index[1])

    def _pixels(self, rgba: Bytes, run_places: AnyArray) -> Bytes:
        # The background is at -1, and takes a colour that is never seen.
        words = rgba.view(np.uint32).take(run_places).repeat(self._run_lengths)
        return words.view(np.uint8).reshape(-1, 4)

    @cached_property
    def _index(self) -> tuple[Indices, AnyArray]:
        """The rows, and each run's index in them. `np.unique` would take several times as long."""
        keys = np.sort(self._run_rows << 32 | np.arange(len(self._run_rows)))
        rows = keys >> 32
        is_new = np.diff(rows, prepend=-1) > 0
        places = np.empty(len(keys), np.int64)
        places[keys & 0xFFFFFFFF] = np.cumsum(is_new) - 1
        return read_only(rows[is_new].astype(np.int32)), places


class GBuffer:
    """A row and a brightness for each pixel, and the colours in which they are shown.

    A small cloud's colours go to the graphics card, which looks them up by row. Uploading a
    large cloud's would freeze the window, so only each pixel's colour is sent, as for a preview.
    """

    def __init__(self, row_count: int, shaders: gl.Shaders) -> None:
        self.is_previewing = False
        self._shaders = shaders
        self._state: RenderState | None = None
        self._lit: gl.Framebuffer | None = None
        self._visible: _VisibleRows | None = None
        self._colors: Bytes | None = None
        self._is_small = row_count <= _MOST_UPLOADED
        self._by_row = gl.lookup_table(GL.GL_RGBA8, row_count if self._is_small else 0)
        self._by_pixel: gl.Framebuffer | None = None
        self._pixels_are_current = False

    def light(self, ids: gl.Framebuffer, state: RenderState) -> None:
        """Fill the G-buffer from a framebuffer of row numbers and depths."""
        self._shaders.use(
            "light",
            numbers=ids.textures[0],
            depths=ids.textures[1],
            pixel_ratio=state.pixel_ratio,
            focal_length=state.camera.focal_length,
            strength=float(state.lighting and not state.scene.is_flat),
        )
        self._lit = gl.bind_resized(self._lit, GL.GL_RG32UI, state.size)
        gl.set_state()
        self._shaders.cover_screen()
        self._state, self._visible = state, None
        self.is_previewing = self._pixels_are_current = False

    def set_colors(self, rgba: Bytes) -> None:
        self._colors = rgba
        self.is_previewing = self._pixels_are_current = False
        if self._is_small:
            self._by_row.write(rgba)

    def preview(self, rows: Indices, rgba: Bytes) -> bool:
        """Colour the array that `visible_rows` gave. For any other, do nothing and return False."""
        if self._visible is None or rows is not self._visible.rows or len(rows) == 0:
            return False
        self._upload_pixels(self._visible.pixels_from_visible(rgba))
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
            g_buffer=self._lit.textures[0],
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
        """Picking: the row of the visible point nearest to `pixel`, if one is close enough."""
        if self._lit is None or self._state is None:
            return None
        ratio, (width, height) = self._state.pixel_ratio, self._lit.size
        x = int(pixel[0] * ratio)
        y = height - 1 - int(pixel[1] * ratio)
        radius = _PICK_RADIUS * ratio
        columns = range(max(x - ceil(radius), 0), min(x + ceil(radius) + 1, width))
        lines = range(max(y - ceil(radius), 0), min(y + ceil(radius) + 1, height))
        if not columns or not lines:
            return None
        numbers = self._lit.read(columns, lines)
        distances = np.hypot(np.array(columns) - x, np.array(lines)[:, None] - y)
        distances[numbers == 0] = np.inf
        return int(numbers.flat[distances.argmin()]) - 1 if distances.min() <= radius else None

    def release(self) -> None:
        for each in (self._lit, self._by_row, self._by_pixel):
            if each is not None:
                each.release()

    def _read_rows(self, lit: gl.Framebuffer) -> _VisibleRows:
        self._visible = self._visible or _VisibleRows(lit.read(*map(range, lit.size)))
        return self._visible

    def _upload_pixels(self, pixels: Bytes) -> None:
        assert self._lit is not None
        self._by_pixel = gl.bind_resized(self._by_pixel, GL.GL_RGBA8, self._lit.size)
        self._by_pixel.textures[0].write(pixels)
        self._pixels_are_current = True
