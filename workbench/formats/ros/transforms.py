"""A sensor's poses from a bag's tf or odometry. Only messages near the wanted time are read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.formats.poses import interpolated, pose_matrices
from workbench.formats.ros.recording import TRANSFORMS, Recording, Topic

_ODOMETRY = "nav_msgs/msg/Odometry"
_SECOND = 10**9
_REACH = 3
"""The seconds that are searched on either side of a frame."""
_LONGEST_EXTRAPOLATION = 0.25
_MOST_STATIC = 200
"""Converters repeat the static transforms for every frame, so only this many are read."""
_WORLD = re.compile(
    r"(?i)(^|[/_])(odom|odometry|map|world|earth|global|utm|camera_init)(_frame|_combined)?$"
)

_Link = tuple[str, str]
"""A child frame and its parent."""
_Samples = dict[_Link, list[tuple[float, ...]]]
"""Each sample is a time in seconds, a position and a quaternion."""


class Links:
    """The transforms of some topics, which are decoded a second of the recording at a time."""

    def __init__(self, topics: Iterable[Topic]) -> None:
        self._topics = list(topics)
        self.second = lru_cache(maxsize=4 * _REACH)(self._second)

    def names(self, recorded: int) -> list[_Link]:
        return [link for second in _seconds(recorded, 1) for link in self.second(second)]

    def at(self, link: _Link, stamp: int, recorded: int, may_rest: bool) -> Floats | None:
        """The transform at a frame's stamp. A link that `may_rest` can be published rarely."""
        time = stamp / _SECOND
        for reach in (0.2, _REACH):
            samples = [s for n in _seconds(recorded, reach) for s in self.second(n).get(link, ())]
            if samples and min(samples)[0] <= time <= max(samples)[0]:
                break
        if not samples:
            return None
        table = np.array(samples)
        table = table[np.unique(table[:, 0], return_index=True)[1]]
        if np.abs(table[:, 0] - time).min() > 2 * _REACH:  # The sensor has a clock of its own.
            time = recorded / _SECOND
        beyond = max(table[0, 0] - time, time - table[-1, 0])
        if beyond > _LONGEST_EXTRAPOLATION or (beyond > 0 and len(table) == 1):
            is_at_rest = may_rest and (table[:, 1:] == table[0, 1:]).all()
            return pose_matrices(table[0, 1:]) if is_at_rest else None
        after = int(np.clip(table[:, 0].searchsorted(time), 1, max(len(table) - 1, 1)))
        pair = table[after - 1 : after + 1]
        return np.asarray(interpolated(pair[:, 0], pose_matrices(pair[:, 1:]), np.array([time]))[0])

    def _second(self, second: int) -> _Samples:
        found: _Samples = defaultdict(list)
        for topic in self._topics:
            span = topic.times.searchsorted([second * _SECOND, (second + 1) * _SECOND])
            for link, sample in _samples(topic, range(*span)):
                found[link].append(sample)
        return dict(found)


class SensorPoses:
    """Follows tf from a sensor up to a fixed world, or else to the robot and then its odometry."""

    def __init__(self, recording: Recording, sensor: str, probes: list[int]) -> None:
        """The tree is taken from the messages around the `probes`, which are times of recording."""
        topics = recording.topics(TRANSFORMS)
        static = [each for name, each in topics.items() if "static" in name]
        self._static = {
            link: pose_matrices(np.array(sample[1:]))
            for topic in static
            for link, sample in _samples(topic, range(min(len(topic), _MOST_STATIC)))
        }
        self._tf = Links(each for each in topics.values() if each not in static)
        self._parents = dict([*self._static, *(n for t in probes for n in self._tf.names(t))])
        self._odometry: tuple[Links, _Link] | None = None
        self._down: list[_Link] = []

        sensor = sensor.lstrip("/")
        # The nearest world is taken. By REP 105 that is odom, in which poses never jump.
        paths = {f: self._path(sensor, f) for f in self._ancestry(sensor) if _WORLD.search(f)}
        moving = [f for f, path in paths.items() if not path or set(path) - self._static.keys()]
        self.world = moving[0] if moving else ""
        """The fixed frame, or empty if there is none."""
        self._up = paths.get(self.world, [])
        self.is_in_world = sensor in paths
        """Whether the clouds are in the fixed frame already."""
        self.unlinked = ""
        """The frame of an odometry that tf does not link to the sensor."""
        if not self.world:
            self._use_odometry(recording, sensor)

    def at(self, stamp: int, recorded: int) -> Floats | None:
        if not self.world:
            return None
        moving = [link for link in self._up if link not in self._static]
        last = moving[-1] if moving and not self._odometry else None
        up, down = (
            [
                self._static[link]
                if link in self._static
                else self._tf.at(link, stamp, recorded, may_rest=link != last)
                for link in path
            ]
            for path in (self._up, self._down)
        )
        steps = [*up, *(None if each is None else np.linalg.inv(each) for each in reversed(down))]
        if self._odometry:
            steps.append(self._odometry[0].at(self._odometry[1], stamp, recorded, may_rest=False))
        pose = np.eye(4)
        for step in steps:
            if step is None:
                return None
            pose = step @ pose
        return pose

    def _use_odometry(self, recording: Recording, sensor: str) -> None:
        """Of several topics, the one with the most messages is likely to be the fused one."""
        for topic in sorted(recording.topics(_ODOMETRY).values(), key=len, reverse=True):
            for link, _ in _samples(topic, [len(topic) // 2]):
                robot, frames = link[0], self._ancestry(link[0])
                if common := [each for each in self._ancestry(sensor) if each in frames]:
                    self._up, self._down = (self._path(f, common[0]) for f in (sensor, robot))
                    self._odometry, self.world = (Links([topic]), link), link[1] or "odom"
                    self.unlinked = ""
                    return
                self.unlinked = robot or "unnamed frame"

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while (parent := self._parents.get(frames[-1])) and parent not in frames:
            frames.append(parent)
        return frames

    def _path(self, frame: str, ancestor: str) -> list[_Link]:
        frames = self._ancestry(frame)
        return [(each, self._parents[each]) for each in frames[: frames.index(ancestor)]]


def _seconds(recorded: int, reach: float) -> range:
    return range(int(recorded / _SECOND - reach), int(recorded / _SECOND + reach) + 1)


def _samples(topic: Topic, indices: Iterable[int]) -> Iterator[tuple[_Link, tuple[float, ...]]]:
    for message in map(topic.message, indices):
        for each in getattr(message, "transforms", [message]):
            p, q = _pose_in(each)
            time = each.header.stamp.sec + each.header.stamp.nanosec / _SECOND
            sample = time, p.x, p.y, p.z, q.x, q.y, q.z, q.w
            if np.isfinite(sum(sample)) and any(sample[4:]):
                yield (each.child_frame_id.lstrip("/"), each.header.frame_id.lstrip("/")), sample


def _pose_in(message: Any) -> tuple[Any, Any]:
    if hasattr(message, "transform"):
        return message.transform.translation, message.transform.rotation
    return message.pose.pose.position, message.pose.pose.orientation
