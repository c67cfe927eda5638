"""The cluster table's rows. Sorting and looking up go through numpy, so 100,000 rows are quick."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap

from workbench.analysis.palette import COLORS
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import AnyArray, Keys
from workbench.document.outcome import GROUP_NAMES, Outcome
from workbench.gui.widgets.basics import literal_tip

Index = QModelIndex | QPersistentModelIndex

_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_ROOT = QModelIndex()
_HEADINGS = "Cluster", "Points", "Length", "Width", "Height", "x", "y", "z"
_TIPS = (
    "Tick to show; double-click to rename",
    "",
    *["Of the oriented box"] * 3,
    *["Of the centre"] * 3,
)


class ClusterModel(QAbstractTableModel):
    """Noise, ground and left out come first, however the clusters are sorted."""

    renamed = Signal(int, str)
    shown_changed = Signal(int, bool)

    def __init__(self) -> None:
        super().__init__()
        self._outcome: Outcome | None = None
        self._columns: list[AnyArray] = []
        self._hidden: Collection[int] = ()
        self._sorting = 0, Qt.SortOrder.AscendingOrder
        self._labels: Keys = np.empty(0, np.int64)
        self.ids: Keys = self._labels
        """Of each row."""
        self._decimals = [0] * len(_HEADINGS)

    def show_outcome(self, outcome: Outcome | None, table: ClusterTable | None) -> bool:
        """The table's columns may come later. Returns whether the rows were made anew."""
        is_new = outcome is not self._outcome
        if not is_new and (table is None or len(self._columns) > 2):
            return False
        self._outcome = outcome
        self._columns = (
            [np.arange(len(outcome.ranking.ids)), outcome.ranking.sizes] if outcome else []
        )
        if table is not None:
            self._columns += [*table.boxes.sizes.T, *table.centers.T]
            size = float(np.median(table.boxes.sizes[:100, 0])) if len(table) else 0
            decimals = int(np.clip(2 - np.floor(np.log10(size or 1)), 1, 9))
            self._decimals[2:] = [decimals] * 6
            if table.frame.origin:
                self._decimals[5:7] = 7, 7  # Degrees.
        if is_new or self._sorting[0] > 1:
            self.sort(*self._sorting)
            return True
        self._repaint()
        return False

    def show_hidden(self, hidden: Collection[int]) -> None:
        if hidden != self._hidden:
            self._hidden = hidden
            self._repaint()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        self.beginResetModel()
        self._labels = self.ids = np.empty(0, np.int64)
        if outcome := self._outcome:
            groups = np.array([each for each in GROUP_NAMES if outcome.group_sizes[each]], np.int64)
            labels = self._ascending(outcome, column)
            labels = labels[::-1] if order == Qt.SortOrder.DescendingOrder else labels
            self._labels = np.append(groups, labels)
            self.ids = np.append(groups, outcome.ranking.ids[labels])
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.ids)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(_HEADINGS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        if role == _Role.TextAlignmentRole:
            return _alignment(section)
        texts: dict[int, tuple[str, ...]] = {_Role.DisplayRole: _HEADINGS, _Role.ToolTipRole: _TIPS}
        return texts[role][section] if role in texts else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = _Flag.ItemIsEnabled | _Flag.ItemIsSelectable
        if index.column() == 0:
            flags |= _Flag.ItemIsUserCheckable
            if self.ids[index.row()] >= 0:
                flags |= _Flag.ItemIsEditable
        return flags

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        outcome, column = self._outcome, index.column()
        assert outcome is not None
        label, cluster = int(self._labels[index.row()]), int(self.ids[index.row()])
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        if column > 0:
            return self._figure(outcome, label, column) if role == _Role.DisplayRole else None
        if role == _Role.DisplayRole:
            return GROUP_NAMES.get(label) or f"{label}  {outcome.names.get(cluster, '')}"
        if role == _Role.EditRole:
            return outcome.names.get(cluster, "")
        if role == _Role.ToolTipRole:
            return literal_tip(outcome.names.get(cluster, ""))
        if role == _Role.DecorationRole:
            return _swatch(int(outcome.swatches[cluster]) if cluster >= 0 else cluster)
        if role == _Role.CheckStateRole:
            return Qt.CheckState.Unchecked if cluster in self._hidden else Qt.CheckState.Checked
        return None

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        cluster = int(self.ids[index.row()])
        if role == _Role.CheckStateRole:
            self.shown_changed.emit(cluster, cluster in self._hidden)
        else:
            self.renamed.emit(cluster, value)
        return True

    def _ascending(self, outcome: Outcome, column: int) -> Keys:
        """The labels by a column's values. In the first column, those with names come first."""
        labels = self._columns[column if column < len(self._columns) else 0].argsort(kind="stable")
        if column > 0 or not outcome.names:
            return labels
        ids = outcome.ranking.ids
        named = np.flatnonzero(np.isin(ids, list(outcome.names))).tolist()
        named.sort(key=lambda label: outcome.names[int(ids[label])].casefold())
        return np.append(np.array(named, np.int64), np.delete(labels, named))

    def _repaint(self) -> None:
        if len(self.ids):
            self.dataChanged.emit(
                self.index(0, 0), self.index(len(self.ids) - 1, len(_HEADINGS) - 1)
            )

    def _figure(self, outcome: Outcome, label: int, column: int) -> str:
        if label < 0:
            return f"{outcome.group_sizes[label]:,}" if column == 1 else ""
        if column >= len(self._columns):
            return "…"
        return format(
            self._columns[column][label], "," if column == 1 else f".{self._decimals[column]}f"
        )


@cache
def _swatch(place: int) -> QIcon:
    """A bare colour would be tinted in a selected row, and no longer match the view."""
    square = QPixmap(32, 32)
    square.fill(QColor(*COLORS[place].tolist()))
    swatch = QIcon(square)
    swatch.addPixmap(square, QIcon.Mode.Selected)
    return swatch


def _alignment(column: int) -> Qt.AlignmentFlag:
    return Qt.AlignmentFlag.AlignVCenter | (
        Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    )
