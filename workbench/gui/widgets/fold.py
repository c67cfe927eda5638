"""A heading that shows or hides what is under it."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QHBoxLayout, QToolButton, QWidget

from workbench.gui.theme import icon
from workbench.gui.widgets.basics import column, styled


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
        self.top_row = QHBoxLayout()
        self.top_row.addWidget(self.heading)
        self.top_row.addStretch()
        outer = column(self, 4)
        outer.addLayout(self.top_row)
        outer.addWidget(self._body)
        self._set_open(False)

    def _set_open(self, is_open: bool) -> None:
        self.heading.setIcon(icon("down" if is_open else "next"))
        self._body.setVisible(is_open)
