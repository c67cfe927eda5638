"""Asks for a scan's unit, up direction and sensor."""

from PySide6.QtWidgets import QDialog, QWidget

from workbench.core.setup.model import SetupOptions
from workbench.core.setup.validity import in_words
from workbench.document.document import Document
from workbench.gui.dialogs.buttons import add_buttons
from workbench.gui.panels.form import Form
from workbench.gui.widgets.basics import column, label


class SetupDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent)
        self.setWindowTitle("Scan set-up")
        cloud = document.cloud
        self.form = Form(SetupOptions(**document.options.setup_values()))
        facts = [f"Now: {cloud.setup}."]
        if converted := cloud.frame.description:
            facts.append(f"It is converted from {converted} for clustering.")
        if cloud.invalid.counts:
            facts.append(f"Left out: {in_words(cloud.invalid.counts)}.")
        self.problem = label(
            "Up is an axis such as +y, or a direction as x,y,z. The sensor is a place as x,y,z.",
            "muted",
            wrap=True,
        )
        self._is_refused = False
        self.form.refused.connect(self._refuse)
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.addWidget(label("Every stage, preset and box goes by these", "strong"))
        for widget in (label(" ".join(facts), wrap=True), self.form, self.problem):
            rows.addWidget(widget)
        rows.addStretch()
        add_buttons(self, "Apply")
        self.setMinimumWidth(460)

    def accept(self) -> None:
        """Not on the key or click that has just had a value refused."""
        if not self._is_refused:
            super().accept()
        self._is_refused = False

    def _refuse(self, problem: str) -> None:
        self._is_refused = True
        self.problem.setText(problem[0].upper() + problem[1:] + ".")
