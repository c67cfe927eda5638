"""Ties the panels to the runs: an edit starts a run, and what a run finds reaches the panels."""

import numpy as np
from PySide6.QtCore import QObject

from workbench.core.arrays import Floats
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.parameters import Kind
from workbench.core.wording import duration
from workbench.document.job import State
from workbench.document.run import Run
from workbench.gui.actions import action
from workbench.gui.advisor import Advisor
from workbench.gui.canvas import Canvas
from workbench.gui.opener import Opened
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.clustering import ClusteringPanel
from workbench.gui.panels.guides import GuidesPanel
from workbench.gui.panels.status import StatusLine
from workbench.gui.runner import Runner
from workbench.gui.view import CloudView
from workbench.pipeline.recipe import Recipe

_GROUPS = {NOISE: "noise", GROUND: "ground", LEFT_OUT: "left out"}


class Session(QObject):
    def __init__(self, runner: Runner, view: CloudView, banner: Banner, status: StatusLine) -> None:
        super().__init__(runner)
        self._runner, self._banner, self._status = runner, banner, status
        self._opened: Opened | None = None
        self._picked_row: int | None = None
        self._reported: tuple[object, ...] = ()
        self.panel, self.guides = ClusteringPanel(), GuidesPanel()
        self.canvas, self.advisor = Canvas(view), Advisor(self)
        self.run_again = action(self, "&Cluster Again", "", self.run, "Ctrl+R", "run")
        self.run_again.setEnabled(False)

        self.panel.edited.connect(self.run)
        self.panel.refused.connect(banner.show_failure)
        self.panel.positions_wanted.connect(self._start_placing)
        self.panel.highlight.toggled.connect(runner.set_highlight_result)
        self.guides.picked.connect(lambda name, value: self.panel.form.change(**{name: value}))
        self.canvas.starts_edited.connect(self._set_starts)
        self.advisor.changed.connect(self._show_guides)
        view.point_clicked.connect(self._pick)
        runner.drawn.connect(self.canvas.show_drawing)
        runner.changed.connect(self._report)
        runner.ended.connect(self._on_ended)
        runner.failed.connect(banner.show_failure)

    def show_cloud(self, opened: Opened) -> None:
        self._opened, self._picked_row = opened, None
        self._runner.clear()
        self.canvas.view.set_scene(opened.scene, keep_camera=opened.request.keep_settings)
        self.canvas.show_drawing(opened.drawing)
        self.panel.set_cloud(opened.document.cloud, opened.request.keep_settings)
        self.run_again.setEnabled(True)
        if opened.document.stored:
            self.advisor.follow(None)
            self._banner.show_news(
                "These are the clusters that the file was saved with.", self.run_again
            )
            self._report()
        else:
            self._start()

    def run(self) -> None:
        if self._opened:
            self._banner.outdate()
            self._start()

    def _start(self) -> None:
        assert self._opened is not None
        run = Run(
            self._opened.document,
            Recipe(self.panel.form.model, features=self.panel.features.features),
        )
        self.advisor.follow(run)
        self._runner.start(run)
        self._show_starts()

    def _on_ended(self, run: Run) -> None:
        if run.job.state is State.CANCELLED:
            self._banner.show_news(
                "Cancelled. There is no result for these settings yet.", self.run_again
            )
        self._report()

    def _report(self) -> None:
        run, latest = self._runner.shown, self._runner.requested
        if run and latest and self._reported != (state := (run, run.job.state)):
            self._reported = state
            if run.is_nudge_of(latest):
                self.panel.show_run(run)
                self.guides.show_used(run.history.entries[-1].step.algorithm)
        if run is None:
            self._reported = ()
        self._status.show_summary(self._counts())
        self._show_starts()
        self._show_pick()

    def _counts(self) -> list[str]:
        runner = self._runner
        if self._opened is None:
            return []
        if runner.requested and not runner.is_running and not runner.requested.finished:
            return [self._opened.summary[0], runner.requested.job.state.name.lower()]
        if finished := runner.shown and runner.shown.finished:
            note = ["approximate"] if finished.result.approximation else []
            return [*finished.summary, duration(finished.seconds), *note]
        return self._opened.summary[:1] if runner.requested else self._opened.summary

    def _show_guides(self) -> None:
        advisor, algorithm = self.advisor, self.panel.form.model
        waiting = "Working out the plots…" if advisor.is_busy else "There are no plots to show."
        self.panel.show_guides(advisor.guides)
        self.guides.show_guides(advisor.guides, algorithm, advisor.problem or waiting)
        if self._runner.entries:
            self.guides.show_used(self._runner.entries[-1].step.algorithm)

    def _positions_name(self) -> str | None:
        specs = self.panel.form.model.specs()
        return next((spec.name for spec in specs if spec.kind is Kind.POSITIONS), None)

    def _start_placing(self) -> None:
        """From the centres on show."""
        drawing, finished = self.canvas.drawing, self._runner.shown and self._runner.shown.finished
        if drawing and len(drawing.markers):
            self._set_starts(drawing.markers)
        elif finished and self._opened:
            self._set_starts(self._opened.document.cloud.frame.to_local(finished.result.centers))

    def _set_starts(self, places: Floats) -> None:
        if self._opened and (name := self._positions_name()):
            self.panel.form.change(**{name: self._opened.document.cloud.frame.to_source(places)})

    def _show_starts(self) -> None:
        """While earlier steps are looked at, the markers are those of the step."""
        runner, name = self._runner, self._positions_name()
        given = name and getattr(self.panel.form.model, name)
        if (
            self._opened
            and given
            and (runner.is_running or runner.position == len(runner.entries) - 1)
        ):
            self.canvas.show_starts(self._opened.document.cloud.frame.to_local(np.array(given)))
        else:
            self.canvas.show_starts(None)

    def _pick(self, row: int) -> None:
        self._picked_row = None if row < 0 else row
        self._show_pick()

    def _show_pick(self) -> None:
        row, run = self._picked_row, self._runner.shown
        if row is None or self._opened is None:
            self.canvas.show_pick(None, None, False)
            self._status.picked.clear()
            return
        cloud, radius, is_ball = self._opened.document.cloud, None, False
        facts = [f"Point at {', '.join(f'{value:.9g}' for value in cloud.xyz[row].round(7))}"]
        if run:
            step = run.history.entries[-1].step
            space, reach = step.prepared.space, step.algorithm.reach
            radius = reach / space.column_weights[0] if reach and space.position_axes else None
            is_ball = space.position_axes == 3 and not self._opened.scene.is_flat
        if finished := run and run.finished:
            label = int(finished.result.labels[row])
            facts.append(_GROUPS.get(label) or f"cluster {label}")
            facts += [
                f"{name} {values[row]:.3g}" for name, values in finished.result.fields.items()
            ]
        self.canvas.show_pick(cloud.positions[row], radius, is_ball)
        self._status.picked.setText("   ·   ".join(facts))
