"""What a format provides so that its files can be read and written a part at a time."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.formats.common.fields import Fields
from workbench.segmentation.model import Segmentation


class Stream(NamedTuple):
    points: int
    columns: Callable[[range], Fields]
    """Some consecutive rows, as they are stored."""
    cloud: Callable[[Fields, Work], PointCloud]
    """What stored rows mean. As in any reading, their values decide the types of some fields."""


class Layout(NamedTuple):
    """How an export would store a cloud."""

    key: Hashable
    """The bodies of layouts with equal keys can follow each other in one file."""
    write_body: Callable[[BinaryIO, int, Work], None]
    """The records of the first so many rows."""
    write_file: Callable[[BinaryIO, int, Segmentation, Iterable[Path]], None]
    """Given the number of points, the colour of every label, and the files with the bodies."""
