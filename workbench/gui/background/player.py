"""Plays a recording: it tracks the frames in the background, and reads the one that is wanted."""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication

from workbench.core.cloud import PointCloud
from workbench.core.setup.model import Setup
from workbench.core.work import Work
from workbench.document.frames import FrameDocument, ShownFrame, frame_to_show
from workbench.document.job import Job, Status
from workbench.document.tracks import TrackEdits, TrackRun
from workbench.gui.background.inspector import Inspector
from workbench.gui.controller import Controller
from workbench.gui.view import CloudView, Scene
from workbench.gui.worker import BackgroundTask, Worker
from workbench.pipeline.recipe import AutoRecipe
from workbench.sequences.sequence import CloudSequence

_POLL_MS = 100
_REST_MS = 250
_LONGEST_WAIT = 1.0
"""A longer gap in a recording is played in this many seconds."""
_CACHED_FRAMES = 6
_LEAD = 10

_Reader = Callable[[int], PointCloud]


class _Ready(NamedTuple):
    frame: ShownFrame
    scene: Scene


class Player(QObject):
    """Playing leaves out no frame, so it is slower than the recording if the machine is."""

    changed = Signal()
    """Emitted when playing starts or stops, or the target or the tracked frames change."""
    stopped_tracking = Signal(object)
    """Emitted with the error, or with None if the user has cancelled."""

    def __init__(self, controller: Controller, view: CloudView, inspector: Inspector) -> None:
        super().__init__(controller)
        self._controller, self._view, self._inspector = controller, view, inspector
        self.target = 0
        """The frame that is on show, or that is to be shown next."""
        self.is_playing = False
        self._read: _Reader | None = None
        self._next: _Ready | None = None
        self._due, self._is_late = 0.0, False
        self._tracking: tuple[TrackRun, Job[None]] | None = None
        self.tracker, self._loader = Worker(self), BackgroundTask(self)
        self.tracker.job_ended.connect(self._on_tracked)
        self._loader.done.connect(self._on_loaded)
        self._loader.failed.connect(self._on_failed)
        self._clock = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._clock.timeout.connect(self._show_next)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._watch)
        # Neither a dragged slider nor a dragged playhead should start work that is soon dropped.
        self._settings_rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._settings_rest.timeout.connect(self.track)
        self._frame_rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._frame_rest.timeout.connect(self._rest)
        controller.cloud_changed.connect(self._on_cloud_changed)
        controller.state_changed.connect(self._on_state_changed)
        self.changed.connect(lambda: inspector.hold(self.is_playing))

    @property
    def is_loading(self) -> bool:
        return self._loader.is_busy and not self.is_playing

    @property
    def is_tracking(self) -> bool:
        return self._poll.isActive() or self._settings_rest.isActive()

    @property
    def is_busy(self) -> bool:
        is_waiting = self._loader.is_busy or self._frame_rest.isActive()
        return self.is_playing or self.is_tracking or is_waiting

    def seek(self, number: int) -> None:
        """While a frame is being read, only the latest wish is remembered."""
        if frame := self._controller.frame:
            if self.is_playing:
                self.pause()
            self.target = min(max(number, 0), len(frame.sequence) - 1)
            self._load()
            self.changed.emit()

    def play(self) -> None:
        if frame := self._controller.frame:
            self._loader.cancel()
            self.target = (self.target + 1) % len(frame.sequence)
            self.is_playing, self._due = len(frame.sequence) > 1, time.perf_counter()
            self._load()
            self.changed.emit()

    def pause(self) -> None:
        if self.is_playing and (frame := self._controller.frame):
            self._stay()
            self.target = frame.number
            self._frame_rest.start()
            self.changed.emit()

    def track(self) -> None:
        """Start or go on tracking with the current settings, unless that is under way."""
        tracks = self._controller.state.tracks
        if tracks is None or tracks.run.is_complete or isinstance(tracks.run.recipe, AutoRecipe):
            return
        if self._tracking is None or self._tracking[1].has_ended:
            finish = partial(tracks.run.finish, gives_way=partial(self._is_starved_by, tracks.run))
            self._tracking = tracks.run, Job(finish, "Tracking")
            self.tracker.submit(self._tracking[1])
            self._poll.start()
        self._load()
        self.changed.emit()

    def stop(self) -> None:
        self._stay()
        self._stop_tracking()
        self._frame_rest.stop()

    def _is_starved_by(self, run: TrackRun) -> bool:
        """While playing is late, tracking keeps only a little ahead. Its thread calls this."""
        return self.is_playing and self._is_late and run.done > self.target + _LEAD

    def _stay(self) -> None:
        self.is_playing, self._next = False, None
        self._loader.cancel()
        self._clock.stop()

    def _stop_tracking(self) -> None:
        self._tracking = None
        self.tracker.cancel()
        self._poll.stop()
        self._settings_rest.stop()

    def _on_cloud_changed(self) -> None:
        self.stop()
        frame = self._controller.frame
        self.target = frame.number if frame else 0
        self._read = (
            lru_cache(_CACHED_FRAMES)(partial(_read, frame.sequence, frame.cloud.setup))
            if frame
            else None
        )
        self.changed.emit()

    def _on_state_changed(self) -> None:
        if tracks := self._controller.state.tracks:
            self.pause()
            if self._tracking is None or self._tracking[0] is not tracks.run:
                self._stop_tracking()
                self._settings_rest.start()
            self._frame_rest.start()
            self.changed.emit()

    def _watch(self) -> None:
        self._controller.catch_up()
        if self.is_playing:
            self._load()
        if not (self.is_playing and self._loader.is_busy):  # The next frame repaints the window.
            self.changed.emit()

    def _on_tracked(self, job: Job[None]) -> None:
        if self._tracking and job is self._tracking[1]:
            self._poll.stop()
            self._watch()
            if job.status is not Status.DONE:
                self.stopped_tracking.emit(job.error if job.status is Status.FAILED else None)

    def _rest(self) -> None:
        if not (self.is_playing or self._loader.is_busy):
            self._controller.explain_frame()

    def _load(self) -> None:
        frame, tracks = self._controller.frame, self._controller.state.tracks
        if not (frame and tracks and self._read) or self._loader.is_busy or self._next:
            return
        is_choosing = isinstance(tracks.run.recipe, AutoRecipe) and self._controller.is_running
        # Playing waits for the tracks of the next frame, but not for those that are far ahead.
        is_next = self.is_playing and self.is_tracking and 0 <= self.target - tracks.run.done <= 1
        if self.target != frame.number and not (is_choosing or is_next):
            needs_table = self._inspector.is_needed
            before = self._view.scene if self.is_playing else None
            wanted = self._read, self.target, tracks, before, needs_table
            self._loader.request(partial(_prepare, *wanted))

    def _on_loaded(self, ready: _Ready) -> None:
        self._next = ready
        if self.is_playing:
            self._clock.start(max(0, round(1000 * (self._due - time.perf_counter()))))
        else:
            self._show_next()

    def _on_failed(self, error: Exception) -> None:
        """The target stays, so that the next step passes over a broken frame."""
        self.is_playing = False
        self._controller.failed.emit(error)
        self.changed.emit()

    def _show_next(self) -> None:
        ready, self._next = self._next, None
        controller = self._controller
        if QApplication.activeModalWidget() and controller.frame:  # It is about the frame on show.
            self.is_playing, self.target = False, controller.frame.number
            self._frame_rest.start()
        elif ready and ready.frame.tracks is controller.state.tracks:
            if self.is_playing:
                self._advance(ready.frame.document.sequence)
            self._show(ready)
        self._load()
        self.changed.emit()

    def _advance(self, sequence: CloudSequence) -> None:
        """Playing stops at the last frame. A frame that is late delays those after it."""
        self.is_playing = self.target + 1 < len(sequence)
        if self.is_playing:
            wait = min(sequence.times[self.target + 1] - sequence.times[self.target], _LONGEST_WAIT)
            now = time.perf_counter()
            self._is_late, self._due = now > self._due + wait / 2, max(self._due + wait, now)
            self.target += 1

    def _show(self, ready: _Ready) -> None:
        controller = self._controller
        if controller.run or controller.is_running:
            controller.drop_runs()
        self._view.set_frame(ready.scene)
        controller.show_frame(ready.frame)
        controller.catch_up()
        self._frame_rest.start()


def _read(sequence: CloudSequence, setup: Setup, number: int) -> PointCloud:
    return sequence[number].with_known_setup(setup)


def _prepare(
    read: _Reader,
    number: int,
    tracks: TrackEdits,
    before: Scene | None,
    needs_table: bool,
    work: Work,
) -> _Ready:
    document = FrameDocument(tracks.run.sequence, number, cloud := read(number))
    scene = before.followed_by(cloud) if before else Scene.of(cloud)
    return _Ready(frame_to_show(document, tracks, needs_table, work), scene)
