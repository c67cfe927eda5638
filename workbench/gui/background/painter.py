"""Works out the colours of what is on show: an intermediate step, or the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from workbench.core.work import Work
from workbench.document.display import DisplayOptions, emphasised, paint
from workbench.document.drawing import Drawing
from workbench.document.run import Run
from workbench.gui.controller import Controller
from workbench.gui.view import CloudView
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.run_step import RunStep

# From so many points on, a scrubbed step is first drawn for just the points that the view shows.
_PREVIEW_FROM = 2_000_000
_REST_MS = 250


class Painter(QObject):
    drawn = Signal(object)

    def __init__(self, controller: Controller, view: CloudView) -> None:
        super().__init__(controller)
        self._controller, self._view = controller, view
        self._drawn_for: tuple[object, ...] = ()
        self._may_finish = False
        self._in_full: Callable[[Work], Drawing] | None = None
        # A preview does not wait for the full drawing of an earlier step to stop.
        self._task, self._completion = BackgroundTask(self), BackgroundTask(self)
        for task in (self._task, self._completion):
            task.done.connect(self._on_done)
            task.failed.connect(controller.failed)
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self._on_rest)
        for signal in (
            controller.step_changed,
            controller.result_changed,
            controller.display_changed,
        ):
            signal.connect(self._refresh)
        controller.cloud_changed.connect(self._forget)
        controller.frame_changed.connect(self._draw_frame)
        view.camera_changed.connect(self._complete)

    @property
    def is_drawing(self) -> bool:
        return self._task.is_busy or self._completion.is_busy

    @property
    def is_settled(self) -> bool:
        return not self.is_drawing and self._in_full is None

    def _forget(self) -> None:
        self._task.cancel()
        self._completion.cancel()
        self._drawn_for, self._in_full = (), None

    def _draw_frame(self) -> None:
        """A recording's next frame is coloured at once, or the view would flash grey."""
        result, display = self._controller.result, self._controller.display
        assert result is not None
        self._forget()
        self._drawn_for = result, display
        self.drawn.emit(paint(result, display, None, Work()))

    def _refresh(self) -> None:
        controller, run = self._controller, self._controller.run
        step, result, display = controller.intermediate_step, controller.result, controller.display
        has_region = step and step.is_illustrated and display.region is not None
        wanted = (step, display if has_region else None) if step else (result, display)
        if wanted == self._drawn_for:
            return
        if step and self._task.is_busy and self._may_finish:
            return  # Let that step be drawn, or a quick scrub would show none.
        self._forget()
        self._drawn_for, self._may_finish = wanted, step is not None
        if run and step and has_region:
            self._task.request(partial(_with_region, run, step, display))
        elif run and step:
            rows = None
            if len(run.document.cloud) >= _PREVIEW_FROM:
                rows, self._in_full = self._view.visible_rows(), partial(run.drawing, step, None)
            self._task.request(partial(run.drawing, step, rows))
        elif result and display.is_plain_for(result.segmentation):
            self.drawn.emit(paint(result, display, controller.run_output, Work()))
        elif result:
            self._task.request(partial(paint, result, display, controller.run_output))

    def _on_done(self, drawing: Drawing) -> None:
        self.drawn.emit(drawing)
        self._rest.start()
        self._refresh()

    def _on_rest(self) -> None:
        """The passing steps of a live run are not worth the time and memory of a full drawing."""
        controller = self._controller
        if controller.is_running and controller.position == len(controller.steps) - 1:
            self._rest.start()
        else:
            self._complete()

    def _complete(self) -> None:
        if self._in_full and not self.is_drawing:
            in_full, self._in_full = self._in_full, None
            self._completion.request(in_full)


def _with_region(run: Run, step: RunStep, display: DisplayOptions, work: Work) -> Drawing:
    """The selected points link the scan with the step's figure or embedding."""
    drawing = run.drawing(step, None, work)
    no_clusters = np.zeros(len(drawing.colors), bool)
    return replace(drawing, colors=emphasised(drawing.colors, no_clusters, display, work))
