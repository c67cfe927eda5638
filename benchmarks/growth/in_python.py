"""The jobs as calls in this process."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import workbench as wb
from benchmarks.growth.cost import Cost, cost_of, least_cost
from benchmarks.growth.inputs import Input
from benchmarks.growth.jobs import Job, Plotting, Reading, Running, Writing
from benchmarks.race import peak_allocated
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


def measure(job: Job, given: Input) -> Cost:
    """Allocations are counted in a run of their own: a small job hides in the process's slack."""
    seconds = least_cost(lambda: cost_of(_call(job, given))).seconds
    return Cost(seconds, peak_allocated(_call(job, given)))


def _call(job: Job, given: Input) -> Callable[[], object]:
    match job:
        case Plotting():
            pipeline, recipe = Pipeline(given.cloud), job.recipe_for(given.shape)
            pipeline.result(recipe, Work())
            return lambda: list(pipeline.guides(recipe, Work()))
        case Running():
            return partial(wb.run, given.cloud, job.recipe_for(given.shape))
        case Writing():
            target = given.vacant(job.file)
            return partial(wb.write, target, given.cloud, replace(given.result), **job.options)
        case Reading():
            return partial(wb.read, given.file(job.file))
    result = replace(given.result)  # With nothing worked out yet.
    if job.name == "table":
        return lambda: result.table.save(given.vacant("table.csv"))
    return partial(result.score, "classification")
