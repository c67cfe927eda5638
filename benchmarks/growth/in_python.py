"""The jobs as calls in this process."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import workbench as wb
import workbench.sklearn
from benchmarks.growth import jobs
from benchmarks.growth.cost import Cost, cost_of, least_cost
from benchmarks.growth.inputs import RECORDINGS, Input
from benchmarks.race import peak_allocated
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


def measure(job: jobs.Job, given: Input) -> Cost:
    """Allocations are counted in a run of their own: a small job hides in the process's slack."""
    seconds = least_cost(lambda: cost_of(_call(job, given))).seconds
    return Cost(seconds, peak_allocated(_call(job, given)))


def _call(job: jobs.Job, given: Input) -> Callable[[], object]:
    match job:
        case jobs.Plotting():
            pipeline, recipe = Pipeline(given.cloud), job.recipe_for(given.shape)
            pipeline.result(recipe, Work())
            return lambda: list(pipeline.guides(recipe, Work()))
        case jobs.Stepping():
            return partial(deque, wb.steps(given.cloud, job.recipe_for(given.shape)), 0)
        case jobs.Running():
            # A copy has not been recognised yet.
            return partial(wb.run, replace(given.cloud), job.recipe_for(given.shape))
        case jobs.Comparing():
            cloud, target = given.cloud, given.vacant("grid.png")
            return lambda: wb.compare(cloud, jobs.COMPARED).save(target)
        case jobs.Fitting():
            estimator = getattr(workbench.sklearn, job.estimator)(**job.settings)
            return partial(estimator.fit_predict, given.cloud.xyz)
        case jobs.Reading() if job.file in RECORDINGS:
            path = given.file(job.file)
            return lambda: deque(wb.read_sequence(path), 0)
        case jobs.Reading():
            return partial(wb.read, given.file(job.file), **given.options(job.file))
        case jobs.Tracking(writes=True):
            target, path = given.vacant("tracks"), given.file(job.recording)
            return partial(wb.write_tracks, target, path, job.recipe, boxes="openpcdet")
        case jobs.Tracking():
            path = given.file(job.recording)
            return lambda: deque(wb.track(path, job.recipe), 0)
    return _on_result(job, given, given.result(job.recipe))


def _on_result(job: jobs.Job, given: Input, result: wb.Result) -> Callable[[], object]:
    match job:
        case jobs.Writing():
            return partial(wb.write, given.vacant(job.file), given.cloud, result, **job.options)
        case jobs.Exporting(kind="table"):
            return lambda: result.table.save(given.vacant(job.file))
        case jobs.Exporting():
            return lambda: getattr(result, job.kind)().save(given.vacant(job.file))
        case jobs.Drawing():
            return result.picture
    if job.name == "table":
        return lambda: result.table.save(given.vacant("table.csv"))
    return partial(result.score, "classification")
