"""Writes the finished result in the background."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.job import Job, State
from workbench.document.run import Run
from workbench.formats import WriteOptions
from workbench.gui.runner import Runner
from workbench.gui.worker import Worker


class _Order(NamedTuple):
    document: Document
    path: Path
    options: WriteOptions


class Exporter(QObject):
    """An export asked for in the middle of a run waits for it. Once begun, no slider stops it."""

    exported = Signal(object)
    """The path of the file or folder."""
    failed = Signal(str)

    def __init__(self, runner: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self._runner = runner
        self._order: _Order | None = None
        self._job: Job[Path] | None = None
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._on_ended)
        runner.ended.connect(self._begin)

    @property
    def is_busy(self) -> bool:
        return bool(self._order or self._job)

    def export(self, document: Document, path: Path, options: WriteOptions) -> None:
        if self.is_busy:
            self.failed.emit(f"{path.name} was not written: another export is under way")
            return
        self._order = _Order(document, path, options)
        if not self._runner.is_running:
            self._begin(self._runner.requested)

    def drop_waiting(self) -> None:
        """The run that an export waits for will never finish."""
        if order := self._order:
            self._order = None
            self.failed.emit(f"{order.path.name} was not written: the clustering did not finish")

    def stop(self) -> None:
        """An export that has begun is finished first."""
        self.worker.stop()

    def _begin(self, run: Run | None) -> None:
        if run and not run.finished:
            self.drop_waiting()
        elif order := self._order:
            write = partial(_write, order, run, self._runner.highlight_result)
            self._order, self._job = None, Job(write, f"Writing {order.path.name}")
            self.worker.submit(self._job)

    def _on_ended(self, job: Job[Path]) -> None:
        self._job = None
        if job.state is State.DONE:
            self.exported.emit(job.value)
        else:
            cancelled = "The export was cancelled, and nothing was written"
            self.failed.emit(str(job.error) if job.state is State.FAILED else cancelled)


def _write(order: _Order, run: Run | None, highlight_result: bool, work: Work) -> Path:
    """With no run, the cloud is written with the clusters that it came with."""
    document, path, options = order
    source = document.cloud.source
    inputs = filter(None, (source.path, *source.parts))
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise WorkbenchError(f"{path.name} is the open file; choose another name for the export")
    painted = run.painted(highlight_result, work) if run else None
    formats.write(path, document.cloud, painted, work, **dict(options))
    return formats.cluster_folder(path) if options.per_cluster else path
