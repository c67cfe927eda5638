"""An algorithm and a stage whose finer steps are simple enough to predict."""

import numpy as np

import workbench as wb
from workbench.core.step import Lines


def sweep_steps(points, asked):
    """Labels the points from left to right: in one step, or in detail a tenth at a time."""
    x = points.values[:, 0]

    def up_to(fraction):
        return lambda _: np.where(x <= np.quantile(x, fraction), 0, -1).astype(np.int32)

    def detail(work):
        asked.append(work)
        return [wb.Step(f"Tenth {n}.", up_to(n / 10), line="grow") for n in range(1, 10)]

    def trace(point, _):
        ends = [points.values[point], points.values.mean(axis=0)]
        return Lines(np.array([ends]), np.array([-1], np.int32))

    yield wb.Step("Start.", up_to(0))
    yield wb.Step("Half done.", up_to(0.5), detail=lambda _: [])
    yield wb.Step("Swept.", up_to(0.9), detail=detail)
    yield wb.Step("Done.", up_to(1), trace=trace)


class Sweep(wb.Algorithm):
    command, title = "sweep", "Sweep"

    def steps(self, points, work):
        return sweep_steps(points, [])


class LowGround(wb.Preparation):
    title, slot = "Low ground", "low"

    def apply(self, selection, work):
        z = selection.points.values[:, 2]
        trial = wb.Step("Trial.", np.where(z < 1, wb.GROUND, wb.NOISE), highlight=lambda _: z > 8)
        return wb.StageResult(z >= 3, are_ground=True, detail=lambda _: [trial])
