"""The one interface to the frames of a folder or a bag."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Share, Work
from workbench.formats import ReadOptions
from workbench.formats.poses import Calibration
from workbench.pipeline.inputs import CloudLike, as_cloud

USUAL_RATE = 10.0
"""The frames a second of most spinning sensors."""
_FRAMES_TO_RECOGNISE = 3


class CloudSequence(ABC):
    """Point clouds in the order of time. A frame is read when it is asked for, and is not kept."""

    path: Path
    times: Floats
    """Each frame's time in seconds after the first."""
    notice: str = ""
    """What the user should know about the recording, such as that it is cut off."""
    options: ReadOptions = ReadOptions()
    """With these, `path` opens as the same sequence again. They name the topic of a bag."""
    calibration: Calibration | None = None
    """That of a KITTI sequence."""

    @abstractmethod
    def read(self, index: int, work: Work) -> PointCloud:
        """Read a frame, in the sensor's own coordinates. Any thread may call it."""

    def name(self, index: int) -> str:
        """The stem for the files that are written for a frame."""
        return f"{index:06d}"

    def pose(self, index: int) -> Floats | None:
        """The (4, 4) transform from a frame's coordinates to a fixed world, if it is recorded."""
        return None

    def typical_frame(self, work: Work) -> tuple[int, PointCloud]:
        """The early frame whose set-up holds for all. The first may be empty or part of a sweep."""
        clouds = {}
        for index in range(len(self)):
            if (cloud := self.read(index, Share(work, 0, 1, span=0))).valid_count:
                clouds[index] = cloud
                if cloud.setup.kind or len(clouds) == _FRAMES_TO_RECOGNISE:
                    break
        if not clouds:
            raise WorkbenchError("none of the frames has any points")
        return max(clouds.items(), key=lambda each: (bool(each[1].setup.kind), each[1].valid_count))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> PointCloud:
        return self.read(range(len(self))[index], Work())

    def __iter__(self) -> Iterator[PointCloud]:
        return map(self.__getitem__, range(len(self)))


class CloudsInMemory(CloudSequence):
    """Clouds or arrays as a sequence. Their `times` are in seconds, and their `poses` (N, 4, 4)."""

    def __init__(
        self,
        clouds: Iterable[CloudLike],
        *,
        rate: float | None = None,
        times: ArrayLike | None = None,
        poses: ArrayLike | None = None,
    ) -> None:
        self.path, self.options, self._clouds = Path(), ReadOptions(rate=rate), list(clouds)
        count = len(self._clouds)
        if not count:
            raise ParameterError("clouds", "should not be empty")
        if times is None:
            times = np.arange(count) / (self.options.rate or USUAL_RATE)
        clock = np.array(times, np.float64)
        if clock.shape != (count,) or not (np.diff(clock) > 0).all() or np.isinf(clock).any():
            raise ParameterError("times", "should be a rising number of seconds for each cloud")
        self.times = clock - clock[0]
        self._poses = None if poses is None else np.array(poses, np.float64)
        if self._poses is not None and self._poses.shape != (count, 4, 4):
            raise ParameterError("poses", "should be a (4, 4) matrix for each cloud")

    def read(self, index: int, work: Work) -> PointCloud:
        return as_cloud(self._clouds[index])

    def pose(self, index: int) -> Floats | None:
        return None if self._poses is None else self._poses[index].copy()
