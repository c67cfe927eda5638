"""The clusters panel: what colours the points, the cluster table, and the scores."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, QSize, Qt, Signal
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QFormLayout, QHBoxLayout, QTableView, QWidget

from workbench.analysis.scores import label_fields
from workbench.core.cloud import PointCloud
from workbench.document.field_colors import can_color
from workbench.document.look import By, ColorBy
from workbench.formats.common.fields import find_first
from workbench.gui.actions import action
from workbench.gui.background.inspector import Inspector
from workbench.gui.bench import Bench
from workbench.gui.panels.cluster_model import ClusterModel
from workbench.gui.widgets.basics import button_for, column, digits_wide, label
from workbench.gui.widgets.inputs import Chooser

_LIKELY_TRUTH = ("instance", "label")
_WIDEST_NAMES = 28


class ClustersPanel(QWidget):
    selected = Signal(object)
    """The ids of the rows that the user has selected."""

    def __init__(self, bench: Bench, inspector: Inspector) -> None:
        super().__init__()
        self._bench, self._inspector = bench, inspector
        self._is_following = False
        self._longest_name = 0
        self._color_choices: list[ColorBy] = []
        self._truth_choices: list[str] = []
        self.color_by, self.truth = Chooser(narrow=True), Chooser(narrow=True)
        self.color_by.activated.connect(
            lambda index: bench.change_look(color_by=self._color_choices[index])
        )
        self.truth.setToolTip("A field of the cloud that holds the true labels")
        self.truth.activated.connect(self._score_against)
        self.quality = label(role="muted", wrap=True)
        self.quality.setMinimumHeight(3 * self.fontMetrics().height())
        self.quality.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.model, self.table = ClusterModel(), QTableView()
        self.model.shown_changed.connect(self._set_shown)
        self.model.modelReset.connect(self._show_selection)
        self.model.modelReset.connect(self._make_room_for_names)
        self._set_up_table()
        self.rename = action(self, "Re&name", self._edit_name, "F2")
        self._buttons = QHBoxLayout()
        self._buttons.setSpacing(0)

        top, bottom, rows = QFormLayout(), QFormLayout(), column(self, 6)
        top.addRow("Colour by", self.color_by)
        bottom.addRow("Score against", self.truth)
        rows.setContentsMargins(12, 4, 12, 8)
        rows.addLayout(top)
        rows.addWidget(self.table, 1)
        rows.addLayout(self._buttons)
        rows.addLayout(bottom)
        rows.addWidget(self.quality)
        bench.cloud_changed.connect(self._show_cloud)
        for signal in (bench.outcome_changed, bench.look_changed, inspector.changed):
            signal.connect(self._refresh)

    def add_commands(self, commands: Sequence[QAction]) -> None:
        """As buttons under the table, and in its context menu."""
        for command in commands:
            self._buttons.addWidget(button_for(command))
        self.table.addActions([*commands, self.rename])

    def sizeHint(self) -> QSize:
        return QSize(digits_wide(self, 44), 400)

    def showEvent(self, event: QShowEvent) -> None:
        self._inspector.need("table", True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._inspector.need("table", False)
        self.model.show_outcome(None, None)

    def _set_up_table(self) -> None:
        table, header = self.table, self.table.horizontalHeader()
        table.setModel(self.model)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setEditTriggers(QTableView.EditTrigger.DoubleClicked)
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        table.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.setTabKeyNavigation(False)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)
        # Asked whether a column is selected, the table's own selection would walk through all rows.
        for each in (header, table.verticalHeader()):
            each.setSelectionModel(QItemSelectionModel(self.model, table))
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        table.setSortingEnabled(True)
        for section, digits in enumerate((15, 9, 8, 8, 8, 12, 12, 9)):
            table.setColumnWidth(section, digits_wide(self, digits))
        table.selectionModel().selectionChanged.connect(self._report_selection)

    def _make_room_for_names(self) -> None:
        longest = max([3, *map(len, self._bench.state.names.values())])
        if longest != self._longest_name:
            self._longest_name = longest
            digits = min(longest + 12, _WIDEST_NAMES)
            self.table.setColumnWidth(0, digits_wide(self, digits))

    def _show_cloud(self) -> None:
        cloud, inspector = self._bench.document.cloud, self._inspector
        self._truth_choices = ["", *label_fields(cloud)]
        keeps = self._bench.loaded and self._bench.loaded.request.is_step
        if not (keeps and inspector.truth in self._truth_choices):
            inspector.score_against(find_first(_LIKELY_TRUTH, self._truth_choices) or "")
        self.truth.clear()
        self.truth.addItems([name or "Nothing" for name in self._truth_choices])
        self.truth.setCurrentIndex(self._truth_choices.index(inspector.truth))

    def _score_against(self, index: int) -> None:
        name = self._truth_choices[index]
        self._inspector.score_against(name)
        is_marking = self._bench.look.color_by.kind is By.DISAGREEMENT
        marking = ColorBy(By.DISAGREEMENT, name) if name else ColorBy()
        self._bench.change_look(color_by=marking if is_marking else self._bench.look.color_by)

    def _refresh(self) -> None:
        bench, report = self._bench, self._inspector.report
        self.rename.setEnabled(
            bench.outcome is not None
            and len(bench.look.selected) == 1
            and min(bench.look.selected) >= 0
        )
        if self.isVisible() and bench.loaded:
            self._offer_colors(bench.shown.base.cloud if bench.shown else bench.document.cloud)
            self.quality.setText(report.quality if report else "")
            self.model.show_hidden(bench.look.hidden)
            if not self.model.show_outcome(bench.shown, report.table if report else None):
                self._show_selection()

    def _offer_colors(self, cloud: PointCloud) -> None:
        look, truth = self._bench.look, self._inspector.truth
        choices = {ColorBy(): "Cluster", ColorBy(By.HEIGHT): "Height"}
        if cloud.colors is not None:
            choices[ColorBy(By.SOURCE)] = "The file's colours"
        if truth:
            choices[ColorBy(By.DISAGREEMENT, truth)] = f"Disagreement with {truth}"
        if look.pinned is not None:
            choices[ColorBy(By.DIFFERENCE)] = "Difference from the pinned run"
        choices |= {
            ColorBy(By.FIELD, name): name
            for name, values in cloud.attributes.items()
            if can_color(values)
        }
        if list(choices) != self._color_choices:
            self._color_choices = list(choices)
            self.color_by.clear()
            self.color_by.addItems(list(choices.values()))
        self.color_by.setCurrentIndex(
            self._color_choices.index(look.color_by) if look.color_by in choices else 0
        )

    def _set_shown(self, cluster: int, is_shown: bool) -> None:
        hidden = self._bench.look.hidden
        self._bench.change_look(hidden=hidden - {cluster} if is_shown else hidden | {cluster})

    def _edit_name(self) -> None:
        self.parentWidget().show()  # type: ignore[union-attr]
        (row,) = np.flatnonzero(self.model.ids == min(self._bench.look.selected)).tolist()
        self.table.edit(self.model.index(row, 0))

    def _ids_in_table(self) -> frozenset[int]:
        ranges = self.table.selectionModel().selection().toList()
        parts = (self.model.ids[each.top() : each.bottom() + 1].tolist() for each in ranges)
        return frozenset(cluster for part in parts for cluster in part)

    def _report_selection(self) -> None:
        if not self._is_following:
            self.selected.emit(self._ids_in_table())

    def _show_selection(self) -> None:
        wanted = self._bench.look.selected
        if wanted == self._ids_in_table():
            return
        is_wanted = np.isin(self.model.ids, list(wanted))
        edges = (
            np.flatnonzero(np.diff(is_wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
        )
        selection, last = QItemSelection(), self.model.columnCount() - 1
        for start, stop in edges:
            selection.select(self.model.index(start, 0), self.model.index(stop - 1, last))
        self._is_following = True
        self.table.selectionModel().select(
            selection, QItemSelectionModel.SelectionFlag.ClearAndSelect
        )
        self._is_following = False
        if edges:
            self.table.scrollTo(self.model.index(edges[0][0], 0))
