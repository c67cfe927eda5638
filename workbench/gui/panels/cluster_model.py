"""The cluster table's rows. Sorting and looking up go through numpy, so 100,000 rows are quick."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QFont

from workbench.analysis.table import ClusterTable
from workbench.core.arrays import AnyArray, Keys
from workbench.core.labels import GROUP_NAMES
from workbench.document.display import DisplayOptions
from workbench.gui.widgets.basics import color_icon, literal_tip
from workbench.pipeline.result import Result
from workbench.segmentation.colors import COLORS
from workbench.segmentation.model import BOOKKEEPING, CLASS, LABEL, LOCK, LOCKED, NAME, SWATCH

Index = QModelIndex | QPersistentModelIndex

_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_ROOT = QModelIndex()
_TIPS = {
    "cluster": "Tick to show; double-click to rename. Corrected clusters are in italics",
    CLASS: "Select clusters and press a key from 1 to 9, or right-click",
    "points": "",
    **dict.fromkeys(("length", "width", "height"), "A dimension of the oriented bounding box"),
    **dict.fromkeys("xyz", "A coordinate of the centroid"),
}


class ClusterModel(QAbstractTableModel):
    """Noise, ground and left out come first, however the clusters are sorted."""

    renamed = Signal(int, str)
    shown_changed = Signal(int, bool)

    def __init__(self) -> None:
        super().__init__()
        self._result: Result | None = None
        self._display = DisplayOptions()
        self._headings = list(_TIPS)
        self._columns: dict[str, AnyArray] = {}
        """In the order of the labels."""
        self._formats: dict[str, str] = {}
        self._sorting = 0, Qt.SortOrder.AscendingOrder
        self._ranks: Keys = np.empty(0, np.int64)
        self.ids: Keys = self._ranks
        """Of each row."""

    def show_result(
        self, result: Result | None, table: ClusterTable | None, display: DisplayOptions
    ) -> bool:
        """The table's measurements may come later. Returns whether the rows were made anew."""
        is_new = result is not self._result or display.only_class != self._display.only_class
        gains_table = table is not None and (is_new or "length" not in self._columns)
        looks_differ = (display.hidden, display.classes) != (
            self._display.hidden,
            self._display.classes,
        )
        self._result, self._display = result, display
        if is_new:
            self._columns, self._headings = {}, list(_TIPS)
        if is_new and result:
            clusters, (ids, sizes) = result.segmentation, result.ranking
            own = [name for name in clusters.columns if name not in (*BOOKKEEPING, NAME, *_TIPS)]
            self._headings += own
            self._columns = {n: clusters.column(n)[ids] for n in (NAME, CLASS, LOCK, SWATCH, *own)}
            self._columns |= {"cluster": clusters.column(LABEL)[ids], "points": sizes}
        if result and table is not None and gains_table:
            self._columns |= {name: table[name] for name in _TIPS}
            size = float(np.median(table["length"][:100])) if len(table) else 0
            decimals = (
                int(np.clip(2 - np.floor(np.log10(size or 1)), 1, 9)) if np.isfinite(size) else 1
            )
            self._formats = dict.fromkeys(list(_TIPS)[3:], f".{decimals}f")
            if result.cloud.frame.description == "degrees":
                self._formats |= dict.fromkeys("xy", ".7f")
        if is_new or (gains_table and self._sorting[0] > 2):
            self.sort(*self._sorting)
            return True
        if (gains_table or looks_differ) and len(self.ids):
            self.dataChanged.emit(
                self.index(0, 0), self.index(len(self.ids) - 1, self.columnCount() - 1)
            )
        return False

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        self.beginResetModel()
        self._ranks = self.ids = np.empty(0, np.int64)
        if result := self._result:
            groups = np.array([each for each in GROUP_NAMES if result.group_sizes[each]], np.int64)
            ranks = self._ascending(column)
            ranks = ranks[::-1] if order == Qt.SortOrder.DescendingOrder else ranks
            if self._display.only_class is not None:
                ranks = ranks[self._columns[CLASS][ranks] == self._display.only_class]
            self._ranks = np.append(groups, ranks)
            self.ids = np.append(groups, result.ranking.ids[ranks])
        self.endResetModel()

    def longest(self, name: str) -> int:
        """The number of letters in the longest name or class."""
        return max(map(len, set(self._columns.get(name, ()))), default=0)

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.ids)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._headings)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        name = self._headings[section]
        texts: dict[int, object] = {
            _Role.TextAlignmentRole: _alignment(section),
            _Role.DisplayRole: name.capitalize() if len(name) > 1 else name,
            _Role.ToolTipRole: _TIPS.get(name),
        }
        return texts.get(role)

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = _Flag.ItemIsEnabled | _Flag.ItemIsSelectable
        if index.column() == 0:
            flags |= _Flag.ItemIsUserCheckable
            if self.ids[index.row()] >= 0:
                flags |= _Flag.ItemIsEditable
        return flags

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        heading, rank = self._headings[index.column()], int(self._ranks[index.row()])
        if role == _Role.TextAlignmentRole:
            return _alignment(index.column())
        if role == _Role.DisplayRole:
            return self._text(heading, rank)
        if role == _Role.DecorationRole and heading == CLASS and rank >= 0:
            color = self._display.classes.get(self._columns[CLASS][rank])
            return color and color_icon(color)
        if index.column() > 0:
            return None
        if role == _Role.DecorationRole:
            swatch = self._columns[SWATCH][rank] if rank >= 0 else rank
            return color_icon(f"#{COLORS[swatch].tobytes().hex()}")
        if role == _Role.CheckStateRole:
            is_hidden = self.ids[index.row()] in self._display.hidden
            return Qt.CheckState.Unchecked if is_hidden else Qt.CheckState.Checked
        if role == _Role.FontRole and rank >= 0 and self._columns[LOCK][rank] == LOCKED:
            (font := QFont()).setItalic(True)
            return font
        name = self._columns[NAME][rank] if rank >= 0 else ""
        return {_Role.EditRole.value: name, _Role.ToolTipRole.value: literal_tip(name)}.get(role)

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        cluster = int(self.ids[index.row()])
        if role == _Role.CheckStateRole:
            self.shown_changed.emit(cluster, cluster in self._display.hidden)
        else:
            self.renamed.emit(cluster, value)
        return True

    def _ascending(self, column: int) -> Keys:
        """Ranks by a column's values. By name or class, the clusters that have one come first."""
        heading = self._headings[column] if 0 < column < len(self._headings) else NAME
        values = self._columns.get(heading, self._columns["cluster"])
        if values.dtype != object:
            return values.argsort(kind="stable")
        named = sorted(np.flatnonzero(values != ""), key=lambda rank: str(values[rank]).casefold())
        return np.append(np.array(named, np.int64), np.flatnonzero(values == ""))

    def _text(self, heading: str, rank: int) -> str:
        assert self._result is not None
        if rank < 0:
            texts = {"cluster": GROUP_NAMES[rank], "points": f"{self._result.group_sizes[rank]:,}"}
            return texts.get(heading, "")
        if heading not in self._columns:
            return "…"
        value = self._columns[heading][rank]
        if heading == "cluster":
            return f"{value}  {self._columns[NAME][rank]}"
        usual = {"f": ".4g", "i": ","}.get(self._columns[heading].dtype.kind, "")
        return format(value, self._formats.get(heading, usual))


def _alignment(column: int) -> Qt.AlignmentFlag:
    return Qt.AlignmentFlag.AlignVCenter | (
        Qt.AlignmentFlag.AlignRight if column > 1 else Qt.AlignmentFlag.AlignLeft
    )
