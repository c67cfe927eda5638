"""The table of the comparison grid: a picture, a score and a time in each cell."""

import textwrap

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QImage, QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from workbench.comparison.cells import SILHOUETTE, Cell
from workbench.comparison.live import LiveGrid, Plan, Tile
from workbench.gui.theme import COLORS
from workbench.gui.widgets.basics import digits_wide, literal_tip
from workbench.pipeline.recipe import describe
from workbench.rendering.pictures import DARK, Size

Index = QModelIndex | QPersistentModelIndex

_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_WRAPPED = _Align.AlignCenter | Qt.TextFlag.TextWordWrap
_NO_PARENT = QModelIndex()
_RULE = QColor(128, 136, 150, 40)
_MARGIN = 4
_LEAST_DIGITS = 14
_ROW_LETTERS = 12
_OUTDATED_OPACITY = 0.45


class GridModel(QAbstractTableModel):
    def __init__(self, grid: LiveGrid) -> None:
        super().__init__()
        self._grid, self.plan = grid, Plan()
        self.places = self.plan.places

    def set_plan(self, plan: Plan) -> None:
        if plan.places == self.places:
            self.plan = plan
        else:
            self.beginResetModel()
            self.plan, self.places = plan, plan.places
            self.endResetModel()

    def tile(self, index: Index) -> Tile | None:
        return self._grid.tiles.get(self.places[index.row()][index.column()])

    def rowCount(self, parent: Index = _NO_PARENT) -> int:
        return len(self.places)

    def columnCount(self, parent: Index = _NO_PARENT) -> int:
        return len(self.plan.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        is_column = orientation == Qt.Orientation.Horizontal
        title = self.plan.columns[section].title if is_column else self.plan.row_titles[section]
        if role == _Role.ToolTipRole:
            return literal_tip(title)
        if is_column:
            return title.replace("k-", "k\N{NON-BREAKING HYPHEN}")
        # A file's name has no spaces at which it could wrap.
        title = title.replace(" seed ", " seed\N{NO-BREAK SPACE}")
        return "\n".join(textwrap.wrap(title, _ROW_LETTERS, max_lines=4, placeholder="…"))

    def data(self, index: Index, role: int = 0) -> str | None:
        if role not in (_Role.ToolTipRole, _Role.AccessibleTextRole):
            return None
        lines = _facts(tile.cell) if (tile := self.tile(index)) else []
        return (
            "<br>".join(map(literal_tip, lines)) if role == _Role.ToolTipRole else ". ".join(lines)
        )


def _facts(cell: Cell) -> list[str]:
    if (result := cell.result) is None:
        return [cell.problem]
    figures = (f"{name}: {value:,.6g}" for name, value in result.metrics.items())
    lines = describe(result.recipe), str(result), cell.score_text, *figures, result.approximation
    return [*filter(None, lines)]


class GridTable(QTableView):
    chosen = Signal(object, object)
    """The `Source` and the `Cell` that the user wants to open."""
    resized = Signal()

    def __init__(self, grid: LiveGrid) -> None:
        super().__init__()
        self.cells, self.theme = GridModel(grid), DARK
        self.setModel(self.cells)
        self.setItemDelegate(_CellPainter(self))
        self.setShowGrid(False)
        self.setMouseTracking(True)
        self.setTabKeyNavigation(False)
        self.setCornerButtonEnabled(False)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        for header in self.horizontalHeader(), self.verticalHeader():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setSectionsClickable(False)
            header.setDefaultAlignment(_Align(_WRAPPED))
        self.horizontalHeader().setFixedHeight(2 * self.fontMetrics().height() + 10)
        self.verticalHeader().setFixedWidth(digits_wide(self, _ROW_LETTERS))
        self.clicked.connect(self._choose)
        self.cells.modelReset.connect(self._fit)

    @property
    def picture_size(self) -> Size:
        """In device pixels."""
        sides = self.horizontalHeader(), self.verticalHeader()
        cell = QRect(0, 0, *(header.defaultSectionSize() for header in sides))
        size = self.picture_area(cell).size() * self.devicePixelRatioF()
        return size.width(), size.height()

    def picture_area(self, cell: QRect) -> QRect:
        return cell.adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN - self.fontMetrics().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()
        self.resized.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _fit(self) -> None:
        """The cells fill the table, until they would be too small to read."""
        across, down = self.horizontalHeader(), self.verticalHeader()
        room = self.contentsRect().size() - QSize(down.width(), across.height())
        columns, rows = max(self.cells.columnCount(), 1), max(self.cells.rowCount(), 1)
        least, bar = digits_wide(self, _LEAST_DIGITS), self.verticalScrollBar().sizeHint().width()
        width = max((room.width() - bar) // columns, least)
        height = max((room.height() - bar) // rows, least * 4 // 5)
        across.setDefaultSectionSize(min(width, 2 * height))
        down.setDefaultSectionSize(min(height, width * 5 // 4))

    def _choose(self, index: QModelIndex) -> None:
        tile = self.cells.tile(index)
        if tile and tile.cell.result:
            self.chosen.emit(self.cells.places[index.row()][index.column()].source, tile.cell)


class _CellPainter(QStyledItemDelegate):
    def __init__(self, table: GridTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table, area = self._table, option.rect
        tile, font = table.cells.tile(index), table.font()
        font.setPointSizeF(0.9 * font.pointSizeF())
        painter.save()
        painter.setFont(font)
        painter.fillRect(area, QColor(table.theme.background))
        painter.setPen(_RULE)
        painter.drawPolyline([area.topRight(), area.bottomRight(), area.bottomLeft()])
        if tile is None:
            painter.setPen(QColor(table.theme.muted))
            painter.drawText(area, _WRAPPED, "…")
        else:
            painter.setOpacity(1 if tile.plan is table.cells.plan else _OUTDATED_OPACITY)
            self._paint_tile(painter, tile, area)
        if option.state & (QStyle.StateFlag.State_MouseOver | QStyle.StateFlag.State_Selected):
            painter.setOpacity(1)
            painter.setPen(QColor(COLORS["accent"]))
            painter.drawRoundedRect(area.adjusted(1, 1, -2, -2), 4, 4)
        painter.restore()

    def _paint_tile(self, painter: QPainter, tile: Tile, area: QRect) -> None:
        cell, picture, theme = tile.cell, tile.picture, self._table.theme
        if picture is None:
            painter.setPen(QColor(theme.warning))
            painter.drawText(area.adjusted(6, 2, -6, -2), _WRAPPED, cell.problem)
            return
        pixels, above = picture.tobytes(), self._table.picture_area(area)
        image = QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
        painter.drawImage(above, image)
        score, time = cell.score_text, f"  {cell.time_text}"
        measure = painter.fontMetrics().horizontalAdvance
        if measure(score + time) > above.width():
            score = score.replace(SILHOUETTE, "Sil.")
        left = area.center().x() - measure(score + time) // 2
        base = above.bottom() + painter.fontMetrics().ascent()
        painter.setPen(QColor(theme.warning if cell.is_wrong else theme.text))
        painter.drawText(left, base, score)
        painter.setPen(QColor(theme.muted))
        painter.drawText(left + measure(score), base, time)
