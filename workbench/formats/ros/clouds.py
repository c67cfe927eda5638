"""The PointCloud2 messages of a bag, as clouds."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind
from workbench.core.wording import counted
from workbench.core.work import Share, Work
from workbench.formats.common.builder import CloudBuilder, rows_per_chunk
from workbench.formats.common.fields import distinct
from workbench.formats.options import ReadOptions
from workbench.formats.ros.paths import AmbiguousTopicError
from workbench.formats.ros.recording import Recording, Topic

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"

_DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"), 1))
_MOST_LISTED = 6
_AGAIN = "and record the PointCloud2 topic that it publishes"
_OTHER_FORMS = {
    "(?i)velodyne.*(scan|packet)": f"raw packets; play it into velodyne_pointcloud, {_AGAIN}",
    "(?i)ouster.*packet|os1.*packet": f"raw packets; replay it with ouster_ros, {_AGAIN}",
    "(?i)livox.*custommsg": "Livox's own messages; record again with the driver's xfer_format 0",
    "(?i)(lidar|pandar|hesai|nebula).*(packet|scan)|/packetmsg": (
        f"raw packets; play it into the sensor's driver, {_AGAIN}"
    ),
    "/CompressedPointCloud2$": f"encoded clouds; play it into point_cloud_transport, {_AGAIN}",
    "^sensor_msgs/msg/PointCloud$": f"the older PointCloud; play it into a converter, {_AGAIN}",
}
"""By a pattern for the type of message."""


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    """One frame, which is the first unless the options choose another."""
    recording = Recording(path, Share(work, 0, 2))
    topic, frame = cloud_topic(recording, options.topic), options.frame or 0
    if frame >= len(topic):
        count = counted(len(topic), "frame")
        raise WorkbenchError(f"it has {count}, so --frame should be at most {len(topic) - 1}")
    cloud, notices = read_frame(recording, topic, frame, work), notices_of(recording, topic)
    if options.frame is None and len(topic) > 1:
        notices.append(
            f"This is the first of {len(topic):,} frames in {path.name}; --frame chooses another."
        )
    return replace(cloud, source=replace(cloud.source, notice=" ".join(notices)))


def notices_of(recording: Recording, topic: Topic) -> list[str]:
    notices = []
    if recording.is_cut_off:
        whole = counted(len(topic), "whole frame")
        notices.append(f"The recording is cut off or damaged after {whole}.")
    if recording.missing_files:
        notices.append(f"The folder lacks {recording.missing_files:,} of the recording's files.")
    return notices


def cloud_topic(recording: Recording, wanted: str | None) -> Topic:
    topics = recording.topics(POINT_CLOUD)
    if not topics:
        raise WorkbenchError(_why_no_clouds(recording))
    chosen = [name for name in topics if not wanted or name.strip("/") == wanted.strip(" /")]
    if len(chosen := [wanted] if wanted and wanted in chosen else chosen) == 1:
        return topics[chosen[0]]
    counts = {name: len(each) for name, each in topics.items()}
    listed = ", ".join(f"{name} ({counted(count, 'frame')})" for name, count in counts.items())
    problem = f"no clouds on {wanted}" if wanted else "clouds on several topics"
    error = AmbiguousTopicError(f"it has {problem}; choose with --topic from {listed}")
    error.topics = counts
    raise error


def _why_no_clouds(recording: Recording) -> str:
    channels = sorted(recording.counts)
    for pattern, form in _OTHER_FORMS.items():
        if found := [each.topic for each in channels if re.search(pattern, each.type)]:
            found.sort(key=lambda topic: "imu" in topic)
            return f"it has no clouds, since {found[0]} holds {form}"
    if recording.is_cut_off:
        return "it is cut off or damaged before its first whole cloud"
    if not channels:
        return "it holds no messages"
    types = sorted({each.type.rpartition("/")[2] for each in channels})
    more = ", ..." if len(types) > _MOST_LISTED else ""
    return f"it has no PointCloud2 topic, only {', '.join(types[:_MOST_LISTED])}{more}"


def read_frame(recording: Recording, topic: Topic, index: int, work: Work) -> PointCloud:
    """ROS measures in metres. A frame named optical is a camera's, with z ahead and y down."""
    message = topic.message(index)
    height, width = message.height, message.width
    place = f"frame {index} ({len(topic):,} in all)"
    source = Source(
        recording.path,
        f"{recording.files[0].format}, {topic.channel.topic}, {place}",
        unit="m",
        kind=ScanKind.DEPTH_VIEW if "optical" in message.header.frame_id.lower() else None,
        grid=(height, width) if height > 1 and width > 1 else None,
    )
    if not height * width:
        return PointCloud(np.empty((0, 3)), source=source)
    record = _record(message)
    # Some publishers leave row_step at 0, or do not update it after they remove points.
    row_step = max(message.row_step, width * record.itemsize)
    if len(message.data) < (height - 1) * row_step + width * record.itemsize:
        row_step = width * record.itemsize
    if len(message.data) < height * width * record.itemsize:
        raise WorkbenchError(f"frame {index} lacks some of its {height * width:,} points")
    rows = np.ndarray((height, width), record, message.data, strides=(row_step, record.itemsize))
    points, types = rows.reshape(-1), {name: record[name] for name in record.names or ()}
    builder = CloudBuilder(len(points), types)
    for start, stop in work.in_turn(len(points), rows_per_chunk(types)):
        builder.fill(points[start:stop], start, stop)
    return builder.finish(source)


def _record(message: Any) -> np.dtype[np.void]:
    """PCL names its padding _, and some publishers leave a field's count at 0."""
    fields = [each for each in message.fields if each.name not in ("", "_")]
    formats = []
    for each in fields:
        if each.datatype not in _DATATYPES:
            raise WorkbenchError(f"its field {each.name!r} has the unknown type {each.datatype}")
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[each.datatype])
        if each.offset + dtype.itemsize * max(each.count, 1) > message.point_step:
            raise WorkbenchError(f"its field {each.name!r} reaches beyond the size of a point")
        formats.append(np.dtype((dtype, each.count)) if each.count > 1 else dtype)
    return np.dtype(
        {
            "names": distinct(each.name for each in fields),
            "formats": formats,
            "offsets": [each.offset for each in fields],
            "itemsize": message.point_step,
        }
    )
