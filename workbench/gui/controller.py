"""The document controller: it owns the open cloud, the undo history, the run and its result."""

from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication

from workbench.core.labels import GROUP_NAMES
from workbench.core.wording import counted, duration
from workbench.document import warm_up
from workbench.document.display import DisplayOptions, with_classes
from workbench.document.document import Document, Edits, State, UndoHistory
from workbench.document.frames import FrameDocument, ShownFrame, frame_to_show
from workbench.document.job import Job, Status
from workbench.document.reading import Loaded
from workbench.document.run import NumberedStep, Run, RunOutput
from workbench.document.tracks import TrackEdits
from workbench.gui.worker import BackgroundTask, Worker
from workbench.pipeline.recipe import AutoRecipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep
from workbench.segmentation.corrections import Correction, Reassignment, Release
from workbench.segmentation.model import SWATCH, TRACK
from workbench.sequences.corrections import TrackCorrection, TrackRelease

_POLL_MS = 60
# A superseded run may take this many seconds to finish, or a dragged slider would show nothing.
_PATIENCE = 0.5
# Showing the steps of a run shorter than this would only flicker.
_LIVE_AFTER = 0.25


class Controller(QObject):
    """Commands change the state, its result follows in the background, and panels watch both."""

    cloud_changed = Signal()
    frame_changed = Signal()
    """Emitted when another frame of the same recording has become the `document`."""
    state_changed = Signal()
    chose = Signal(object)
    """Emitted with the `Choice` that `auto` has made, once that is the state's recipe."""
    result_changed = Signal()
    """Emitted when the result changes, or when a new one starts or stops being computed."""
    step_changed = Signal()
    """Emitted when the displayed run, its status, its steps or the position in them changes."""
    display_changed = Signal()
    run_requested = Signal(object)
    """Emitted with the `Run` of the current state, or with None if it has none."""
    run_cancelled = Signal()
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.loaded: Loaded | None = None
        self.frame: FrameDocument | None = None
        """The frame on show, if a recording is open."""
        self.shown_frame: ShownFrame | None = None
        self.history = UndoHistory([State(AutoRecipe())])
        self.display = DisplayOptions()
        self.result: Result | None = None
        """The displayed result. It stays while the next one is computed."""
        self.run: Run | None = None
        """The run whose steps are displayed."""
        self._is_current = False
        self._base: Result | None = None
        """The result before its corrections. Results with the same base use the same ids."""
        self._pending: list[Run] = []
        self._latest_run: Run | None = None
        self._step_number: int | None = None
        """The step that the user chose on the timeline. With None the view follows the latest."""
        self.worker, self._corrector = Worker(self), BackgroundTask(self)
        self.worker.job_ended.connect(self._on_run_ended)
        self._corrector.done.connect(self._on_corrected)
        self._corrector.failed.connect(self._fail)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._watch)

    @property
    def document(self) -> Document:
        assert self.loaded is not None
        return self.frame or self.loaded.document

    @property
    def state(self) -> State:
        return self.history.current

    @property
    def current_result(self) -> Result | None:
        """The result, if it belongs to the current state. Only then may it be edited or written."""
        return self.result if self._is_current else None

    @property
    def has_tracks(self) -> bool:
        """Whether the result on show is a frame that tracking had reached."""
        return bool(self.shown_frame and TRACK in self.shown_frame.result.segmentation.columns)

    @property
    def can_correct(self) -> bool:
        return self.current_result is not None and (self.frame is None or self.has_tracks)

    @property
    def run_output(self) -> RunOutput | None:
        """The displayed run's output, if the displayed result is exactly that run's result."""
        output = self.run and self.run.output
        return output if output and output.result is self.result else None

    @property
    def edits(self) -> Edits | TrackEdits:
        """The current result, in the form in which it is corrected and saved."""
        state = self.state
        if state.tracks:
            return state.tracks
        assert self._base is not None
        return (
            Edits(self._base, state.recipe) if state.needs_run or not state.edits else state.edits
        )

    @property
    def is_running(self) -> bool:
        return self._latest_run in self._pending

    @property
    def is_busy(self) -> bool:
        return self.is_running or self._corrector.is_busy

    @property
    def has_stored_clusters(self) -> bool:
        """Whether the clusters came with the file, so that no known recipe gives them."""
        state, stored = self.state, self.loaded and self.loaded.stored
        return bool(state.edits and not state.needs_run and state.edits.base is stored)

    @property
    def shows_corrections(self) -> bool:
        """Whether the result has corrections. Released ones stay in the state, but do not count."""
        return bool(self.state.is_corrected and self.result and self.result.segmentation.is_by_hand)

    @property
    def has_selection(self) -> bool:
        return bool(self.display.selected) or self.display.region is not None

    @property
    def steps(self) -> list[NumberedStep]:
        return self.run.steps if self.run else []

    @property
    def position(self) -> int:
        """The index of the displayed step in `steps`, or -1 if there are no steps."""
        return self._position_in(self.steps)

    @property
    def is_rewound(self) -> bool:
        """Whether the user has gone to a step before the latest one."""
        return self._step_number is not None

    @property
    def intermediate_step(self) -> RunStep | None:
        """The step at the position, unless that is a finished run's result."""
        run, steps = self.run, self.steps
        if run is None:
            return None
        if self._step_number is None and (self.frame or (run.output and run not in self._pending)):
            return None
        return steps[self._position_in(steps)].step

    def summary(self) -> list[str]:
        if self.loaded is None:
            return []
        run, points = self._latest_run, counted(len(self.document.cloud), "point")
        if run and run.job.has_ended and not run.output:
            return [points, run.job.status.name.lower()]
        if self.result is None:
            return [points]
        notes = ["corrected"] * self.shows_corrections
        if output := self.run_output:
            notes = [
                duration(output.seconds),
                *["approximate"] * bool(output.result.approximation),
                *notes,
            ]
        return [*self.result.summary(), *(notes or ["as saved"] * (self.frame is None))]

    def warm_up(self) -> None:
        self.worker.submit(Job(warm_up.load_common_kernels, "Getting ready"))

    def load(self, loaded: Loaded, history: UndoHistory) -> None:
        before = replace(self.display.for_other_clusters(), pinned=None, hidden_rows=None)
        fresh = DisplayOptions(on_light=before.on_light)
        classes = {**before.classes, **(loaded.classes or {})}
        self.display = replace(before if loaded.request.is_step else fresh, classes=classes)
        self.loaded, self.history, self.result, self._base = loaded, history, None, None
        self.frame = loaded.document if isinstance(loaded.document, FrameDocument) else None
        self._is_current, self.shown_frame = False, None
        if edits := self.state.edits:
            clusters = edits.base.segmentation
            self.document.last_colors = clusters.ids, clusters.columns[SWATCH]
        self.drop_runs()
        self.cloud_changed.emit()
        self._update()

    def show_frame(self, frame: ShownFrame) -> None:
        """Go to another frame of the recording. It must have been made for the current state."""
        self._corrector.cancel()
        self.frame, self._latest_run = frame.document, None
        self.display = replace(self.display, region=None, hidden_rows=None)
        self._take_frame(frame)
        self.frame_changed.emit()
        self.result_changed.emit()

    def catch_up(self) -> None:
        """Show the frame's tracks, if they have come since it was shown."""
        if self._is_tracked and not self._corrector.is_busy:
            shown = self.shown_frame
            if not (self.has_tracks and shown and shown.tracks is self.state.tracks):
                self._update_frame()

    def explain_frame(self) -> None:
        """Run the recipe on a frame at rest, for its steps and for what the recipe panel shows."""
        if self.frame and self.frame.cloud.valid_count and self._latest_run is None:
            self._start(Run(self.frame, self.state.recipe))
            self.run_requested.emit(self._latest_run)

    def push(self, state: State, gesture: Hashable = None) -> None:
        self.history.push(state, gesture)
        self._update()

    def correct(
        self,
        title: str,
        *corrections: Correction,
        edits: Edits | TrackEdits | None = None,
        gesture: Hashable = None,
    ) -> None:
        """Add corrections as one undo step: to `edits` if given, or else to the current ones."""
        edits = edits or self.edits
        if isinstance(edits, TrackEdits):
            assert self.frame is not None
            edits = edits.adding_in_frame(self.frame.number, corrections)
            if any(isinstance(each, Reassignment) for each in corrections):
                title += f" in Frame {self.frame.number + 1:,}"  # It may be undone from another.
        else:
            edits = replace(edits, corrections=edits.corrections + corrections)
        self.push(State.of(edits, title), gesture)

    def correct_tracks(self, title: str, *corrections: TrackCorrection) -> None:
        assert self.state.tracks is not None
        self.push(State.of(self.state.tracks.adding(*corrections), title))

    def release(self) -> None:
        """Unlock the selected clusters or else all, and run the recipe again."""
        assert self.result is not None
        title, edits, clusters = "Release Corrections", self.edits, self.result.segmentation
        if isinstance(edits, TrackEdits):
            groups = self.display.selected & GROUP_NAMES.keys()
            tracks = (*self.display.selected_tracks(clusters), *groups)
            self.push(
                State.of(edits.adding(TrackRelease(tracks or None)).again(self.state.recipe), title)
            )
            return
        chosen = list(self.display.selected) or [*clusters.ranking.ids, *GROUP_NAMES]
        corrections = *edits.corrections, Release(np.array(chosen, np.int32))
        self.push(State(edits.recipe, title, replace(edits, corrections=corrections)))

    def retract(self, gesture: Hashable) -> None:
        self.history.retract(gesture)
        self._update()

    def move(self, steps: int) -> None:
        """Undo if `steps` is negative, and redo if it is positive."""
        self.history.move(steps)
        self._update()

    def run_again(self) -> None:
        self.drop_runs()  # Otherwise a finished run of this recipe would be reused.
        if self.state.needs_run and not self.state.tracks:
            self._update()
        else:
            self.push(self.state.rerun(self.state.recipe, "Cluster Again"))

    def drop_runs(self) -> None:
        """Cancel and forget every run that was requested so far."""
        self.worker.cancel()
        self._pending = []
        self._latest_run = self.run = self._step_number = None
        self.step_changed.emit()

    def change_display(self, **changes: Any) -> None:
        if "is_isolated" in changes:
            changes["exceptions_elsewhere"] = frozenset()
        is_adding = QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ControlModifier
        if "selected" in changes and not (is_adding and changes["selected"]):
            changes["selected_elsewhere"] = frozenset()
        self.display = replace(self.display, **changes)
        self.display_changed.emit()

    def seek(self, position: int) -> None:
        if steps := self.steps:
            position = max(0, position)
            self._step_number = steps[position].number if position < len(steps) - 1 else None
            self.step_changed.emit()

    def seek_end(self) -> None:
        if self._step_number is not None:
            self.seek(len(self.steps))

    def _position_in(self, steps: list[NumberedStep]) -> int:
        if self._step_number is None:
            return len(steps) - 1
        found = bisect_left(steps, self._step_number, key=lambda each: each.number)
        return min(found, len(steps) - 1)

    def _update(self) -> None:
        """Start to compute the result of the current state."""
        state, run = self.state, self._latest_run
        output = run and not self.is_running and run.output
        self._is_current = False
        self._corrector.cancel()
        if state.tracks:
            self._update_frame()
        elif state.edits and not state.needs_run:
            if not (output and output.base is state.edits.base):
                self.drop_runs()
            self._corrector.request(partial(self.document.corrected, state.edits))
        elif run and output and (run.recipe, run.edits) == (state.recipe, state.edits):
            self._show(output.result, output.base, is_current=True)
        else:
            self._start(Run(self.document, state.recipe, state.edits))
        self.seek_end()
        self.state_changed.emit()
        self.run_requested.emit(self._latest_run)
        self.result_changed.emit()

    @property
    def _is_tracked(self) -> bool:
        tracks = self.state.tracks
        return bool(self.frame and tracks and self.frame.number < tracks.run.done)

    def _update_frame(self) -> None:
        """A frame that tracking has not reached is clustered by itself."""
        frame, state = self.frame, self.state
        assert frame is not None
        assert state.tracks is not None
        if not self._is_tracked and frame.cloud.valid_count:
            self._start(Run(frame, state.recipe, frame.kept_work(state.tracks)))
            return
        if self._latest_run and self._latest_run.recipe != state.recipe:
            self.drop_runs()
        self._corrector.request(partial(frame_to_show, frame, state.tracks, True))

    def _start(self, run: Run) -> None:
        if isinstance(run.recipe, AutoRecipe) or not run.differs_in_numbers_from(self._latest_run):
            self.drop_runs()
        self._latest_run = run
        self.worker.submit(run.job)
        live = (each for each in self._pending if each.job.status is not Status.CANCELLED)
        self._pending = [*live, run]
        self._poll.start()
        self._watch()

    def _watch(self) -> None:
        running, run = self.worker.running, self._latest_run
        has_steps = bool(run and run.history.entries)  # If it has, `auto` has chosen too.
        self._adopt_choice()
        if run is None or not self.is_running:
            self._poll.stop()
        elif running and running is not run.job and running.age > _PATIENCE:
            running.work.cancel()
        elif run.job.age > _LIVE_AFTER and has_steps:
            self._show_steps(run)

    def _adopt_choice(self) -> None:
        run = self._latest_run
        if run and isinstance(run.recipe, AutoRecipe) and (choice := run.document.pipeline.choice):
            run.recipe = choice.recipe
            self.history.adopt(choice.recipe)
            self.state_changed.emit()
            self.chose.emit(choice)

    def _on_run_ended(self, job: Job[Any]) -> None:
        run = next((each for each in self._pending if each.job is job), None)
        if run is None:
            return
        self._pending.remove(run)
        is_latest = run is self._latest_run
        self._adopt_choice()
        if run.output or (is_latest and run.history.entries):
            if run is not self.run:
                self.run, self._step_number = run, None
            if run.output and not self.frame:
                self._show(run.output.result, run.output.base, is_latest)
            elif run.output and self.frame and not (self._is_current or self._corrector.is_busy):
                assert self.state.tracks is not None
                frame = ShownFrame(self.frame, self.state.tracks, run.output.result, None)
                self._take_frame(frame, is_latest)
                self.result_changed.emit()
            self.step_changed.emit()
        if is_latest and job.status is Status.FAILED:
            self._fail(job.error)
        elif is_latest and job.status is Status.CANCELLED:
            self.result_changed.emit()
            self.run_cancelled.emit()

    def _show_steps(self, run: Run) -> None:
        if run is not self.run:
            self.run, self._step_number = run, None
        self.step_changed.emit()

    def _on_corrected(self, made: Result | ShownFrame) -> None:
        if isinstance(made, ShownFrame):
            self._take_frame(made)
            self.result_changed.emit()
        else:
            assert self.state.edits is not None
            self._show(made, self.state.edits.base, is_current=True)

    def _fail(self, error: Exception) -> None:
        self.failed.emit(error)
        self.result_changed.emit()

    def _show(self, result: Result, base: Result, is_current: bool) -> None:
        if self._base and self._base is not base:
            self.display = self.display.for_other_clusters()
        self._base = base
        self._take(result, is_current)
        self.result_changed.emit()

    def _take_frame(self, frame: ShownFrame, is_current: bool = True) -> None:
        """Within one run, the selection and the hidden clusters follow their tracks."""
        before, had_tracks, self.shown_frame = self.shown_frame, self.has_tracks, frame
        if before and before.tracks.run is not frame.tracks.run:
            self.display = self.display.for_other_clusters()
        elif before and not (before.document is frame.document and had_tracks):
            clusters = before.result.segmentation, frame.result.segmentation
            self.display = self.display.following(*clusters)
        self._take(frame.result, is_current)

    def _take(self, result: Result, is_current: bool) -> None:
        display = self.display
        if display.selected or display.hidden:
            groups = (group for group, size in result.group_sizes.items() if size)
            present = {*result.ranking.ids.tolist(), *groups}
            # The id of a cluster that was undone goes to the next new one, which must not hide.
            hidden = display.hidden & (present | GROUP_NAMES.keys())
            display = replace(display, selected=display.selected & present, hidden=hidden)
        classes = with_classes(display.classes, result.segmentation)
        self.display = display if classes is display.classes else replace(display, classes=classes)
        self.result, self._is_current = result, is_current
