"""The view, a second one while two things are compared, and the pane beside them."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QGridLayout,
    QHBoxLayout,
    QSizePolicy,
    QSpacerItem,
    QVBoxLayout,
    QWidget,
)

from workbench.core.arrays import Bytes
from workbench.gui.panels.side import SidePane
from workbench.gui.view import CloudView
from workbench.gui.widgets.basics import ElidedLabel, button_for

_LEAST_WIDTH = 240
_CORNERS = 86, 170
"""The pixels at the left and at the right that the axes and the scale bar take."""


class Views(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.main = CloudView()
        self.other = CloudView()
        self.side = SidePane()
        self.note = ElidedLabel()
        self._bar = QWidget()
        self._commands = QHBoxLayout(self._bar)
        self._commands.setContentsMargins(16, 4, 8, 0)
        self._commands.addWidget(self.note, 1)
        self._grid, self._floating = QGridLayout(), QVBoxLayout()
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(0)
        self._grid.addWidget(self.other, 0, 0)
        self._grid.addWidget(self.main, 0, 1)
        self._grid.addWidget(self._bar, 1, 0, 1, 2)
        self._grid.setRowStretch(0, 1)
        self._grid.setColumnStretch(1, 1)
        self._floating.setSpacing(6)
        self._floating.addStretch(1)
        self._layers = layers = QGridLayout(self)
        layers.setContentsMargins(0, 0, 0, 0)
        layers.setSpacing(0)
        layers.addLayout(self._grid, 0, 0)
        layers.addLayout(self._floating, 0, 0)
        layers.addWidget(self.side, 0, 1)
        layers.setColumnStretch(0, 5)
        self.setMinimumWidth(_LEAST_WIDTH)  # Otherwise a wide bar would widen the window.
        self.set_split(False)

    @property
    def is_split(self) -> bool:
        return not self.other.isHidden()

    def set_split(self, is_split: bool) -> None:
        self._grid.setColumnStretch(0, int(is_split))
        self._grid.setHorizontalSpacing(3 * is_split)
        self.other.setVisible(is_split)
        self._bar.setVisible(is_split)
        self._floating.setContentsMargins(0, 0, 0, 10 + is_split * self._bar.sizeHint().height())
        self._layers.activate()

    def show_side(self, is_shown: bool) -> None:
        if is_shown == self.side.isHidden():
            self._layers.setColumnStretch(1, 4 * is_shown)
            self._layers.setHorizontalSpacing(3 * is_shown)
            self.side.setVisible(is_shown)
            self._layers.activate()

    def snapshot(self) -> Bytes:
        """The main view's pixels, and those of the pane if it is open."""
        picture = self.main.snapshot()
        if self.side.isHidden():
            return picture
        side = self.side.snapshot()[: len(picture)]
        return np.hstack(
            [picture, np.pad(side, ((0, len(picture) - len(side)), (0, 0), (0, 0)), "edge")]
        )

    def add_commands(self, *commands: QAction) -> None:
        for command in commands:
            self._commands.addWidget(button_for(command, "chip"))

    def add_card(self, card: QWidget) -> None:
        """It floats over the main view's left edge, clear of the banner."""
        corner = QGridLayout(self.main)
        corner.setContentsMargins(10, 52, 10, 10)
        corner.setSizeConstraint(QGridLayout.SizeConstraint.SetNoConstraint)
        corner.addWidget(card, 0, 0, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)

    def add_bars(self, *bars: QWidget) -> None:
        """They float in a row over the lower edge, below those that were added before."""
        row, policy = QHBoxLayout(), QSizePolicy.Policy
        self._floating.addLayout(row)
        left, right = (QSpacerItem(each, 0, policy.Maximum, policy.Minimum) for each in _CORNERS)
        row.addSpacerItem(left)
        row.addStretch(1)
        for bar in bars:
            row.addWidget(bar)
        row.addStretch(1)
        row.addSpacerItem(right)
