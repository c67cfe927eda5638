"""How quickly a recording opens, plays and answers in the window."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.driver import Driver, driving_a_window
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.wording import duration

_AT_ONCE = 0.3
_NEARLY_REAL_TIME = 0.9


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with driving_a_window() as driver:
        driver.window.docks.table.trigger()
        for path in SAMPLE_CLOUDS / "drive", *sorted(scans.folder.glob("sequences/*/")):
            yield from _figures(driver, path)


def _figures(driver: Driver, path: Path) -> Iterator[Outcome]:
    space, controller, before = (
        driver.space,
        driver.space.controller,
        driver.space.controller.loaded,
    )

    def is_shown(number: int) -> bool:
        return bool(controller.frame and controller.frame.number == number and space.is_drawn)

    opening = partial(driver.window.open, [path])
    first = driver.time(opening, lambda: controller.loaded is not before and is_shown(0)).seconds
    rest = driver.until_shown(lambda: None).seconds
    assert controller.frame is not None
    assert controller.state.tracks is not None
    times, stored = controller.frame.sequence.times, controller.state.tracks.run.stored
    yield Figure(
        f"{path.name}: first frame in {duration(first)}, all {len(times)} tracked in "
        f"{duration(first + rest)}; {statistics.mean(map(len, stored)) / 1000:.0f} kB a frame",
        len(stored) == len(times),
    )

    used = time.process_time()
    seconds, stall = driver.time(space.player.play, lambda: not space.player.is_playing)
    used, steps = time.process_time() - used, len(times) - 1
    yield Figure(
        f"{path.name}: plays {steps / seconds:.1f} frames a second of {steps / times[-1]:.0f}, "
        f"with {duration(used / steps)} of processor time each; longest stall {duration(stall)}",
        times[-1] / seconds >= _NEARLY_REAL_TIME,
    )

    def answered(name: str, seconds: list[float]) -> Figure:
        median = statistics.median(seconds)
        return Figure(f"{path.name}: {name} shows in {duration(median)}", median <= _AT_ONCE)

    jumps = [steps * each // 10 for each in (1, 7, 3, 9, 5)]
    waits = [driver.time(partial(space.player.seek, n), partial(is_shown, n)) for n in jumps]
    yield answered("a jump", [each.seconds for each in waits])
    slides = (partial(driver.slide, "eps", eps) for eps in (0.2, 0.25, 0.3, 0.25, 0.2))
    waits = [driver.time(slide, lambda: space.is_drawn) for slide in slides]
    yield answered("a slider's change", [each.seconds for each in waits])
