"""Opens the window on a file, and prints a line as each thing that a user waits for comes."""

import sys
from pathlib import Path

from benchmarks.driver import driving_a_window


def main(file: Path) -> None:
    with driving_a_window(warm=False) as driver:
        window, space, frames = driver.window, driver.space, list[None]()
        space.view.frame_shown.connect(
            lambda: frames.extend([None] if space.controller.loaded else [])
        )
        window.open([file])
        for event, has_come in (
            ("window", window.windowHandle().isExposed),
            ("cloud", lambda: bool(frames)),
            ("clusters", lambda: space.is_settled),
            ("every kernel", lambda: not space.status.is_compiling_elsewhere),
        ):
            driver.time(lambda: None, has_come)
            print(event, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
