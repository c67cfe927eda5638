"""Chooses the cluster table's columns: those that matter and fit, and those that the user adds."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QMenu, QTableView

from workbench.gui.panels.cluster_model import ClusterModel, title_of
from workbench.gui.widgets.basics import digits_wide, literal
from workbench.segmentation.model import CLASS

_PADDING = 11
_EYE_WIDTH, _SWATCH_WIDTH = 20, 17
_MOST_DIGITS = 20


class ColumnChooser(QObject):
    def __init__(self, table: QTableView, model: ClusterModel) -> None:
        super().__init__(table)
        self._table, self._model = table, model
        self._by_hand: dict[str, bool] = {}
        self._widths: dict[str, int] = {}
        """Of the columns that are shown, as they were last set."""
        self.menu = QMenu(table)
        self.menu.aboutToShow.connect(self._fill_menu)
        header = table.horizontalHeader()
        header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header.customContextMenuRequested.connect(self.show_menu)
        table.installEventFilter(self)
        model.modelReset.connect(self._fit)
        model.widths_changed.connect(self._fit)

    def show_menu(self) -> None:
        self.menu.popup(QCursor.pos())

    def choose(self, choices: dict[str, bool]) -> None:
        """Show or hide these columns from now on. With none, the choice is automatic again."""
        # The others stay as they are, or one would make way for each that is added.
        shown = dict.fromkeys(self._widths, True)
        self._by_hand = {**self._by_hand, **shown, **choices} if choices else {}
        self._fit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit()
        return False

    def _fill_menu(self) -> None:
        self.menu.clear()
        headings = self._model.headings
        self.menu.addAction("Automatic", partial(self.choose, {}))
        self.menu.addAction("All Columns", partial(self.choose, dict.fromkeys(headings, True)))
        self.menu.addSeparator()
        for name in headings[1:]:
            entry = self.menu.addAction(literal(title_of(name)))
            entry.setCheckable(True)
            entry.setChecked(name in self._widths)
            entry.toggled.connect(lambda is_on, name=name: self.choose({name: is_on}))

    def _fit(self) -> None:
        model, table = self._model, self._table
        # Until the measurements arrive, the columns stay, so that a slider does not shake them.
        is_waiting = not model.is_measured and self._widths.keys() <= {*model.headings}
        widths = self._widths if is_waiting and self._widths else self._fitted()
        for section, name in enumerate(model.headings):
            was_hidden = table.isColumnHidden(section)
            table.setColumnHidden(section, name not in widths)
            # A width that the user has dragged stays until the contents ask for another.
            if name in widths and (was_hidden or widths != self._widths):
                table.setColumnWidth(section, widths[name])
        self._widths = widths

    def _fitted(self) -> dict[str, int]:
        model, table = self._model, self._table
        room = table.contentsRect().width() - table.verticalScrollBar().sizeHint().width()
        chosen = [name for name in model.headings if self._by_hand.get(name)]
        widths = {name: self._width_of(name) for name in ("cluster", *chosen, *model.compared)}
        for name in model.by_importance():
            if name not in widths and name not in self._by_hand:
                width = self._width_of(name)
                widths |= {name: width} if sum(widths.values()) + width <= room else {}
        spare = min(max(room - sum(widths.values()), 0) // len(widths), digits_wide(table, 10))
        return {name: width + spare for name, width in widths.items()}

    def _width_of(self, name: str) -> int:
        measure = self._table.fontMetrics().horizontalAdvance
        contents = min(measure(self._model.longest(name)), digits_wide(self._table, _MOST_DIGITS))
        heading = max(map(measure, title_of(name).split(" ", 1)))
        has_swatch = name == "cluster" or (name == CLASS and self._model.colors_classes)
        icons = _EYE_WIDTH * (name == "cluster") + _SWATCH_WIDTH * has_swatch
        return max(contents + icons, heading) + _PADDING
