"""The timeline: play, single steps, the step's caption, and a plot of how the run converges."""

import weakref
from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QEnterEvent
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QSizePolicy, QWidget

from workbench.document.pace import seconds_per_step
from workbench.document.run import NumberedStep
from workbench.gui.actions import action
from workbench.gui.background.detailer import Detailer
from workbench.gui.background.painter import Painter
from workbench.gui.controller import Controller
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import button_for, label, literal_tip
from workbench.gui.widgets.inputs import Slider
from workbench.gui.widgets.plot import CursorPlot

_RETRY_MS = 10
_PLOT_DELAY_MS = 60
_STOPS_PER_COARSE_STEP = 100
_TITLES = {"squared error": "Inertia (SSE)", "pieces": "Connected components"}


class Timeline(QWidget):
    def __init__(self, controller: Controller, painter: Painter, detailer: Detailer) -> None:
        super().__init__()
        self._controller, self._painter, self._detailer = controller, painter, detailer
        self._seconds = np.empty(0)
        self._plotted: object = None
        self._player = QTimer(self)
        self._player.timeout.connect(self._play_on)
        # The plot follows a little later, so that it never holds up the view.
        self._plot_timer = QTimer(self, singleShot=True, interval=_PLOT_DELAY_MS)
        self._plot_timer.timeout.connect(self._refresh_plot)

        self.first = action(self, "First Step", lambda: self._seek_fraction(0), "Home", "first")
        self.back = action(self, "Previous Step", lambda: self._move(-1), ",", "previous")
        self.play = action(self, "Play", self._toggle, "Space", "play", "Play or pause the steps")
        self.forward = action(self, "Next Step", lambda: self._move(1), ".", "next")
        self.last = action(self, "Result", self._seek_result, "End", "last")
        self.commands = self.first, self.back, self.play, self.forward, self.last
        self.slider = Slider()
        self.slider.setToolTip("Drag through the steps of the run")
        self.slider.valueChanged.connect(self._on_slid)
        self.counter = label(role="muted")
        self.counter.setMinimumWidth(self.fontMetrics().horizontalAdvance("  Step 0,000 of 0,000"))
        self.counter.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.caption = label(wrap=True)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.caption.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hint = label(role="hint", wrap=True)
        self.figure = label(role="muted")
        self.figure.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.plot = CursorPlot()
        self.plot.setToolTip("Click or drag to go to a step")
        self.plot.picked.connect(self._seek_number)
        self._lay_out()
        controller.step_changed.connect(self._refresh)
        controller.result_changed.connect(self._refresh)
        controller.state_changed.connect(self.pause)
        self._refresh()

    @property
    def is_playing(self) -> bool:
        return self._player.isActive()

    def enterEvent(self, event: QEnterEvent) -> None:
        self._detailer.request()

    def pause(self) -> None:
        self._detailer.then = None
        if self.is_playing:
            self._player.stop()
            self.play.setIcon(icon("play"))
            self.play.setText("Play")

    def _lay_out(self) -> None:
        controls = QHBoxLayout()
        controls.setSpacing(0)
        for command in self.commands:
            controls.addWidget(button_for(command))
        controls.addSpacing(10)
        controls.addWidget(self.slider, 1)
        controls.addWidget(self.counter)
        self.caption.setContentsMargins(8, 0, 0, 0)
        self.hint.setContentsMargins(8, 0, 0, 2)
        self.hint.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        grid = QGridLayout(self)
        grid.setContentsMargins(8, 3, 10, 0)
        grid.setHorizontalSpacing(24)
        grid.setVerticalSpacing(0)
        grid.addLayout(controls, 0, 0, 2, 1)
        grid.addWidget(self.caption, 2, 0)
        grid.addWidget(self.figure, 0, 1)
        grid.addWidget(self.hint, 3, 0)
        grid.addWidget(self.plot, 1, 1, 3, 1)
        grid.setRowStretch(2, 1)
        grid.setColumnStretch(0, 5)
        grid.setColumnStretch(1, 2)
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 40)

    def _toggle(self) -> None:
        controller = self._controller
        if self.is_playing:
            self.pause()
            return
        if self._must_wait(self._toggle):
            return
        if controller.position == len(controller.steps) - 1:
            controller.seek(0)
        self._seconds = np.empty(0)
        self._dwell()
        self.play.setIcon(icon("pause"))
        self.play.setText("Pause")

    def _play_on(self) -> None:
        controller = self._controller
        if self._painter.is_drawing:
            self._player.start(_RETRY_MS)
            return
        controller.seek(controller.position + 1)
        if controller.position == len(controller.steps) - 1:
            self.pause()
        else:
            self._dwell()

    def _dwell(self) -> None:
        entries = self._controller.steps[:]
        if len(self._seconds) != len(entries):
            self._seconds = seconds_per_step(entries)
        position = min(self._controller.position, len(entries) - 1)
        self._player.start(round(1000 * self._seconds[position]))

    def _must_wait(self, command: Callable[[], None]) -> bool:
        """Whether the finer steps are still being worked out. If so, `command` follows them."""
        self._detailer.request()
        self._detailer.then = command if self._detailer.is_busy else None
        return self._detailer.is_busy

    def _on_slid(self, position: int) -> None:
        self._seek_fraction(position / max(self.slider.maximum(), 1))

    def _seek_fraction(self, fraction: float) -> None:
        if not self._must_wait(partial(self._seek_fraction, fraction)):
            self._seek(round(fraction * (len(self._controller.steps) - 1)))

    def _seek(self, position: int) -> None:
        self.pause()
        self._controller.seek(position)

    def _seek_result(self) -> None:
        self._seek(len(self._controller.steps))

    def _move(self, steps: int) -> None:
        if not self._must_wait(partial(self._move, steps)):
            self._seek(self._controller.position + steps)

    def _seek_number(self, number: float) -> None:
        self._seek(bisect_left([entry.number for entry in self._controller.steps], round(number)))

    def _refresh(self) -> None:
        entries, position = self._controller.steps[:], self._controller.position
        position = min(position, len(entries) - 1)
        self.first.setEnabled(position > 0)
        self.back.setEnabled(position > 0)
        self.forward.setEnabled(position < len(entries) - 1)
        self.last.setEnabled(position < len(entries) - 1)
        self.play.setEnabled(len(entries) > 1)
        self.slider.setEnabled(len(entries) > 1)
        # Until the finer steps are counted, the handle can stop between the coarse ones.
        run = self._controller.run
        stops = _STOPS_PER_COARSE_STEP if run and run.lacks_detail else 1
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, stops * max(len(entries) - 1, 0))
            self.slider.setValue(stops * position)
        self._describe(entries, position)
        # Saved clusters have no steps. Before a run's first step it stays, or the view would jump.
        if self.parentWidget():
            self.setVisible(bool(entries) or self._controller.state.needs_run)
        if not self._plot_timer.isActive():
            self._plot_timer.start()

    def _describe(self, entries: list[NumberedStep], position: int) -> None:
        if entries:
            number, step = entries[position]
            metric = step.algorithm.metric
            value = step.metrics.get(metric)
            run = self._controller.run
            is_uncounted = run and run.lacks_detail and position == len(entries) - 1
            count = f"Step {number:,} of {entries[-1].number:,}"
            self.counter.setText("Last step" if is_uncounted else count)
            sentences = [step.caption, step.step.approximation]
            if self._controller.shows_corrections and not self._controller.intermediate_step:
                sentences.append("Your corrections have been applied.")
            self.caption.setText(" ".join(filter(None, sentences)))
            self.caption.setToolTip(literal_tip(self.caption.text()))
            title = _TITLES.get(metric, metric.capitalize())
            self.figure.setText(title + ("" if value is None else _figure(value)))
        else:
            for each in (self.counter, self.caption, self.figure):
                each.clear()
        output = None if self._controller.intermediate_step else self._controller.run_output
        self.hint.setText(output.hint if output else "")
        self.hint.setVisible(bool(self.hint.text()))

    def _refresh_plot(self) -> None:
        entries = self._controller.steps[:]
        if not entries:
            self.plot.hide()
            self._plotted = None
            return
        if self._plotted != (plotted := (weakref.ref(entries[-1].step), entries[-1].number)):
            self._plotted, metric = plotted, entries[0].step.algorithm.metric
            figures = np.array([entry.step.metrics.get(metric, np.nan) for entry in entries], float)
            self.plot.setVisible(int(np.isfinite(figures).sum()) > 1)
            self.plot.set_curves(
                np.array([entry.number for entry in entries], float), {metric: figures}
            )
        self.plot.set_cursor(entries[min(self._controller.position, len(entries) - 1)].number)


def _figure(value: float) -> str:
    return f": {value:,.0f}" if 1e4 <= abs(value) < 1e12 else f": {value:,.5g}"
