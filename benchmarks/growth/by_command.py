"""The jobs as whole processes, each of which reads a file and writes one."""

import subprocess
import sys
import time
from functools import partial

import workbench as wb
from benchmarks.growth import jobs
from benchmarks.growth.cost import Cost, least_cost
from benchmarks.growth.inputs import Input
from benchmarks.growth.jobs import Job
from workbench.pipeline.recipe import AutoRecipe
from workbench.pipeline.reproducing import flag

# Linux would count this large process's memory as the child's, so a small one stands in between.
_WITH_PEAK_MEMORY = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)"""


def measure(job: Job, given: Input) -> Cost:
    return least_cost(partial(_run, job, given))


def _run(job: Job, given: Input) -> Cost:
    command = [sys.executable, "-m", "workbench", *map(str, _words(job, given))]
    started = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-ISc", _WITH_PEAK_MEMORY, *command], capture_output=True, text=True
    )
    if ended.returncode:
        raise wb.WorkbenchError(ended.stderr.strip())
    return Cost(time.perf_counter() - started, int(ended.stdout))


def _words(job: Job, given: Input) -> list[object]:
    match job:
        case jobs.Reading():
            options = (f"{flag(name)}={value}" for name, value in given.options(job.file).items())
            return ["info", given.file(job.file), *options]
        case jobs.Comparing():
            across = (f"--across={each}" for each in jobs.COMPARED)
            return ["compare", given.file(given.shape.file), *across, "-o", given.vacant("a.png")]
        case jobs.Tracking():
            boxes, path = ["--boxes=openpcdet"] * job.writes, given.file(job.recording)
            return ["track", _recipe(job, given), path, *boxes, "-o", given.vacant("tracks")]
    words = ["run", _recipe(job, given), given.file(given.shape.file)]
    match job:
        case jobs.Running():
            return [*words, "-o", given.vacant("cloud.ply")]
        case jobs.Writing():
            return [*words, "-o", given.vacant(job.file), *map(flag, job.options)]
        case jobs.Exporting():
            return [*words, flag(job.kind), given.vacant(job.file)]
    if job.name == "table":
        return [*words, "--table", given.vacant("table.csv")]
    return [*words, "--score", "classification"]


def _recipe(job: Job, given: Input) -> object:
    recipe = job.recipe_for(given.shape) if isinstance(job, jobs.Running) else job.recipe
    if isinstance(recipe, AutoRecipe):
        return "auto"
    wb.save_recipe(file := given.folder / "recipe.toml", recipe)
    return file
