"""Writes files in the background, in the order asked for. Once begun, no slider stops a write."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from workbench.core.work import Work
from workbench.document.job import Job, Status
from workbench.formats.common.files import is_same_file
from workbench.gui.controller import Controller
from workbench.gui.worker import Worker
from workbench.pipeline.result import Result

Write = Callable[[Work], object]


class _Order(NamedTuple):
    path: Path
    job: Job[object]
    then: Callable[[], object]


class BackgroundWriter(QObject):
    written = Signal(object)
    """The path."""
    failed = Signal(str)

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._waiting: list[tuple[Path, Callable[[Result], None]]] = []
        self._orders: deque[_Order] = deque()
        self._when_idle: Callable[[], object] | None = None
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._on_ended)
        controller.result_changed.connect(self._release)
        controller.cloud_changed.connect(self._drop_waiting)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._orders)

    def write(self, path: Path, write: Write, then: Callable[[], object] = lambda: None) -> None:
        """`then` is called once the file is complete."""
        files = self._controller.document.files if self._controller.loaded else ()
        if any(is_same_file(path, each.path) for each in files):
            self._fail(f"{path.name} is the open file; choose another name")
            return
        self._orders.append(_Order(path, Job(write, f"Writing {path.name}"), then))
        if len(self._orders) == 1:
            self.worker.submit(self._orders[0].job)

    def when_ready(self, path: Path, order: Callable[[Result], None]) -> None:
        """In the middle of a run, wait for the result of the latest settings."""
        self._waiting.append((path, order))
        self._release()

    def when_idle(self, then: Callable[[], object]) -> None:
        """Once all that is asked for has been written. A failure calls it off, to be seen."""
        self._when_idle = then

    def _release(self) -> None:
        if result := self._controller.current_result:
            waiting, self._waiting = self._waiting, []
            for _, order in waiting:
                order(result)
        elif not self._controller.is_busy:
            self._drop_waiting()

    def _drop_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for path, _ in waiting:
            self._fail(f"{path.name} was not written: the clustering did not finish")

    def _on_ended(self, job: Job[object]) -> None:
        order = self._orders.popleft()
        if self._orders:
            self.worker.submit(self._orders[0].job)
        if job.status is Status.DONE:
            self.written.emit(order.path)
            order.then()
            if self._when_idle and not self.is_busy:
                then, self._when_idle = self._when_idle, None
                then()
        elif job.status is Status.FAILED:
            self._fail(str(job.error))
        else:
            self._fail(f"{order.path.name} was not written: writing was cancelled")

    def _fail(self, text: str) -> None:
        self._when_idle = None
        self.failed.emit(text)
