"""Asks which topic of a bag to open, how its objects are tracked, and how they are exported."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QLayout,
    QLineEdit,
    QListWidget,
    QPushButton,
    QWidget,
)

from workbench.core.wording import counted
from workbench.gui.dialogs import files as ask
from workbench.gui.dialogs.reading import FormDialog
from workbench.gui.widgets.basics import add_buttons, column, digits_wide, label
from workbench.gui.widgets.inputs import Chooser
from workbench.sequences.exporting import TABLE, TrackExport
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.model import Tracking

_FORMAT_NAMES = {"label": "SemanticKITTI", "openpcdet": "OpenPCDet", "none": "None"}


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


class TrackExportDialog(FormDialog[TrackExport]):
    def __init__(
        self, parent: QWidget, sequence: CloudSequence, folder: Path, options: TrackExport
    ) -> None:
        super().__init__(parent, options, f"{TABLE} gets a row for each cluster of each frame.")
        self.setWindowTitle(f"Export {counted(len(sequence), 'frame')}")
        self._has_calibration = sequence.calibration is not None
        self.folder = _PathBox("Folder", lambda start: ask.folder(self, start.parent, "Export to"))
        self.folder.box.setText(str(folder))
        kinds = {"KITTI calibration": [".txt"]}
        self.calibration = _PathBox("Calibration", lambda _: ask.files(self, sequence.path, kinds))
        self.form.setMinimumWidth(digits_wide(self, 70))
        for chooser in self.form.findChildren(Chooser):
            for row in range(chooser.count()):
                word = chooser.itemText(row).lower()
                chooser.setItemText(row, _FORMAT_NAMES.get(word, word.upper()))
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        for widget in self.folder, self.form, self.calibration, self.problem:
            rows.addWidget(widget)
        self.ahead = add_buttons(self, "Export")
        for signal in (
            self.form.edited,
            self.folder.box.textChanged,
            self.calibration.box.textChanged,
        ):
            signal.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        needs_calibration = self.form.model.boxes == "kitti" and not self._has_calibration
        self.calibration.setVisible(needs_calibration)
        self.ahead.setEnabled(
            bool(self.folder.path and (self.calibration.path or not needs_calibration))
        )


class _PathBox(QWidget):
    def __init__(self, title: str, choose: Callable[[Path], list[Path]]) -> None:
        super().__init__()
        self._ask, self.box = choose, QLineEdit()
        button = QPushButton("Choose…", autoDefault=False)
        button.clicked.connect(self._choose)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for widget in label(title), self.box, button:
            row.addWidget(widget)

    @property
    def path(self) -> Path | None:
        text = self.box.text().strip()
        return Path(os.path.expanduser(text)) if text else None  # noqa: PTH111 - It never raises.

    def _choose(self) -> None:
        for chosen in self._ask(self.path or Path()):
            self.box.setText(str(chosen))
