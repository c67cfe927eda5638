"""How long the window takes to show a step, with its figure or its embedding."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

import workbench as wb
from benchmarks.driver import Driver, driving_a_window
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.wording import duration

_LONGEST_WAIT = 0.1
_STEPS_TIMED = 10
_ALGORITHMS = (
    wb.DBSCAN(),
    wb.KMeans(k=8),
    wb.KMeans(k=8, method="hartigan"),
    wb.KMedoids(k=8),
    wb.MeanShift(),
    wb.Spectral(k=8),
    wb.HDBSCAN(),
)


def outcomes(scans: Scans) -> Iterator[Outcome]:
    files = {"varied": SAMPLE_CLOUDS / "varied.csv", "sweep": scans.sweep_file}
    with driving_a_window() as driver:
        for name, file in files.items():
            driver.until_shown(partial(driver.window.open, [file]))
            for algorithm in _ALGORITHMS:
                recipe = wb.Recipe(algorithm, [wb.PlaneGround()] * (name == "sweep"))
                driver.until_shown(partial(driver.space.recipe_actions.set_recipe, recipe))
                driver.rest(0)
                title = f"{algorithm.title} {getattr(algorithm, 'method', '')}".rstrip()
                yield _waits(driver, f"{name}, {title}")


def _waits(driver: Driver, case: str) -> Figure:
    """The second that the points take to move into an embedding is no wait."""
    space = driver.space

    def is_shown() -> bool:
        return space.painter.is_settled and space.view.is_settled and not space.side_actions.is_busy

    detail = driver.until_shown(space.detailer.request).seconds
    count = len(space.controller.steps)
    positions = np.unique(np.linspace(0, count - 2, _STEPS_TIMED, dtype=int)).tolist()
    waits = []
    for position in positions:
        waits.append(driver.time(partial(space.controller.seek, position), is_shown).seconds)
        driver.until_shown(lambda: None)
    text = (
        f"{case}: {count:,} steps worked out in {duration(detail)}; a step is shown in "
        f"{duration(statistics.median(waits))}, at worst {duration(max(waits))} (bar 100 ms)"
    )
    return Figure(text, max(waits) <= _LONGEST_WAIT)
