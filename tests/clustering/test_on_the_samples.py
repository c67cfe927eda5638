"""What each algorithm gets right and wrong on the 2D samples, as docs/grid.png shows."""

import pytest

from scripts.make_grid import KINDS, RIGHT_FROM, SAMPLES, attempt

WRONG = {
    "dbscan": set(),
    "hdbscan": set(),
    "euclidean": set(),
    "kmeans": {"circles", "moons", "aniso"},
    "bisecting": {"circles", "moons", "varied", "aniso"},
    "split-merge": {"circles", "moons", "aniso"},
    "kmedoids": {"circles", "moons", "aniso"},
    "gmm": {"circles", "moons"},
    "meanshift": {"circles", "moons", "aniso"},
    "spectral": set(),
}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.command)
def test_it_fails_on_just_the_samples_that_break_its_assumptions(kind):
    assert {sample for sample in SAMPLES if attempt(kind, sample)[1] < RIGHT_FROM} == WRONG[
        kind.command
    ]
