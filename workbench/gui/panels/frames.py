"""The frame timeline of a recording: play, scrub, the time, and how far tracking has come."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QColor,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QWheelEvent,
)
from PySide6.QtWidgets import QHBoxLayout, QWidget

from workbench.core.arrays import Floats
from workbench.gui.actions import action, toggle
from workbench.gui.background.player import Player
from workbench.gui.controller import Controller
from workbench.gui.theme import COLORS, icon
from workbench.gui.widgets.basics import ElidedLabel, button_for, column, label, literal_tip

_MARGIN, _BAND = 6, 9
_LEAST_FRAME_WIDTH, _LEAST_TICK_DISTANCE = 5, 70
_TICK_SECONDS = 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600


class FrameStrip(QWidget):
    """A cell for each frame under a ruler of seconds. The tracked frames are filled."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._times: Floats = np.zeros(1)
        self._shown = 0, 0
        self.setMinimumSize(120, self.fontMetrics().height() + _BAND + 6)
        self.setToolTip("Click or drag to go to a frame. The orange frames have been tracked")

    def show_frames(self, times: Floats, current: int, tracked: int) -> None:
        if times is not self._times or (current, tracked) != self._shown:
            self._times, self._shown = times, (current, tracked)
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(int((event.position().x() - _MARGIN) // self._frame_width))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.picked.emit(self._shown[0] - int(np.sign(event.angleDelta().y())))

    def paintEvent(self, event: QPaintEvent) -> None:
        (current, tracked), count, width = self._shown, len(self._times), self._frame_width
        top = self.height() - _BAND - 4
        with QPainter(self) as painter:
            for color, frames in ("border", count), ("second", tracked):
                painter.fillRect(QRectF(_MARGIN, top, frames * width, _BAND), QColor(COLORS[color]))
            for frame in range(1, count if width >= _LEAST_FRAME_WIDTH else 0):
                gap = QRectF(round(_MARGIN + frame * width), top, 1, _BAND)
                painter.fillRect(gap, QColor(COLORS["panel"]))
            self._paint_ruler(painter, top)
            middle = _MARGIN + (current + 0.5) * width
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(COLORS["panel"]), 1))
            painter.setBrush(QColor("white"))
            painter.drawRoundedRect(QRectF(middle - 3, top - 4, 6, _BAND + 8), 2, 2)

    @property
    def _frame_width(self) -> float:
        return (self.width() - 2 * _MARGIN) / len(self._times)

    def _paint_ruler(self, painter: QPainter, top: int) -> None:
        times, font = self._times, painter.font()
        font.setPointSizeF(0.85 * font.pointSizeF())
        painter.setFont(font)
        painter.setPen(QColor(COLORS["muted"]))
        least = times[-1] * _LEAST_TICK_DISTANCE / self.width()
        step = next((each for each in _TICK_SECONDS if each >= least), least)
        free = 0.0
        for seconds in np.arange(0, times[-1] + 1e-6, step):
            x = (
                _MARGIN
                + (np.interp(seconds, times, np.arange(len(times))) + 0.5) * self._frame_width
            )
            text = _clock(seconds, times[-1], int(step < 1))
            end = x + 4 + painter.fontMetrics().horizontalAdvance(text)
            if free < x and end < self.width():
                painter.drawLine(QPointF(x, top - 9), QPointF(x, top - 2))
                painter.drawText(QPointF(x + 4, top - 5), text)
                free = end


