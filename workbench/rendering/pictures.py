"""Pictures of results and steps, which need no display."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from workbench.core.arrays import Bytes, Floats
from workbench.core.cloud import PointCloud
from workbench.core.parameters import ParameterError
from workbench.core.setup.model import ScanKind
from workbench.core.work import Work
from workbench.document.display import DisplayOptions, paint
from workbench.document.drawing import Drawing
from workbench.pipeline.result import Result
from workbench.rendering.camera import Camera
from workbench.rendering.lettering import Lettering
from workbench.rendering.projection import OVERSAMPLING, Projection
from workbench.rendering.scene import MARKER_DIAMETER, Scene
from workbench.segmentation.colors import rgba
from workbench.segmentation.model import SWATCH

Size = tuple[int, int]
"""A width and a height in pixels."""

_SIDES = range(16, 4097)
_FILL = 0.92, 0.92
_MOST_COVERED = 0.05
"""Markers are left out if they would hide more than this share of the picture."""
_MOST_SEGMENTS = 100_000
_OUTLINED_BELOW, _HAIRLINES_FROM = 400, 2000
_NOTE_HEIGHT = 19
_LINE_WIDTH = 3
"""In the pixels of a projection."""
_FARTHEST = 1e5
"""Pillow walks along all of a line, however far outside the picture it ends."""
_FINEST_RINGS = 11
"""A marker of a smaller radius has no room for its inner ring."""
_RINGS = (1.0, (16, 18, 22)), (0.8, (255, 255, 255)), (0.61, (16, 18, 22))


class Theme(NamedTuple):
    background: str
    text: str
    muted: str
    warning: str


DARK = Theme("#14171c", "#dfe3ea", "#98a1b0", "#ff6b78")
LIGHT = Theme("#f4f5f7", "#1c2027", "#5c6575", "#c4283a")


def check_size(size: Size) -> None:
    if not all(isinstance(side, int | np.integer) and side in _SIDES for side in size):
        raise ParameterError("size", f"should be from {_SIDES[0]} to {_SIDES[-1]} each way")


class Viewer:
    """Makes pictures of one cloud. Those of the same size only colour the same projection anew."""

    def __init__(self, cloud: PointCloud) -> None:
        self.cloud, self._scene = cloud, Scene.of(cloud)
        self._projection: Projection | None = None

    def camera(self, size: Size) -> Camera:
        """The window's opening view. Nobody can zoom in, so a sweep's far field is cut off."""
        check_size(size)
        scene, outline = self._scene, self._scene.outline
        if self.cloud.setup.kind is ScanKind.SWEEP:
            outline = outline[np.linalg.norm(outline - scene.origin, axis=1) <= scene.radius]
        return scene.opening_camera(*size).fitted(outline, _FILL, scene.radius / 2)

    def picture(self, drawing: Drawing, size: Size, theme: Theme, work: Work) -> Image.Image:
        projection = self._projection
        is_own = drawing.hidden is not None or drawing.focus is not None
        if not projection or projection.camera.size != size or is_own:
            camera = self.camera(size)
            if self.cloud.is_picture:
                projection = Projection.of_picture(self.cloud, camera)
            else:
                camera = self._scene.close_up(camera, drawing.focus)
                projection = Projection.of(self._scene, camera, drawing.hidden, work)
            self._projection = None if is_own else projection
        image = picture_of(projection, drawing, theme)
        _write_notes(image, projection.camera, drawing.notes, theme)
        return image

    def result_picture(self, result: Result, size: Size, theme: Theme, work: Work) -> Image.Image:
        return self.picture(_draw_result(result, work), size, theme, work)


def picture_of(projection: Projection, drawing: Drawing, theme: Theme) -> Image.Image:
    """The points in the drawing's colours, under its lines and markers."""
    camera = projection.camera
    image = Image.fromarray(projection.pixels(drawing.colors, theme.background)).convert("RGB")
    pen = ImageDraw.Draw(image, "RGBA")
    colors = drawing.segment_colors.copy()
    if theme is LIGHT:  # Lines are pale, for a dark background.
        colors[:, :3] = colors[:, :3] * 0.55
    stride = 1 + len(colors) // _MOST_SEGMENTS
    segments = _on_screen(camera, drawing.segments[::stride], colors[::stride])
    # A cluster's lines would be lost among its points. The neutral ones are translucent.
    for ends, color in segments if len(segments) < _OUTLINED_BELOW else ():
        if color[3] == 255:
            pen.line(ends, f"{theme.background}80", _LINE_WIDTH + 2 * OVERSAMPLING)
    for ends, color in segments:
        pen.line(ends, color, _LINE_WIDTH if len(segments) < _HAIRLINES_FROM else 1)
    radius = MARKER_DIAMETER / 2 * OVERSAMPLING * min(max(camera.size) / 900, 1) ** 0.5
    radius /= max(len(drawing.markers) / 20, 1) ** 0.25
    if len(drawing.markers) * (2 * radius) ** 2 > _MOST_COVERED * projection.rows.size:
        return image.reduce(OVERSAMPLING)
    rings, middle = (_RINGS, 0.51) if radius > _FINEST_RINGS else (_RINGS[:2], 0.4)
    for place, color in _on_screen(camera, drawing.markers[:, None], drawing.marker_colors):
        for share, fill in (*rings, (middle, color)):
            pen.circle(place, share * radius, fill)
    return image.reduce(OVERSAMPLING)


def _write_notes(
    image: Image.Image, camera: Camera, notes: Sequence[tuple[Floats, str]], theme: Theme
) -> None:
    """Each goes on a plate above its place."""
    for position, text in notes:
        x, y = camera.project(position).tolist()
        if 0 <= x <= image.width and 0 <= y <= image.height:
            lettering = Lettering(_NOTE_HEIGHT)
            half, bottom = lettering.font.getlength(text) / 2 + 4, y - MARKER_DIAMETER / 2 - 2
            x, bottom = min(max(x, half), image.width - half), max(bottom, _NOTE_HEIGHT)
            plate = x - half, bottom - _NOTE_HEIGHT, x + half, bottom
            ImageDraw.Draw(image).rounded_rectangle(plate, 4, theme.background, theme.muted)
            lettering.write(image, [text], (x, bottom - _NOTE_HEIGHT / 2), theme.text)


def _on_screen(
    camera: Camera, shapes: Floats, colors: Bytes
) -> list[tuple[list[float], tuple[int, ...]]]:
    """The pixels of (M, corners, 3) shapes and their colours, as Pillow takes them."""
    pixels = camera.project(shapes).reshape(-1, 2 * shapes.shape[1]) * OVERSAMPLING
    is_near = (np.abs(pixels) < _FARTHEST).all(axis=1)
    return list(zip(pixels[is_near].tolist(), map(tuple, colors[is_near].tolist()), strict=True))


def _draw_result(result: Result, work: Work) -> Drawing:
    """As the window first shows it: with the algorithm's centres, and without a ceiling."""
    drawing = paint(result, DisplayOptions(), None, work)
    if not result.has_own_centers:
        return drawing
    colors = rgba(result.segmentation.columns[SWATCH], result.ranking.ids)
    centers = result.cloud.frame.to_local(result.centers[:, :3])
    return replace(drawing, markers=centers, marker_colors=colors)


def result_picture(result: Result, size: Size, light: bool) -> Image.Image:
    return Viewer(result.cloud).result_picture(result, size, LIGHT if light else DARK, Work())
