"""Selecting clusters and regions, and hiding, isolating and zooming to them."""

from collections.abc import Collection
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction

from workbench.core.arrays import Mask
from workbench.core.work import Work
from workbench.document.look import Look, rows_of
from workbench.document.outcome import GROUP_NAMES, Outcome
from workbench.gui.actions import action, toggle
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench
from workbench.gui.view import CloudView, Region, Tool

_ROWS_TO_FRAME = 20_000


class Selecting(QObject):
    def __init__(self, bench: Bench, view: CloudView) -> None:
        super().__init__(bench)
        self._bench, self._view = bench, view
        self._latest = Latest(self)
        self._latest.done.connect(self._set_region)
        self._latest.failed.connect(bench.failed)
        adding = "Shift adds to the selection, and Ctrl takes from it"
        self.lasso = toggle(
            self,
            "&Lasso",
            partial(self._use, "lasso"),
            "Q",
            "lasso",
            f"Draw round points. {adding}",
        )
        self.box = toggle(
            self, "&Box", partial(self._use, "box"), "W", "box", f"Drag a box over points. {adding}"
        )
        self.hide = action(self, "&Hide", self._hide, "H", "hide", "Hide the selected clusters")
        self.isolate = action(
            self, "&Isolate", self._isolate, "I", "isolate", "Hide all other clusters"
        )
        self.show_all = action(
            self, "Show &All", lambda: bench.change_look(hidden=frozenset()), "Shift+H", "show"
        )
        self.zoom = action(self, "&Zoom to Selection", self._zoom, "Z", "zoom")
        self.clear = action(self, "Select &None", self.select_none, "Ctrl+Shift+A")
        view.point_clicked.connect(self._on_click)
        view.region_selected.connect(self._on_region)
        for signal in (bench.look_changed, bench.outcome_changed):
            signal.connect(self._enable)
        bench.state_changed.connect(self._latest.cancel)
        self._enable()

    @property
    def is_busy(self) -> bool:
        return self._latest.is_busy

    def select(self, clusters: Collection[int]) -> None:
        self._bench.runner.seek_end()
        self._bench.change_look(selected=frozenset(clusters))

    def select_none(self) -> None:
        self._latest.cancel()
        self._bench.change_look(selected=frozenset(), region=None)

    def _use(self, tool: Tool, is_on: bool) -> None:
        tools: dict[Tool, QAction] = {"lasso": self.lasso, "box": self.box}
        for name, other in tools.items():
            other.setChecked(is_on if name == tool else other.isChecked() and not is_on)
        self._view.set_tool(next((name for name in tools if tools[name].isChecked()), "orbit"))

    def _on_click(self, row: int) -> None:
        bench, modifiers = self._bench, self._view.click_modifiers
        if (
            bench.shown is None
            or bench.runner.step_on_the_way
            or modifiers & Qt.KeyboardModifier.ShiftModifier
        ):
            return
        clicked = {int(bench.shown.ids[row])} if row >= 0 else set()
        if modifiers & Qt.KeyboardModifier.ControlModifier:
            self.select(bench.look.selected ^ clicked)
        elif clicked:
            self.select(clicked)
        else:
            self.select_none()

    def _on_region(self, region: Region, modifiers: Qt.KeyboardModifier) -> None:
        if outcome := self._bench.shown:
            self._latest.request(
                partial(_rows_within, region, modifiers, outcome, self._bench.look)
            )

    def _set_region(self, rows: Mask) -> None:
        self._bench.runner.seek_end()
        self._bench.change_look(region=rows if rows.any() else None, selected=frozenset())

    def _hide(self) -> None:
        look = self._bench.look
        self._bench.change_look(hidden=look.hidden | look.selected, selected=frozenset())

    def _isolate(self) -> None:
        assert self._bench.shown is not None
        everything = frozenset([*self._bench.shown.ranking.ids.tolist(), *GROUP_NAMES])
        self._bench.change_look(hidden=everything - self._bench.look.selected)

    def _zoom(self) -> None:
        assert self._bench.shown is not None
        rows = np.flatnonzero(selected_rows(self._bench.shown, self._bench.look))
        positions = self._bench.document.cloud.positions[rows[:: 1 + len(rows) // _ROWS_TO_FRAME]]
        self._view.zoom_to(positions)

    def _enable(self) -> None:
        look, has_clusters = self._bench.look, self._bench.shown is not None
        self.lasso.setEnabled(has_clusters)
        self.box.setEnabled(has_clusters)
        self.hide.setEnabled(bool(look.selected))
        self.isolate.setEnabled(bool(look.selected))
        self.show_all.setEnabled(bool(look.hidden))
        for command in (self.zoom, self.clear):
            command.setEnabled(self._bench.has_selection)


def selected_rows(outcome: Outcome, look: Look) -> Mask:
    """The region if there is one, or else the selected clusters."""
    return rows_of(outcome, look.selected) if look.region is None else look.region


def _rows_within(
    region: Region, modifiers: Qt.KeyboardModifier, outcome: Outcome, look: Look, work: Work
) -> Mask:
    rows = region.contains(outcome.base.cloud.positions, work) & ~rows_of(outcome, look.hidden)
    before = np.zeros_like(rows) if look.region is None else look.region
    if modifiers & Qt.KeyboardModifier.ControlModifier:
        return before & ~rows
    return before | rows if modifiers & Qt.KeyboardModifier.ShiftModifier else rows
