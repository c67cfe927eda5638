"""Labels, buttons and layouts, and the escapes that keep a user's text plain."""

from collections.abc import Iterable
from html import escape
from typing import TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QToolButton, QVBoxLayout, QWidget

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
    """It shows plain text, so that a file's or a field's name cannot pass for markup."""
    widget = styled(QLabel(text), role)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(wrap)
    return widget


class ElidedLabel(QLabel):
    """One line of plain text that gives way, with an ellipsis, where there is too little room."""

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
    """For a button or a menu, which would take a single ampersand for a shortcut."""
    return text.replace("&", "&&")


def literal_tip(text: str) -> str:
    """For a tooltip, which would take anything that looks like markup for that."""
    return text and f"<span>{escape(text)}</span>"


def button_for(action: QAction, role: str = "", with_text: bool = False) -> QToolButton:
    button = styled(QToolButton(), role)
    button.setDefaultAction(action)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.setIconSize(QSize(12, 12) if role == "small" else QSize(18, 18))
    if with_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def column(widget: QWidget, spacing: int = 8) -> QVBoxLayout:
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    return layout


def digits_wide(widget: QWidget, count: int) -> int:
    """In pixels, for sizes that follow the font."""
    return widget.fontMetrics().horizontalAdvance("0") * count


def dotted(parts: Iterable[str]) -> str:
    """Several facts on one line."""
    return "   ·   ".join(filter(None, parts))
