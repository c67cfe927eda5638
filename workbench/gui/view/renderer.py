"""Keeps the graphics card in step with what the view is meant to show."""

from collections.abc import Sequence

from workbench.core.arrays import Bytes
from workbench.gui.view import gl
from workbench.gui.view.overlay import ViewOverlay
from workbench.gui.view.overlay_item import OverlayItem
from workbench.gui.view.pace import Pace
from workbench.gui.view.picture import Picture
from workbench.gui.view.point_item import PointItem
from workbench.gui.view.shot import Shot
from workbench.gui.view.sticker_item import StickerItem
from workbench.gui.view.stickers import Sticker

_FREED_PER_TURN = 48
"""Blocks of an earlier scene. Freeing a large one all at once would be felt."""


class Renderer:
    """Owns all of a view's OpenGL objects. Its methods need the view's context to be current."""

    def __init__(self) -> None:
        self._shaders = gl.Shaders()
        self._point_pace = Pace(seconds=0.016, first_slice=16_384)
        self._segment_pace = Pace(seconds=0.008, first_slice=1_024)
        self._points: PointItem | None = None
        self._overlay: OverlayItem | None = None
        self._old_blocks: list[gl.Vertices] = []
        self._stickers = StickerItem(self._shaders)
        self.frame_is_whole = False
        """Whether no part of the last frame had to wait for a shader."""

    @property
    def picture(self) -> Picture | None:
        return self._points.picture if self._points else None

    def is_complete(self, shot: Shot) -> bool:
        """Whether nothing is left to refine."""
        items = [item for item in (self._points, self._overlay) if item is not None]
        return self.frame_is_whole and all(item.is_complete(shot) for item in items)

    def has_work(self, shot: Shot) -> bool:
        """Whether to refine now. A preview holds the points up, as a new picture would end it."""
        if self.frame_is_whole and self.picture and self.picture.is_previewing:
            return self._overlay is not None and not self._overlay.is_complete(shot)
        return not self.is_complete(shot)

    def load(self, shot: Shot | None, colors: Bytes | None, overlay: ViewOverlay | None) -> None:
        """Upload what has changed, and free what is gone. `colors` is None unless they are new."""
        if self._points and (shot is None or shot.scene is not self._points.scene):
            self._old_blocks += self._points.retire()
            self._points = None
        if self._overlay and (self._points is None or overlay is not self._overlay.overlay):
            self._overlay.release()
            self._overlay = None
        if shot is None:
            self._free_blocks(len(self._old_blocks))
            return
        self._points = self._points or PointItem(shot.scene, self._shaders, self._point_pace)
        if colors is not None:
            self._points.picture.set_colors(colors)
        if overlay is not None and self._overlay is None:
            self._overlay = OverlayItem(overlay, shot.scene, self._shaders, self._segment_pace)

    def paint(
        self,
        shot: Shot | None,
        stickers: Sequence[Sticker],
        framebuffer: int,
        background: tuple[float, ...],
    ) -> None:
        gl.fill(background)
        if shot is None or self._points is None:
            return
        self._shaders.begin_turn()
        try:
            self._points.follow(shot)
            self._points.picture.paint(framebuffer, background)
            if self._overlay:
                self._overlay.follow(shot)
            gl.bind_target(framebuffer, shot.size)
            if self._overlay:
                self._overlay.paint(shot)
            self._stickers.paint(stickers, shot.size[1])
        except gl.CompilerBusyError:
            self.frame_is_whole = False
        else:
            self.frame_is_whole = True

    def refine(self, shot: Shot) -> bool:
        """Do a turn's work off screen. True if a new frame should be painted."""
        if self._points is None or not self.frame_is_whole:
            return True
        if self._old_blocks:
            self._free_blocks(_FREED_PER_TURN)
            return False
        self._shaders.begin_turn()
        overlay = self._overlay
        item = overlay if overlay and not overlay.is_complete(shot) else self._points
        try:
            return item.refine(shot)
        except gl.CompilerBusyError:
            return False

    def release(self) -> None:
        self.load(None, None, None)
        self._stickers.release()
        self._shaders.release()

    def _free_blocks(self, count: int) -> None:
        for block in self._old_blocks[:count]:
            block.release()
        del self._old_blocks[:count]
