"""Pictures of a step: in the scan or in its embedding, and with its matrix or its tree."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from workbench.core.arrays import Bytes
from workbench.core.step import Matrix
from workbench.core.work import Work
from workbench.document.drawing import Drawing, draw_step
from workbench.pipeline.coordinates import space_of
from workbench.pipeline.run_step import RunStep
from workbench.rendering.figures import MatrixLayout, TreeLayout
from workbench.rendering.lettering import Lettering
from workbench.rendering.pictures import DARK, LIGHT, Size, Theme, Viewer, check_size, picture_of
from workbench.rendering.projection import OVERSAMPLING, Projection
from workbench.rendering.spaces import SpaceScene
from workbench.segmentation.colors import CLUSTER_COLORS, Coloring, rgba

_LINE = 19
_MARGIN, _BAND = 10, 6
_SPACE_FILL = 0.74, 0.78
"""It leaves room for the names of the axes."""


class StepPictures:
    def __init__(self, step: RunStep, theme: Theme) -> None:
        self._step, self._theme, self._work = step, theme, Work()
        # Colours that follow from the ids stay the same from the picture of one step to the next.
        swatches = np.arange(len(CLUSTER_COLORS), dtype=np.int32)
        self._coloring = Coloring(step.prepared.cloud.positions, known=swatches)
        self._drawing = draw_step(step, self._coloring, None, self._work)
        self._lettering = Lettering(_LINE)

    def whole(self, size: Size) -> Image.Image:
        """The scan, and to its right the embedding or else the figure, if the step has one."""
        check_size(size)
        own, (width, height) = self._step.step, size
        if not (own.embedding or own.figure) or min(width // 2, height) < 6 * _LINE:
            return self.scan(size)
        image, half = Image.new("RGB", size, self._theme.background), (width // 2, height)
        image.paste(self.scan(half))
        image.paste(self.embedding(half) if own.embedding else self.figure(half), (width // 2, 0))
        return image

    def scan(self, size: Size) -> Image.Image:
        viewer = Viewer(self._step.prepared.cloud)
        return viewer.picture(self._drawing, size, self._theme, self._work)

    def embedding(self, size: Size) -> Image.Image:
        space, scene, axes, axis_colors, notes, ticks = SpaceScene.of(
            space_of(self._step, None, self._work)
        )
        drawing = Drawing(self._drawing.colors, segments=axes, segment_colors=axis_colors)
        if space.centers is not None:
            ids = np.flatnonzero(np.isfinite(space.centers[:, 0])).astype(np.int32)
            colors = rgba(self._coloring.spare(len(space.centers)), ids)
            drawing = replace(drawing, markers=space.centers[ids], marker_colors=colors)
        camera = scene.opening_camera(*size).fitted(scene.outline, _SPACE_FILL, scene.radius / 2)
        image = picture_of(Projection.of(scene, camera, None, self._work), drawing, self._theme)
        for position, number in ticks:
            x, y = camera.project(position)
            self._lettering.write(image, [number], (x - 4, y + _LINE / 2), self._theme.muted, "rm")
        for end, name in notes:
            (x, y), half = camera.project(end), self._lettering.font.getlength(name) / 2 + 2
            y += _LINE * (0.6 if y > 0.85 * size[1] else -0.6)
            place = min(max(x, half), size[0] - half), y
            self._lettering.write(image, [name], place, self._theme.muted)
        return image

    def figure(self, size: Size) -> Image.Image:
        step, image = self._step, Image.new("RGB", size, self._theme.background)
        assert step.step.figure is not None
        figure = step.step.figure(self._work)
        title = self._lettering.wrapped(figure.title, size[0], 2)
        top = _LINE * len(title) + _MARGIN
        self._lettering.write(image, title, (size[0] / 2, top / 2), self._theme.muted)
        if isinstance(figure, Matrix):
            self._draw_matrix(image, MatrixLayout.of(figure, step, self._drawing.colors), top)
        else:
            first = step.selection.first_id
            swatches = self._coloring.spare(first + figure.ids.max(initial=-1) + 1)[first:]
            self._draw_tree(image, TreeLayout.of(figure, step, swatches, self._work), top)
        return image

    def _draw_matrix(self, image: Image.Image, matrix: MatrixLayout, top: int) -> None:
        """Bands along two edges have the colour of each row's and column's point."""
        side = min(image.width - _MARGIN, image.height - top) - _MARGIN - _BAND - 2
        x, y = (image.width - side + _BAND) // 2, top + _BAND + 2

        def paste(pixels: Bytes, size: Size, corner: Size) -> None:
            part = Image.fromarray(np.ascontiguousarray(pixels)).resize(size, Image.Resampling.BOX)
            image.paste(part, corner, part)

        paste(matrix.pixels, (side, side), (x, y))
        paste(matrix.colors[:, None], (_BAND, side), (x - _BAND - 2, y))
        paste(matrix.colors[None], (side, _BAND), (x, top))

    def _draw_tree(self, image: Image.Image, tree: TreeLayout, top: int) -> None:
        theme, left = self._theme, 2 * _LINE + _MARGIN
        size = image.width - left - _MARGIN, image.height - top - _MARGIN
        scale = np.array(size) * OVERSAMPLING
        plot = Image.new("RGB", tuple(scale.tolist()), theme.background)
        pen = ImageDraw.Draw(plot)
        for node, outline in enumerate(tree.outlines):
            corners, color = outline.clip(-1, 2) * scale, tuple(tree.colors[node, :3].tolist())
            if (parent := tree.parents[node]) >= 0:
                ends = [(tree.middles[each] * scale[0], corners[0, 1]) for each in (node, parent)]
                pen.line(ends, theme.muted, OVERSAMPLING)
            pen.polygon(corners.ravel().tolist(), color, color)
        if tree.cut is not None:
            y = float(tree.depths(np.array(tree.cut)).clip(0, 1)) * (scale[1] - 1)
            for x in range(0, scale[0], 24):
                pen.line([(x, y), (x + 14, y)], theme.text, OVERSAMPLING + 1)
        image.paste(plot.reduce(OVERSAMPLING), (left, top))
        for level, depth in zip(tree.ticks, tree.depths(tree.ticks), strict=True):
            place = left - _BAND, top + depth * size[1]
            self._lettering.write(image, [f"{level:g}"], place, theme.muted, "rm")


def step_picture(step: RunStep, size: Size, light: bool) -> Image.Image:
    return StepPictures(step, LIGHT if light else DARK).whole(size)
