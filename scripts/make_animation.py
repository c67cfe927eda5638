"""Records docs/window.gif from the real window. It needs a display of at least 1280 x 720."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageQt
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QSlider, QStyle

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS

if TYPE_CHECKING:
    from benchmarks.driver import Driver

ROOT = Path(__file__).resolve().parents[1]
_HANDLE, _RING = 14, 15


class Frame(NamedTuple):
    picture: Image.Image
    milliseconds: int


def frames(driver: "Driver") -> Iterator[Frame]:
    """A drag of eps, and then a scrub through the steps of the last result."""
    from workbench.gui.panels.form import NumberControl

    window, space = driver.window, driver.space

    def after(act: Callable[[], object], held: QSlider | None, milliseconds: int) -> Frame:
        driver.until_shown(act)
        driver.rest(0.1)
        picture = ImageQt.fromqpixmap(window.grab()).convert("RGB")
        if held is not None:
            along = QStyle.sliderPositionFromValue(
                held.minimum(), held.maximum(), held.value(), held.width() - _HANDLE
            )
            centre = held.mapTo(window, QPoint(along + _HANDLE // 2, held.height() // 2))
            ImageDraw.Draw(picture).circle((centre.x(), centre.y()), _RING, None, "#ffd24a", 3)
        return Frame(picture, milliseconds)

    driver.until_shown(partial(window.open, [SAMPLE_CLOUDS / "street.ply"]))
    driver.until_shown(space.banner.hide)
    camera, scene = space.view.camera, space.view.scene
    assert scene is not None
    closer = camera.looking_at(scene.origin, 0.5 * camera.distance)
    driver.until_shown(partial(space.view.move_camera, closer))
    recipe = wb.Recipe(wb.DBSCAN(eps=0.8), [wb.SweepGround()])
    yield after(partial(space.recipe_actions.set_recipe, recipe), None, 1200)

    eps = space.recipe_actions.panel.form.controls["eps"]
    assert isinstance(eps, NumberControl)
    for value in (
        0.55,
        0.4,
        0.28,
        0.2,
        0.14,
        0.2,
        0.28,
        0.4,
        0.55,
        0.8,
        1.2,
        1.8,
        2.6,
        1.8,
        1.2,
        0.8,
    ):
        yield after(partial(driver.slide, "eps", value), eps.slider, 220)
    yield after(space.detailer.request, None, 700)

    last = len(space.controller.steps) - 1
    for position in (last * np.linspace(0.1, 1, 22) ** 1.5).astype(int).tolist():
        yield after(partial(space.controller.seek, position), space.timeline.slider, 380)


def main() -> None:
    sys.path.insert(0, str(ROOT))
    from benchmarks.driver import driving_a_window

    with driving_a_window() as driver:
        pictures, times = zip(*frames(driver), strict=True)
    # With one palette and no dithering, a frame stores only the pixels that changed.
    sheet = Image.fromarray(np.vstack([np.asarray(each) for each in pictures[::3]]))
    palette = sheet.quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    file = ROOT / "docs" / "window.gif"
    first.save(file, save_all=True, append_images=rest, duration=list(times), loop=0)


if __name__ == "__main__":
    main()
