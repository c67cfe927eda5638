"""Asks for a scan's unit, up direction and sensor."""

from PySide6.QtWidgets import QWidget

from workbench.core.setup.model import SetupOptions
from workbench.core.setup.validity import in_words
from workbench.document.document import Document
from workbench.gui.dialogs.buttons import add_buttons
from workbench.gui.dialogs.reading import FormDialog
from workbench.gui.widgets.basics import column, label

_HINT = "Up is an axis such as +y, or a direction as x,y,z. The sensor is a place as x,y,z."


class SetupDialog(FormDialog[SetupOptions]):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent, SetupOptions(**document.options.setup_values()), _HINT)
        self.setWindowTitle("Scan set-up")
        cloud = document.cloud
        facts = [f"Now: {cloud.setup}."]
        if converted := cloud.frame.description:
            facts.append(f"It is converted from {converted} for clustering.")
        if cloud.invalid.counts:
            facts.append(f"Left out: {in_words(cloud.invalid.counts)}.")
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.addWidget(label("Every stage, preset and box goes by these", "strong"))
        for widget in (label(" ".join(facts), wrap=True), self.form, self.problem):
            rows.addWidget(widget)
        rows.addStretch()
        add_buttons(self, "Apply")
        self.setMinimumWidth(460)