class FrameTimeline(QWidget):
    def __init__(self, controller: Controller, player: Player, tools: Sequence[QAction]) -> None:
        super().__init__()
        self._controller, self._player = controller, player
        self.first = action(self, "First Frame", lambda: player.seek(0), "Home", "first")
        self.back = action(self, "Previous Frame", lambda: self._move(-1), ",", "previous")
        self.play = action(self, "Play Frames", self._toggle, "Space", "play", "Play or pause")
        self.forward = action(self, "Next Frame", lambda: self._move(1), ".", "next")
        self.last = action(self, "Last Frame", lambda: player.seek(2**31), "End", "last")
        self.commands = self.first, self.back, self.play, self.forward, self.last
        self._keys = [each.shortcut() for each in self.commands]
        tip = "Show the steps by which this frame was clustered. They then take the keys"
        self.steps = toggle(self, "Steps of This Frame", self._share_keys, tip=tip)
        self.steps.setIconText("Steps")
        self.strip = FrameStrip()
        self.strip.picked.connect(player.seek)
        self.counter = label(role="strong")
        self.time = label(role="muted")
        self.time.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.progress, self.notice = ElidedLabel("muted"), ElidedLabel("hint")
        self._lay_out([*tools, self.steps])
        self._share_keys(False)
        self._show_recording()
        controller.cloud_changed.connect(self._show_recording)
        for signal in player.changed, controller.result_changed, controller.display_changed:
            signal.connect(self._refresh)

    def _lay_out(self, tools: Sequence[QAction]) -> None:
        controls, below = QHBoxLayout(), QHBoxLayout()
        controls.setSpacing(0)
        for command in self.commands:
            controls.addWidget(button_for(command))
        controls.addSpacing(6)
        controls.addWidget(self.strip, 1)
        below.setContentsMargins(8, 0, _MARGIN, 0)
        below.setSpacing(5)
        below.addWidget(self.counter)
        below.addWidget(self.time)
        below.addSpacing(12)
        below.addWidget(self.progress, 1)
        for tool in tools:
            below.addWidget(button_for(tool, "chip"))
        last = QHBoxLayout()
        last.addSpacing(8)
        last.addWidget(self.notice, 1)
        rows = column(self, 2)
        rows.setContentsMargins(8, 4, 6, 4)
        rows.addLayout(controls)
        rows.addLayout(below)
        rows.addLayout(last)

    def _share_keys(self, shows_steps: bool) -> None:
        """Page Up and Page Down always move by a frame."""
        further = {self.back: ["PgUp"], self.forward: ["PgDown"]}
        for command, key in zip(self.commands, self._keys, strict=True):
            command.setShortcuts(
                [key] * (not shows_steps) + [*map(QKeySequence, further.get(command, []))]
            )

    def _toggle(self) -> None:
        if self._player.is_playing:
            self._player.pause()
        else:
            self._player.play()

    def _move(self, frames: int) -> None:
        self._player.pause()
        self._player.seek(self._player.target + frames)

    def _show_recording(self) -> None:
        frame = self._controller.frame
        self.setHidden(frame is None)
        self.steps.setChecked(False)
        for command in *self.commands, self.steps:
            command.setVisible(frame is not None)
        if frame:
            self.notice.setText(frame.sequence.notice)
            self.notice.setVisible(bool(frame.sequence.notice))
            # The widths are those of the last frame, so that nothing moves while it plays.
            last = self._texts(len(frame.sequence) - 1)
            for widget, text in zip((self.counter, self.time), last, strict=True):
                widget.setText(text)
                widget.setFixedWidth(widget.fontMetrics().horizontalAdvance(text + "00"))

    def _texts(self, number: int) -> tuple[str, str]:
        assert self._controller.frame is not None
        times = self._controller.frame.sequence.times
        return f"Frame {number + 1:,} of {len(times):,}", _clock(times[number], times[-1], 2)

    def _refresh(self) -> None:
        controller, player = self._controller, self._player
        frame, tracks = controller.frame, controller.state.tracks
        if frame is None or tracks is None:
            return
        number = frame.number if player.is_playing else player.target
        self.strip.show_frames(frame.sequence.times, number, tracks.run.done)
        for widget, text in zip((self.counter, self.time), self._texts(frame.number), strict=True):
            widget.setText(text)
        self.counter.setToolTip(literal_tip(frame.sequence.name(frame.number)))
        if (title := "Pause" if player.is_playing else "Play Frames") != self.play.text():
            self.play.setText(title)
            self.play.setIcon(icon("pause" if player.is_playing else "play"))
        self.progress.setText(self._progress(tracks.run.done, len(frame.sequence)))

    def _progress(self, tracked: int, count: int) -> str:
        controller = self._controller
        progress = f"{tracked:,} of {count:,} tracked"
        if not controller.has_tracks:
            return f"This frame has no tracks yet: {progress}"
        if absent := sorted(controller.display.selected_elsewhere):
            numbers = ", ".join(map(str, absent[:5])) + ", …" * (len(absent) > 5)
            return f"Selected in other frames: track{'s' * (len(absent) > 1)} {numbers}"
        return "All frames are tracked" if tracked == count else progress


def _clock(seconds: float, length: float, decimals: int) -> str:
    """A recording of over a minute has its times in minutes and seconds."""
    if length < 60:
        return f"{seconds:.{decimals}f} s"
    minutes, seconds = divmod(round(seconds, decimals), 60)
    return f"{minutes:.0f}:{seconds:0{2 + decimals + (decimals > 0)}.{decimals}f}"
