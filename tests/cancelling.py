"""Cancels a run at chosen checks."""

import numpy as np
import pytest

from workbench.core.errors import CancelledError
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


class CancelledAt(Work):
    def __init__(self, checks):
        super().__init__(threads=1)
        self.checks = checks

    def check(self):
        self.checks -= 1
        if self.checks == 0:
            self.cancel()
        super().check()


def assert_cancels_cleanly(cloud, plan):
    """The run stops, and what it left in the pipeline's caches spoils no later one."""
    counter = CancelledAt(0)
    expected = Pipeline(cloud).result(plan, counter).labels
    for checks in np.linspace(1, -counter.checks, 8, dtype=int):
        pipeline = Pipeline(cloud)
        with pytest.raises(CancelledError):
            pipeline.result(plan, CancelledAt(checks))
        assert np.array_equal(pipeline.result(plan, Work()).labels, expected)
