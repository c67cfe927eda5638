"""What the front ends need to know of bags before any reader is loaded."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.formats.common.files import AnyPath

SUFFIXES = (".bag", ".mcap", ".db3", ".zstd")
METADATA = "metadata.yaml"
_NAME = re.compile(r"(?i)[^.].*\.(bag|(mcap|db3)(\.zstd)?)")


class AmbiguousTopicError(WorkbenchError):
    """The bag has clouds on several topics, or not on the given one. Read it again with `topic`."""

    topics: Mapping[str, int]
    """The number of frames of each topic with clouds."""


def is_recording(path: AnyPath) -> bool:
    """Whether this is a ROS bag: a file, a folder that holds a bag's files, or its metadata.

    A folder needs its metadata, or else must hold nothing more, as after a recorder was killed.
    """
    if Path(path).name == METADATA:
        return is_recording(Path(path).parent)
    if not os.path.isdir(path):
        return Path(path).suffix.lower() in SUFFIXES
    try:
        names = [each.name for each in Path(path).iterdir() if not each.name.startswith(".")]
    except OSError:
        return False
    is_part = [bool(_NAME.fullmatch(re.sub("-(wal|shm|journal)$", "", each))) for each in names]
    return any(is_part) and (METADATA in names or all(is_part))


def files_of(recording: Path) -> list[Path]:
    """A compressed file is left out if it has been unpacked beside itself."""
    if not recording.is_dir():
        return [recording]
    files = {each for each in recording.iterdir() if _NAME.fullmatch(each.name)}
    return sorted(each for each in files if each.with_suffix("") not in files)
