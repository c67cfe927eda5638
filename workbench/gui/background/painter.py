"""Works out the colours of what is on show: a step on the way, or the clusters in their look."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.core.work import Work
from workbench.document.drawing import Drawing
from workbench.document.look import paint
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench
from workbench.gui.view import CloudView

# From so many points on, a scrubbed step is first drawn for just the points that the view shows.
_PREVIEW_FROM = 2_000_000
_REST_MS = 250


class Painter(QObject):
    drawn = Signal(object)

    def __init__(self, bench: Bench, view: CloudView) -> None:
        super().__init__(bench)
        self._bench, self._view = bench, view
        self._drawn_for: tuple[object, ...] = ()
        self._may_finish = False
        self._in_full: Callable[[Work], Drawing] | None = None
        self._latest = Latest(self)
        self._latest.done.connect(self._on_done)
        self._latest.failed.connect(bench.failed)
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(self._complete)
        for signal in (bench.runner.changed, bench.outcome_changed, bench.look_changed):
            signal.connect(self._refresh)
        bench.cloud_changed.connect(self._forget)
        view.camera_changed.connect(self._complete)

    @property
    def is_drawing(self) -> bool:
        return self._latest.is_busy

    @property
    def is_settled(self) -> bool:
        return not self.is_drawing and self._in_full is None

    def _forget(self) -> None:
        self._latest.cancel()
        self._drawn_for, self._in_full = (), None

    def _refresh(self) -> None:
        bench, run = self._bench, self._bench.runner.shown
        step, outcome, look = bench.runner.step_on_the_way, bench.shown, bench.look
        wanted = (step,) if step else (outcome, look)
        if wanted == self._drawn_for:
            return
        if step and self.is_drawing and self._may_finish:
            return  # Let that step be drawn, or a quick scrub would show none.
        self._forget()
        self._drawn_for, self._may_finish = wanted, step is not None
        if run and step:
            rows = None
            if step.step.preview and len(run.document.cloud) >= _PREVIEW_FROM:
                rows, self._in_full = self._view.visible_rows(), partial(run.drawing, step, None)
            self._latest.request(partial(run.drawing, step, rows))
        elif outcome and look.is_plain:
            self.drawn.emit(paint(outcome, look, Work()))
        elif outcome:
            self._latest.request(partial(paint, outcome, look))

    def _on_done(self, drawing: Drawing) -> None:
        self.drawn.emit(drawing)
        self._rest.start()
        self._refresh()

    def _complete(self) -> None:
        if self._in_full and not self.is_drawing:
            in_full, self._in_full, self._may_finish = self._in_full, None, False
            self._latest.request(in_full)
