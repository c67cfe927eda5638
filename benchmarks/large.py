"""The window on 20 million points: the tile, repeated side by side."""

import gc
import math
import resource
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import psutil
from PySide6.QtCore import Qt

from benchmarks.driver import Driver, driving_a_window
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench import KMeans, Recipe
from workbench.core.wording import duration
from workbench.gui.view import Region

_POINTS = 20_000_000
_STEPS = 300


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with driving_a_window() as driver:
        driver.until_shown(partial(driver.window.open, [scans.sweep_file]))
        driver.rest(0.2)
        frame = _orbit_frame(driver)
        yield from _memory_stays_flat(driver, scans)

        count = _write_tiled(scans.tile_file, large := driver.folder / "large.laz")
        space = driver.space
        opening = partial(driver.window.open, [large])
        yield _timed(driver, f"open {count:,} points, run their preset and draw them all", opening)
        yield _timed(driver, "plain DBSCAN", driver.go_plain)
        yield _timed(
            driver, "export PLY", partial(space.export_actions.export, large.with_suffix(".ply"))
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / count
        yield Figure(
            f"peak memory of the whole process: {peak:.0f} bytes a point (bar 200)", peak <= 200
        )

        ratio = (large_frame := _orbit_frame(driver)) / frame
        text = f"orbit frame {duration(large_frame)}, against {duration(frame)} on the sweep"
        yield Figure(f"{text}: {ratio:.2f} times (bar 1.5)", ratio <= 1.5)
        yield from _scrubbing(driver, frame)
        yield from _correcting(driver)


def _write_tiled(tile: Path, path: Path) -> int:
    source = laspy.read(tile)
    side = math.ceil(math.sqrt(_POINTS / len(source)))
    steps = [int(np.ptp(column)) + 1 for column in (source.X, source.Y)]
    with laspy.open(path, "w", header=source.header) as writer:
        for across, along in np.ndindex(side, side):
            points = source.points.copy()
            points.X, points.Y = points.X + across * steps[0], points.Y + along * steps[1]
            writer.write_points(points)
    return side * side * len(source)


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


def _scrubbing(driver: Driver, frame: float) -> Iterator[Outcome]:
    space, controller = driver.space, driver.space.controller
    recipe = Recipe(KMeans(k=20, tol=0, max_iter=(_STEPS - 20) // 2))
    yield _timed(driver, "k-means", partial(space.recipe_actions.set_recipe, recipe))
    count, times = len(controller.steps), []
    for position in np.random.default_rng(0).permutation(count - 1)[:100].tolist():
        seek = partial(controller.seek, position)
        times.append(_until_next_frame(driver, seek, lambda: not space.painter.is_drawing))
    driver.until_shown(controller.seek_end)
    median, worst = duration(statistics.median(times)), duration(max(times))
    text = f"scrubbing a run of {count} steps: median {median}, worst {worst}"
    yield Figure(
        f"{text}, {max(times) / frame:.1f} frames (bar 3)",
        max(times) <= 3 * frame and count >= _STEPS,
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
