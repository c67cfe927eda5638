"""The comparison grid in the window."""

from types import SimpleNamespace

import numpy as np
from PIL import Image

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS


def settled(user):
    dialog = user.space.grid_actions.dialog
    user.wait(lambda: dialog.isVisible() and dialog.save.isEnabled())
    return dialog


def cell_at(table, row, column):
    return table.cells.tile(table.cells.index(row, column)).cell


def entry(menu, text):
    menu.aboutToShow.emit()
    return next(each for each in menu.actions() if each.text().startswith(text))


def test_the_samples_follow_a_shared_k_and_a_cell_opens_with_it(user, tmp_path):
    user.space.grid_actions.samples.trigger()
    table = (dialog := settled(user)).table
    assert (table.cells.rowCount(), table.cells.columnCount()) == (5, 10)
    assert [cell_at(table, row, 3).result.cluster_count for row in range(5)] == [2, 2, 3, 3, 3]
    for k in 9, 7, 4:  # Each supersedes the one before.
        dialog.controls["k"].box.setValue(k)
    settled(user)
    assert {cell_at(table, row, 3).result.cluster_count for row in range(5)} == {4}
    area = table.visualRect(table.cells.index(1, 3))
    shown = table.viewport().grab(area).toImage()
    seen = {shown.pixel(x, y) & 0xFFFFFF for x, y in np.ndindex(area.width(), area.height())}
    cell = cell_at(table, 1, 3)
    assert {int(each.tobytes().hex(), 16) for each in cell.result.colors} <= seen

    user.export(tmp_path / "grid.png", command=SimpleNamespace(trigger=dialog.save.click))
    assert Image.open(tmp_path / "grid.png").width > 2000
    user.click(table.viewport(), area.center())
    assert not dialog.isVisible()
    assert np.array_equal(user.result.labels, cell.result.labels)
    assert (user.controller.document.name, user.panel.form.model.k) == ("moons.csv", 4)
    assert not dialog.task.is_busy


def test_a_parameter_of_the_open_cloud_is_varied_and_undo_leads_back(user):
    user.drop(SAMPLE_CLOUDS / "varied.csv")
    user.space.recipe_actions.set_recipe(before := wb.Recipe(wb.DBSCAN(eps=0.4)))
    user.wait()
    user.space.grid_actions.compare.trigger()
    dialog, document = settled(user), user.controller.document
    entry(entry(dialog.across, "Vary").menu(), "Radius").trigger()
    entry(dialog.down, "moons.csv").toggle()
    table = settled(user).table
    assert dialog.plan.row_titles == ["varied.csv", "moons.csv"]
    used = [cell_at(table, 1, column).result.algorithm.eps for column in range(5)]
    assert used == [0.1, 0.2, 0.4, 0.8, 1.6]
    user.click(table.viewport(), table.visualRect(table.cells.index(0, 3)).center())
    assert user.result.algorithm.eps == 0.8
    assert user.controller.document is document
    user.space.correction_actions.undo.trigger()
    assert user.controller.state.recipe == before
