"""Scores a recording's tracked frames against its ground truth."""

import os
from collections.abc import Iterable
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.formats.boxes import BoxOptions
from workbench.pipeline.result import Result
from workbench.pipeline.truth import BoxTruth, FieldTruth, ObjectScore, Truth, names_boxes
from workbench.sequences.frame_writers import kitti_frames
from workbench.sequences.sequence import CloudSequence


class SequenceScorer:
    """`truth` is a field, a file of tracking labels, or a folder with a file for each frame."""

    def __init__(
        self,
        sequence: CloudSequence,
        truth: str | Path,
        calibration: Path | None,
        options: BoxOptions,
    ) -> None:
        self._sequence, self._numbers, self.score = sequence, kitti_frames(sequence), ObjectScore()
        self._truth: Truth = FieldTruth(str(truth))
        self.files: list[Path] = []
        """Those of the truth, which no output may replace."""
        if not names_boxes(truth):
            return
        self._truth = boxes = BoxTruth(Path(truth), calibration or sequence.calibration, options)
        if boxes.is_of_one_frame and len(sequence) > 1:
            raise WorkbenchError(
                f"{boxes.path.name} holds no tracking labels; give the folder of all frames"
            )
        boxes.check_covers(self._numbers)
        per_frame = (boxes.path / f"{sequence.name(each)}.txt" for each in range(len(sequence)))
        self.files = list(filter(os.path.isfile, [boxes.path, *per_frame]))
        if not self.files:
            raise WorkbenchError(
                f"{boxes.path} has no file for any frame, such as {sequence.name(0)}.txt"
            )

    def add(self, index: int, result: Result) -> None:
        self._add_to(self.score, result, index)

    def of_frame(self, result: Result, index: int) -> ObjectScore:
        """One frame's own score, which `score` does not count."""
        self._add_to(score := ObjectScore(), result, index)
        return score

    def of_all(self, results: Iterable[Result]) -> ObjectScore:
        for index, result in enumerate(results):
            self.add(index, result)
        return self.score

    def _add_to(self, score: ObjectScore, result: Result, index: int) -> None:
        score.add(result, self._truth, self._sequence.name(index), self._numbers[index])
