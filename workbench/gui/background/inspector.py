"""Works out the cluster table and the scores, in the pauses between changes."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.document.report import Report, report
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench

_PAUSE_MS = 120


class Inspector(QObject):
    changed = Signal()

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._bench = bench
        self._report: Report | None = None
        self._asked: tuple[object, ...] = ()
        self._needs: set[str] = set()
        self.truth = ""
        self._latest = Latest(self)
        self._latest.done.connect(self._on_done)
        self._latest.failed.connect(bench.failed)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._start)
        bench.outcome_changed.connect(self._refresh)
        bench.look_changed.connect(self._refresh)

    @property
    def report(self) -> Report | None:
        """About the clusters on show, once it is ready."""
        return self._report if self._report and self._report.outcome is self._bench.shown else None

    @property
    def is_busy(self) -> bool:
        return self._pause.isActive() or self._latest.is_busy

    def need(self, purpose: str, is_needed: bool) -> None:
        """Nothing is worked out while nothing needs it."""
        self._needs = self._needs | {purpose} if is_needed else self._needs - {purpose}
        self._refresh()

    def score_against(self, field: str) -> None:
        self.truth = field
        self._refresh()

    def _refresh(self) -> None:
        bench = self._bench
        is_needed = bool(self._needs or bench.look.selected or bench.look.pinned is not None)
        asked = bench.outcome, self.truth, id(bench.look.pinned)
        if self.report is None:
            self._report = None
        if asked != self._asked:
            self._latest.cancel()
            self._asked = asked if is_needed else ()
            if is_needed and bench.outcome:
                self._pause.start()

    def _start(self) -> None:
        if self._asked and (outcome := self._bench.outcome):
            self._latest.request(partial(report, outcome, self.truth, self._bench.look.pinned))

    def _on_done(self, made: Report) -> None:
        self._report = made
        self.changed.emit()
