"""Asks which folder to apply the recipe to, and where the results go."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from workbench.formats import FORMATS
from workbench.gui.dialogs import files as ask
from workbench.gui.dialogs.buttons import add_buttons
from workbench.gui.widgets.basics import label
from workbench.gui.widgets.inputs import Chooser

TABLE = "clusters.csv"


class BatchDialog(QDialog):
    def __init__(self, parent: QWidget, folder: Path, recipe_in_words: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Apply to folder")
        self.scans, self.results = QLineEdit(str(folder)), QLineEdit(str(folder / "clusters"))
        self.kind = Chooser()
        for each in FORMATS:
            if each.writer:
                self.kind.addItem(f"{each.name} ({each.suffixes[0]})", each.suffixes[0])
        form = QFormLayout(self)
        form.setContentsMargins(16, 16, 16, 16)
        form.setVerticalSpacing(10)
        form.addRow("Recipe", label(recipe_in_words, "strong", wrap=True))
        for title, box in ("Scans in", self.scans), ("Results to", self.results):
            row = QHBoxLayout()
            button = QPushButton("Choose…", autoDefault=False)
            button.clicked.connect(partial(self._choose, box))
            row.addWidget(box)
            row.addWidget(button)
            form.addRow(title, row)
        form.addRow("Format", self.kind)
        self.table = QCheckBox(f"List the clusters of all files, with their boxes, in {TABLE}")
        self.table.setChecked(True)
        form.addRow("", self.table)
        form.addRow(
            label("Files that an earlier run finished with this recipe are passed over.", "muted")
        )
        self.ahead = add_buttons(self, "Apply")
        self.scans.textChanged.connect(self._enable)
        self.results.textChanged.connect(self._enable)
        self.setMinimumWidth(620)

    def _enable(self) -> None:
        """An empty path would stand for whichever folder the program was started in."""
        self.ahead.setEnabled(all(box.text().strip() for box in (self.scans, self.results)))

    def _choose(self, box: QLineEdit) -> None:
        for folder in ask.folder(self, Path(box.text())):
            box.setText(str(folder))
