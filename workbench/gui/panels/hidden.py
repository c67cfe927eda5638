"""The note over the view that says what is hidden, with a button that shows it again."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QLabel

from workbench.core.labels import GROUP_NAMES
from workbench.core.wording import counted
from workbench.document.display import DisplayOptions
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import Card, button_for, label
from workbench.segmentation.model import Segmentation


class HiddenNote(Card):
    def __init__(self, show_all: QAction) -> None:
        super().__init__()
        self.text, self.button = label(), button_for(show_all, "link")
        self.button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 3, 4, 3)
        for widget in (QLabel(pixmap=icon("hide").pixmap(18, 18)), self.text, self.button):
            row.addWidget(widget)

    def show_hidden(self, display: DisplayOptions, clusters: Segmentation | None) -> None:
        parts = display.classes_hidden_in(clusters) if clusters else []
        parts += [name.lower() for group, name in GROUP_NAMES.items() if group in display.hidden]
        if count := sum(each >= 0 for each in display.hidden):
            parts.append(counted(count, "cluster"))
        if display.only_class is not None:
            parts.append("other classes")
        if display.hidden_rows is not None:
            parts.append(counted(int(np.count_nonzero(display.hidden_rows)), "point"))
        self.text.setText(f"Hidden: {', '.join(parts)}" if parts else "")
        self.setVisible(bool(parts))
