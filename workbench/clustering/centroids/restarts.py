"""Runs from several starts, of which the best is kept."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from workbench.core.step import Step


def best_of_runs(
    steps_of: Callable[[int], Iterator[Step]], runs: int, metric: str
) -> Iterator[Step]:
    """Every run's steps, then the one that ended with the least `metric`."""
    if runs == 1:
        yield from steps_of(0)
        return
    kept, kept_run, worst = None, 0, 0.0
    for run in range(runs):
        for step in steps_of(run):
            yield replace(step, caption=f"Run {run + 1} of {runs}. {step.caption}")
        worst = max(worst, step.metrics[metric])
        if kept is None or step.metrics[metric] < kept.metrics[metric]:
            kept, kept_run = step, run
    assert kept is not None
    caption = (
        f"Kept run {kept_run + 1} of {runs}, which ended with the least {metric}: "
        f"{kept.metrics[metric]:.4g}, against {worst:.4g} for the worst."
    )
    yield replace(kept, caption=caption)
