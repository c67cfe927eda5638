"""Asks what a file leaves open: its columns, its camera, the scan's set-up or another option."""

from pathlib import Path
from typing import Generic

from PySide6.QtWidgets import (
    QDialog,
    QFormLayout,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from workbench.core.parameters import ParameterError
from workbench.core.setup.model import SetupOptions
from workbench.core.setup.validity import in_words
from workbench.document.document import Document
from workbench.document.reading import Request
from workbench.formats import AmbiguousColumnsError, MissingIntrinsicsError, ReadOptions
from workbench.formats.common.columns import LEAVE_OUT, PACKED
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.form import Form, ModelT
from workbench.gui.widgets.basics import add_buttons, column, label, literal
from workbench.gui.widgets.inputs import Chooser

_ROLES = ("x", "y", "z", "red", "green", "blue", "intensity", PACKED, LEAVE_OUT)


class FormDialog(QDialog, Generic[ModelT]):
    """It says why its form has refused a value, and stays open for another try."""

    def __init__(self, parent: QWidget, model: ModelT, hint: str) -> None:
        super().__init__(parent)
        self.form = Form(model)
        self.problem = label(hint, "muted", wrap=True)
        self._is_refused = False
        self.form.refused.connect(self._refuse)
        self.form.edited.connect(self._take)

    def accept(self) -> None:
        """Not on the key or click that has just had a value refused."""
        if not self._is_refused:
            super().accept()
        self._is_refused = False

    def _refuse(self, problem: str) -> None:
        self._is_refused = True
        self.problem.setText(problem[0].upper() + problem[1:] + ".")

    def _take(self) -> None:
        self._is_refused = False


class ReadDialog(FormDialog[ReadOptions]):
    """Given a file's ambiguous columns, it shows their first rows with a chooser above each."""

    def __init__(
        self, parent: QWidget, name: str, options: ReadOptions, failure: Exception | None
    ) -> None:
        super().__init__(parent, options, "Options that do not apply to this file are ignored.")
        doubt = failure if isinstance(failure, AmbiguousColumnsError) else None
        self.setWindowTitle("Columns" if doubt else "Reading options")
        self.choosers: list[Chooser] = []
        rows = QVBoxLayout(self)
        rows.setContentsMargins(16, 16, 16, 16)
        rows.setSpacing(12)
        if doubt:
            rows.addWidget(label(f"Which columns of {name} are the coordinates?", "strong"))
            reason = doubt.reason[:1].upper() + doubt.reason[1:]
            rows.addWidget(label(f"{reason}.", wrap=True))
            self._hint = label(role="muted", wrap=True)
            rows.addWidget(self._preview(doubt), 1)
            rows.addWidget(self._hint)
            self.resize(min(900, max(520, 135 * len(self.choosers) + 40)), 380)
        else:
            rows.addWidget(label(f"Read {name} again with these options", "strong"))
            if failure:
                rows.addWidget(label(f"{failure}.", wrap=True))
            rows.addWidget(self.form)
            rows.addWidget(self.problem)
            self.setMinimumWidth(440)
        self._ok = add_buttons(self, "Open")
        if doubt:
            self._assign()

    def _preview(self, doubt: AmbiguousColumnsError) -> QTableWidget:
        table = QTableWidget(len(doubt.rows) + 1, len(doubt.suggestion))
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        table.verticalHeader().hide()
        table.horizontalHeader().setVisible(any(doubt.header))
        table.setHorizontalHeaderLabels(list(doubt.header))
        table.horizontalHeader().setMinimumSectionSize(120)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for place, suggested in enumerate(doubt.suggestion):
            chooser = Chooser()
            chooser.setEditable(True)
            chooser.addItems(_ROLES)
            chooser.setCurrentText(suggested)
            chooser.currentTextChanged.connect(self._assign)
            table.setCellWidget(0, place, chooser)
            self.choosers.append(chooser)
        for row, cells in enumerate(doubt.rows, start=1):
            for place, cell in enumerate(cells):
                table.setItem(row, place, QTableWidgetItem(cell))
        return table

    def _assign(self) -> None:
        names = [
            each.currentText().replace(",", " ").strip() or LEAVE_OUT for each in self.choosers
        ]
        is_valid = names.count("x") == names.count("y") == 1 and names.count("z") <= 1
        is_valid |= names.count(PACKED) == 1 and "x" not in names and "y" not in names
        self._ok.setEnabled(is_valid)
        self._hint.setText(
            f"Any other name keeps a column as a field, and {LEAVE_OUT} leaves it out."
            if is_valid
            else f"Choose x and y once each and z at most once, or {PACKED} for cells with a point."
        )
        self.form.change(columns=",".join(names))


_SCALES = {
    "Usual: millimetres, or metres if floats": None,
    "5000 per metre (TUM RGB-D, ICL-NUIM)": 5000,
    "4000 per metre (RealSense L515)": 4000,
    "256 per metre (KITTI)": 256,
}
_IMAGES = {"Images": [".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"]}
_FOCAL_LENGTH_PER_PIXEL = 525 / 640


class DepthDialog(QDialog):
    """Asks which camera took a depth image. `request` reads the file as the user has answered."""

    def __init__(self, parent: QWidget, request: Request, error: MissingIntrinsicsError) -> None:
        super().__init__(parent)
        self.setWindowTitle("Depth image")
        self.request = request
        height, width = error.grid
        focal = round(_FOCAL_LENGTH_PER_PIXEL * max(width, height))
        self.intrinsics = QLineEdit(f"{focal}, {focal}, {(width - 1) / 2:g}, {(height - 1) / 2:g}")
        self.intrinsics.selectAll()
        self.scale = Chooser()
        self.scale.setEditable(True)
        self.scale.addItems(list(_SCALES))
        self.scale.setToolTip("Choose one, or type the number of values per metre")
        self.color = QPushButton("Choose…", autoDefault=False)
        self.color.setToolTip("Optional. It must be aligned with the depth image, pixel for pixel")
        self.color.clicked.connect(self._ask_for_color)
        self.as_picture = QPushButton("Not a depth image: open it as a picture", autoDefault=False)
        self.as_picture.clicked.connect(self._open_as_picture)
        self.problem = label(
            "These intrinsics are a guess: a Kinect's field of view, 63°. Paste your camera's "
            "four numbers or its 3 × 3 matrix, or widths and angles will be off.",
            "muted",
            wrap=True,
        )
        form = QFormLayout()
        form.addRow("Intrinsics (fx, fy, cx, cy)", self.intrinsics)
        form.addRow("Depth scale", self.scale)
        if len(request.paths) == 1:
            form.addRow("Colour image", self.color)
        rows = column(self, 12)
        rows.setContentsMargins(16, 16, 16, 16)
        question = f"Which camera took {request.name} ({width} × {height})?"
        rows.addWidget(label(question, "strong", wrap=True))
        rows.addLayout(form)
        rows.addWidget(self.problem)
        rows.addWidget(self.as_picture)
        add_buttons(self, "Open").setDefault(True)
        self.setMinimumWidth(540)

    def accept(self) -> None:
        scale = self.scale.currentText().strip()
        try:
            options = self.request.options.replace(
                intrinsics=self.intrinsics.text(), depth_scale=_SCALES.get(scale, scale or None)
            )
        except ParameterError as error:
            self.problem.setText(f"{error.name.replace('_', ' ').capitalize()}: {error.problem}.")
        else:
            self.request = self.request._replace(options=options)
            super().accept()

    def add_color_image(self, path: Path) -> None:
        self.request = self.request._replace(paths=[self.request.paths[0], path])
        self.color.setText(literal(path.name))

    def _ask_for_color(self) -> None:
        if paths := ask.files(self, self.request.paths[0].parent, _IMAGES):
            self.add_color_image(paths[0])

    def _open_as_picture(self) -> None:
        self.request = self.request._replace(options=self.request.options.replace(as_picture=True))
        super().accept()


_HINT = "Up is an axis such as +y, or a direction as x,y,z. The sensor's position is x,y,z."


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
        rows.addWidget(label("All stages, presets and bounding boxes use these settings", "strong"))
        for widget in (label(" ".join(facts), wrap=True), self.form, self.problem):
            rows.addWidget(widget)
        rows.addStretch()
        add_buttons(self, "Apply")
        self.setMinimumWidth(460)
