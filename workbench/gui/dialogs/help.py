"""The list of mouse and key controls."""

from collections.abc import Iterable

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QWidget

from workbench.gui.theme import label

_MOUSE = (
    ("Drag", "Orbit; pan, if the cloud is flat"),
    ("Right-drag, Shift+drag", "Pan"),
    ("Wheel", "Zoom to the cursor"),
    ("Double-click", "Orbit about that point"),
    ("Click", "Show a point and its neighbourhood"),
    ("Drag a disc", "Move a centre placed by hand"),
    ("Ctrl+click", "Add such a centre"),
    ("Right-click a disc", "Remove it"),
)


class ControlsDialog(QDialog):
    def __init__(self, parent: QWidget, actions: Iterable[QAction]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Mouse and keys")
        native = QKeySequence.SequenceFormat.NativeText
        keys = [(each.shortcut().toString(native), each.iconText()) for each in actions]
        sides = QHBoxLayout(self)
        sides.setContentsMargins(20, 16, 20, 20)
        sides.setSpacing(36)
        for heading, entries in ("Mouse", _MOUSE), ("Keys", [each for each in keys if each[0]]):
            form = QFormLayout()
            form.setHorizontalSpacing(18)
            form.addRow(label(heading, "heading"))
            for control, effect in entries:
                form.addRow(label(control, "strong"), label(effect))
            sides.addLayout(form)
