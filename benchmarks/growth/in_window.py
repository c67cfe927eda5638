"""The jobs in the real window, each until its outcome is on the screen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from PySide6.QtCore import Qt

import workbench as wb
from benchmarks.driver import Driver
from benchmarks.growth import jobs
from benchmarks.growth.cost import Cost, cost_of
from benchmarks.growth.inputs import Input
from benchmarks.growth.jobs import Job
from workbench.analysis.rasters import Surface
from workbench.comparison.columns import columns_of
from workbench.document.reading import Request
from workbench.gui.view import Region
from workbench.pipeline.pipeline import Pipeline
from workbench.sequences.exporting import TrackExport


def measure(driver: Driver, job: Job, given: Input) -> Cost:
    space = driver.space
    if isinstance(job, jobs.Reading):
        return cost_of(partial(_open, driver, given, job.file, wb.Recipe()))
    if isinstance(job, jobs.Tracking):
        cost = cost_of(partial(_open, driver, given, job.recording, job.recipe))
        folder, options = given.vacant("tracks"), TrackExport(boxes="openpcdet")
        export = partial(space.track_exports.export, folder, options, None)
        return cost_of(partial(driver.until_shown, export)) if job.writes else cost
    loaded = space.controller.loaded
    if not loaded or list(loaded.request.paths) != [given.file(given.shape.file)]:
        _open(driver, given, given.shape.file, wb.Recipe())
    if isinstance(job, jobs.Running):
        return _run(driver, job, given)
    if space.controller.state.recipe != job.recipe:
        driver.until_shown(partial(space.recipe_actions.set_recipe, job.recipe))
    driver.rest(0)
    if isinstance(job, jobs.Comparing):
        return _compare(driver)
    act = _exporting(driver, job, given) or _acts(driver)[job.name]
    cost = cost_of(
        partial(driver.time, act, lambda: space.is_settled and not space.inspector.is_busy)
    )
    space.inspector.score_against("")
    space.inspector.need("benchmark", False)
    return cost


def _open(driver: Driver, given: Input, name: str, recipe: wb.Recipe) -> None:
    history = driver.space.controller.history
    history.mark_saved(history.unsaved)
    options = wb.ReadOptions.model_validate(given.options(name))
    request = Request([given.file(name)], options, recipe=recipe)
    driver.until_shown(partial(driver.space.open_actions.read, request))


def _run(driver: Driver, job: jobs.Running, given: Input) -> Cost:
    space, recipe = driver.space, job.recipe_for(given.shape)
    document, actions = space.controller.document, space.recipe_actions
    document.pipeline = Pipeline(document.cloud)  # With no index or stage left from before.
    is_set = space.controller.state.recipe == recipe
    run = actions.run_again.trigger if is_set else partial(actions.set_recipe, recipe)
    cost = cost_of(partial(driver.until_shown, run))
    if isinstance(job, jobs.Stepping):
        driver.rest(0)
        detailer = space.detailer
        return cost_of(partial(driver.time, detailer.request, lambda: not detailer.is_busy))
    return cost_of(partial(driver.rest, 0)) if isinstance(job, jobs.Plotting) else cost


def _compare(driver: Driver) -> Cost:
    actions = driver.space.grid_actions
    actions.compare.trigger()
    dialog = actions.dialog
    assert dialog is not None
    columns = columns_of(jobs.COMPARED)
    choose = partial(dialog.set_plan, replace(dialog.plan, columns=columns))
    cost = cost_of(partial(driver.time, choose, dialog.save.isEnabled))
    dialog.hide()
    return cost


def _exporting(driver: Driver, job: Job, given: Input) -> Callable[[], object] | None:
    actions = driver.space.export_actions
    match job:
        case jobs.Writing():
            actions.write_options = wb.WriteOptions(**job.options)
            return partial(actions.export, given.vacant(job.file))
        case jobs.Exporting(kind="table"):
            return partial(actions.export_table, given.vacant(job.file))
        case jobs.Exporting():
            return partial(actions.export_raster, cast(Surface, job.kind), given.vacant(job.file))
        case jobs.Drawing():
            return partial(actions.export_picture, given.vacant("view.png"))
    return None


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
