"""Works out the finer steps of the displayed run, once someone looks at its steps."""

from collections.abc import Callable

from PySide6.QtCore import QObject

from workbench.document.run import Detail, Run
from workbench.gui.controller import Controller
from workbench.gui.worker import BackgroundTask


class Detailer(QObject):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._run: Run | None = None
        """The run whose detail is being worked out."""
        self.then: Callable[[], None] | None = None
        """What to do once the steps that are being worked out are there."""
        self._task = BackgroundTask(self)
        self._task.done.connect(self._on_done)
        self._task.failed.connect(self._on_failed)
        controller.step_changed.connect(self._follow)
        controller.state_changed.connect(self._follow)

    @property
    def is_busy(self) -> bool:
        return self._task.is_busy

    def request(self) -> None:
        """Does nothing if there is no detail to add, or while a newer run needs the processor."""
        run = self._controller.run
        if run and run.lacks_detail and not (self.is_busy or self._controller.is_running):
            self._run = run
            self._task.request(run.detail)

    def _follow(self) -> None:
        controller = self._controller
        if self._run and (self._run is not controller.run or controller.is_running):
            self._run = self.then = None
            self._task.cancel()
        if controller.intermediate_step:
            self.request()

    def _on_done(self, detail: Detail) -> None:
        run, self._run = self._run, None
        assert run is not None
        self._controller.seek(run.show_detail(detail, self._controller.position))
        then, self.then = self.then, None
        if then:
            then()

    def _on_failed(self, error: Exception) -> None:
        assert self._run is not None
        self._controller.failed.emit(error)
        entries = self._run.history.entries
        self._on_done(Detail(entries, [entry.number for entry in entries]))
