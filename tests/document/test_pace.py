from workbench.core.step import Step
from workbench.document.pace import positions_to_record, seconds_per_step
from workbench.document.run import NumberedStep
from workbench.pipeline.run_step import RunStep


def entries(captions):
    steps = (RunStep(Step(caption, None), None, None, None) for caption in captions)
    return [NumberedStep(*each) for each in enumerate(steps, start=1)]


def test_ten_steps_can_each_be_read():
    assert seconds_per_step(entries(f"Moved {n} points." for n in range(10))).min() >= 0.8


def test_a_thousand_steps_speed_up_and_a_rare_one_still_stands_out():
    captions = [f"Point {n:,} joins." for n in range(1000)]
    captions[600] = "A new cluster starts."
    seconds = seconds_per_step(entries(captions))
    assert 20 < seconds.sum() < 45
    assert min(seconds[0], seconds[1], seconds[600]) > 1
    recorded = positions_to_record(entries(captions), 100).tolist()
    assert 95 <= len(recorded) <= 100
    assert {0, 600, 999} <= set(recorded)
