"""The cost per point of every job through every front end, and how it grows with the points."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from benchmarks.growth import by_command, in_python
from benchmarks.growth.cost import Cost, growth
from benchmarks.growth.inputs import Input
from benchmarks.growth.jobs import Drawing, Editing, Fitting, Job, Plotting, Stepping, all_jobs
from benchmarks.growth.scenes import SCENES
from benchmarks.growth.shapes import SHAPES, Shape
from benchmarks.race import Figure, Outcome
from workbench import WorkbenchError

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)

Measure = Callable[[Job, Input], Cost]

_NOT_OFFERED = {
    "python": (Editing,),
    "command": (Drawing, Editing, Fitting, Plotting, Stepping),
    "window": (Fitting,),
}


def outcomes(only: str, sizes: Sequence[int]) -> Iterator[Outcome]:
    """Of the cases whose name, such as "python, line, dbscan", the pattern `only` is found in."""
    cases = [
        (front, shape, name, job)
        for front, not_offered in _NOT_OFFERED.items()
        for shape in (*SHAPES, *SCENES)
        for job in all_jobs()
        if shape in (job.shapes if front == "python" else job.shapes[:1])
        if re.search(only, name := f"{front}, {shape.name}, {job.name}")
        if not isinstance(job, not_offered)
        if (front, job.name) != ("command", "read frames")  # Only `track` takes such a folder.
    ]
    if not cases or len(set(sizes)) < 2:
        raise WorkbenchError("growth needs two sizes, and a pattern that some case matches")
    for front, of_front in groupby(cases, itemgetter(0)):
        with ExitStack() as stack:
            measure = _front_end(front, stack)
            tries = 1 if front == "window" else 3  # An edit cannot be made twice.
            for shape, of_shape in groupby(of_front, itemgetter(1)):
                jobs = {name: job for _, _, name, job in of_shape}
                yield from _on_shape(measure, jobs, shape, sorted(set(sizes)), tries)


def _front_end(name: str, stack: ExitStack) -> Measure:
    if name != "window":
        return in_python.measure if name == "python" else by_command.measure
    from benchmarks.driver import driving_a_window
    from benchmarks.growth import in_window

    return partial(in_window.measure, stack.enter_context(driving_a_window()))


def _on_shape(
    measure: Measure, cases: dict[str, Job], shape: Shape, sizes: Sequence[int], tries: int
) -> Iterator[Outcome]:
    costs: dict[str, dict[int, Cost]] = {name: {} for name in cases}
    refusals: dict[str, str] = {}
    for count in (sizes[0], *sizes):  # The first round loads the kernels.
        with tempfile.TemporaryDirectory() as folder:
            given = Input(shape, count, Path(folder))
            for name, job in cases.items():
                try:
                    _note_cost(costs[name], count, partial(measure, job, given), tries)
                except WorkbenchError as error:
                    refusals[name] = f"refused at {count:,} points: {error}"
                if count == sizes[-1]:
                    yield from _outcomes_of(name, costs[name], refusals.get(name))


def _outcomes_of(name: str, costs: dict[int, Cost], refusal: str | None) -> Iterator[Outcome]:
    if len(costs) > 1:
        yield growth(name, costs)
    if refusal:
        is_all_ground = "takes them all for ground" in refusal  # As a line is.
        yield Figure(f"{name:<58}{refusal}", passed=is_all_ground)


def _note_cost(costs: dict[int, Cost], count: int, measure: Callable[[], Cost], tries: int) -> None:
    """Short jobs are repeated anyway, so a long one that seems to miss gets further tries too."""
    costs[count] = measure()
    for _ in range(tries - 1):
        if len(costs) > 1 and not growth("", dict(list(costs.items())[-2:])).passed:
            costs[count] = min(costs[count], measure())
