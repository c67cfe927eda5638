"""The window on 20 million points: the tile, repeated side by side."""

import gc
import resource
import statistics
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
from PySide6.QtCore import Qt

from benchmarks.driver import Driver, driving_a_window
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench import ALGORITHMS, Algorithm, Recipe, WorkbenchError
from workbench.core.wording import duration
from workbench.gui.view import Region

POINTS = 20_000_000
_JUMPS = 40


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with driving_a_window() as driver:
        frame = yield from from_opening_to_export(driver, scans, POINTS)
        yield from _correcting(driver)
        for kind in ALGORITHMS:
            if not scans.needs_close_range(kind):
                yield _scrubbing(driver, kind, frame)
        yield from _memory_stays_flat(driver, scans)


def from_opening_to_export(
    driver: Driver, scans: Scans, points: int
) -> Generator[Outcome, None, float]:
    """Returns the seconds that a frame takes while the cloud turns."""
    space, large = driver.space, driver.folder / "large.laz"
    count = scans.write_survey(large, points)
    driver.until_shown(partial(driver.window.open, [scans.sweep_file]))
    driver.rest(0.2)
    sweep_frame, idle = _orbit_frame(driver), psutil.Process().memory_info().rss

    opening = partial(driver.window.open, [large])
    yield _timed(driver, f"open {count:,} points, run their preset and draw them all", opening)
    if len(space.controller.document.cloud) < count:
        raise WorkbenchError("too little memory is free, so the window has opened a sample")
    yield _timed(driver, "plain DBSCAN", driver.go_plain)
    export = partial(space.export_actions.export, large.with_suffix(".ply"))
    yield _timed(driver, "export PLY", export)
    ratio = (frame := _orbit_frame(driver)) / sweep_frame
    text = f"orbit frame {duration(frame)}, against {duration(sweep_frame)} on the sweep"
    yield Figure(f"{text}: {ratio:.2f} times (bar 1.5)", ratio <= 1.5)

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    yield Figure(
        f"peak memory of the whole process: {peak / count:.0f} bytes a point (bar 100), "
        f"or {(peak - idle) / count:.0f} above the {idle / 1e6:.0f} MB with the sweep open",
        peak <= 100 * count,
    )
    return frame


def _timed(driver: Driver, what: str, act: Callable[[], object]) -> Figure:
    seconds, stall = driver.until_shown(act)
    stall = max(stall, driver.rest(0.2).stall)
    return Figure(
        f"{what}: {duration(seconds)}, longest stall {duration(stall)} (bar 100 ms)", stall <= 0.1
    )


def _until_next_frame(
    driver: Driver, act: Callable[[], object], is_due: Callable[[], bool]
) -> float:
    frames: list[bool] = []
    connection = driver.space.view.frame_shown.connect(lambda: frames.append(is_due()))
    seconds = driver.time(act, lambda: any(frames)).seconds
    driver.space.view.frame_shown.disconnect(connection)
    return seconds


def _orbit_frame(driver: Driver) -> float:
    view = driver.space.view

    def turn() -> None:
        view.move_camera(replace(view.camera, azimuth=view.camera.azimuth + 1))

    frame = statistics.median(_until_next_frame(driver, turn, lambda: True) for _ in range(60))
    driver.until_shown(view.fit)
    return frame


def _scrubbing(driver: Driver, kind: type[Algorithm], frame: float) -> Figure:
    """The first jump is timed apart: it searches the index for the points in view, and makes the
    window work out the finer steps.
    """
    space, controller = driver.space, driver.space.controller
    driver.until_shown(partial(space.recipe_actions.set_recipe, Recipe(kind())))
    driver.rest(0.2)

    def jump(position: int) -> float:
        seek = partial(controller.seek, position)
        return _until_next_frame(driver, seek, lambda: not space.painter.is_drawing)

    first, run = jump(0), controller.run
    assert run is not None
    detail = driver.time(lambda: None, lambda: not run.lacks_detail).seconds
    driver.until_shown(controller.seek_end)
    count = len(controller.steps)
    times = [*map(jump, np.random.default_rng(0).permutation(count - 1)[:_JUMPS].tolist())]
    driver.until_shown(controller.seek_end)
    median, worst = statistics.median(times), max(times)
    return Figure(
        f"scrubbing {count} steps of {kind.title}: median {duration(median)}, worst "
        f"{duration(worst)}, which is {worst / frame:.1f} frames (bar 2); the first jump "
        f"{duration(first)}, and the finer steps {duration(detail)} later",
        worst <= 2 * frame,
    )


def _correcting(driver: Driver) -> Iterator[Outcome]:
    space, view = driver.space, driver.space.view
    region = Region(view.camera, ((200, 100), (700, 150), (600, 400), (250, 350)))
    yield _timed(driver, "pick", partial(view.point_clicked.emit, 12_345))
    yield _timed(
        driver, "lasso", partial(view.region_selected.emit, region, Qt.KeyboardModifier.NoModifier)
    )
    yield _timed(driver, "make a cluster of it", space.correction_actions.new.trigger)
    yield _timed(
        driver,
        "save the project",
        partial(space.project_actions.save_to, driver.folder / "large.pcw"),
    )
    yield _timed(driver, "undo", space.correction_actions.undo.trigger)


def _memory_stays_flat(driver: Driver, scans: Scans) -> Iterator[Outcome]:
    """Flat means that the second 500 changes and 50 files add under 3% to what the first left."""
    files, sizes = sorted(scans.sweep_file.parent.glob("*.bin")), []
    for _ in range(2):
        for number in range(50):
            driver.until_shown(partial(driver.window.open, [files[number % len(files)]]))
            driver.until_shown(driver.go_plain)
            for change in range(10):
                driver.until_shown(partial(driver.slide, "eps", 0.3 + 0.02 * change))
        driver.rest(0.2)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    text = "memory after 500 slider changes and 50 files: {:.0f} MB; after as many again: {:.0f} MB"
    yield Figure(text.format(*sizes), sizes[1] < 1.03 * sizes[0])
