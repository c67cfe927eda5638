"""Compares what steps show of some rows with what they show of all."""

import numpy as np

from workbench.core.work import Work
from workbench.pipeline.run_step import UNSELECTED_GREY


def assert_previews_match(steps):
    steps, work = list(steps), Work()
    rows = np.arange(0, len(steps[0].selection.cloud), 7, dtype=np.int32)
    for step in steps[:: 1 + len(steps) // 60] + steps[-2:]:
        ids, highlight, colors = step.preview(rows, work)
        assert np.array_equal(ids, step.ids(work)[rows]), step
        if (whole := step.highlight(work)) is None:
            assert highlight is None, step
        else:
            assert np.allclose(highlight, whole[rows]), step
        if step.step.colors:
            whole = step.selection.per_row(step.step.colors(work), UNSELECTED_GREY)
            assert np.array_equal(colors, whole[rows]), step
