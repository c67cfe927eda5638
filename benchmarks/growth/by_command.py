"""The jobs as whole processes, each of which reads a file and writes one."""

import subprocess
import sys
import time
from functools import partial

import workbench as wb
from benchmarks.growth.cost import Cost, least_cost
from benchmarks.growth.inputs import SEPARATING, Input
from benchmarks.growth.jobs import Job, Reading, Running, Writing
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
    if isinstance(job, Reading):
        return ["info", given.file(job.file)]
    recipe = job.recipe_for(given.shape) if isinstance(job, Running) else wb.Recipe(SEPARATING)
    wb.save_recipe(recipe_file := given.folder / "recipe.toml", recipe)
    file = given.file(job.source)
    words: list[object] = ["run", recipe_file, file]
    match job:
        case Running():
            return [*words, "-o", given.vacant("cloud.ply")]
        case Writing():
            return [*words, "-o", given.vacant(job.file), *map(flag, job.options)]
    if job.name == "table":
        return [*words, "--table", given.vacant("table.csv")]
    return [*words, "--score", "classification"]
