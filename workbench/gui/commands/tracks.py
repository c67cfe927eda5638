"""The commands for a recording's tracks: join, cut, flip, trails, options and export."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from workbench.analysis.scores import BACKGROUND
from workbench.core.work import Work
from workbench.document.document import State
from workbench.document.frames import trails
from workbench.gui.actions import action, toggle
from workbench.gui.background.player import Player
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.canvas import Canvas, Layer
from workbench.gui.commands.exports import ExportActions
from workbench.gui.controller import Controller
from workbench.gui.dialogs.tracking import TrackExportDialog, TrackingDialog
from workbench.gui.panels.banner import Banner
from workbench.pipeline.result import Result
from workbench.segmentation.model import CLASS, SPEED, TRACK
from workbench.sequences.corrections import YAW, Cut, Entry, Flip, Join, TrackAnnotation
from workbench.sequences.exporting import ExportExistsError, TrackExport, TrackReport, export_tracks

_MOST_TRAILS = 200


class TrackActions(QObject):
    def __init__(
        self,
        controller: Controller,
        player: Player,
        canvas: Canvas,
        banner: Banner,
        window: QWidget,
    ) -> None:
        super().__init__(controller)
        self._controller, self._canvas, self._banner = controller, canvas, banner
        self._window = window
        self._seen_as: dict[int, str] = {}
        """The latest class that each selected track has been shown with."""
        tip = "Make the selected tracks one. Ctrl+click selects another, in any frame"
        self.join = action(self, "&Join Tracks", self._join, "J", tip=tip)
        tip = "Give the selected track a new number from this frame on"
        self.cut = action(self, "Cu&t Track Here", self._cut, "K", tip=tip)
        tip = "Turn the selected boxes round, in all their frames"
        self.flip = action(self, "Flip &Heading", self._flip, "U", tip=tip)
        tip = "Draw where moving and selected tracks have been in the last seconds"
        self.trails = toggle(self, "T&rails", None, "Shift+T", tip=tip)
        self.trails.setChecked(True)
        self.options = action(self, "&Tracking Options…", self._ask_options)
        self.corrections = self.join, self.cut, self.flip
        for command, brief in zip(self.corrections, ("Join", "Cut", "Flip"), strict=True):
            command.setIconText(brief)
        self._resume = action(self, "Go on tracking", player.track)
        player.stopped_tracking.connect(self._on_stopped)
        for signal in controller.result_changed, controller.display_changed, self.trails.toggled:
            signal.connect(self._refresh)
        controller.step_changed.connect(self._draw_trails)
        self._refresh()

    @property
    def _selected(self) -> list[int]:
        controller = self._controller
        if not (controller.frame and controller.can_correct and controller.result):
            return []
        return sorted(controller.display.selected_tracks(controller.result.segmentation))

    def _join(self) -> None:
        """The lowest number is that of the track that began first."""
        controller, (track, *others) = self._controller, self._selected
        assert controller.result is not None
        ids, sizes = controller.result.ranking
        here = np.flatnonzero(np.isin(ids, list(controller.display.selected)))
        name = self._class_of_all([track, *others])
        classing = [TrackAnnotation((track,), "class", name)] * bool(name)
        controller.correct_tracks("Join Tracks", Join(track, tuple(others)), *classing)
        if len(here):  # The largest of them takes the others' points.
            here = here[np.argsort(ids[here])]
            controller.change_display(selected=frozenset({int(ids[here[sizes[here].argmax()]])}))
        else:
            controller.change_display(selected_elsewhere=frozenset({track}))
        kind = f", of the class {name}" * bool(name)
        self._banner.show_message(f"Joined {len(others) + 1} tracks as track {track}{kind}.")

    def _class_of_all(self, tracks: list[int]) -> str:
        """The user's own class, or else a suggested one. A road user's goes before a bush's."""
        assert self._controller.state.tracks is not None
        entries = self._controller.state.tracks.entries
        given = {each: entries.get(each, Entry()).class_name for each in tracks}
        seen = (self._seen_as.get(each, "") for each in tracks if given[each] is None)
        suggested = min(filter(None, seen), key=lambda name: name in BACKGROUND, default="")
        return next(filter(None, given.values()), suggested)

    def _note_classes(self) -> None:
        controller = self._controller
        if controller.has_tracks and (result := controller.current_result):
            ids = [each for each in controller.display.selected if each >= 0]
            tracks, names = (result.segmentation.column(n)[ids].tolist() for n in (TRACK, CLASS))
            here, before = dict(zip(tracks, names, strict=True)), self._seen_as
            self._seen_as = {n: here.get(n) or before.get(n, "") for n in self._selected}

    def _cut(self) -> None:
        controller, (track,) = self._controller, self._selected
        assert controller.frame is not None
        assert controller.state.tracks is not None
        cut = Cut(track, controller.frame.number, controller.state.tracks.run.numbers.new())
        controller.correct_tracks("Cut Track", cut)
        self._banner.show_message(f"From this frame on, track {track} is track {cut.new}.")

    def _flip(self) -> None:
        self._controller.correct_tracks("Flip Heading", Flip(tuple(self._with_headings())))

    def _with_headings(self) -> list[int]:
        controller = self._controller
        if not (self._selected and controller.result):
            return []
        columns = controller.result.segmentation.columns
        ids = [each for each in controller.display.selected if each >= 0 and YAW in columns]
        return [int(columns[TRACK][each]) for each in ids if np.isfinite(columns[YAW][each])]

    def _ask_options(self) -> None:
        controller, tracks = self._controller, self._controller.state.tracks
        assert tracks is not None
        dialog = TrackingDialog(self._window, tracks.run.tracking)

        def apply() -> None:
            state = controller.state
            if state.tracks and dialog.form.model != state.tracks.run.tracking:
                again = state.tracks.again(state.recipe, dialog.form.model)
                controller.push(State.of(again, "Change Settings"))

        dialog.accepted.connect(apply)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _on_stopped(self, error: Exception | None) -> None:
        if error:
            self._banner.show_failure(f"Tracking has stopped. {error}", self._resume)
        else:
            self._banner.show_message("Tracking has stopped.", self._resume)

    def _refresh(self) -> None:
        frame, count = self._controller.frame, len(self._selected)
        for command in *self.corrections, self.trails, self.options:
            command.setVisible(frame is not None)
        self.join.setEnabled(count > 1)
        self.cut.setEnabled(count == 1 and frame is not None and frame.number > 0)
        self.flip.setEnabled(bool(self._with_headings()))
        self._note_classes()
        self._draw_trails()

    def _draw_trails(self) -> None:
        controller, shown = self._controller, self._controller.shown_frame
        is_wanted = self.trails.isChecked() and not controller.intermediate_step
        if not (shown and controller.has_tracks and is_wanted):
            self._canvas.show_layer("trails", None)
            return
        clusters, display = shown.result.segmentation, controller.display
        ids = clusters.ranking.ids
        ids = ids[(clusters.columns[SPEED][ids] > 0) | np.isin(ids, list(display.selected))]
        ids = ids[~np.isin(ids, display.hidden_in(clusters))]
        wanted = [*display.selected_elsewhere, *clusters.columns[TRACK][ids].tolist()]
        lines = trails(shown.tracks, shown.document.number, wanted[:_MOST_TRAILS])
        self._canvas.show_layer("trails", Layer(*lines))


