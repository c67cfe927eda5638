"""Selecting clusters and regions, and hiding, isolating and zooming to them."""

from collections.abc import Collection
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction

from workbench.core.arrays import Floats, Mask
from workbench.core.labels import GROUP_NAMES
from workbench.core.work import Work
from workbench.document.display import DisplayOptions
from workbench.gui.actions import action, toggle
from workbench.gui.controller import Controller
from workbench.gui.panels.hidden import HiddenNote, hidden_by_hand
from workbench.gui.view import CloudView, Region, Tool
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.result import Result

_ROWS_TO_FRAME = 20_000


class SelectionActions(QObject):
    def __init__(self, controller: Controller, view: CloudView, side_view: CloudView) -> None:
        super().__init__(controller)
        self._controller, self._view, self._views = controller, view, (view, side_view)
        self._task = BackgroundTask(self)
        self._task.done.connect(self._set_region)
        self._task.failed.connect(controller.failed)
        adding = "Shift adds to the selection, and Ctrl removes from it"
        self.lasso = toggle(
            self,
            "&Lasso",
            partial(self._use, "lasso"),
            "Q",
            "lasso",
            f"Draw around points to select them. {adding}",
        )
        self.box = toggle(
            self,
            "&Box",
            partial(self._use, "box"),
            "W",
            "box",
            f"Drag a box over points to select them. {adding}",
        )
        self.hide = action(self, "&Hide", self._hide, "H", "hide", "Hide the selection")
        self.isolate = action(
            self, "&Isolate", self._isolate, "I", "isolate", "Hide all but the selection"
        )
        self.show_all = action(self, "Show &All", self._show_all, "Shift+H", "show")
        self.class_note, self.hidden_note = HiddenNote(self._show_classes), HiddenNote(self._unhide)
        self.zoom = action(self, "&Zoom to Selection", self._zoom, "Z", "zoom")
        self.clear = action(self, "Select &None", self.select_none, "Ctrl+Shift+A")
        view.point_clicked.connect(self._on_click)
        for each in self._views:
            each.region_selected.connect(partial(self._on_region, each))
        for signal in (controller.display_changed, controller.result_changed):
            signal.connect(self._enable)
        controller.state_changed.connect(self._task.cancel)
        controller.frame_changed.connect(self._task.cancel)
        self._enable()

    @property
    def is_busy(self) -> bool:
        return self._task.is_busy

    def select(self, clusters: Collection[int]) -> None:
        self._controller.seek_end()
        self._controller.change_display(selected=frozenset(clusters))

    def select_none(self) -> None:
        self._task.cancel()
        self._controller.change_display(selected=frozenset(), region=None)

    def leave_tool(self) -> None:
        self.lasso.setChecked(False)
        self.box.setChecked(False)

    def _use(self, tool: Tool, is_on: bool) -> None:
        tools: dict[Tool, QAction] = {"lasso": self.lasso, "box": self.box}
        for name, other in tools.items():
            other.setChecked(is_on if name == tool else other.isChecked() and not is_on)
        for view in self._views:
            view.set_tool(next((name for name in tools if tools[name].isChecked()), "orbit"))

    def _on_click(self, row: int) -> None:
        controller, modifiers = self._controller, self._view.click_modifiers
        if (
            controller.result is None
            or controller.intermediate_step
            or modifiers & Qt.KeyboardModifier.ShiftModifier
        ):
            return
        clicked = {int(controller.result.ids[row])} if row >= 0 else set()
        if modifiers & Qt.KeyboardModifier.ControlModifier:
            self.select(controller.display.selected ^ clicked)
        elif clicked:
            self.select(clicked)
        else:
            self.select_none()

    def _on_region(self, view: CloudView, region: Region, modifiers: Qt.KeyboardModifier) -> None:
        if (
            (result := self._controller.result)
            and view.scene
            and len(view.scene.positions) == len(result.ids)
        ):
            given = view.scene.positions, region, modifiers, result, self._controller.display
            self._task.request(partial(_rows_within, *given))

    def _set_region(self, rows: Mask) -> None:
        if not ((step := self._controller.intermediate_step) and step.is_illustrated):
            self._controller.seek_end()
        self._controller.change_display(region=rows if rows.any() else None, selected=frozenset())

    def _hide(self) -> None:
        """Selected points come before selected clusters, here as in `selected_rows`."""
        display = self._controller.display
        if display.region is None:
            hidden = display.hidden | display.selected
            self._controller.change_display(hidden=hidden, selected=frozenset())
        else:
            self._hide_rows(display.region)

    def _isolate(self) -> None:
        controller, display = self._controller, self._controller.display
        assert controller.result is not None
        if display.region is None:
            clusters = controller.result.segmentation
            others = frozenset([*clusters.ranking.ids.tolist(), *GROUP_NAMES]) - display.selected
            shown = display.showing(display.selected, clusters)
            controller.change_display(**shown | {"hidden": others, "is_isolated": True})
        else:
            self._hide_rows(~display.region)

    def _hide_rows(self, rows: Mask) -> None:
        before = self._controller.display.hidden_rows
        rows = rows if before is None else rows | before
        self._controller.change_display(
            hidden_rows=rows if rows.any() else None, region=None, selected=frozenset()
        )

    def _show_all(self) -> None:
        self._unhide()
        self._show_classes()

    def _unhide(self) -> None:
        self._controller.change_display(
            hidden=frozenset(), hidden_rows=None, only_class=None, is_isolated=False
        )

    def _show_classes(self) -> None:
        """A class that has not been found yet stays hidden, for when a later run finds it."""
        hidden = self._controller.display.hidden_classes.difference(self._hidden_classes())
        self._controller.change_display(hidden_classes=hidden)

    def _hidden_classes(self) -> list[str]:
        result = self._controller.result
        return self._controller.display.classes_hidden_in(result.segmentation) if result else []

    def _zoom(self) -> None:
        assert self._controller.result is not None
        rows = np.flatnonzero(
            self._controller.display.selected_rows(self._controller.result.segmentation)
        )
        positions = self._controller.document.cloud.positions[
            rows[:: 1 + len(rows) // _ROWS_TO_FRAME]
        ]
        self._view.zoom_to(positions)

    def _enable(self) -> None:
        controller, result = self._controller, self._controller.result
        self.lasso.setEnabled(result is not None)
        self.box.setEnabled(result is not None)
        classes = self._hidden_classes()
        by_hand = hidden_by_hand(controller.display, result) if result else []
        self.class_note.show_parts(classes)
        self.hidden_note.show_parts(by_hand)
        self.show_all.setEnabled(bool(classes or by_hand))
        for command in (self.hide, self.isolate, self.zoom, self.clear):
            command.setEnabled(controller.has_selection)


def _rows_within(
    positions: Floats,
    region: Region,
    modifiers: Qt.KeyboardModifier,
    result: Result,
    display: DisplayOptions,
    work: Work,
) -> Mask:
    rows = region.contains(positions, work)
    if (hidden := display.hidden_points(result.segmentation)) is not None:
        rows &= ~hidden
    before = np.zeros_like(rows) if display.region is None else display.region
    if modifiers & Qt.KeyboardModifier.ControlModifier:
        return before & ~rows
    return before | rows if modifiers & Qt.KeyboardModifier.ShiftModifier else rows
