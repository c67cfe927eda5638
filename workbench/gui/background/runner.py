"""Runs what is asked for in the background, and decides which step of which run is on show."""

from bisect import bisect_left
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.document import warm_up
from workbench.document.history import Entry
from workbench.document.job import Job, Status
from workbench.document.run import Run
from workbench.gui.background.worker import Worker
from workbench.pipeline.run_step import RunStep

_POLL_MS = 60
# A superseded run may take this many seconds to finish, or a dragged slider would show nothing.
_PATIENCE = 0.5
# Showing the steps of a run shorter than this would only flicker.
_LIVE_AFTER = 0.25


class Runner(QObject):
    changed = Signal()
    """The run on show, its status, its steps or the position in them."""
    ended = Signal(object)
    """The `Run` that was asked for last, whether done, failed or cancelled."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.requested: Run | None = None
        self.shown: Run | None = None
        self._unreported: list[Run] = []
        self._pinned_number: int | None = None
        """The step that was scrubbed to. With None the view follows the latest."""
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._on_ended)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._watch)

    @property
    def entries(self) -> list[Entry]:
        return self.shown.history.entries if self.shown else []

    @property
    def position(self) -> int:
        """In `entries`; -1 if there are none."""
        return self._position_in(self.entries)

    @property
    def step_on_the_way(self) -> RunStep | None:
        """The step at the position, unless that is a finished run's result."""
        run, entries = self.shown, self.entries
        if run is None or (
            self._pinned_number is None and run.finished and run not in self._unreported
        ):
            return None
        return entries[self._position_in(entries)].step

    @property
    def is_running(self) -> bool:
        return self.requested in self._unreported

    def warm_up(self) -> None:
        self.worker.submit(Job(warm_up.load_the_usual, "Getting ready"))

    def start(self, run: Run) -> None:
        if not run.is_nudge_of(self.requested):
            self.clear()
        self.requested = run
        self.worker.submit(run.job)
        live = (each for each in self._unreported if each.job.status is not Status.CANCELLED)
        self._unreported = [*live, run]
        self._poll.start()
        self._watch()

    def clear(self) -> None:
        """No run that was asked for so far will be shown any more."""
        self.worker.cancel()
        self._unreported = []
        self.requested = self.shown = self._pinned_number = None
        self.changed.emit()

    def seek(self, position: int) -> None:
        if entries := self.entries:
            position = max(0, position)
            self._pinned_number = entries[position].number if position < len(entries) - 1 else None
            self.changed.emit()

    def seek_end(self) -> None:
        if self._pinned_number is not None:
            self.seek(len(self.entries))

    def _position_in(self, entries: list[Entry]) -> int:
        if self._pinned_number is None:
            return len(entries) - 1
        found = bisect_left(entries, self._pinned_number, key=lambda entry: entry.number)
        return min(found, len(entries) - 1)

    def _watch(self) -> None:
        running, run = self.worker.running, self.requested
        if run is None or not self.is_running:
            self._poll.stop()
        elif running and running is not run.job and running.age > _PATIENCE:
            running.work.cancel()
        elif run.job.age > _LIVE_AFTER and run.history.entries:
            self._show(run)

    def _on_ended(self, job: Job[Any]) -> None:
        run = next((each for each in self._unreported if each.job is job), None)
        if run is None:
            return
        self._unreported.remove(run)
        if run.finished or (run is self.requested and run.history.entries):
            self._show(run)
        if run is self.requested:
            self.ended.emit(run)

    def _show(self, run: Run) -> None:
        if run is not self.shown:
            self.shown, self._pinned_number = run, None
        self.changed.emit()
