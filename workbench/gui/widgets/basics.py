"""Labels, buttons, layouts and a collapsible section, and escapes that keep a user's text plain."""

from collections.abc import Iterable
from functools import cache
from html import escape
from typing import TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from workbench.gui.theme import icon

WidgetT = TypeVar("WidgetT", bound=QWidget)


def styled(widget: WidgetT, role: str) -> WidgetT:
    """The roles are listed in theme.qss."""
    widget.setProperty("role", role)
    return widget


def restyle(widget: QWidget, name: str, value: bool) -> None:
    """Set a property that the style sheet depends on."""
    widget.setProperty(name, value)
    widget.style().polish(widget)


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """It shows plain text, so that a file's or a field's name is never read as markup."""
    widget = styled(QLabel(text), role)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(wrap)
    return widget


class ElidedLabel(QLabel):
    """One line of plain text that is shortened with an ellipsis where it does not fit."""

    def __init__(self, role: str = "") -> None:
        super().__init__()
        styled(self, role)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(literal_tip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        QPainter(self).drawText(self.rect(), self.alignment(), text)


def literal(text: str) -> str:
    """Escape text for a button or a menu, where a single ampersand marks a shortcut."""
    return text.replace("&", "&&")


def literal_tip(text: str) -> str:
    """Escape text for a tooltip, which would otherwise read it as markup."""
    return text and f"<span>{escape(text)}</span>"


def button_for(action: QAction, role: str = "", with_text: bool = False) -> QToolButton:
    button = styled(QToolButton(), role)
    button.setDefaultAction(action)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.setIconSize(QSize(12, 12) if role == "small" else QSize(18, 18))
    if with_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def chip(text: str, tip: str) -> QToolButton:
    """A small button that stays down."""
    button = styled(QToolButton(), "chip")
    button.setText(text)
    button.setToolTip(tip)
    button.setCheckable(True)
    return button


@cache
def color_icon(color: str) -> QIcon:
    """A bare colour would be tinted in a selected row, and no longer match the view."""
    square = QPixmap(32, 32)
    square.fill(QColor(color))
    made = QIcon(square)
    for mode in QIcon.Mode.Selected, QIcon.Mode.Disabled:
        made.addPixmap(square, mode)
    return made


def column(widget: QWidget, spacing: int = 8) -> QVBoxLayout:
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    return layout


def digits_wide(widget: QWidget, count: int) -> int:
    """The width of `count` digits in pixels, for sizes that follow the font."""
    return widget.fontMetrics().horizontalAdvance("0") * count


def dotted(parts: Iterable[str]) -> str:
    """Join several facts into one line."""
    return "   ·   ".join(filter(None, parts))


class Card(QFrame):
    """A panel that floats over the view. It starts hidden, and keeps the mouse from the view."""

    def __init__(self) -> None:
        super().__init__()
        styled(self, "card")
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.hide()


class Collapsible(QWidget):
    """A heading that shows or hides what is under it."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.heading = styled(QToolButton(), "collapsible")
        self.heading.setText(title)
        self.heading.setCheckable(True)
        self.heading.setIconSize(QSize(14, 14))
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.toggled.connect(self._set_open)
        self.body = QWidget()
        self.rows = column(self.body)
        self.top_row = QHBoxLayout()
        self.top_row.addWidget(self.heading)
        self.top_row.addStretch()
        outer = column(self, 4)
        outer.addLayout(self.top_row)
        outer.addWidget(self.body)
        self._set_open(False)

    def _set_open(self, is_open: bool) -> None:
        self.heading.setIcon(icon("down" if is_open else "next"))
        self.body.setVisible(is_open)


def add_buttons(dialog: QDialog, verb: str) -> QPushButton:
    """Cancel, and the one that goes ahead, which is returned."""
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    layout = dialog.layout()
    ahead = styled(buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole), "primary")
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    assert layout is not None
    layout.addWidget(buttons)
    return ahead
