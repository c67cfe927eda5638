"""A second view beside the first, with a pinned run or the original, and linked cameras."""

from functools import partial

from PySide6.QtCore import QObject

from workbench.core.work import Work
from workbench.document.drawing import Drawing
from workbench.document.look import By, ColorBy, Look, paint
from workbench.document.outcome import Outcome
from workbench.gui.actions import action, toggle
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench
from workbench.gui.canvas import Canvas
from workbench.gui.panels.views import Views
from workbench.pipeline.recipe import describe


class Comparing(QObject):
    def __init__(self, bench: Bench, inspector: Inspector, views: Views) -> None:
        super().__init__(bench)
        self._bench, self._inspector, self._views = bench, inspector, views
        self.pin = action(
            self, "&Pin This Run", self._pin, "P", "pin", "Keep these clusters beside the next ones"
        )
        self.original = action(self, "&Original Beside the Result", self._show_original, "Shift+P")
        self.differences = toggle(self, "Show &Differing Points", self._show_differences, "D")
        self.differences.setIconText("Mark them")
        self.end = action(self, "&End Comparison", self._end, "Ctrl+W", "close")
        views.add_commands(self.differences, self.end)
        self._latest = Latest(self)
        self._latest.done.connect(lambda drawing: Canvas(views.other).show_drawing(drawing))
        self._latest.failed.connect(bench.failed)
        views.main.camera_changed.connect(lambda: views.other.set_camera(views.main.camera))
        views.other.camera_changed.connect(lambda: views.main.move_camera(views.other.camera))
        bench.cloud_changed.connect(self._end)
        for signal in (bench.outcome_changed, bench.look_changed, inspector.changed):
            signal.connect(self._refresh)
        self._refresh()

    @property
    def is_settled(self) -> bool:
        return not self._latest.is_busy and (
            not self._views.is_split or self._views.other.is_settled
        )

    def _pin(self) -> None:
        bench = self._bench
        assert bench.outcome is not None
        self._begin(f"Pinned: {self._description()}", Look(hidden=bench.look.hidden))
        bench.change_look(pinned=bench.outcome.labels)

    def _show_original(self) -> None:
        has_colors = self._bench.document.cloud.colors is not None
        self._begin("Original", Look(ColorBy(By.SOURCE if has_colors else By.HEIGHT)))
        self._unpin()

    def _begin(self, caption: str, look: Look) -> None:
        views, outcome = self._views, self._bench.outcome
        assert outcome is not None
        if not views.is_split:
            views.set_split(True)
            views.other.set_scene(views.main.scene)
            views.other.set_camera(views.main.camera)
        views.other.set_caption(caption)
        self._latest.request(partial(_points_alone, outcome, look))

    def _end(self) -> None:
        if self._views.is_split:
            self._latest.cancel()
            self._views.other.set_scene(None)
            self._views.set_split(False)
            self._views.main.set_caption("")
            self._unpin()

    def _unpin(self) -> None:
        self._show_differences(False)
        self._bench.change_look(pinned=None)

    def _show_differences(self, is_on: bool) -> None:
        if is_on != (self._bench.look.color_by.kind is By.DIFFERENCE):
            self._bench.change_look(color_by=ColorBy(By.DIFFERENCE if is_on else By.CLUSTER))

    def _description(self) -> str:
        shown, state = self._bench.shown, self._bench.state
        recipe = shown.result.recipe if shown and shown.result else state.recipe
        return describe(recipe) + (", corrected" if state.is_corrected else "")

    def _refresh(self) -> None:
        bench, views, report = self._bench, self._views, self._inspector.report
        is_pinned = bench.look.pinned is not None
        self.pin.setEnabled(bench.outcome is not None)
        self.original.setEnabled(bench.outcome is not None)
        self.differences.setEnabled(is_pinned)
        self.differences.setChecked(bench.look.color_by.kind is By.DIFFERENCE)
        self.end.setEnabled(views.is_split)
        if views.is_split:
            views.main.set_caption(self._description())
            waiting = "Comparing…" if is_pinned else "The two cameras are linked"
            views.note.setText((report and is_pinned and report.agreement) or waiting)


def _points_alone(outcome: Outcome, look: Look, work: Work) -> Drawing:
    drawing = paint(outcome, look, work)
    return Drawing(drawing.colors, key=drawing.key, hidden=drawing.hidden)