class TrackExportActions(QObject):
    """An export waits for tracking, and has the settings and corrections of when it began."""

    def __init__(
        self,
        controller: Controller,
        window: QWidget,
        writer: BackgroundWriter,
        banner: Banner,
        exports: ExportActions,
    ) -> None:
        super().__init__(controller)
        self._controller, self._window, self._writer = controller, window, writer
        self._banner, self._exports = banner, exports
        self._options = TrackExport(boxes="openpcdet")
        self._parent_folder: Path | None = None
        self._replacing: Callable[[], None] = lambda: None
        self._replace = action(self, "Replace the files", lambda: self._replacing())
        exports.recording_wanted.connect(self._ask)

    def export(
        self, folder: Path, options: TrackExport, calibration: Path | None, force: bool = False
    ) -> None:
        def order(_: Result) -> None:
            tracks, writing = self._controller.state.tracks, self._exports.write_options
            assert tracks is not None
            outcome: list[TrackReport] = []

            def write(work: Work) -> None:
                given = tracks.run.sequence, tracks.frames(work), folder, options, work
                with suppress(ExportExistsError):
                    outcome.append(
                        export_tracks(*given, calibration=calibration, writing=writing, force=force)
                    )

            self._replacing = partial(self.export, folder, options, calibration, True)
            self._writer.write(folder, write, lambda: self._report(folder, *outcome))

        self._writer.when_ready(folder, order)

    def _report(self, folder: Path, report: TrackReport | None = None) -> None:
        if report is None:
            text = f"Nothing was written: {folder} has an earlier export."
            self._banner.show_failure(text, self._replace)
        else:
            self._banner.show_message(f"Wrote {report} to {folder}. {report.notice}".strip())

    def _ask(self) -> None:
        frame = self._controller.frame
        assert frame is not None
        path = frame.sequence.path.absolute()
        parent = self._parent_folder or self._exports.usual_folder()
        folder = parent.absolute() / f"{path.stem if frame.files else 'drive'}_tracks"
        dialog = TrackExportDialog(self._window, frame.sequence, folder, self._options)

        def start() -> None:
            if chosen := dialog.folder.path:
                self._options, self._parent_folder = dialog.form.model, chosen.parent
                self.export(chosen, self._options, dialog.calibration.path)

        dialog.accepted.connect(start)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
