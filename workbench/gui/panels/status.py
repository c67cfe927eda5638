"""The status line: the counts, the scan's set-up, and the progress of whatever takes a while."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QStatusBar

from workbench.core.wording import counted
from workbench.document.display import DisplayOptions
from workbench.gui.actions import action
from workbench.gui.widgets.basics import ElidedLabel, button_for, dotted, label
from workbench.gui.worker import Worker

_POLL_MS = 100
_WORTH_SHOWING = 0.15


class StatusLine(QStatusBar):
    def __init__(self, workers: Sequence[Worker], edit_setup: QAction) -> None:
        """Of the `workers` that are busy, the first is the one shown and cancelled."""
        super().__init__()
        self._workers = workers
        self.cancel = action(self, "Cancel", self._cancel_first)
        self.is_compiling_elsewhere = False
        self.setSizeGripEnabled(False)
        self.setContentsMargins(10, 0, 10, 0)
        self.summary = ElidedLabel()
        self.selection = label()
        self.activity = label(role="muted")
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self.progress.setFixedWidth(140)
        self._cancel_button = button_for(self.cancel, "chip")
        self.setup = button_for(edit_setup, "chip")
        self.addWidget(self.summary, 1)
        for widget in (self.selection, self.activity, self.progress, self._cancel_button):
            self.addPermanentWidget(widget)
        self.addPermanentWidget(self.setup)
        self.setup.hide()
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._refresh)
        for worker in workers:
            worker.job_submitted.connect(self._keep_polling)
        self._refresh()

    @property
    def can_cancel(self) -> bool:
        return any(worker.is_busy for worker in self._workers)

    def show_compiling_elsewhere(self, is_compiling: bool) -> None:
        self.is_compiling_elsewhere = is_compiling
        self._refresh()

    def show_summary(self, parts: Sequence[str]) -> None:
        self.summary.setText(dotted(parts))
        self.setup.setVisible(bool(parts))

    def show_selection(self, display: DisplayOptions, has_tracks: bool) -> None:
        text = ""
        if display.region is not None:
            advice = (
                "M adds them to the cluster"
                if display.selected
                else "N makes a cluster, Del noise; H hides, I isolates"
            )
            text = f"{counted(int(np.count_nonzero(display.region)), 'point')} selected: {advice}"
        elif len(display.selected) > 1:
            advice = "J joins their tracks" if has_tracks else "M merges them"
            text = f"{len(display.selected):,} selected: {advice}"
        self.selection.setText(text)

    def _cancel_first(self) -> None:
        if worker := next((each for each in self._workers if each.is_busy), None):
            worker.cancel()

    def _keep_polling(self) -> None:
        if not self._poll.isActive():
            self._poll.start()

    def _refresh(self) -> None:
        if not self.can_cancel:
            self._poll.stop()
        job = next(filter(None, (worker.running for worker in self._workers)), None)
        job = job if job and job.age > _WORTH_SHOWING else None
        self.progress.setVisible(job is not None)
        self._cancel_button.setVisible(job is not None)
        if job:
            self.progress.setValue(round(job.work.progress * self.progress.maximum()))
            self.activity.setText(job.activity)
        elif self.is_compiling_elsewhere:
            self.activity.setText("Compiling the other algorithms, only the first time")
        else:
            self.activity.setText("")  # clear() lays the window out again, also if it is empty.
