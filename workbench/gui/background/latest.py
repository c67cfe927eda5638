"""Work in the background of which only the latest request is wanted."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Signal

from workbench.core.work import Work
from workbench.document.job import Job, Status
from workbench.gui.background.worker import Worker


class Latest(QObject):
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
