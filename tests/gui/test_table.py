"""Which columns the cluster table shows, and its filter."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

import workbench as wb
from tests.clouds import UTM
from workbench.core.cloud import Source
from workbench.document.reading import Request
from workbench.pipeline.result import Result
from workbench.segmentation.model import Segmentation

IDS = np.arange(4000, dtype=np.int32) % 40
XYZ = np.random.default_rng(0).random((4000, 3)) * (1 + IDS[:, None]) / 4 + UTM
TREES = {"class": ["vegetation"] * 40}
CLOUD = wb.PointCloud(XYZ, attributes={"height_above_ground": XYZ[:, 2] - UTM[2]})
PICTURE = wb.PointCloud(
    XYZ * (1, 1, 0), np.zeros((4000, 3), np.uint8), source=Source(grid=(40, 100))
)


def open_table(user, columns, cloud=CLOUD):
    clusters = Segmentation(IDS)
    for name, values in columns.items():
        clusters = clusters.with_column(name, values)
    user.window.resize(1280, 720)
    user.space.open_actions.read(Request([], given=Result(cloud, clusters)))
    user.wait()
    user.press(Qt.Key.Key_T)
    user.wait_for_report()
    return user.space.clusters


def shown_columns(panel):
    return " ".join(
        h for n, h in enumerate(panel.model.headings) if not panel.table.isColumnHidden(n)
    )


@pytest.mark.parametrize(
    ("columns", "cloud", "expected"),
    [
        ({}, wb.PointCloud(XYZ), "cluster points length width height"),
        (
            {"class": ["ceiling"] * 40},
            wb.PointCloud(XYZ),
            "cluster class points length width height",
        ),
        (TREES | {"dbh": np.full(40, np.nan)}, CLOUD, "cluster class points top_height crown_area"),
        (
            TREES | {"dbh": np.full(40, 0.3)},
            CLOUD,
            "cluster class points top_height crown_area dbh",
        ),
        ({}, PICTURE, "cluster points"),
    ],
)
def test_the_columns_that_matter_show_whole_without_scrolling(user, columns, cloud, expected):
    panel = open_table(user, columns, cloud)
    assert shown_columns(panel) == expected
    assert panel.table.horizontalScrollBar().maximum() == 0
    for name in expected.split():
        section = panel.model.headings.index(name)
        assert panel.table.columnWidth(section) >= panel.table.sizeHintForColumn(section)


def test_the_other_columns_are_in_a_menu(user):
    panel = open_table(user, TREES)
    before, menu = shown_columns(panel), panel.columns.menu

    def choose(text):
        menu.aboutToShow.emit()
        next(each for each in menu.actions() if each.text() == text).trigger()

    choose("Top y")
    assert shown_columns(panel) == f"{before} top_y"
    text = panel.model.index(0, panel.model.headings.index("top_y")).data()
    assert float(text) == pytest.approx(user.current.table["top_y"][0], abs=0.06)
    choose("All Columns")
    assert shown_columns(panel).split() == panel.model.headings
    choose("Automatic")
    assert shown_columns(panel) == before


def test_the_filter_narrows_the_rows_and_enter_selects_them(user):
    panel, result = open_table(user, TREES), user.current
    user.press(Qt.Key.Key_F, Qt.KeyboardModifier.ControlModifier)
    user.qtbot.keyClicks(panel.filter, "height > 5 crown area < 60")
    wanted = (result.table["height"] > 5) & (result.table["crown_area"] < 60)
    assert panel.model.ids.tolist() == result.ranking.ids[wanted].tolist() != []
    assert "height" in shown_columns(panel).split()
    assert panel.matches.text().startswith(f"{wanted.sum()} of 40 clusters")
    user.qtbot.keyClick(panel.filter, Qt.Key.Key_Return)
    assert user.controller.display.selected == set(result.ranking.ids[wanted])
    panel.filter.setText("hieght > 5")
    assert (len(panel.model.ids), panel.matches.text()) == (40, "There is no column called hieght")
    panel.filter.setFocus()
    user.press(Qt.Key.Key_Escape)
    assert (panel.filter.text(), panel.matches.isVisible()) == ("", False)
