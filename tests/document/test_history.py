import pytest

from workbench.core.step import Step
from workbench.document.run import StepHistory
from workbench.pipeline.run_step import RunStep


@pytest.mark.parametrize(("size", "least", "most"), [(0, 1000, 2000), (10, 50, 100), (900, 2, 2)])
def test_the_middle_is_thinned_to_the_budget_and_the_ends_stay(size, least, most):
    history = StepHistory(budget=1000)
    for number in range(1, 5001):
        history.append(RunStep(Step(str(number), None, nbytes=size), None, None, None))
    numbers = [entry.number for entry in history.entries]
    assert least <= len(numbers) <= most
    assert numbers == sorted(numbers) == [int(entry.step.caption) for entry in history.entries]
    assert (numbers[0], numbers[-1]) == (1, 5000)
