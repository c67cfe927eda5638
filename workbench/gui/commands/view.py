"""The View menu: cameras, lighting, background, point size and boxes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QSettings, QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from workbench.document.display import heading_arrows
from workbench.gui.actions import action, toggle
from workbench.gui.background.inspector import Inspector
from workbench.gui.canvas import Canvas, Layer
from workbench.gui.controller import Controller
from workbench.gui.theme import COLORS
from workbench.gui.view import CloudView
from workbench.gui.widgets.inputs import Slider
from workbench.segmentation.colors import rgba
from workbench.segmentation.model import CLASS, NAME, SWATCH, TRACK

_STEPS_PER_DOUBLING = 4
_MOST_BOXES = 2000
_MOST_NAMES = 40
_BOX_PALENESS, _ARROW_PALENESS = 0.3, 0.9


class ViewActions(QObject):
    """The switches are remembered between launches, and hold for every view."""

    def __init__(
        self, controller: Controller, canvas: Canvas, inspector: Inspector, settings: QSettings
    ) -> None:
        super().__init__(controller)
        self._controller = controller
        self._canvas = canvas
        self._inspector = inspector
        self._settings = settings
        view = canvas.view
        self._views = [view]
        self.fit = action(self, "&Fit", view.fit, "F", "fit", "Fit the cloud into the view")
        self.sides = [
            action(self, f"&{side.capitalize()}", partial(view.look_from, side), key)
            for key, side in zip(
                ("Ctrl+1", "Ctrl+2", "Ctrl+3"), ("top", "front", "side"), strict=True
            )
        ]
        self.orthographic = toggle(self, "&Orthographic", self._set_orthographic, "O")
        self.point_size = Slider()
        self.point_size.setRange(-2 * _STEPS_PER_DOUBLING, 2 * _STEPS_PER_DOUBLING)
        self.point_size.setValue(int(str(settings.value("point_size", 0))))
        self.lighting = self._switch(
            "lighting",
            True,
            "&Lighting",
            "L",
            "light",
            "Eye-dome lighting: shade edges to show depth",
        )
        self.gauges = self._switch("gauges", True, "A&xes and Scale Bar")
        self.light_background = self._switch("light_background", False, "Light Back&ground")
        self.boxes = self._switch(
            "boxes", False, "&Boxes", "B", "cube", "Draw each cluster's oriented bounding box"
        )
        self.point_size.valueChanged.connect(partial(self._remember, "point_size"))
        view.camera_changed.connect(self._show_camera)
        controller.cloud_changed.connect(self._apply)
        for signal in (
            inspector.changed,
            controller.display_changed,
            controller.result_changed,
            controller.step_changed,
        ):
            signal.connect(self._draw_boxes)
        self._apply()

    def add_views(self, other: CloudView, side: CloudView) -> None:
        """The side view has axes of its own, and Fit reaches it too."""
        self._views += [other, side]
        self.fit.triggered.connect(side.fit)
        self._apply()

    def fill_menu(self, menu: QMenu, up_axes: QMenu) -> None:
        menu.addActions([self.fit, *self.sides, self.orthographic])
        menu.addMenu(up_axes)
        menu.addSeparator()
        menu.addActions([self.lighting, self.boxes, self.gauges, self.light_background])
        menu.addAction(action(self, "Larger Points", self._resizer(1), "+"))
        menu.addAction(action(self, "Smaller Points", self._resizer(-1), "-"))

    def _switch(
        self, key: str, default: bool, text: str, keys: str = "", icon: str = "", tip: str = ""
    ) -> QAction:
        switch = toggle(self, text, partial(self._remember, key), keys, icon, tip)
        with QSignalBlocker(switch):
            switch.setChecked(bool(self._settings.value(key, default, bool)))
        return switch

    def _resizer(self, steps: int) -> Callable[[], None]:
        return lambda: self.point_size.setValue(self.point_size.value() + steps)

    def _remember(self, key: str, value: object) -> None:
        self._settings.setValue(key, value)
        self._apply()

    def _apply(self) -> None:
        unit = self._controller.document.cloud.setup.unit if self._controller.loaded else ""
        is_light = self.light_background.isChecked()
        if is_light != self._controller.display.on_light:
            self._controller.change_display(on_light=is_light)
        for view in self._views:
            view.set_point_size(2 ** (self.point_size.value() / _STEPS_PER_DOUBLING))
            view.set_lighting(self.lighting.isChecked())
            view.set_background(COLORS["paper" if is_light else "canvas"])
        for view in self._views[:2]:
            view.set_decorations(self.gauges.isChecked(), unit)
        self._inspector.need("boxes", self.boxes.isChecked())
        self._show_camera()
        self._draw_boxes()

    def _set_orthographic(self, is_on: bool) -> None:
        if self._canvas.view.camera.orthographic != is_on:
            self._canvas.view.set_orthographic(is_on)

    def _show_camera(self) -> None:
        self.orthographic.setChecked(self._canvas.view.camera.orthographic)

    def _draw_boxes(self) -> None:
        """Selected clusters always have theirs. Of very many, the largest get one."""
        report, display = self._inspector.report, self._controller.display
        if (
            report is None
            or self._controller.intermediate_step
            or not (display.selected or self.boxes.isChecked())
        ):
            self._canvas.show_layer("boxes", None)
            return
        clusters, table = report.result.segmentation, report.table
        ids = clusters.ranking.ids
        is_visible = ~np.isin(ids, display.hidden_in(clusters))
        labels = np.flatnonzero(is_visible & np.isin(ids, list(display.selected)))
        if self.boxes.isChecked():
            visible = np.flatnonzero(is_visible)
            largest = np.argsort(-clusters.ranking.sizes[visible], kind="stable")[:_MOST_BOXES]
            labels = np.union1d(labels, visible[largest])
        labels = labels[: 2 * _MOST_BOXES]
        edges = table.boxes.edges(labels)
        colors = rgba(clusters.columns[SWATCH], ids[labels], np.full(len(labels), _BOX_PALENESS))
        colors = colors.repeat(edges.shape[1], axis=0)
        arrows, headed = heading_arrows(table, clusters, labels)
        edges = np.vstack([edges.reshape(-1, 2, 3), arrows.reshape(-1, 2, 3)])
        paleness = np.full(2 * len(headed), _ARROW_PALENESS)
        colors = np.vstack(
            [colors, rgba(clusters.columns[SWATCH], ids[headed].repeat(2), paleness)]
        )
        titles = np.where(table[NAME][labels] == "", table[CLASS][labels], table[NAME][labels])
        if TRACK in table:
            titles = np.where(titles == "", "", titles + " " + table[TRACK][labels].astype(str))
        # Where there is no room for all, names come first, and then objects with a heading.
        order = np.lexsort((~np.isin(labels, headed), table[NAME][labels] == ""))
        named = order[titles[order] != ""][:_MOST_NAMES].tolist()
        notes = [(table.boxes.centers[labels[place]], str(titles[place])) for place in named]
        self._canvas.show_layer("boxes", Layer(edges, colors, notes))
