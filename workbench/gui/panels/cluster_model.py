"""The cluster table's rows. Sorting and looking up go through numpy, so 100,000 rows are quick."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QFont

from workbench.analysis.table import ClusterTable
from workbench.core.arrays import AnyArray, Keys, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUP_NAMES
from workbench.document.display import By, DisplayOptions
from workbench.document.table_filter import matching
from workbench.gui.widgets.basics import color_icon, literal_tip
from workbench.pipeline.result import Result
from workbench.segmentation.colors import COLORS
from workbench.segmentation.model import (
    CLASS,
    LABEL,
    LOCK,
    LOCKED,
    NAME,
    REASON,
    SPEED,
    SWATCH,
    TRACK,
)
from workbench.sequences.tracking.model import VELOCITY

Index = QModelIndex | QPersistentModelIndex

_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_ROOT = QModelIndex()
_TIPS = {
    "cluster": "Tick to show; double-click to rename. Corrected clusters are in italics",
    CLASS: "Select clusters and press a key from 1 to 9, or right-click",
    "points": "",
    **dict.fromkeys(("length", "width", "height"), "A dimension of the oriented bounding box"),
    **dict.fromkeys("xyz", "A coordinate of the centroid"),
    "yaw": "The heading, or else the direction of the bounding box's long side, in degrees",
}
_UNLISTED = {NAME, TRACK, "red", "green", "blue", "up_x", "up_y", "up_z"}
_TOP, _CROWN = "top_height", "crown_area"
_STAGE_TIPS = {
    **dict.fromkeys(("top_x", "top_y"), "A coordinate of the highest point"),
    **dict.fromkeys(("box_x", "box_y", "box_z"), "A coordinate of the bounding box's centre"),
    "top_height": "The height of the highest point above the ground",
    "crown_area": "The area of the crown, seen from above",
    SPEED: "Over the ground, in the scan's unit per second",
    **dict.fromkeys(VELOCITY, "The velocity over the ground, along an axis of this frame"),
    REASON: "Why this class was suggested",
    "dbh": "The stem's diameter at breast height",
}


class ClusterModel(QAbstractTableModel):
    """Noise, ground and left out come first, however the clusters are sorted."""

    renamed = Signal(int, str)
    shown_changed = Signal(int, bool)
    widths_changed = Signal()
    """Emitted when the same rows have gained measurements or swatches."""

    def __init__(self) -> None:
        super().__init__()
        self._result: Result | None = None
        self._display = DisplayOptions()
        self._hidden: frozenset[int] = frozenset()
        self._filter = ""
        self.problem = ""
        """Why the filter cannot be applied, if so."""
        self.compared: list[str] = []
        """The columns that the filter compares."""
        self.headings = list(_TIPS)
        self._columns: dict[str, AnyArray] = {}
        """In the order of the labels."""
        self._formats: dict[str, str] = {}
        self._sorting = 0, Qt.SortOrder.AscendingOrder
        self._ranks: Keys = np.empty(0, np.int64)
        self.ids: Keys = self._ranks
        """Of each row."""

    @property
    def is_measured(self) -> bool:
        return "length" in self._columns

    @property
    def has_tracks(self) -> bool:
        """If so, the first column has the track numbers."""
        return self._result is not None and TRACK in self._result.segmentation.columns

    @property
    def colors_classes(self) -> bool:
        """A class shows its colour only while the view does."""
        return self._display.color_by.kind is By.CLASS

    def show_result(
        self, result: Result | None, table: ClusterTable | None, display: DisplayOptions
    ) -> bool:
        """The table's measurements may come later. Returns whether the rows were made anew."""
        is_new = result is not self._result or display.only_class != self._display.only_class
        gains_table = table is not None and (is_new or not self.is_measured)
        hidden = frozenset(display.hidden_in(result.segmentation).tolist() if result else ())
        before = self._hidden, self._display.classes, self._display.color_by
        looks_differ = (hidden, display.classes, display.color_by) != before
        self._result, self._display, self._hidden = result, display, hidden
        headings = self.headings  # They stay until the next table comes, or they would flicker.
        if is_new:
            self._columns = {}
        if is_new and result:
            clusters, (ids, sizes) = result.segmentation, result.ranking
            self._columns = {n: clusters.column(n)[ids] for n in (NAME, CLASS, LOCK, SWATCH)}
            self._columns |= {"cluster": clusters.column(LABEL)[ids], "points": sizes}
        if result and table is not None and gains_table:
            self._columns |= table.columns()
            self._formats = _formats(self._columns, result.cloud.frame.description == "degrees")
            further = [name for name in table if name not in (*_TIPS, *_UNLISTED)]
            self.headings = [*_TIPS, *sorted(further, key=_is_coordinate)]
        needs_table = self._sorting[0] > 2 or self._filter or headings != self.headings
        if is_new or (gains_table and needs_table):
            self.sort(*self._sorting)
            return True
        if gains_table or display.color_by != before[2]:
            self.widths_changed.emit()
        if (gains_table or looks_differ) and len(self.ids):
            self.dataChanged.emit(
                self.index(0, 0), self.index(len(self.ids) - 1, self.columnCount() - 1)
            )
        return False

    def set_filter(self, text: str) -> None:
        self._filter = text.strip()
        self.sort(*self._sorting)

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
            if (matches := self._matches(result)) is not None:
                groups, ranks = groups[:0], ranks[matches[ranks]]
            self._ranks = np.append(groups, ranks)
            self.ids = np.append(groups, result.ranking.ids[ranks])
        self.endResetModel()

    def by_importance(self) -> list[str]:
        """The columns that say something about these clusters, the most telling first."""
        if self._result is None:
            return []
        filled = [name for name in self.headings if _is_filled(self._columns.get(name))]
        own = [n for n in filled if n not in (*_TIPS, _TOP, _CROWN) and not _is_coordinate(n)]
        own = [name for name in own if name not in (REASON, SPEED)]
        cloud = self._result.cloud
        trees = np.count_nonzero(self._columns[CLASS] == "vegetation")
        if self.has_tracks:  # Class and speed stay in place while frames without any go by.
            rest = [name for name in ("points", "length", "width", "height") if name in filled]
            return (
                [CLASS] * (REASON in self._columns or CLASS in filled)
                + [SPEED] * (SPEED in self.headings)
                + rest
            )
        if cloud.source.grid and cloud.colors is not None and "height" not in filled:
            names = ["points", *own]  # It is a picture, whose regions have no use for boxes.
        elif (
            _TOP in filled
            and REASON not in self._columns
            and 2 * trees > self._result.cluster_count
        ):
            names = [_TOP, *own, _CROWN, "points"]
        else:
            names = ["points", *own, "height", "length", "width", _TOP]
        return [name for name in (CLASS, *names) if name in filled]

    def longest(self, heading: str) -> str:
        """The longest text in a column."""
        values = self._columns.get(heading)
        if values is None or self._result is None:
            return ""
        ranks = [each for each in GROUP_NAMES if self._result.group_sizes[each]]
        if len(values) and values.dtype.kind in "fiu":
            finite = np.where(np.isfinite(values), values, 0)
            ranks += [int(finite.argmin()), int(finite.argmax())]
        texts = self._columns[NAME] if heading == "cluster" else values
        if len(values) and texts.dtype.kind not in "fiu":
            longest = max(set(texts), key=lambda text: len(str(text)))
            ranks.append(texts.tolist().index(longest))
        return max((self._text(heading, rank) for rank in ranks), key=len, default="")

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.ids)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.headings)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        name = self.headings[section]
        title = title_of(TRACK if section == 0 and self.has_tracks else name)
        texts: dict[int, object] = {
            _Role.TextAlignmentRole: _alignment(section),
            _Role.DisplayRole: title.replace(" ", "\n", 1),
            _Role.ToolTipRole: (_TIPS | _STAGE_TIPS).get(name),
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
        heading, rank = self.headings[index.column()], int(self._ranks[index.row()])
        if role == _Role.TextAlignmentRole:
            return _alignment(index.column())
        if role == _Role.DisplayRole:
            return self._text(heading, rank)
        if role == _Role.DecorationRole and heading == CLASS and rank >= 0 and self.colors_classes:
            color = self._display.classes.get(self._columns[CLASS][rank])
            return color and color_icon(color)
        if role == _Role.ToolTipRole and heading in (CLASS, REASON) and REASON in self._columns:
            return literal_tip(self._columns[REASON][rank]) if rank >= 0 else None
        if index.column() > 0:
            return None
        if role == _Role.DecorationRole:
            swatch = self._columns[SWATCH][rank] if rank >= 0 else rank
            return color_icon(f"#{COLORS[swatch].tobytes().hex()}")
        if role == _Role.CheckStateRole:
            is_hidden = self.ids[index.row()] in self._hidden
            return Qt.CheckState.Unchecked if is_hidden else Qt.CheckState.Checked
        if role == _Role.FontRole and rank >= 0 and self._columns[LOCK][rank] == LOCKED:
            (font := QFont()).setItalic(True)
            return font
        name = self._columns[NAME][rank] if rank >= 0 else ""
        return {_Role.EditRole.value: name, _Role.ToolTipRole.value: literal_tip(name)}.get(role)

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        cluster = int(self.ids[index.row()])
        if role == _Role.CheckStateRole:
            self.shown_changed.emit(cluster, cluster in self._hidden)
        else:
            self.renamed.emit(cluster, value)
        return True

    def _matches(self, result: Result) -> Mask | None:
        """The ranks that pass the filter, or None if there is no filter that can be applied."""
        self.problem, self.compared = "", []
        if not self._filter:
            return None
        unknown = np.full(result.cluster_count, np.nan)
        columns = {name: self._columns.get(name, unknown) for name in (*self.headings, NAME)}
        columns |= {TRACK: columns["cluster"]} if self.has_tracks else {}
        try:
            rows, compared = matching(self._filter, columns, result.cloud.setup.unit)
        except WorkbenchError as error:
            self.problem = str(error)
            return None
        self.compared = [name for name in compared if name not in (NAME, TRACK)]
        return rows

    def _ascending(self, column: int) -> Keys:
        """Ranks by a column's values. By name or class, the clusters that have one come first."""
        heading = self.headings[column] if 0 < column < len(self.headings) else NAME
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
        if isinstance(value, np.floating) and np.isnan(value):
            return "–"
        usual = {"f": ".4g", "i": ","}.get(self._columns[heading].dtype.kind, "")
        return format(value, self._formats.get(heading, usual))


def title_of(heading: str) -> str:
    words = heading.replace("_", " ").strip()
    return "DBH" if heading == "dbh" else words.capitalize() if len(words) > 1 else words


def _is_coordinate(heading: str) -> bool:
    return heading.rpartition("_")[2] in ("x", "y", "z")


def _is_filled(values: AnyArray | None) -> bool:
    if values is None:
        return False
    return bool((np.nan_to_num(values) if values.dtype.kind == "f" else values).any())


def _formats(columns: dict[str, AnyArray], is_in_degrees: bool) -> dict[str, str]:
    """A column has one number of decimals. All lengths and coordinates have that of `length`."""
    formats = {n: _decimals(v) for n, v in columns.items() if v.dtype.kind == "f"}
    places = list(filter(_is_coordinate, formats))
    formats |= dict.fromkeys(("width", "height", _TOP, *places), formats["length"]) | {"yaw": ".0f"}
    formats |= dict.fromkeys((SPEED, *VELOCITY), formats["length"])
    return formats | {name: ".7f" for name in places if is_in_degrees and name[-1] != "z"}


def _decimals(values: AnyArray) -> str:
    """The format that gives the largest clusters' values about three digits."""
    sizes = np.abs(values[np.isfinite(values)][:100])
    typical = float(np.median(sizes)) if len(sizes) else 0
    return f".{int(np.clip(2 - np.floor(np.log10(2 * typical or 1)), 1, 9))}f"


def _alignment(column: int) -> Qt.AlignmentFlag:
    return Qt.AlignmentFlag.AlignVCenter | (
        Qt.AlignmentFlag.AlignRight if column > 1 else Qt.AlignmentFlag.AlignLeft
    )
