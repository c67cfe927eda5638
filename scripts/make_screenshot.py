"""Takes docs/window.png from the real window. It needs a display of at least 1500 x 900."""

import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    sys.path.insert(0, str(ROOT))
    from benchmarks.driver import driving_a_window

    with driving_a_window() as driver:
        window, space = driver.window, driver.space
        window.resize(1500, 860)
        driver.until_shown(partial(window.open, [ROOT / "sample_clouds" / "street.ply"]))
        driver.until_shown(space.banner.hide)
        driver.until_shown(space.recipe_actions.run_again.trigger)
        camera, scene = space.view.camera, space.view.scene
        assert scene is not None
        closer = camera.looking_at(scene.origin, 0.6 * camera.distance)
        driver.until_shown(partial(space.view.move_camera, closer))
        driver.rest(1)
        window.grab().save(str(ROOT / "docs" / "window.png"))


if __name__ == "__main__":
    main()
