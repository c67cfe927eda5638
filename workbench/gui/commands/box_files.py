"""Writes a frame's boxes, and scores a frame or a recording against labelled boxes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from workbench.core.work import Work
from workbench.document.report import TrueBoxes
from workbench.document.tracks import TrackEdits
from workbench.formats.boxes import BoxOptions, MissingCalibrationError
from workbench.formats.poses import Calibration
from workbench.gui.actions import action
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.box_files import export_boxes
from workbench.pipeline.result import Result
from workbench.pipeline.truth import BoxTruth, ObjectScore, is_file_per_frame, score_sweep
from workbench.sequences.scoring import SequenceScorer


class BoxActions(QObject):
    def __init__(
        self,
        controller: Controller,
        window: QWidget,
        writer: BackgroundWriter,
        banner: Banner,
        inspector: Inspector,
        usual_folder: Callable[[], Path],
    ) -> None:
        super().__init__(controller)
        self._controller, self._window, self._writer = controller, window, writer
        self._banner, self._inspector, self._usual_folder = banner, inspector, usual_folder
        self._truth: tuple[Path, Path | None] = Path(), None
        """The boxes that were chosen last, and their calibration."""
        self.scoring = BackgroundTask(self)
        self.scoring.done.connect(self._show_score)
        self.scoring.failed.connect(self._show_failure)
        self.openpcdet = action(self, "As &OpenPCDet's Text…", self._ask_export)
        tip = "They hold what the camera sees, so they need its calibration"
        self.kitti = action(self, "As &KITTI's Labels…", self._ask_kitti_export, tip=tip)
        menu = QMenu(window)
        menu.addActions([self.openpcdet, self.kitti])
        self.export = menu.menuAction()
        tip = "Precision, recall and F1 against OpenPCDet's or KITTI's labelled boxes"
        self.score = action(self, "Score Against Bo&xes…", self._ask_truth, tip=tip)
        self._again = action(self, "Score Again", lambda: self.score_against(*self._truth))
        self._choose_calibration = action(self, "Choose Calibration…", self._ask_calibration)
        controller.cloud_changed.connect(self.scoring.cancel)
        controller.result_changed.connect(self._enable)
        self._enable()

    def write(self, path: Path, calibration: Calibration | Path | None = None) -> None:
        def order(result: Result) -> None:
            options = BoxOptions()
            self._writer.write(path, lambda _: export_boxes(path, result, calibration, options))

        self._writer.when_ready(path, order)

    def score_against(self, truth: Path, calibration: Path | None = None) -> None:
        self._truth = truth, calibration
        if tracks := self._controller.state.tracks:
            self.scoring.request(partial(_score_tracks, tracks, truth, calibration), "Scoring")
        elif result := self._controller.current_result:
            self.scoring.request(partial(_score_sweep, result, truth, calibration), "Scoring")

    def _ask_export(self, calibration: Calibration | Path | None = None) -> None:
        name = self._usual_folder() / f"{self._controller.document.stem}_boxes"
        kind = "KITTI labels" if calibration else "OpenPCDet boxes"
        if path := ask.target(self._window, name, {kind: [".txt"]}):
            self.write(path, calibration)

    def _ask_kitti_export(self) -> None:
        frame = self._controller.frame
        own = frame.sequence.calibration if frame else None
        if calibration := own or self._asked_calibration(self._usual_folder()):
            self._ask_export(calibration)

    def _asked_calibration(self, folder: Path) -> Path | None:
        kinds, title = {"KITTI calibration": [".txt"]}, "Choose the camera's calibration"
        return next(iter(ask.files(self._window, folder, kinds, title)), None)

    def _ask_truth(self) -> None:
        kinds = {"OpenPCDet's or KITTI's boxes": [".txt"]}
        if paths := ask.files(self._window, self._usual_folder(), kinds):
            self.score_against(paths[0])

    def _ask_calibration(self) -> None:
        if calibration := self._asked_calibration(self._truth[0].parent):
            self.score_against(self._truth[0], calibration)

    def _show_score(self, scored: tuple[ObjectScore, TrueBoxes]) -> None:
        """From now on the clusters panel scores what is on show, after every change."""
        score, boxes = scored
        self._inspector.score_against(boxes)
        self._banner.show_message(f"{score}.", self._again)

    def _show_failure(self, error: Exception) -> None:
        if isinstance(error, MissingCalibrationError):
            text = f"{self._truth[0].name} has KITTI's labels, which need the camera's calibration."
            self._banner.show_failure(text, self._choose_calibration)
        else:
            self._controller.failed.emit(error)

    def _enable(self) -> None:
        self.export.setText(f"Export &Boxes{' of This Frame' * bool(self._controller.frame)}")
        self.export.setEnabled(self._controller.loaded is not None)
        self.score.setEnabled(self._controller.current_result is not None)


def _score_sweep(
    result: Result, truth: Path, calibration: Path | None, work: Work
) -> tuple[ObjectScore, TrueBoxes]:
    boxes = BoxTruth(truth, calibration, BoxOptions())
    return score_sweep(result, boxes), TrueBoxes(truth.name, lambda new, _: score_sweep(new, boxes))


def _score_tracks(
    tracks: TrackEdits, truth: Path, calibration: Path | None, work: Work
) -> tuple[ObjectScore, TrueBoxes]:
    """The file of any one frame stands for its folder."""
    truth = truth.parent if is_file_per_frame(truth) else truth
    scorer = SequenceScorer(tracks.run.sequence, truth, calibration, BoxOptions())
    score = scorer.of_all(frame.result for frame in tracks.frames(work))
    return score, TrueBoxes(truth.name, scorer.of_frame)
