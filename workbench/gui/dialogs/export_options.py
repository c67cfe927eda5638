"""Asks what exports should hold besides the points and their clusters."""

from PySide6.QtWidgets import QLayout, QWidget

from workbench.core.units import conversion
from workbench.formats.options import RasterOptions, WriteOptions
from workbench.gui.dialogs.reading import FormDialog
from workbench.gui.panels.form import Form
from workbench.gui.widgets.basics import add_buttons, column, digits_wide, label

_HINT = "Classes, heights and rasters need a ground stage."
_CELLS = 0.1, 10.0
"""The range of the slider, in metres."""


class ExportOptionsDialog(FormDialog[WriteOptions]):
    def __init__(
        self, parent: QWidget, writing: WriteOptions, rasters: RasterOptions, unit: str
    ) -> None:
        super().__init__(parent, writing, _HINT)
        self.setWindowTitle("Export options")
        self.rasters, metre = Form(rasters), conversion("m", unit)
        self.rasters.show_lengths((_CELLS[0] * metre, _CELLS[1] * metre), unit)
        self.rasters.setMinimumWidth(digits_wide(self, 48))
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        for title, form in ("Points", self.form), ("Terrain and canopy height", self.rasters):
            rows.addWidget(label(title, "strong"))
            rows.addWidget(form)
            rows.addSpacing(6)
        rows.addWidget(self.problem)
        add_buttons(self, "Apply")
