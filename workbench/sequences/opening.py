"""Opens a path as a sequence, and tells which paths are sequences."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats import ReadOptions, is_recording
from workbench.formats.common.files import AnyPath, failures_of
from workbench.formats.reading import checked_reader
from workbench.formats.ros.paths import METADATA
from workbench.pipeline.inputs import CloudLike
from workbench.sequences.folders import FolderSequence, frame_files
from workbench.sequences.sequence import CloudSequence, CloudsInMemory


def read_sequence(path: AnyPath, work: Work | None = None, **options: Any) -> CloudSequence:
    """Open a recording or a folder of frames. The options are those of `ReadOptions`."""
    path, chosen = Path(path), ReadOptions(**options)
    if path.name == METADATA and is_recording(path):
        path = path.absolute().parent
    with failures_of("read", path):
        if not path.is_dir():
            checked_reader(path)
            if not is_recording(path):
                raise WorkbenchError("it is one cloud, not a ROS bag or a folder of frames")
    if is_recording(path):
        from workbench.sequences.bags import BagSequence

        return BagSequence(path, chosen, work or Work())
    return FolderSequence(path, chosen)


def as_sequence(given: CloudSequence | AnyPath | Iterable[CloudLike]) -> CloudSequence:
    if isinstance(given, CloudSequence):
        return given
    return read_sequence(given) if isinstance(given, str | os.PathLike) else CloudsInMemory(given)


def is_sequence(path: AnyPath) -> bool:
    """Whether this is a recording, or a folder of several files that differ only in numbers.

    No frame is read, so the numbered tiles of a survey count too.
    """
    if is_recording(path):
        return True
    try:
        files = frame_files(Path(path))[0] if os.path.isdir(path) else []
    except WorkbenchError:
        return False
    return len(files) > 1 and len({re.sub(r"[\d.]+", "0", each.stem) for each in files}) == 1
