"""The list of mouse and key controls, and the About box."""

import platform
from importlib.metadata import version

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QMenu, QMessageBox, QWidget

from workbench.gui.widgets.basics import label

_MOUSE = (
    ("Drag", "Orbit; pan, if the cloud is flat"),
    ("Right-drag, Shift+drag", "Pan"),
    ("Middle-drag", "Pan"),
    ("Wheel", "Zoom to the cursor"),
    ("Double-click", "Orbit about that point"),
    ("Click", "Pick a point, and select its cluster"),
    ("Click on nothing", "Select none"),
    ("Ctrl+click", "Select another cluster as well"),
    ("Shift+click", "Measure from the picked point"),
    ("Shift+lasso or box", "Add to the selected points"),
    ("Ctrl+lasso or box", "Remove from the selected points"),
    ("Drag a handle", "Move the slice, or a face of the box"),
    ("Shift+drag a handle", "Move the whole clipping box"),
    ("Drag a marker", "Move a centroid placed by hand"),
    ("Ctrl+click", "Add one, while placing centroids"),
    ("Right-click a marker", "Remove it"),
    ("Click or drag in a plot", "Set its parameter, or go to that step"),
    ("Click or drag in a figure", "Select those points in the scan"),
    ("Click a row's eye", "Hide or show its cluster"),
    ("Right-click a row", "Set its class, or correct it"),
    ("Right-click a heading", "Choose the table's columns"),
    ("Double-click a name", "Rename its cluster"),
)
_LIBRARIES = "PySide6-Essentials", "pyqtgraph", "numpy", "scipy", "numba"


def show_about(window: QWidget) -> None:
    """It has the versions that a report of a fault needs."""
    box = QMessageBox(window)
    box.setWindowTitle("About")
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setIconPixmap(window.windowIcon().pixmap(64, 64))
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setText(f"<h3>Point Cloud Workbench {version('pointcloud-workbench')}</h3>")
    libraries = ", ".join(f"{name}\N{NO-BREAK SPACE}{version(name)}" for name in _LIBRARIES)
    box.setInformativeText(
        "Cluster point clouds live, watch every step, and export the result.\n\n"
        f"Python {platform.python_version()} on {platform.system()}, with {libraries}. "
        "The manual lists the libraries and their licences."
    )
    box.open()


def show_controls(window: QWidget) -> None:
    dialog = QDialog(window)
    dialog.setWindowTitle("Mouse and keys")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    native = QKeySequence.SequenceFormat.NativeText
    actions = (each for menu in window.findChildren(QMenu) for each in menu.actions())
    keys = [
        (each.shortcut().toString(native), each.text().replace("&", "").removesuffix("…"))
        for each in actions
    ]
    keys = [each for each in dict(keys).items() if each[0]]
    half = (len(keys) + 1) // 2
    sides = QHBoxLayout(dialog)
    sides.setContentsMargins(20, 16, 20, 20)
    sides.setSpacing(32)
    for heading, entries in ("Mouse", _MOUSE), ("Keys", keys[:half]), ("", keys[half:]):
        form = QFormLayout()
        form.setHorizontalSpacing(14)
        form.setVerticalSpacing(3)
        form.addRow(label(heading, "heading"))
        for control, effect in entries:
            form.addRow(label(control, "strong"), label(effect))
        sides.addLayout(form)
    dialog.show()
