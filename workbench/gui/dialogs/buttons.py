"""The buttons at the foot of a dialog."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPushButton

from workbench.gui.widgets.basics import styled


def add_buttons(dialog: QDialog, verb: str) -> QPushButton:
    """Cancel, and the one that goes ahead, which is returned."""
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    layout = dialog.layout()
    ahead = styled(buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole), "primary")
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    assert layout is not None
    layout.addWidget(buttons)
    return ahead
