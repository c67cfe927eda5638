"""Asks which topic of a bag to open, and how its objects are tracked."""

from collections.abc import Mapping

from PySide6.QtWidgets import QDialog, QLayout, QListWidget, QWidget

from workbench.core.wording import counted
from workbench.gui.dialogs.reading import FormDialog
from workbench.gui.widgets.basics import add_buttons, column, digits_wide, label
from workbench.sequences.tracking.model import Tracking


class TopicDialog(QDialog):
    def __init__(self, parent: QWidget, name: str, topics: Mapping[str, int]) -> None:
        """`topics` has the number of frames in each."""
        super().__init__(parent)
        self.setWindowTitle("Choose a topic")
        self._topics, self.list = list(topics), QListWidget()
        self.list.addItems([f"{each}   ({counted(topics[each], 'frame')})" for each in topics])
        self.list.setCurrentRow(0)
        self.list.itemDoubleClicked.connect(self.accept)
        rows = column(self, 10)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.addWidget(label(f"{name} has point clouds in several topics.", wrap=True))
        rows.addWidget(self.list)
        add_buttons(self, "Open")
        self.resize(digits_wide(self, 64), 260)

    @property
    def topic(self) -> str:
        return self._topics[self.list.currentRow()]


class TrackingDialog(FormDialog[Tracking]):
    def __init__(self, parent: QWidget, tracking: Tracking) -> None:
        super().__init__(parent, tracking, "All frames are tracked again. Your corrections stay.")
        self.setWindowTitle("Tracking options")
        self.form.setMinimumWidth(digits_wide(self, 48))
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        rows.addWidget(self.form)
        rows.addWidget(self.problem)
        add_buttons(self, "Apply")
