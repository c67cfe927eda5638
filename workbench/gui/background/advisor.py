"""Works out the plots that help with choosing, in the pauses between runs."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.core.guide import Guide
from workbench.core.work import Work
from workbench.document.job import Job, Status
from workbench.document.run import Run
from workbench.gui.worker import Worker

_PAUSE_MS = 120


class Advisor(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.guides: list[Guide] = []
        self.problem = ""
        self._run: Run | None = None
        self._job: Job[None] | None = None
        self._arrived: list[Guide] = []
        self._worker = Worker(self)
        self._timer = QTimer(self, interval=_PAUSE_MS)
        self._timer.timeout.connect(self._advance)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def follow(self, run: Run | None) -> None:
        """Make way for this run. Plots stay up for as long as they are about the same thing."""
        self._worker.cancel()
        before, self._run, self._job, self.problem = self._run, run, None, ""
        if run is None:
            self._timer.stop()
        else:
            self._timer.start()
        if not (run and run.differs_in_numbers_from(before)):
            self.guides = []
            self.changed.emit()

    def _advance(self) -> None:
        run, job = self._run, self._job
        if run is None or not run.job.has_ended:
            return
        if job is None and run.output:
            self._arrived = []
            self._job = Job(partial(_collect, run, self._arrived))
            self._worker.submit(self._job)
            return
        if job is None or job.has_ended:
            self._timer.stop()
            self.guides = self._arrived if job else self.guides
            self.problem = str(job.error) if job and job.status is Status.FAILED else ""
            self.changed.emit()
        elif (arrived := self._arrived[:]) != self.guides[: len(arrived)]:
            self.guides = arrived + self.guides[len(arrived) :]
            self.changed.emit()


def _collect(run: Run, arrived: list[Guide], work: Work) -> None:
    for guide in run.document.pipeline.guides(run.recipe, work):
        arrived.append(guide)
