"""What the window is working on: the cloud, the undo history, the clusters, and their look."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from workbench.analysis.coloring import Colored
from workbench.core.arrays import Indices
from workbench.core.wording import counted, duration
from workbench.document.document import Document
from workbench.document.job import Status
from workbench.document.look import Look
from workbench.document.outcome import GROUP_NAMES, Base, Outcome
from workbench.document.reading import Loaded
from workbench.document.run import Run
from workbench.document.state import State
from workbench.document.undo import UndoHistory
from workbench.gui.background.latest import Latest
from workbench.gui.background.runner import Runner
from workbench.pipeline.recipe import Recipe


class Bench(QObject):
    """Commands change the state; its outcome follows in the background; panels watch both."""

    cloud_changed = Signal()
    state_changed = Signal()
    outcome_changed = Signal()
    """`outcome` or `shown`, or whether an outcome is still to come."""
    look_changed = Signal()
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.loaded: Loaded | None = None
        self.history = UndoHistory([State(Recipe())])
        self.outcome: Outcome | None = None
        """Of the current state, once it is ready. Only this may be corrected or written."""
        self.shown: Outcome | None = None
        """The latest that was ready, which stays on show meanwhile."""
        self.look = Look()
        self.runner, self._corrector = Runner(self), Latest(self)
        self.runner.changed.connect(self._adopt_shown_run)
        self.runner.ended.connect(self._on_run_ended)
        self._corrector.done.connect(self._finish)
        self._corrector.failed.connect(self._fail)

    @property
    def document(self) -> Document:
        assert self.loaded is not None
        return self.loaded.document

    @property
    def state(self) -> State:
        return self.history.current

    @property
    def is_busy(self) -> bool:
        return self.runner.is_running or self._corrector.is_busy

    @property
    def state_with_labels(self) -> State:
        """The current state, tied to its outcome so that it can be corrected or saved."""
        assert self.outcome is not None
        return self.state if self.state.base else replace(self.state, base=self.outcome.base)

    @property
    def has_stored_clusters(self) -> bool:
        """Whether they came with the file, so that no recipe of ours is known to give them."""
        return bool(self.loaded and self.loaded.stored and self.state.base is self.loaded.stored)

    @property
    def has_selection(self) -> bool:
        return bool(self.look.selected) or self.look.region is not None

    def swatches_for(self, base: Base) -> Indices:
        """Those on show, if they are for these clusters: corrections may have added some."""
        return self.shown.swatches if self.shown and self.shown.base is base else base.swatches

    def summary(self) -> list[str]:
        if self.loaded is None:
            return []
        run = self.runner.requested
        points = counted(len(self.document.cloud), "point")
        if run and run.job.has_ended and not run.finished:
            return [points, run.job.status.name.lower()]
        if self.shown is None:
            return [points]
        finished = self.runner.shown and self.runner.shown.finished
        if finished and finished.outcome is self.shown:
            note = ["approximate"] if finished.result.approximation else []
            return [*self.shown.summary, duration(finished.seconds), *note]
        return [*self.shown.summary, "corrected" if self.state.is_corrected else "as saved"]

    def load(self, loaded: Loaded, history: UndoHistory) -> None:
        kept = replace(self.look.for_other_clusters(), pinned=None)
        self.look = kept if loaded.request.is_step else Look(on_light=kept.on_light)
        self.loaded = loaded
        self.history = history
        self.outcome = None
        self.shown = None
        if base := self.state.base:
            self.document.last_colored = Colored(base.ids, base.swatches)
        self.runner.clear()
        self.cloud_changed.emit()
        self._realise()

    def push(self, state: State, gesture: Hashable = None) -> None:
        self.history.push(state, gesture)
        self._realise()

    def retract(self, gesture: Hashable) -> None:
        self.history.retract(gesture)
        self._realise()

    def move(self, steps: int) -> None:
        """Undo, or with a positive number redo."""
        self.history.move(steps)
        self._realise()

    def run_again(self) -> None:
        if self.state.base:
            self.push(State(self.state.recipe, "Cluster Again"))
        else:
            self.runner.clear()  # Or a finished run of this recipe would be taken as it is.
            self._realise()

    def change_look(self, **changes: Any) -> None:
        self.look = replace(self.look, **changes)
        self.look_changed.emit()

    def _realise(self) -> None:
        state, run = self.state, self.runner.requested
        finished = run and not self.runner.is_running and run.finished
        self.outcome = None
        self._corrector.cancel()
        if state.base:
            if not (finished and finished.outcome.base is state.base):
                self.runner.clear()
            self._corrector.request(partial(state.outcome, self.swatches_for(state.base)))
        elif run and finished and run.recipe == state.recipe:
            self._finish(finished.outcome)
        else:
            self.runner.start(Run(self.document, state.recipe))
        self.runner.seek_end()
        self.state_changed.emit()
        self.outcome_changed.emit()

    def _adopt_shown_run(self) -> None:
        finished = self.runner.shown and self.runner.shown.finished
        if finished and self.runner.is_running and self.shown is not finished.outcome:
            self._show(finished.outcome)

    def _on_run_ended(self, run: Run) -> None:
        if run.finished:
            self._finish(run.finished.outcome)
        elif run.job.status is Status.FAILED:
            self._fail(run.job.error)
        else:
            self.outcome_changed.emit()

    def _finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self._show(outcome)

    def _fail(self, error: Exception) -> None:
        self.failed.emit(error)
        self.outcome_changed.emit()

    def _show(self, outcome: Outcome) -> None:
        look = self.look
        if self.shown and self.shown.base is not outcome.base:
            self.look = look.for_other_clusters()
        elif look.selected or look.hidden:
            groups = (group for group, size in outcome.group_sizes.items() if size)
            present = {*outcome.ranking.ids.tolist(), *groups}
            # The id of a cluster that was undone goes to the next new one, which must not hide.
            hidden = look.hidden & (present | GROUP_NAMES.keys())
            self.look = replace(look, selected=look.selected & present, hidden=hidden)
        self.shown = outcome
        self.outcome_changed.emit()
