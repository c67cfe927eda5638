"""What each algorithm gets right and wrong on the 2D samples, as docs/grid.png shows."""

import pytest

import workbench as wb

KINDS = [kind for kind in wb.ALGORITHMS if not kind.needs_positions]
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
    grid = wb.compare(across=kind())
    cells = {
        name.removesuffix(".csv"): row[0] for name, row in zip(grid.rows, grid.cells, strict=True)
    }
    assert all(cell.result for cell in cells.values())
    assert {name for name, cell in cells.items() if cell.is_wrong} == WRONG[kind.command]
