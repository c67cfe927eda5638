"""Asks what to apply the recipe to: each file of a folder, or a whole survey in tiles."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.formats import FORMATS
from workbench.formats.streaming import STREAMED_SUFFIXES
from workbench.gui.dialogs import files as ask
from workbench.gui.widgets.basics import add_buttons, label
from workbench.gui.widgets.inputs import Chooser
from workbench.pipeline.exporting import has_ground_stage
from workbench.pipeline.recipe import Recipe, describe
from workbench.scale.locality import check_tileable

_RASTERS = {"terrain": "terrain.tif", "canopy": "canopy.tif"}
_BATCH_NOTE = (
    "Files that an earlier run finished with this recipe are skipped. For adjacent files, choose "
    "one survey, or objects are cut at the edges."
)
_TILES_NOTE = "Each object is whole and has one number, also on the edge between tiles or files."


class Order(NamedTuple):
    scans: Path
    results: Path
    is_tiled: bool
    options: dict[str, Any]
    """The keywords for `run_batch` or `run_tiled`."""


class BatchDialog(QDialog):
    def __init__(
        self, parent: QWidget, scans: Path, recipe: Recipe, is_tiled: bool, suffix: str
    ) -> None:
        """`suffix` is that of the open scan. LAS stays LAS, with its classes and its CRS."""
        super().__init__(parent)
        self._suffix = suffix if suffix in (".las", ".laz") else ""
        is_file = scans.is_file()
        self.setWindowTitle("Apply to the whole file" if is_file else "Apply to folder")
        self._recipe = recipe
        results = scans.with_name(f"{scans.stem}_clusters") if is_file else scans / "clusters"
        self.scans, self.results = QLineEdit(str(scans)), QLineEdit(str(results))
        self.mode, self.kind, self.table = Chooser(), Chooser(), Chooser()
        self.mode.addItem("Each file by itself", False)
        self.mode.addItem("All files as one survey, in tiles", True)
        self.mode.setCurrentIndex(is_tiled)
        for name, (suffix, *_) in ask.TABLES.items():
            self.table.addItem(f"{name} (clusters{suffix})", f"clusters{suffix}")
        self.table.addItem("None", "")
        self.classify = QCheckBox("ASPRS classes")
        self.heights = QCheckBox("Height above ground")
        self.rasters = QCheckBox("Terrain and canopy height, as GeoTIFF")
        for box in self.classify, self.heights, self.rasters:
            if not has_ground_stage(recipe):
                box.setEnabled(False)
                box.setToolTip("This needs a recipe with a ground stage")
        self.note = label(role="muted", wrap=True)

        form = QFormLayout(self)
        form.setContentsMargins(16, 16, 16, 16)
        form.setSpacing(10)
        form.addRow("Recipe", label(describe(recipe), "strong", wrap=True))
        form.addRow("Scan" if is_file else "Scans in", self._with_chooser(self.scans))
        if not is_file:
            form.addRow("Cluster", self.mode)
        form.addRow("Results to", self._with_chooser(self.results))
        form.addRow("Points", self.kind)
        form.addRow("", _row(self.classify, self.heights))
        form.addRow("Cluster table", self.table)
        form.addRow("Rasters", self.rasters)
        form.addRow(self.note)
        self.ahead = add_buttons(self, "Apply")
        self.scans.textChanged.connect(self._enable)
        self.results.textChanged.connect(self._enable)
        self.mode.currentIndexChanged.connect(self._show_mode)
        self.kind.activated.connect(self._keep_format)
        self.setMinimumWidth(620)
        self._show_mode()

    def order(self) -> Order:
        scans, results = (
            Path(box.text().strip()).expanduser() for box in (self.scans, self.results)
        )
        options = {"suffix": self.kind.currentData()}
        if name := self.table.currentData():
            options["table"] = results / name
        for box, chosen in (
            (self.classify, {"classify": True}),
            (self.heights, {HEIGHT: True}),
            (self.rasters, {surface: results / name for surface, name in _RASTERS.items()}),
        ):
            options |= chosen if box.isChecked() else {}
        return Order(scans, results, self.mode.currentData(), options)

    def _show_mode(self) -> None:
        is_tiled = self.mode.currentData()
        kinds = {each.suffixes[0]: each.name for each in FORMATS if each.writer}
        if is_tiled:
            kinds = {suffix: suffix[1:].upper() for suffix in STREAMED_SUFFIXES}
        self.kind.clear()
        for suffix, name in kinds.items():
            self.kind.addItem(f"{name} ({suffix})", suffix)
        self.kind.setCurrentIndex(max(self.kind.findData(self._suffix), 0))
        self._enable()

    def _keep_format(self) -> None:
        self._suffix = self.kind.currentData()

    def _enable(self) -> None:
        """An empty path would stand for whichever folder the program was started in."""
        self.ahead.setEnabled(all(box.text().strip() for box in (self.scans, self.results)))
        self.note.setText(_TILES_NOTE if self.mode.currentData() else _BATCH_NOTE)
        if self.mode.currentData():
            try:
                check_tileable(self._recipe)
            except WorkbenchError as error:
                self.note.setText(f"T{str(error)[1:]}.")
                self.ahead.setEnabled(False)
        width = max(self.width() * self.isVisible(), self.minimumWidth())
        self.resize(width, self.heightForWidth(width))  # The note may have more lines now.

    def _with_chooser(self, box: QLineEdit) -> QHBoxLayout:
        button, row = QPushButton("Choose…", autoDefault=False), QHBoxLayout()
        button.clicked.connect(partial(self._choose, box))
        row.addWidget(box)
        row.addWidget(button)
        return row

    def _choose(self, box: QLineEdit) -> None:
        path = Path(box.text())
        for chosen in ask.files(self, path.parent) if path.is_file() else ask.folder(self, path):
            box.setText(str(chosen))


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.setSpacing(20)
    for widget in widgets:
        row.addWidget(widget)
    row.addStretch()
    return row
