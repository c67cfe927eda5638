"""What the window gives its room to, what Esc does, the busy sign, and Help."""

import threading

import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtWidgets import QApplication, QMessageBox, QScrollArea

import workbench as wb
from workbench.core import jit
from workbench.core.resources import DOCS, SAMPLE_CLOUDS
from workbench.document.run import Run
from workbench.gui.background import painter
from workbench.gui.commands import opening
from workbench.gui.dialogs.manual import Manual

MOONS = SAMPLE_CLOUDS / "moons.csv"
ESC = Qt.Key.Key_Escape


def view_share(user):
    user.wait_for_report()
    user.wait_for_plots()
    assert user.window.size().toTuple() == (1280, 720)
    return user.view.width() * user.view.height() / (1280 * 720)


def open_panels(user):
    return user.window.docks.recipe.isVisible(), user.window.docks.clusters.isVisible()


@pytest.mark.parametrize("name", ["moons.csv", "street.ply", "terrain.laz"])
def test_the_view_has_half_of_a_small_window_with_either_panel(user, name):
    user.window.resize(1280, 720)
    user.drop(SAMPLE_CLOUDS / name)
    for panels in (True, False), (False, True), (True, False):
        assert view_share(user) >= 0.5
        assert open_panels(user) == panels
        user.press(Qt.Key.Key_T)


def test_the_longest_preset_fits_a_small_window_without_scrolling(user):
    user.window.resize(1280, 720)
    user.drop(SAMPLE_CLOUDS / "street.ply")
    user.wait_for_plots()
    QApplication.processEvents()  # Qt lays the window out a moment later.
    assert user.window.docks.recipe.findChild(QScrollArea).verticalScrollBar().maximum() == 0


def test_both_panels_show_in_a_wide_window_or_on_request(user):
    user.window.resize(1560, 900)
    user.drop(MOONS)
    assert open_panels(user) == (True, True)
    user.window.resize(1280, 720)
    user.wait(lambda: open_panels(user) == (True, False))
    QApplication.processEvents()  # Qt lays the window out a moment later.
    assert view_share(user) >= 0.5
    user.window.docks.side_by_side.trigger()
    assert open_panels(user) == (True, True)
    user.wait(lambda: user.window.docks.clusters.x() > 640)


def test_the_plots_fold_away_for_an_algorithm_that_has_none(user):
    user.drop(MOONS)
    for kind, has_plots in (wb.DBSCAN, True), (wb.RangeDBSCAN, False), (wb.DBSCAN, True):
        user.choose(kind)
        user.wait_for_plots()
        assert user.space.recipe_actions.guides.isVisible() == has_plots


def test_esc_leaves_the_tool_and_then_clears_the_selection(user):
    user.drop(MOONS)
    user.click(user.view, user.place_of(user.result.cloud.xyz[user.result.labels == 0][0]))
    user.press(Qt.Key.Key_Q)
    user.press(ESC)
    assert (user.view.tool, user.controller.has_selection) == ("orbit", True)
    assert not user.space.selection_actions.lasso.isChecked()
    user.press(ESC)
    assert not user.controller.has_selection
    assert not user.space.picking.card.isVisible()


@pytest.mark.parametrize(
    ("owner", "name", "text"),
    [
        (opening, "_read", "Reading moons.csv…"),
        (Run, "_execute", "Clustering…"),
        (painter, "paint", "Colouring…"),
    ],
)
def test_the_busy_sign_shows_for_as_long_as_the_view_waits(user, monkeypatch, owner, name, text):
    user.drop(MOONS)
    sign, gate, original = user.space.busy_sign, threading.Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: gate.wait(60) and original(*given))
    try:
        if owner is painter:
            user.space.selection_actions.select([0])
        else:
            user.drop(MOONS, wait=False)
        user.wait(lambda: sign.isVisible() and sign.text.text() == text)
        monkeypatch.setattr(jit, "is_compiling", lambda: True)
        user.wait(lambda: "compiling" in sign.text.text())
    finally:
        gate.set()
    user.wait(lambda: user.space.is_settled and not sign.isVisible())


def help_command(user, text):
    menu = user.window.menuBar().actions()[-1].menu()
    return next(each for each in menu.actions() if each.text() == text)


def test_the_manual_lists_every_page_follows_links_and_searches(user):
    help_command(user, "&Manual").trigger()
    manual = user.window.findChild(Manual)
    assert manual.contents.count() == len(list(DOCS.glob("*.md")))
    manual.page.anchorClicked.emit(QUrl("recipes.md#scores"))
    assert manual.contents.currentItem().text() == "Stages, recipes and presets"
    assert manual.page.textCursor().block().text() == "Scores"
    assert manual.page.verticalScrollBar().value() > 0
    manual.search.setText("LGPL-3.0-only")
    assert manual.contents.currentItem().text() == "Licences"
    assert manual.page.textCursor().selectedText() == "LGPL-3.0-only"


def test_about_gives_the_version(user):
    help_command(user, "&About").trigger()
    box = user.window.findChild(QMessageBox)
    assert wb.__version__ in box.text()
    box.close()
