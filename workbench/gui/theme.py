"""The window's colours and icons."""

from functools import cache
from string import Template

import pyqtgraph
from PySide6.QtCore import QSize
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette
from PySide6.QtWidgets import QApplication

from workbench.core.resources import RESOURCES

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
    palette = QPalette(QColor(COLORS["raised"]), QColor(COLORS["panel"]))
    role = QPalette.ColorRole
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(each, QColor(COLORS["text"]))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(COLORS["faint"]))
    palette.setColor(role.Base, QColor(COLORS["canvas"]))
    palette.setColor(role.Highlight, QColor(COLORS["accent_dark"]))
    palette.setColor(role.Link, QColor(COLORS["accent"]))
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
