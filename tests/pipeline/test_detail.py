from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.lessons import LowGround, Sweep, sweep_steps
from workbench.core.work import Work

XYZ = np.arange(10.0)[:, None].repeat(3, axis=1)
TENTHS = [f"Tenth {n}." for n in range(1, 10)]


def test_finer_steps_take_a_steps_place_and_only_for_someone_who_watches(monkeypatch):
    asked = []
    monkeypatch.setattr(wb.DBSCAN, "steps", lambda _, points, __: sweep_steps(points, asked))
    wb.cluster(XYZ, wb.DBSCAN(eps=1))
    steps = wb.steps(XYZ, wb.DBSCAN(eps=1))
    assert (next(steps).caption, asked) == ("Start.", [])
    rest = list(steps)
    assert [step.caption for step in rest] == [*TENTHS, "Done."]
    assert [int((step.labels == 0).sum()) for step in rest] == list(range(1, 11))


def test_a_stages_finer_steps_speak_of_the_points_that_it_was_given():
    trial, stage, *_ = wb.steps(XYZ, wb.Recipe(Sweep(), [LowGround()], features="z"))
    assert trial.labels.tolist() == [wb.GROUND] + [wb.NOISE] * 9
    assert np.flatnonzero(trial.highlight(Work())).tolist() == [9]
    assert stage.labels.tolist() == [wb.GROUND] * 3 + [wb.NOISE] * 7
    assert [stage.point_of(row) for row in (0, 3, 9)] == [None, 0, 6]


def test_the_result_stays_the_last_step_even_if_it_has_detail():
    class Unfinished(Sweep):
        def steps(self, points, work):
            return list(sweep_steps(points, []))[:3]

    assert [step.caption for step in wb.steps(XYZ, Unfinished())][-2:] == ["Tenth 9.", "Swept."]


def test_a_plugins_finer_steps_are_checked():
    class Short(Sweep):
        def steps(self, points, work):
            for step in sweep_steps(points, []):
                yield replace(step, detail=lambda _: [wb.Step("", [0])])

    with pytest.raises(wb.WorkbenchError, match="the ids should be 10 integers"):
        list(wb.steps(XYZ, Short()))
