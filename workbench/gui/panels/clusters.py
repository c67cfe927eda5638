"""The clusters panel: what colours the points, the cluster table, and the scores."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QFormLayout, QHBoxLayout, QLineEdit, QTableView, QWidget

from workbench.analysis.scores import label_fields, likely_truth
from workbench.core.cloud import PointCloud
from workbench.core.color_spaces import HSV_CHANNELS
from workbench.core.wording import counted
from workbench.document.display import By, ColorBy
from workbench.document.drawing import can_color
from workbench.document.report import TrueBoxes
from workbench.gui.actions import action
from workbench.gui.background.inspector import Inspector
from workbench.gui.controller import Controller
from workbench.gui.panels.cluster_columns import ColumnChooser
from workbench.gui.panels.cluster_model import ClusterModel
from workbench.gui.widgets.basics import button_for, column, digits_wide, label, literal_tip
from workbench.gui.widgets.inputs import Chooser
from workbench.segmentation.model import CLASS

_FILTER_TIP = (
    "Words are looked for in names and classes. Compare any column with <, <=, >, >=, = or !=, "
    "as in: class = vehicle length > 6. Enter selects the clusters that match (Ctrl+F)"
)


class ClustersPanel(QWidget):
    selected = Signal(object)
    """The ids of the rows that the user has selected."""

    def __init__(self, controller: Controller, inspector: Inspector) -> None:
        super().__init__()
        self._controller, self._inspector = controller, inspector
        self._is_following = False
        self._in_table: frozenset[int] = frozenset()
        """The ids of its selected rows. Asking Qt takes long when they are many and scattered."""
        self._rows_below: int | None = None
        """Counted from the current row. A correction may add the row for noise above it."""
        self._class_choices: list[str | None] = []
        self._color_choices: list[ColorBy] = []
        self._truth_choices: list[str | TrueBoxes] = []
        self.color_by, self.truth = Chooser(narrow=True), Chooser(narrow=True)
        self.color_by.activated.connect(
            lambda index: controller.change_display(color_by=self._color_choices[index])
        )
        self.only_class = Chooser(narrow=True)
        self.only_class.setToolTip("Show only the clusters of one class, here and in the view")
        self.only_class.activated.connect(
            lambda index: controller.change_display(
                only_class=self._class_choices[index], selected=frozenset()
            )
        )
        self.truth.setToolTip(
            "A field with the true labels, or the file of Run > Score Against Boxes"
        )
        self.truth.activated.connect(self._score_against)
        self.quality = label(role="muted", wrap=True)
        self.quality.setMinimumHeight(2 * self.fontMetrics().height())
        self.quality.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.model, self.table = ClusterModel(), QTableView()
        self.model.shown_changed.connect(self._set_shown)
        self._set_up_table()
        # The table has connected first, so it has dropped its selection by the time these run.
        self.model.modelReset.connect(self._select_again)
        self.model.modelReset.connect(self._count_matches)
        self.columns = ColumnChooser(self.table, self.model)
        self.filter = QLineEdit(placeholderText="Filter, such as height > 2")
        self.filter.setClearButtonEnabled(True)
        self.filter.setToolTip(literal_tip(_FILTER_TIP))
        self.filter.textChanged.connect(self.model.set_filter)
        self.filter.returnPressed.connect(self._select_matches)
        self.matches = label(role="muted", wrap=True)
        self.matches.hide()
        self.find_rows = action(self, "&Filter Clusters", self._start_filtering, "Ctrl+F")
        self.find_rows.setEnabled(False)
        self.rename = action(self, "Re&name", self._edit_name, "F2")
        self._buttons = QHBoxLayout()
        self._buttons.setSpacing(0)

        self._top, self._bottom, search = QFormLayout(), QFormLayout(), QHBoxLayout()
        for form, title, chooser in (
            (self._top, "Colour by", self.color_by),
            (self._top, "Show", self.only_class),
            (self._bottom, "Score against", self.truth),
        ):
            form.addRow(caption := label(title), chooser)
            caption.setContentsMargins(6, 5, 0, 5)
        search.addWidget(self.filter)
        search.addWidget(
            button_for(action(self, "Choose the columns", self.columns.show_menu, icon="columns"))
        )
        rows = column(self, 6)
        rows.setContentsMargins(8, 4, 8, 6)
        rows.addLayout(self._top)
        rows.addLayout(search)
        rows.addWidget(self.matches)
        rows.addWidget(self.table, 1)
        rows.addLayout(self._buttons)
        rows.addLayout(self._bottom)
        rows.addWidget(self.quality)
        controller.cloud_changed.connect(self._show_cloud)
        for signal in (controller.result_changed, controller.display_changed, inspector.changed):
            signal.connect(self._refresh)

    def add_commands(self, commands: Sequence[QAction]) -> None:
        """As buttons under the table, and in its context menu."""
        for command in commands:
            self._buttons.addWidget(button_for(command))
        self.table.addActions([*commands, self.rename])

    def sizeHint(self) -> QSize:
        return QSize(digits_wide(self, 50), 400)

    def showEvent(self, event: QShowEvent) -> None:
        self._inspector.need("table", True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._inspector.need("table", False)
        self.model.show_result(None, None, self._controller.display)

    def _set_up_table(self) -> None:
        table, header = self.table, self.table.horizontalHeader()
        table.setModel(self.model)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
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
        table.setIconSize(QSize(11, 11))
        table.selectionModel().selectionChanged.connect(self._report_selection)
        table.selectionModel().currentRowChanged.connect(self._note_current_row)

    def _start_filtering(self) -> None:
        self._reveal()
        self.filter.setFocus()
        self.filter.selectAll()

    def _reveal(self) -> None:
        self.parentWidget().show()  # type: ignore[union-attr]

    def _count_matches(self) -> None:
        result, text = self._controller.result, self.model.problem
        if result and self.filter.text().strip() and not text:
            total = counted(result.cluster_count, "cluster")
            text = f"{len(self.model.ids):,} of {total}. Enter selects them."
        self.matches.setText(text)
        self.matches.setVisible(bool(text))

    def _select_matches(self) -> None:
        if self.filter.text().strip() and not self.model.problem:
            self.table.setFocus()
            self.selected.emit(frozenset(self.model.ids.tolist()))

    def _show_cloud(self) -> None:
        cloud, inspector = self._controller.document.cloud, self._inspector
        self._truth_choices = ["", *label_fields(cloud)]
        keeps = self._controller.loaded and self._controller.loaded.request.is_step
        if not (keeps and inspector.truth in self._truth_choices):
            inspector.score_against(likely_truth(cloud))
        if not keeps:
            self.filter.clear()
        self.find_rows.setEnabled(True)
        self._offer_truths()

    def _offer_truths(self) -> None:
        """Boxes that have just been chosen replace any earlier ones."""
        if (truth := self._inspector.truth) not in self._truth_choices:
            self._truth_choices = [*(n for n in self._truth_choices if isinstance(n, str)), truth]
        self._bottom.setRowVisible(self.truth, len(self._truth_choices) > 1)
        self.truth.clear()
        names = (each if isinstance(each, str) else each.name for each in self._truth_choices)
        self.truth.addItems([name or "Nothing" for name in names])
        self.truth.setCurrentIndex(self._truth_choices.index(truth))

    def _score_against(self, index: int) -> None:
        self._inspector.score_against(self._truth_choices[index])
        name = self._inspector.true_field
        is_marking = self._controller.display.color_by.kind is By.DISAGREEMENT
        marking = ColorBy(By.DISAGREEMENT, name) if name else ColorBy()
        self._controller.change_display(
            color_by=marking if is_marking else self._controller.display.color_by
        )

    def _refresh(self) -> None:
        controller, report = self._controller, self._inspector.report
        # A name that was typed for the clusters of an earlier run would have nowhere to go.
        trigger = QTableView.EditTrigger
        self.table.setEditTriggers(
            trigger.DoubleClicked if controller.can_correct else trigger.NoEditTriggers
        )
        self.rename.setEnabled(
            controller.can_correct
            and len(controller.display.selected) == 1
            and min(controller.display.selected) >= 0
        )
        if self.isVisible() and controller.loaded:
            self._offer_colors(
                controller.result.cloud if controller.result else controller.document.cloud
            )
            if self._inspector.truth not in self._truth_choices:
                self._offer_truths()
            self.quality.setText(report.quality if report else "")
            self._offer_classes()
            table = report.table if report else None
            if not self.model.show_result(controller.result, table, controller.display):
                self._show_selection()

    def _offer_classes(self) -> None:
        display = self._controller.display
        choices: dict[str | None, str] = {None: "All clusters"}
        choices |= {name: name or "No class" for name in (*display.classes, "")}
        if list(choices) != self._class_choices:
            self._class_choices = list(choices)
            self.only_class.clear()
            self.only_class.addItems(list(choices.values()))
        self.only_class.setCurrentIndex(self._class_choices.index(display.only_class))
        result = self._controller.result
        has_classes = result is not None and any(result.segmentation.columns.get(CLASS, ()))
        self._top.setRowVisible(self.only_class, has_classes or display.only_class is not None)

    def _offer_colors(self, cloud: PointCloud) -> None:
        display, truth = self._controller.display, self._inspector.true_field
        choices = {ColorBy(): "Cluster", ColorBy(By.CLASS): "Class", ColorBy(By.HEIGHT): "Height"}
        if cloud.colors is not None:
            choices[ColorBy(By.SOURCE)] = "The file's colours"
            choices[ColorBy(By.MEAN)] = "Each cluster's mean colour"
            choices |= {ColorBy(By.CHANNEL, n): f"{n.capitalize()} (HSV)" for n in HSV_CHANNELS}
        if truth:
            choices[ColorBy(By.DISAGREEMENT, truth)] = f"Disagreement with {truth}"
        if display.pinned is not None:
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
            self._color_choices.index(display.color_by) if display.color_by in choices else 0
        )

    def _set_shown(self, cluster: int, is_shown: bool) -> None:
        controller = self._controller
        assert controller.result is not None
        display, clusters = controller.display, controller.result.segmentation
        showing = display.showing({cluster}, clusters)
        controller.change_display(**showing if is_shown else {"hidden": display.hidden | {cluster}})

    def _edit_name(self) -> None:
        self._reveal()
        if min(self._controller.display.selected) not in self.model.ids:
            self.filter.clear()
        for row in np.flatnonzero(self.model.ids == min(self._controller.display.selected)):
            self.table.edit(self.model.index(int(row), 0))

    def _report_selection(self) -> None:
        if not self._is_following:
            ranges = self.table.selectionModel().selection().toList()
            parts = (self.model.ids[each.top() : each.bottom() + 1].tolist() for each in ranges)
            self._in_table = frozenset(cluster for part in parts for cluster in part)
            self.selected.emit(self._in_table)

    def _note_current_row(self, index: QModelIndex) -> None:
        self._rows_below = len(self.model.ids) - 1 - index.row() if index.isValid() else None

    def _select_again(self) -> None:
        """The arrow keys go on from the selection, or from the row above one that was deleted."""
        self._in_table = frozenset()
        self._show_selection()
        if self.table.hasFocus() and not self._in_table and self._rows_below is not None:
            self._move_to(len(self.model.ids) - 1 - self._rows_below)

    def _move_to(self, row: int) -> None:
        index = self.model.index(row, 0)
        self.table.selectionModel().setCurrentIndex(
            index, QItemSelectionModel.SelectionFlag.NoUpdate
        )
        self.table.scrollTo(index)

    def _show_selection(self) -> None:
        wanted = self._controller.display.selected
        if wanted == self._in_table:
            return
        self._in_table = wanted
        is_wanted = np.isin(self.model.ids, list(wanted))
        edges = (
            np.flatnonzero(np.diff(is_wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
        )
        selection, last = QItemSelection(), self.model.columnCount() - 1
        for start, stop in edges:
            selection.select(
                self.model.createIndex(start, 0), self.model.createIndex(stop - 1, last)
            )
        self._is_following = True
        self.table.selectionModel().select(
            selection, QItemSelectionModel.SelectionFlag.ClearAndSelect
        )
        self._is_following = False
        if edges:
            self._move_to(edges[0][0])
