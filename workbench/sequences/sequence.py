"""The one interface to the frames of a folder or a bag."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.work import Work


class CloudSequence(ABC):
    """Point clouds in the order of time. A frame is read when it is asked for, and is not kept."""

    path: Path
    times: Floats
    """Each frame's time in seconds after the first."""
    notice: str = ""
    """What the user should know about the recording, such as that it is cut off."""

    @abstractmethod
    def read(self, index: int, work: Work) -> PointCloud:
        """Read a frame, in the sensor's own coordinates. Any thread may call it."""

    def name(self, index: int) -> str:
        """The stem for the files that are written for a frame."""
        return f"{index:06d}"

    def pose(self, index: int) -> Floats | None:
        """The (4, 4) transform from a frame's coordinates to a fixed world, if it is recorded."""
        return None

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> PointCloud:
        return self.read(range(len(self))[index], Work())

    def __iter__(self) -> Iterator[PointCloud]:
        return map(self.__getitem__, range(len(self)))
