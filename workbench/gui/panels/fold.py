"""A heading that shows or hides what is under it."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QToolButton, QVBoxLayout, QWidget

from workbench.gui.theme import icon, styled

SPACING = 10


class Fold(QWidget):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.heading = styled(QToolButton(), "fold")
        self.heading.setText(title)
        self.heading.setCheckable(True)
        self.heading.setIconSize(QSize(14, 14))
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.toggled.connect(self._set_open)
        self._body = QWidget()
        self.rows = column(self._body)
        outer = column(self)
        outer.setSpacing(4)
        outer.addWidget(self.heading)
        outer.addWidget(self._body)
        self._set_open(False)

    def _set_open(self, is_open: bool) -> None:
        self.heading.setIcon(icon("down" if is_open else "next"))
        self._body.setVisible(is_open)


def column(widget: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    return layout
