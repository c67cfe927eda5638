"""The window's colours and icons, and small widgets in its style."""

from functools import cache
from html import escape
from string import Template
from typing import TypeVar

import pyqtgraph
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QApplication, QLabel, QSizePolicy, QToolButton, QWidget

from workbench.core.resources import RESOURCES

WidgetT = TypeVar("WidgetT", bound=QWidget)

_ICON_SIDES = (18, 36, 96)

COLORS = {
    "canvas": "#14171c",
    "panel": "#1c2027",
    "raised": "#262b34",
    "border": "#353c49",
    "faint": "#5c6575",
    "muted": "#98a1b0",
    "text": "#dfe3ea",
    "accent": "#4c9be8",
    "accent_dark": "#2f74bd",
    "accent_dim": "#233a55",
    "paper": "#f4f5f7",
    "second": "#f58a3c",
    "failure": "#6b2a32",
}


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    palette, role = QPalette(QColor(COLORS["raised"]), QColor(COLORS["panel"])), QPalette.ColorRole
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(each, QColor(COLORS["text"]))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(COLORS["faint"]))
    palette.setColor(role.Base, QColor(COLORS["canvas"]))
    palette.setColor(role.Highlight, QColor(COLORS["accent_dark"]))
    palette.setColor(role.PlaceholderText, QColor(COLORS["faint"]))
    application.setPalette(palette)
    sheet = Template((RESOURCES / "theme.qss").read_text("utf-8"))
    application.setStyleSheet(sheet.substitute(COLORS, icons=(RESOURCES / "icons").as_posix()))
    application.setWindowIcon(icon("app"))
    pyqtgraph.setConfigOptions(
        antialias=True, background=COLORS["panel"], foreground=COLORS["muted"]
    )


@cache
def icon(name: str) -> QIcon:
    """Qt would grey a disabled icon out, which does nothing to one that is grey already."""
    drawing, made = QIcon(str(RESOURCES / "icons" / f"{name}.svg")), QIcon()
    for side in _ICON_SIDES:
        made.addPixmap(pixmap := drawing.pixmap(QSize(side, side), 1))
        with QPainter(faint := pixmap.copy()) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
            painter.fillRect(faint.rect(), QColor(COLORS["faint"]))
        made.addPixmap(faint, QIcon.Mode.Disabled)
    return made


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
