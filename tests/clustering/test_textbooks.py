"""Every algorithm has a textbook, and each step that someone watches marks one of its lines."""

import pytest

import workbench as wb
from tests.clouds import scan


@pytest.mark.parametrize("kind", wb.ALGORITHMS, ids=lambda kind: kind.command)
def test_the_steps_follow_the_pseudocode(kind):
    lines = {step.step.line for step in wb.steps(scan(600), kind())}
    assert len(lines) > 1
    assert lines <= kind().textbook.pseudocode.keys()
