"""Runs what is asked for in the background, and decides which step of which run is on show."""

from bisect import bisect_left
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.clustering import ALGORITHMS
from workbench.document.drawing import Drawing
from workbench.document.history import Entry
from workbench.document.job import Job, State
from workbench.document.run import Run
from workbench.document.warm_up import exercise
from workbench.gui.worker import Worker

_POLL_MS = 40
# A superseded run may take this many seconds to finish, or a dragged slider would show nothing.
_PATIENCE = 0.5
# Showing the steps of a run shorter than this would only flicker.
_LIVE_AFTER = 0.25


class Runner(QObject):
    changed = Signal()
    """The run on show, its state, its steps or the position in them."""
    drawn = Signal(object)
    """A `Drawing` for the view."""
    ended = Signal(object)
    """The `Run` that was asked for last, whether done, failed or cancelled."""
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.requested: Run | None = None
        self.shown: Run | None = None
        self.highlight_result = False
        self._unreported: list[Run] = []
        self._pinned_number: int | None = None
        """The step that was scrubbed to. With None the view follows the latest."""
        self._wanted: tuple[object, ...] = ()
        self._drawing_jobs: list[Job[Drawing]] = []
        self.clusterer, self._painter = Worker(self), Worker(self)
        self.clusterer.job_ended.connect(self._on_run_ended)
        self._painter.job_ended.connect(self._on_drawn)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._watch)

    @property
    def entries(self) -> list[Entry]:
        return self.shown.history.entries if self.shown else []

    @property
    def position(self) -> int:
        """In `entries`; -1 if there are none."""
        entries = self.entries
        if self._pinned_number is None:
            return len(entries) - 1
        return min(bisect_left(entries, self._pinned_number, key=_number), len(entries) - 1)

    @property
    def is_running(self) -> bool:
        return self.requested in self._unreported

    @property
    def is_drawing(self) -> bool:
        return bool(self._drawing_jobs)

    def warm_up(self) -> None:
        self.clusterer.submit(Job(partial(exercise, ALGORITHMS[0]()), "Getting ready"))

    def start(self, run: Run) -> None:
        before, self.requested = self.requested, run
        if not run.is_nudge_of(before):
            self.clusterer.cancel()
        self.clusterer.submit(run.job)
        self._unreported = [
            each for each in self._unreported if each.job.state is not State.CANCELLED
        ]
        self._unreported.append(run)
        self._poll.start()
        self._watch()

    def clear(self) -> None:
        """For another cloud: nothing that belongs to this one will be drawn any more."""
        self.clusterer.cancel()
        self._painter.cancel()
        self._unreported, self._drawing_jobs, self._wanted = [], [], ()
        self.requested = self.shown = self._pinned_number = None
        self.changed.emit()

    def seek(self, position: int) -> None:
        if entries := self.entries:
            position = max(0, position)
            self._pinned_number = entries[position].number if position < len(entries) - 1 else None
            self._draw()

    def set_highlight_result(self, on: bool) -> None:
        self.highlight_result = on
        self._draw()

    def stop(self) -> None:
        self._poll.stop()
        self.clear()
        self.clusterer.stop()
        self._painter.stop()

    def _watch(self) -> None:
        running, run = self.clusterer.running, self.requested
        if run is None or not self.is_running:
            self._poll.stop()
        elif running and running is not run.job and running.age > _PATIENCE:
            running.work.cancel()
        elif run.job.age > _LIVE_AFTER and run.history.entries and not self.is_drawing:
            self._show(run)

    def _on_run_ended(self, job: Job[Any]) -> None:
        run = next((each for each in self._unreported if each.job is job), None)
        if run is None:
            return
        self._unreported.remove(run)
        if run.finished or (run is self.requested and run.history.entries):
            self._show(run)
        if run is self.requested:
            if job.state is State.FAILED:
                self.failed.emit(str(job.error))
            self.ended.emit(run)

    def _show(self, run: Run) -> None:
        if run is not self.shown:
            self.shown, self._pinned_number = run, None
        self._draw()

    def _draw(self) -> None:
        if run := self.shown:
            step = self.entries[self.position].step
            wanted = step, run.is_result(step), self.highlight_result
            if wanted != self._wanted:
                self._wanted = wanted
                if run.finished and run.is_result(step) and not self.highlight_result:
                    self._drawing_jobs = []  # It is drawn already, and they would come after it.
                    self.drawn.emit(run.finished.drawing)
                else:
                    job = Job(partial(run.drawing, step, self.highlight_result))
                    self._painter.submit(job)
                    kept = (
                        each for each in self._drawing_jobs if each.state is not State.CANCELLED
                    )
                    self._drawing_jobs = [*kept, job]
        self.changed.emit()

    def _on_drawn(self, job: Job[Drawing]) -> None:
        if job not in self._drawing_jobs:
            return
        self._drawing_jobs.remove(job)
        if job.state is State.DONE:
            self.drawn.emit(job.value)
        elif job.state is State.FAILED:
            self.failed.emit(str(job.error))


def _number(entry: Entry) -> int:
    return entry.number
