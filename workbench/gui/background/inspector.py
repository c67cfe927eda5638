"""Works out the cluster table and the scores, in the pauses between changes."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.document.report import ClusterReport, TrueBoxes, report
from workbench.gui.controller import Controller
from workbench.gui.worker import BackgroundTask

_PAUSE_MS = 120


class Inspector(QObject):
    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._report: ClusterReport | None = None
        self._asked: tuple[object, ...] = ()
        self._needs: set[str] = set()
        self._is_held = False
        self.truth: str | TrueBoxes = ""
        self._task = BackgroundTask(self)
        self._task.done.connect(self._on_done)
        self._task.failed.connect(controller.failed)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._start)
        controller.result_changed.connect(self._refresh)
        controller.display_changed.connect(self._refresh)

    @property
    def report(self) -> ClusterReport | None:
        """About the clusters on show, once it is ready."""
        return (
            self._report
            if self._report and self._report.result is self._controller.result
            else None
        )

    @property
    def true_field(self) -> str:
        """The field that is scored against, if the truth is one."""
        return self.truth if isinstance(self.truth, str) else ""

    @property
    def is_busy(self) -> bool:
        return self._pause.isActive() or self._task.is_busy

    @property
    def is_needed(self) -> bool:
        display = self._controller.display
        has_selection = display.selected or display.selected_elsewhere
        return bool(self._needs or has_selection or display.pinned is not None)

    def need(self, purpose: str, is_needed: bool) -> None:
        """Nothing is worked out while nothing needs it."""
        self._needs = self._needs | {purpose} if is_needed else self._needs - {purpose}
        self._refresh()

    def hold(self, is_held: bool) -> None:
        """No score is worked out while a recording plays."""
        if is_held != self._is_held:
            self._is_held = is_held
            self._refresh()

    def score_against(self, truth: str | TrueBoxes) -> None:
        self.truth = truth
        self._refresh()

    def _refresh(self) -> None:
        controller, is_needed = self._controller, self.is_needed and not self._is_held
        asked = controller.current_result, self.truth, id(controller.display.pinned)
        if self.report is None:
            # A frame brings its table, or boxes and columns would blink while a recording plays.
            frame, self._report = controller.shown_frame, None
            if frame and frame.table is not None:
                self._report = ClusterReport(frame.result, frame.table, "", "")
        if asked != self._asked:
            self._task.cancel()
            self._asked = asked if is_needed else ()
            if is_needed and controller.current_result:
                self._pause.start()

    def _start(self) -> None:
        controller = self._controller
        if self._asked and (result := controller.current_result):
            frame = controller.frame.number if controller.frame else 0
            pinned = controller.display.pinned
            self._task.request(partial(report, result, self.truth, pinned, frame=frame))

    def _on_done(self, made: ClusterReport) -> None:
        self._report = made
        self.changed.emit()
