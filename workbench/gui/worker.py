"""The threads that run jobs one at a time, of which only the latest request matters."""

import threading
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, QThread, Signal

from workbench.core.work import Work
from workbench.document.job import Job, Status


class Worker(QThread):
    """A job keeps its progress in its own fields, to be read on a timer: signals would pile up."""

    job_submitted = Signal()
    job_ended = Signal(object)
    """Connect a QObject's method; a lambda would run on this thread."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.running: Job[Any] | None = None
        self._waiting: Job[Any] | None = None
        self._is_stopping = False
        self._change = threading.Condition()

    @property
    def is_busy(self) -> bool:
        with self._change:
            return bool(self.running or self._waiting)

    def submit(self, job: Job[Any]) -> None:
        """It takes the place of any job that is still waiting."""
        with self._change:
            if self._waiting:
                self._waiting.abandon()
            self._waiting = job
            self._change.notify()
        if not self._is_stopping:
            self.start()
        self.job_submitted.emit()

    def cancel(self) -> None:
        """Both the running and the waiting job will end as cancelled."""
        with self._change:
            for job in filter(None, (self.running, self._waiting)):
                job.work.cancel()

    def stop(self) -> None:
        """Returns once the running job has ended."""
        with self._change:
            self._is_stopping = True
            self._change.notify()
        self.wait()

    def run(self) -> None:
        while self._take_next():
            assert self.running is not None
            self.running.execute()
            with self._change:
                self.job_ended.emit(self.running)
                self.running = None

    def _take_next(self) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._is_stopping)
            self.running, self._waiting = self._waiting, None
            return self.running is not None


class BackgroundTask(QObject):
    """A new request cancels the one before, of which nothing more is heard."""

    done = Signal(object)
    """The function's value."""
    failed = Signal(object)
    """The error."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._job: Job[Any] | None = None
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._on_ended)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    @property
    def activity(self) -> str:
        return self._job.activity if self._job else ""

    def request(self, function: Callable[[Work], object], activity: str = "") -> None:
        self.cancel()
        self._job = Job(function, activity)
        self.worker.submit(self._job)

    def cancel(self) -> None:
        self._job = None
        self.worker.cancel()

    def _on_ended(self, job: Job[Any]) -> None:
        if job is self._job:
            self._job = None
            if job.status is Status.DONE:
                self.done.emit(job.value)
            elif job.status is Status.FAILED:
                self.failed.emit(job.error)
