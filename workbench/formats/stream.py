"""A file that is read a part at a time."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.formats.fields import Fields


class Stream(NamedTuple):
    points: int
    columns: Callable[[range], Fields]
    """Some consecutive rows, as they are stored."""
    cloud: Callable[[Fields, Work], PointCloud]
    """What stored rows mean. As in any reading, their values decide the types of some fields."""
