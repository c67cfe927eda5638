"""Ties the recipe panel and guides to the bench: an edit starts a run, which reports back."""

import numpy as np
from PySide6.QtCore import QObject

from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN, likely_sensor
from workbench.core.arrays import Floats
from workbench.core.parameters import Kind
from workbench.document.job import Status
from workbench.document.run import Run
from workbench.document.state import State
from workbench.gui.actions import action
from workbench.gui.background.advisor import Advisor
from workbench.gui.bench import Bench
from workbench.gui.canvas import Canvas
from workbench.gui.commands.recalling import Recalling
from workbench.gui.gestures import Gestures
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.guides import GuidesPanel
from workbench.gui.panels.recipe import RecipePanel
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import choice_in_words


class Tuning(QObject):
    def __init__(self, bench: Bench, canvas: Canvas, banner: Banner) -> None:
        super().__init__(bench)
        self._bench, self._canvas, self._banner = bench, canvas, banner
        self._reported: tuple[object, ...] = ()
        self._preset: str | None = None
        self.gestures, self.advisor = Gestures(self), Advisor(self)
        self.panel, self.guides = RecipePanel(), GuidesPanel()
        self._recalling = Recalling(bench, self.panel)
        self.run_again = action(self, "&Cluster Again", bench.run_again, "Ctrl+R", "run")
        self.run_again.setEnabled(False)
        self._plain = action(self, "Plain clustering", lambda: self.panel.choose_preset(""))
        self._go_back = action(
            self, "Undo to get them back", lambda: bench.move(bench.history.steps_to_corrections)
        )

        self.panel.edited.connect(self.set_recipe)
        self.panel.refused.connect(banner.show_failure)
        self.panel.positions_wanted.connect(self._start_placing)
        self.panel.highlight.toggled.connect(lambda on: bench.change_look(highlight=on))
        self.guides.picked.connect(lambda name, value: self.panel.form.change(**{name: value}))
        self.advisor.changed.connect(self._show_guides)
        canvas.view.marker_moved.connect(self._move_start)
        canvas.view.marker_added.connect(lambda place: self._move_start(None, place))
        canvas.view.marker_removed.connect(lambda index: self._move_start(index, None))
        bench.cloud_changed.connect(self._show_cloud)
        bench.state_changed.connect(self._show_state)
        bench.runner.changed.connect(self._show_run)
        bench.runner.ended.connect(self._on_ended)

    def set_recipe(self, recipe: Recipe) -> None:
        bench = self._bench
        was_corrected = bench.state.is_corrected or bench.history.steps_to_corrections
        self._banner.outdate()
        if bench.loaded:
            bench.push(State(recipe, "Change Settings"), self.gestures.current)
        if was_corrected:
            self._banner.show_news("This run has none of your corrections.", self._go_back)

    def _show_cloud(self) -> None:
        bench, loaded = self._bench, self._bench.loaded
        assert loaded is not None
        self.panel.set_cloud(loaded.document.cloud)
        self.panel.highlight.setChecked(bench.look.highlight)
        self.run_again.setEnabled(True)
        is_same_preset = loaded.request.is_step and loaded.preset == self._preset
        self._preset = loaded.preset
        if loaded.problem:
            self._banner.show_failure(loaded.problem)
        elif loaded.project:
            if loaded.request.sequence:
                self._banner.show_news(f"This is the scan as saved in {loaded.project.name}.")
        elif loaded.stored:
            self._banner.show_news(
                "These are the clusters that the file was saved with.", self.run_again
            )
        elif loaded.preset and not (loaded.request.keep_recipe or is_same_preset):
            self._banner.show_news(choice_in_words(loaded.document.cloud), self._plain)

    def _show_state(self) -> None:
        bench = self._bench
        self.panel.show_recipe(bench.state.recipe)
        self._recalling.follow_state()
        self.advisor.follow(bench.runner.requested)
        if bench.state.is_corrected and any(map(self._banner.offers, (self._go_back, self._plain))):
            self._banner.outdate()
        self._reported = ()
        self._show_run()

    def _on_ended(self, run: Run) -> None:
        if run.job.status is Status.CANCELLED:
            self._banner.show_news(
                "Cancelled. There is no result for these settings yet.", self.run_again
            )

    def _show_run(self) -> None:
        runner = self._bench.runner
        run = runner.shown
        if (
            run
            and run.is_nudge_of(runner.requested)
            and self._reported != (run.job, run.job.status)
        ):
            self._reported = run.job, run.job.status
            self.panel.show_run(run)
            self.guides.show_used(runner.entries[-1].step.algorithm)
        # While earlier steps are looked at, the markers are those of the step.
        name = self._positions_name()
        given = name and getattr(self.panel.form.model, name)
        if (
            given
            and self._bench.loaded
            and (runner.is_running or runner.position == len(runner.entries) - 1)
        ):
            self._canvas.show_starts(
                self._bench.document.cloud.frame.to_local(np.array(given)[:, :3])
            )
        else:
            self._canvas.show_starts(None)

    def _show_guides(self) -> None:
        advisor, runner = self.advisor, self._bench.runner
        waiting = "Working out the plots…" if advisor.is_busy else "The plots come with a run."
        self.panel.form.show_guides(advisor.guides)
        self.guides.show_guides(advisor.guides, self.panel.form.model, advisor.problem or waiting)
        if runner.entries:
            self.guides.show_used(runner.entries[-1].step.algorithm)

    def _positions_name(self) -> str | None:
        specs = self.panel.form.model.specs()
        return next((spec.name for spec in specs if spec.kind is Kind.POSITIONS), None)

    def _start_placing(self) -> None:
        """From the centres on show, or from where the sensor was taken to be."""
        bench = self._bench
        markers, shown, entries = self._canvas.drawing.markers, bench.shown, bench.runner.entries
        if entries and isinstance(self.panel.form.model, RangeDBSCAN):
            self._set_starts(likely_sensor(entries[-1].step.prepared.points)[None])
        elif entries and len(markers):
            self._set_starts(markers)
        elif entries and shown and shown.result and shown.result.cluster_count:
            self._set_starts(shown.base.cloud.frame.to_local(shown.result.centers))
        else:
            self._banner.show_news("Placing by hand starts from a run.", self.run_again)

    def _move_start(self, index: int | None, place: Floats | None) -> None:
        """With no index it is added, and with no place removed, unless it is the last."""
        starts = [] if self._canvas.starts is None else list(self._canvas.starts)
        where = slice(len(starts), None) if index is None else slice(index, index + 1)
        starts[where] = [] if place is None else [place]
        if starts:
            self._set_starts(np.array(starts))

    def _set_starts(self, places: Floats) -> None:
        if name := self._positions_name():
            self.panel.form.change(**{name: self._bench.document.cloud.frame.to_source(places)})
