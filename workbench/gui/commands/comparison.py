"""A second view beside the first, with a pinned run or the original, and linked cameras."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject

from workbench.core.work import Work
from workbench.document.display import By, ColorBy, DisplayOptions, paint
from workbench.document.drawing import Drawing
from workbench.gui.actions import action, toggle
from workbench.gui.background.inspector import Inspector
from workbench.gui.canvas import Canvas
from workbench.gui.controller import Controller
from workbench.gui.panels.views import Views
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.recipe import describe
from workbench.pipeline.result import Result


class ComparisonActions(QObject):
    def __init__(self, controller: Controller, inspector: Inspector, views: Views) -> None:
        super().__init__(controller)
        self._controller, self._inspector, self._views = controller, inspector, views
        self.pin = action(
            self,
            "&Pin This Run",
            self._pin,
            "P",
            "pin",
            "Keep these clusters in a second view, to compare them with the next run",
        )
        self.original = action(self, "&Original Beside the Result", self._show_original, "Shift+P")
        self.differences = toggle(self, "Show &Differing Points", self._show_differences, "D")
        self.differences.setIconText("Show differences")
        self.end = action(self, "&End Comparison", self._end, "Ctrl+W", "close")
        views.add_commands(self.differences, self.end)
        self._task = BackgroundTask(self)
        self._task.done.connect(lambda drawing: Canvas(views.other).show_drawing(drawing))
        self._task.failed.connect(controller.failed)
        views.main.camera_changed.connect(lambda: views.other.set_camera(views.main.camera))
        views.other.camera_changed.connect(lambda: views.main.move_camera(views.other.camera))
        controller.cloud_changed.connect(self._end)
        controller.frame_changed.connect(self._end)
        for signal in (controller.result_changed, controller.display_changed, inspector.changed):
            signal.connect(self._refresh)
        self._refresh()

    @property
    def is_settled(self) -> bool:
        return not self._task.is_busy and (not self._views.is_split or self._views.other.is_settled)

    def _pin(self) -> None:
        controller = self._controller
        assert controller.current_result is not None
        self._begin(f"Pinned: {self._description()}", ColorBy())
        controller.change_display(pinned=controller.current_result.labels)

    def _show_original(self) -> None:
        has_colors = self._controller.document.cloud.colors is not None
        self._begin("Original", ColorBy(By.SOURCE if has_colors else By.HEIGHT))
        self._unpin()

    def _begin(self, caption: str, color_by: ColorBy) -> None:
        """The points that are hidden now are hidden there too."""
        views, result = self._views, self._controller.current_result
        assert result is not None
        if not views.is_split:
            views.set_split(True)
            views.other.set_scene(views.main.scene)
            views.other.set_camera(views.main.camera)
        views.other.set_caption(caption)
        display = replace(
            self._controller.display, color_by=color_by, selected=frozenset(), region=None
        )
        self._task.request(partial(_points_alone, result, display))

    def _end(self) -> None:
        if self._views.is_split:
            self._task.cancel()
            self._views.other.set_scene(None)
            self._views.set_split(False)
            self._views.main.set_caption("")
            self._unpin()

    def _unpin(self) -> None:
        self._show_differences(False)
        self._controller.change_display(pinned=None)

    def _show_differences(self, is_on: bool) -> None:
        if is_on != (self._controller.display.color_by.kind is By.DIFFERENCE):
            self._controller.change_display(
                color_by=ColorBy(By.DIFFERENCE if is_on else By.CLUSTER)
            )

    def _description(self) -> str:
        shown, state = self._controller.result, self._controller.state
        recipe = shown.recipe if shown and shown.is_from_run else state.recipe
        return describe(recipe) + (", corrected" if self._controller.shows_corrections else "")

    def _refresh(self) -> None:
        controller, views, report = self._controller, self._views, self._inspector.report
        is_pinned = controller.display.pinned is not None
        self.pin.setEnabled(controller.current_result is not None)
        self.original.setEnabled(controller.current_result is not None)
        self.differences.setEnabled(is_pinned)
        self.differences.setChecked(controller.display.color_by.kind is By.DIFFERENCE)
        self.end.setEnabled(views.is_split)
        if views.is_split:
            views.main.set_caption(self._description())
            waiting = "Comparing…" if is_pinned else "The two cameras are linked"
            views.note.setText((report and is_pinned and report.agreement) or waiting)


def _points_alone(result: Result, display: DisplayOptions, work: Work) -> Drawing:
    drawing = paint(result, display, None, work)
    return Drawing(drawing.colors, key=drawing.key, hidden=drawing.hidden)
