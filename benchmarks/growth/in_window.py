"""The jobs in the real window, each until its outcome is on the screen."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt

import workbench as wb
from benchmarks.driver import Driver
from benchmarks.growth.cost import Cost, cost_of
from benchmarks.growth.inputs import SEPARATING, Input
from benchmarks.growth.jobs import Job, Plotting, Reading, Running, Writing
from workbench.gui.view import Region
from workbench.pipeline.pipeline import Pipeline


def measure(driver: Driver, job: Job, given: Input) -> Cost:
    space = driver.space
    if isinstance(job, Reading):
        return cost_of(partial(_open, driver, given.file(job.file)))
    file = given.file(job.source)
    if space.controller.loaded is None or space.controller.document.files[0].path != file:
        _open(driver, file)
    if isinstance(job, Running):
        document, recipe = space.controller.document, job.recipe_for(given.shape)
        document.pipeline = Pipeline(document.cloud)  # With no index or stage left from before.
        run = partial(space.recipe_actions.set_recipe, recipe)
        run = (
            partial(space.recipe_actions.run_again.trigger)
            if space.controller.state.recipe == recipe
            else run
        )
        cost = cost_of(partial(driver.until_shown, run))
        return cost_of(partial(driver.rest, 0)) if isinstance(job, Plotting) else cost
    if space.controller.state.recipe != wb.Recipe(SEPARATING):
        driver.until_shown(partial(space.recipe_actions.set_recipe, wb.Recipe(SEPARATING)))
    driver.rest(0)
    act = _exporting(driver, job, given) if isinstance(job, Writing) else _acts(driver)[job.name]
    cost = cost_of(
        partial(driver.time, act, lambda: space.is_settled and not space.inspector.is_busy)
    )
    space.inspector.score_against("")
    space.inspector.need("benchmark", False)
    return cost


def _open(driver: Driver, file: Path) -> None:
    history = driver.space.controller.history
    history.mark_saved(history.unsaved)
    driver.space.recipe_actions.panel.choose_preset("")
    driver.choose(wb.DBSCAN)
    driver.until_shown(partial(driver.window.open, [file]))


def _exporting(driver: Driver, job: Writing, given: Input) -> Callable[[], object]:
    driver.space.export_actions.write_options = wb.WriteOptions(**job.options)
    return partial(driver.space.export_actions.export, given.vacant(job.file))


def _acts(driver: Driver) -> dict[str, Callable[[], object]]:
    """In this order each finds what it needs."""
    space, view = driver.space, driver.space.view
    lasso = Region(view.camera, ((200, 100), (700, 150), (600, 400), (250, 350)))

    def score() -> None:
        space.inspector.score_against("classification")
        space.inspector.need("benchmark", True)

    assert space.controller.current_result is not None
    ids = space.controller.current_result.ranking.ids.tolist()
    return {
        "table": partial(space.inspector.need, "benchmark", True),
        "score": score,
        "select": partial(space.selection_actions.select, ids[::2]),
        "merge": space.correction_actions.merge.trigger,
        "lasso": partial(view.region_selected.emit, lasso, Qt.KeyboardModifier.NoModifier),
        "new cluster": space.correction_actions.new.trigger,
        "rename": partial(space.correction_actions.rename, ids[0], "Kerb"),
        "save project": partial(space.project_actions.save_to, driver.folder / "growth.pcw"),
        "undo": space.correction_actions.undo.trigger,
    }
