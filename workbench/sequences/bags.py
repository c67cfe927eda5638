"""A topic of a ROS bag as a sequence."""

from pathlib import Path

import numpy as np

from workbench.core.arrays import Floats, Keys
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind
from workbench.core.work import Work
from workbench.formats import ReadOptions
from workbench.formats.common.files import failures_of
from workbench.formats.ros.clouds import cloud_topic, notices_of, read_frame
from workbench.formats.ros.recording import Recording
from workbench.formats.ros.transforms import SensorPoses
from workbench.sequences.sequence import USUAL_RATE, CloudSequence


class BagSequence(CloudSequence):
    def __init__(self, path: Path, options: ReadOptions, work: Work) -> None:
        self.path, self._stated = path, options.setup_values()
        with failures_of("read", path):
            self._recording = Recording(path, work)
            self._topic = cloud_topic(self._recording, options.topic)
            self.options = options.replace(topic=self._topic.channel.topic)
            self._notices = notices_of(self._recording, self._topic)
            self._probes = sorted({0, len(self._topic) // 2, len(self._topic) - 1})
            self._stamps: Keys | None = None
            self.times = self._times(work)
            self._poses = self._find_poses()
        self.notice = " ".join(self._notices)

    def read(self, index: int, work: Work) -> PointCloud:
        with failures_of("read", self.path):
            cloud = read_frame(self._recording, self._topic, index, work)
            # A camera's own frame needs no search for a place on the earth or for moved zeros.
            if cloud.source.kind is ScanKind.DEPTH_VIEW and not any(self._stated.values()):
                return cloud
            return cloud.with_setup(**self._stated)

    def pose(self, index: int) -> Floats | None:
        with failures_of("read", self.path):
            return self._pose(self._poses, index) if self._poses else None

    def _pose(self, poses: SensorPoses, index: int) -> Floats | None:
        stamp = self._topic.stamp(index) if self._stamps is None else int(self._stamps[index])
        return poses.at(stamp, int(self._topic.times[index]))

    def _times(self, work: Work) -> Floats:
        """The times of measuring if they rise, or else the times of recording."""
        topic, rate = self._topic, self.options.rate
        if not rate:
            if not self._recording_times_will_do():
                self._stamps = np.empty(len(topic), np.int64)
                for index in range(len(topic)):
                    work.check()
                    self._stamps[index] = topic.stamp(index)
            for clock in (self._stamps, topic.times):
                if clock is not None and (np.diff(clock) > 0).all():
                    return np.asarray((clock - clock[0]) / 1e9)
            span = (topic.times[-1] - topic.times[0]) / 1e9
            rate = (len(topic) - 1) / span if span else USUAL_RATE
            self._notices.append(f"Its times do not rise, so {rate:.3g} Hz is assumed.")
        return np.arange(len(topic)) / rate

    def _recording_times_will_do(self) -> bool:
        """To read all stamps of a compressed bag is to unpack it, so a few are checked instead."""
        topic = self._topic
        if len(topic) <= len(self._probes) or not topic.is_compressed:
            return False
        gaps = np.diff(topic.times)
        delays = [int(topic.times[index]) - topic.stamp(index) for index in self._probes[::-1]]
        return bool(min(gaps.min(), np.median(gaps) / 2 - max(delays) + min(delays)) > 0)

    def _find_poses(self) -> SensorPoses | None:
        try:
            sensor = self._topic.message(0).header.frame_id
            poses = SensorPoses(self._recording, sensor, self._topic.times[self._probes].tolist())
            found = [self._pose(poses, index) for index in self._probes if poses.world]
        except WorkbenchError as error:
            self._notices.append(f"No recorded poses are used, since {error}.")
            return None
        if poses.unlinked:
            self._notices.append(
                f"Its odometry is not used, since tf does not link {sensor} to {poses.unlinked}."
            )
        known = [each for each in found if each is not None]
        # A sensor is often tied to a map by a constant, only so that RViz shows its points.
        is_constant = len(known) > 1 and np.allclose(known, known[0], rtol=0, atol=1e-9)
        return poses if known and (poses.is_in_world or not is_constant) else None
