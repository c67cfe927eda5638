"""Shows the manual's Markdown pages, which are installed with the program."""

import re
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QGuiApplication,
    QImage,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextTable,
)
from PySide6.QtWidgets import QDialog, QGridLayout, QLineEdit, QListWidget, QTextBrowser, QWidget

from workbench.core.resources import DOCS
from workbench.gui.theme import COLORS
from workbench.gui.widgets.basics import digits_wide

_FIRST_PAGES = "walkthrough", "window", "recipes", "learn", "algorithms", "parameters", "formats"


class Manual(QDialog):
    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.setWindowTitle("Manual")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        first = [DOCS / f"{name}.md" for name in _FIRST_PAGES]
        self._paths = list(dict.fromkeys([*first, *sorted(DOCS.glob("*.md"))]))
        self._texts = [path.read_text("utf-8") for path in self._paths]
        self._path = self._paths[0]
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.textChanged.connect(self._search)
        self.search.returnPressed.connect(self._find_next)
        self.contents = QListWidget()
        self.contents.setWordWrap(True)
        self.contents.addItems([text.partition("\n")[0].lstrip("# ") for text in self._texts])
        self.contents.currentRowChanged.connect(self._turn_to)
        self.page = QTextBrowser(openLinks=False)
        self.page.setSearchPaths([str(DOCS)])
        self.page.anchorClicked.connect(self._follow)
        grid = QGridLayout(self)
        for row, widget in enumerate((self.search, self.contents)):
            widget.setFixedWidth(digits_wide(self, 27))
            grid.addWidget(widget, row, 0)
        grid.addWidget(self.page, 0, 1, 2, 1)
        self.resize(min(digits_wide(self, 130), window.width()), round(0.92 * window.height()))
        self.contents.setCurrentRow(0)

    def _turn_to(self, row: int) -> None:
        if row >= 0:
            self._show(self._paths[row])
            self._find_next()

    def _show(self, path: Path) -> None:
        self._path = path
        text = re.sub(r"<!--.*?-->", "", path.read_text("utf-8"))
        # Qt garbles the first cell of a table that follows a block of code directly.
        self.page.setMarkdown(text.replace("```\n\n|", "```\n\n&nbsp;\n\n|"))
        _typeset(self.page.document(), self.width() - self.contents.width() - 90)

    def _follow(self, link: QUrl) -> None:
        if not link.isRelative():
            QDesktopServices.openUrl(link)
            return
        path = (self._path.parent / link.path()).resolve() if link.path() else self._path
        self.contents.setCurrentRow(self._paths.index(path) if path in self._paths else -1)
        self._show(path)
        # Qt makes no anchors of Markdown headings.
        for block in _blocks(self.page.document()):
            anchor = re.sub(r"[^\w-]", "", block.text().lower().replace(" ", "-"))
            if block.blockFormat().headingLevel() and anchor == link.fragment():
                self.page.moveCursor(QTextCursor.MoveOperation.End)
                self.page.setTextCursor(QTextCursor(block))

    def _search(self, words: str) -> None:
        """List only the pages that have these words, and go to their first place."""
        rows = [row for row, text in enumerate(self._texts) if words.lower() in text.lower()]
        for row in range(len(self._texts)):
            self.contents.setRowHidden(row, row not in rows)
        if rows and self.contents.currentRow() not in rows:
            self.contents.setCurrentRow(rows[0])
        elif words:
            self.page.moveCursor(QTextCursor.MoveOperation.Start)
            self._find_next()

    def _find_next(self) -> None:
        if (words := self.search.text()) and not self.page.find(words):
            self.page.moveCursor(QTextCursor.MoveOperation.Start)
            self.page.find(words)


def _blocks(document: QTextDocument) -> Iterator[QTextBlock]:
    return map(document.findBlockByNumber, range(document.blockCount()))


def _typeset(document: QTextDocument, width: int) -> None:
    """Style sheets do not apply to Markdown, so its parts are styled one by one."""
    document.setDocumentMargin(18)
    for block in _blocks(document):
        cursor, style = QTextCursor(block), block.blockFormat()
        if style.headingLevel():
            style.setTopMargin(20)
        if style.hasProperty(QTextFormat.Property.BlockCodeFence):
            style.setBackground(QColor(COLORS["raised"]))
        cursor.setBlockFormat(style)
        if block.text() == "\N{OBJECT REPLACEMENT CHARACTER}":
            cursor.movePosition(cursor.MoveOperation.EndOfBlock, cursor.MoveMode.KeepAnchor)
            picture = cursor.charFormat().toImageFormat()
            # Qt would scale it by dropping pixels, which garbles any text in it.
            pixels = round(width * QGuiApplication.primaryScreen().devicePixelRatio())
            smooth = Qt.TransformationMode.SmoothTransformation
            image = QImage(DOCS / picture.name()).scaledToWidth(pixels, smooth)
            document.addResource(document.ResourceType.ImageResource, QUrl(picture.name()), image)
            picture.setWidth(width)
            cursor.setCharFormat(picture)
    for table in document.rootFrame().childFrames():
        if isinstance(table, QTextTable):
            grid = table.format()
            grid.setBorderBrush(QColor(COLORS["border"]))
            grid.setCellPadding(5)
            grid.setTopMargin(6)
            grid.setBottomMargin(10)
            table.setFormat(grid)
