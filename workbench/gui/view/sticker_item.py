"""Lays small images over the frame."""

from collections.abc import Sequence

import numpy as np
from OpenGL import GL
from PySide6.QtGui import QImage

from workbench.gui.view import gl
from workbench.gui.view.stickers import Sticker


class StickerItem:
    """An image stays on the graphics card for as long as each frame shows it."""

    def __init__(self, shaders: gl.Shaders) -> None:
        self._shaders = shaders
        self._textures: dict[int, gl.Texture] = {}

    def paint(self, stickers: Sequence[Sticker], frame_height: int) -> None:
        """Draw over the bound framebuffer."""
        for key in self._textures.keys() - {sticker.image.cacheKey() for sticker in stickers}:
            self._textures.pop(key).release()
        gl.set_state(blend="over")
        for image, (x, y) in stickers:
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
