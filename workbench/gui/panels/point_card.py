"""A card over the view with the facts about a picked point."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout

from workbench.gui.actions import action
from workbench.gui.widgets.basics import button_for, label, styled

_MOST_LINES = 22


class PointCard(QFrame):
    closed = Signal()

    def __init__(self) -> None:
        super().__init__()
        styled(self, "card")
        self.title, self.names, self.values = label(role="strong"), label(role="muted"), label()
        self.values.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._hint = label(role="muted")
        grid = QGridLayout(self)
        grid.setContentsMargins(10, 4, 4, 8)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(3)
        grid.addWidget(self.title, 0, 0, 1, 2)
        grid.addWidget(
            button_for(action(self, "Close", self.closed.emit, icon="close"), "small"), 0, 2
        )
        grid.addWidget(self.names, 1, 0)
        grid.addWidget(self.values, 1, 1, 1, 2)
        grid.addWidget(self._hint, 2, 0, 1, 3)
        grid.setColumnStretch(1, 1)
        self.hide()

    def show_facts(self, title: str, lines: Sequence[tuple[str, str]], hint: str) -> None:
        if len(lines) > _MOST_LINES:
            lines = [*lines[: _MOST_LINES - 1], ("…", f"{len(lines) - _MOST_LINES + 1} more")]
        self.title.setText(title[:40])
        self.names.setText("\n".join(" ".join(name.split())[:24] for name, _ in lines))
        self.values.setText("\n".join(" ".join(value.split()) for _, value in lines))
        self._hint.setText(hint)
        self._hint.setVisible(bool(hint))
