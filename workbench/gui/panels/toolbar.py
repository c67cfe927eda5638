"""The toolbar: files on the left, the view in the middle, and Export on the right."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QLabel, QSizePolicy, QToolBar

from workbench.gui.actions import action
from workbench.gui.files import Files
from workbench.gui.opener import Opened
from workbench.gui.panels.inputs import Chooser, Slider
from workbench.gui.theme import button_for, icon, label
from workbench.gui.view import CloudView

_STEPS_PER_DOUBLING = 4
_USUAL_FLOATS = (3, 4, 5, 6)


class Toolbar(QToolBar):
    def __init__(self, files: Files, view: CloudView) -> None:
        super().__init__(movable=False, iconSize=QSize(18, 18))
        self.setObjectName("toolbar")
        self.toggleViewAction().setVisible(False)
        self._files = files
        self.point_size = Slider()
        self.point_size.setRange(-2 * _STEPS_PER_DOUBLING, 2 * _STEPS_PER_DOUBLING)
        self.point_size.setFixedWidth(110)
        self.point_size.setToolTip("Point size (+ and -)")
        self.point_size.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.point_size.valueChanged.connect(
            lambda steps: view.set_point_size(2 ** (steps / _STEPS_PER_DOUBLING))
        )
        self.fit = action(self, "&Fit", "Fit the cloud into the view", view.fit, "F", "fit")
        self.lighting = action(
            self, "&Lighting", "Shade edges, to bring out depth", lambda: None, "L", "light"
        )
        self.lighting.setCheckable(True)
        self.lighting.setChecked(True)
        self.lighting.toggled.connect(view.set_lighting)
        larger = action(self, "Larger Points", "", lambda: self._resize_points(1), "+")
        smaller = action(self, "Smaller Points", "", lambda: self._resize_points(-1), "-")
        self.view_commands = self.fit, self.lighting, larger, smaller

        self.source = label(role="muted")
        self._place = label()
        self.floats = Chooser()
        self.floats.setToolTip("A raw sweep does not say how many values make a point")
        self.floats.activated.connect(self._read_with_floats)
        size_icon = QLabel(pixmap=icon("point-size").pixmap(20, 20))
        size_icon.setToolTip(self.point_size.toolTip())

        self.addWidget(button_for(files.open_action, with_text=True))
        stepper = button_for(files.previous), self._place, button_for(files.next)
        self._sequence_parts = [self.addWidget(widget) for widget in stepper]
        self._floats_part = self.addWidget(self.floats)
        self.source.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.source.setMinimumWidth(1)
        self.source.setIndent(8)
        self.addWidget(self.source)
        tools = button_for(self.fit, with_text=True), button_for(self.lighting, with_text=True)
        self._view_parts = [self.addWidget(widget) for widget in tools]
        self._view_parts += [
            self.addSeparator(),
            self.addWidget(size_icon),
            self.addWidget(self.point_size),
            self.addSeparator(),
        ]
        self.addWidget(button_for(files.export_action, "primary", with_text=True))
        for part in (*self._sequence_parts, self._floats_part, *self._view_parts):
            part.setVisible(False)
        files.opened.connect(self._show_source)

    def _resize_points(self, steps: int) -> None:
        self.point_size.setValue(self.point_size.value() + steps)

    def _show_source(self, opened: Opened) -> None:
        request, source = opened.request, opened.document.cloud.source
        for part in self._view_parts:
            part.setVisible(True)
        for part in self._sequence_parts:
            part.setVisible(bool(request.sequence))
        if request.sequence:
            place = request.sequence.index(request.paths[0]) + 1
            self._place.setText(f"{place:,} of {len(request.sequence):,}")
        self._floats_part.setVisible(source.floats_per_point is not None)
        self.floats.clear()
        if floats := source.floats_per_point:
            for count in sorted({*_USUAL_FLOATS, floats}):
                self.floats.addItem(f"{count} floats per point", count)
            self.floats.setCurrentIndex(self.floats.findData(floats))
        facts = request.name, "" if floats else source.format, source.crs_name
        self.source.setText("   ·   ".join(filter(None, facts)))

    def _read_with_floats(self, index: int) -> None:
        if current := self._files.current:
            chosen = self.floats.itemData(index)
            # Until the file has been read that way, it is still the old choice that holds.
            self.floats.setCurrentIndex(
                self.floats.findData(current.document.cloud.source.floats_per_point)
            )
            self._files.reopen(current.request.options.replace(floats_per_point=chosen))
