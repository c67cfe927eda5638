"""The `track` command."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from workbench.cli import commands
from workbench.cli.flags import add_flags, from_flags
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.wording import duration
from workbench.core.work import Work
from workbench.formats import ReadOptions, WriteOptions
from workbench.pipeline.recipe_file import PRESET_NAMES, load_recipe
from workbench.sequences.exporting import TABLE, TrackExport, export_tracks
from workbench.sequences.opening import read_sequence
from workbench.sequences.scoring import SequenceScorer
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.frames import track_frames
from workbench.sequences.tracking.model import TrackedFrame, Tracking


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recipe",
        metavar="RECIPE",
        help=f"{', '.join(PRESET_NAMES)} or a TOML file. Or a saved project, whose corrected "
        "tracks are written; it needs a SEQUENCE only if its recording has moved",
    )
    parser.add_argument(
        "files", metavar="SEQUENCE", type=Path, nargs="*", help="A ROS bag or a folder of frames"
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="The folder for all files")
    parser.add_argument(
        "--table",
        metavar="FILE",
        type=Path,
        help=f"The clusters of all frames, as .csv or .json (default: OUT/{TABLE})",
    )
    parser.add_argument(
        "--score",
        metavar="TRUTH",
        help="Score against a field, KITTI's tracking labels, or a folder of each frame's boxes",
    )
    parser.add_argument("--force", action="store_true", help="Replace an earlier export")
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON")
    add_flags(parser, "what is written", TrackExport).add_argument(
        "--calibration",
        metavar="FILE",
        type=Path,
        help="A KITTI calibration (default: the sequence's own)",
    )
    add_flags(parser, "tracking", Tracking)
    add_flags(parser, "reading", ReadOptions)
    add_flags(parser, "writing clouds", WriteOptions)
    parser.set_defaults(run=track)


def track(arguments: Namespace) -> None:
    options, writing = from_flags(TrackExport, arguments), from_flags(WriteOptions, arguments)
    with commands.progress_bar("Tracking") as work:
        started = time.perf_counter()
        sequence, frames = _frames(arguments, work)
        if sequence.notice:
            print(sequence.notice, file=sys.stderr)
        scorer = arguments.score and SequenceScorer(
            sequence, arguments.score, arguments.calibration, options
        )
        report = export_tracks(
            sequence,
            _scored(frames, scorer) if scorer else frames,
            arguments.output,
            options,
            work,
            table=arguments.table,
            calibration=arguments.calibration,
            writing=writing,
            force=arguments.force,
            inputs=[Path(arguments.recipe), *(scorer.files if scorer else ())],
        )
        seconds = time.perf_counter() - started
    facts: commands.Facts = {"frames": report.frames, "tracks": report.tracks, "seconds": seconds}
    facts["notes"] = [*filter(None, [sequence.notice, report.notice])]
    facts["score"] = scorer.score.means() if scorer else None
    heading = f"{report} in {duration(seconds)} ({report.frames / seconds:.3g} frames a second)"
    lines = heading, report.notice, scorer and scorer.score
    commands.print_summary(arguments, lambda: facts, lines, report.written)


def _scored(frames: Iterator[TrackedFrame], scorer: SequenceScorer) -> Iterator[TrackedFrame]:
    for frame in frames:
        scorer.add(frame.number, frame.result)
        yield frame


def _frames(arguments: Namespace, work: Work) -> tuple[CloudSequence, Iterator[TrackedFrame]]:
    if Path(arguments.recipe).suffix.lower() == ".pcw" and len(arguments.files) <= 1:
        return _corrected_frames(arguments, work)
    if len(arguments.files) != 1:
        raise WorkbenchError("give a recipe and then one ROS bag or folder of frames")
    recipe, tracking = load_recipe(arguments.recipe), from_flags(Tracking, arguments)
    sequence = read_sequence(arguments.files[0], work, **dict(from_flags(ReadOptions, arguments)))
    return sequence, track_frames(sequence, recipe, tracking, work)


def _corrected_frames(
    arguments: Namespace, work: Work
) -> tuple[CloudSequence, Iterator[TrackedFrame]]:
    from workbench.document.track_project import load_tracks

    for name in (*Tracking.model_fields, *ReadOptions.model_fields):
        if name in arguments:
            raise ParameterError(name, "cannot be used with a project, which has its own settings")
    tracks = load_tracks(Path(arguments.recipe), Work(), *arguments.files).tracks
    return tracks.run.sequence, tracks.frames(work)
