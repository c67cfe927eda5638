"""Draws the points: as row numbers and depths, a draft at a time."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from OpenGL import GL

from workbench.gui.view import gl
from workbench.gui.view.pace import Pace
from workbench.gui.view.picture import Picture
from workbench.gui.view.scene import Scene
from workbench.gui.view.shot import Shot

_BLOCK = 1 << 16
"""Points in one upload."""
_OPENING_COUNT = 250_000
_REFINEMENT = 8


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
        self.picture = Picture(len(scene.positions), shaders)
        self._shaders = shaders
        self._pace = pace
        self._blocks: list[gl.Vertices] = []
        self._hidden = b""
        self._hidden_words = gl.table(GL.GL_R32UI, len(scene.positions) // 32)
        self._canvas: gl.Framebuffer | None = None
        self._draft: _Draft | None = None
        self._shown: _Draft | None = None

    def is_complete(self, shot: Shot) -> bool:
        """Whether the picture on show is of this shot and has every point."""
        shown = self._shown
        return shown is not None and shown.shot == shot and shown.drawn == len(self.scene.order)

    def refine(self, shot: Shot) -> bool:
        """Do a turn's work on the next draft. True if there is a new picture to show."""
        if self.is_complete(shot):
            return False
        if self._draft is None or self._draft.shot != shot:
            count = max(_OPENING_COUNT, self._shown.drawn * _REFINEMENT if self._shown else 0)
            total = len(self.scene.order)
            self._draft = _Draft(shot, total if total < 2 * count else count)
        if self._canvas is None or self._draft.drawn < self._draft.count:
            self._draw(self._draft)
            return False
        self._publish(self._draft)
        return True

    def follow(self, shot: Shot) -> None:
        """If the picture on show is of another shot, replace it now with what one turn allows."""
        if self._shown is not None and self._shown.shot != shot:
            draft = _Draft(shot, min(self._pace.affordable, len(self.scene.order)))
            self._draw(draft)
            self._publish(draft)

    def retire(self) -> list[gl.Vertices]:
        """Release all but the blocks of points, which are left to the caller."""
        for each in (self._hidden_words, self._canvas, self.picture):
            if each is not None:
                each.release()
        return self._blocks

    def _draw(self, draft: _Draft) -> None:
        shot = draft.shot
        if shot.hidden and shot.hidden is not self._hidden:
            self._hidden = shot.hidden
            self._hidden_words.write(np.frombuffer(shot.hidden, "<u4"))
        self._shaders.use(
            "points",
            to_clip=shot.matrix,
            diameters=shot.diameters(draft.count),
            is_orthographic=shot.camera.orthographic,
            hidden=self._hidden_words,
            has_hidden=bool(shot.hidden),
        )
        self._canvas = gl.sized(self._canvas, GL.GL_R32UI, shot.size, with_depth=True)
        if draft.drawn == 0:
            self._canvas.clear()
        gl.set_state(depth_test=True)
        draft.drawn = self._pace.draw(self._draw_slice, draft.drawn, draft.count)

    def _draw_slice(self, start: int, stop: int) -> None:
        for index in range(start // _BLOCK, ceil(stop / _BLOCK)):
            first = index * _BLOCK
            if index == len(self._blocks):
                self._blocks.append(gl.Vertices(self.scene.vertices(first, first + _BLOCK)))
            self._blocks[index].draw(GL.GL_POINTS, max(start - first, 0), min(stop - first, _BLOCK))

    def _publish(self, draft: _Draft) -> None:
        assert self._canvas is not None
        self.picture.develop(self._canvas, draft.shot)
        self._shown, self._draft = draft, None
