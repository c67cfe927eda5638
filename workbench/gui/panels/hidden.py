"""The notes over the view that say what is hidden, each with a button that shows it again."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtWidgets import QHBoxLayout, QLabel

from workbench.core.labels import GROUP_NAMES
from workbench.core.wording import counted
from workbench.document.display import DisplayOptions
from workbench.gui.actions import action
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import Card, button_for, label
from workbench.pipeline.result import Result


class HiddenNote(Card):
    def __init__(self, show: Callable[[], None]) -> None:
        super().__init__()
        self.text, self.button = label(), button_for(action(self, "Show", show), "link")
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 2, 4, 2)
        for widget in (QLabel(pixmap=icon("hide").pixmap(18, 18)), self.text, self.button):
            row.addWidget(widget)

    def show_parts(self, parts: Sequence[str]) -> None:
        self.text.setText(f"Hidden: {', '.join(parts)}")
        self.setVisible(bool(parts))


def hidden_by_hand(display: DisplayOptions, result: Result) -> list[str]:
    """What the user has hidden of this result, each part in a few words."""
    groups = (group for group in GROUP_NAMES if result.group_sizes[group])
    parts = [GROUP_NAMES[group].lower() for group in groups if group in display.hidden]
    if count := sum(each >= 0 for each in display.hidden):
        parts.append(counted(count, "cluster"))
    if display.only_class is not None:
        parts.append("other classes")
    if display.hidden_rows is not None:
        parts.append(counted(int(np.count_nonzero(display.hidden_rows)), "point"))
    return parts
