"""The view, and a second one beside it while two things are compared."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QVBoxLayout, QWidget

from workbench.gui.view import CloudView
from workbench.gui.widgets.basics import ElidedLabel, button_for


class Views(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.main = CloudView()
        self.other = CloudView()
        self.note = ElidedLabel()
        self._bar = QWidget()
        self._commands = QHBoxLayout(self._bar)
        self._commands.setContentsMargins(16, 4, 8, 0)
        self._commands.addWidget(self.note, 1)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(0)
        self._grid.addWidget(self.other, 0, 0)
        self._grid.addWidget(self.main, 0, 1)
        self._grid.addWidget(self._bar, 1, 0, 1, 2)
        self._grid.setRowStretch(0, 1)
        self._grid.setColumnStretch(1, 1)
        self._floating = QVBoxLayout(self.main)
        self._floating.setContentsMargins(10, 52, 10, 10)
        self._floating.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        self._floating.addStretch()
        self.set_split(False)

    @property
    def is_split(self) -> bool:
        return not self.other.isHidden()

    def set_split(self, is_split: bool) -> None:
        self._grid.setColumnStretch(0, int(is_split))
        self._grid.setHorizontalSpacing(3 * is_split)
        self.other.setVisible(is_split)
        self._bar.setVisible(is_split)
        self._grid.activate()

    def add_commands(self, *commands: QAction) -> None:
        for command in commands:
            self._commands.addWidget(button_for(command, "chip"))

    def add_card(self, card: QWidget) -> None:
        """It floats over the main view's left edge, clear of the banner."""
        self._floating.insertWidget(0, card, alignment=Qt.AlignmentFlag.AlignLeft)

    def add_bar(self, bar: QWidget) -> None:
        """It floats over the main view's lower edge, below those that were added before."""
        self._floating.addWidget(bar, alignment=Qt.AlignmentFlag.AlignHCenter)
