"""Writes ROS bags of every kind, with the writers of `rosbags`."""

from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

START = 1_700_000_000
KINDS = ("bag", "bag-bz2", "bag-lz4", "db3", "db3-file", "db3-message", "mcap", "mcap-storage")
DATATYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"]
XYZ = np.dtype([(axis, "<f4") for axis in "xyz"])


@cache
def typestore(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        definition = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


class Bag:
    """Collects messages, and writes them in the order of their times of recording."""

    def __init__(self, kind="mcap"):
        self.storage, _, self.compression = kind.partition("-")
        self.store, self.messages = typestore(self.storage == "bag"), []

    def new(self, type_name, *values, **named):
        return self.store.types[type_name.replace("/", "/msg/")](*values, **named)

    def header(self, time, frame):
        stamp = self.new("builtin_interfaces/Time", *divmod(nanoseconds(time), 10**9))
        return self.new("std_msgs/Header", *[0] * (self.storage == "bag"), stamp, frame)

    def cloud(self, time, points, topic="/points", frame="lidar", delay=0.03, pad=0, **changes):
        """`points` is (N, 3), or records in rows and columns. `pad` bytes follow each row."""
        if not points.dtype.names:
            points = np.ascontiguousarray(points, "<f4").view(XYZ).reshape(1, -1)
        fields = [
            self.new("sensor_msgs/PointField", name, at, DATATYPES.index(t.base.str[1:]) + 1, count)
            for name, (t, at) in points.dtype.fields.items()
            for count in [t.itemsize // t.base.itemsize]
        ]
        data = np.pad(points.view(np.uint8).reshape(len(points), -1), ((0, 0), (0, pad)))
        values = {
            "header": self.header(time, frame),
            "height": points.shape[0],
            "width": points.shape[1],
            "fields": fields,
            "is_bigendian": points.dtype[0].str[0] == ">",
            "point_step": points.itemsize,
            "row_step": data.shape[1],
            "data": data.ravel(),
            "is_dense": False,
        }
        self.add(time + delay, topic, self.new("sensor_msgs/PointCloud2", **values | changes))

    def _pose(self, matrix, position):
        turn = Rotation.from_matrix(matrix[:3, :3]).as_quat()
        return self.new(position, *matrix[:3, 3]), self.new("geometry_msgs/Quaternion", *turn)

    def transform(self, time, parent, child, matrix, topic="/tf"):
        link = self.new("geometry_msgs/Transform", *self._pose(matrix, "geometry_msgs/Vector3"))
        stamped = self.new("geometry_msgs/TransformStamped", self.header(time, parent), child, link)
        self.add(time, topic, self.new("tf2_msgs/TFMessage", [stamped]))

    def odometry(self, time, child, matrix):
        pose = self.new("geometry_msgs/Pose", *self._pose(matrix, "geometry_msgs/Point"))
        zero = self.new("geometry_msgs/Vector3", 0, 0, 0)
        twist = self.new("geometry_msgs/Twist", zero, zero)
        pose = self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self.new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        header = self.header(time, "odom")
        self.add(time, "/odom", self.new("nav_msgs/Odometry", header, child, pose, twist))

    def add(self, time, topic, message):
        self.messages.append((nanoseconds(time), topic, message))

    def write(self, path):
        """Returns the file of a ROS 1 bag, or the folder of a ROS 2 bag."""
        if self.storage == "bag":
            writer = rosbag1.Writer(path := path.with_suffix(".bag"))
            writer.chunk_threshold = 5000
            if self.compression:
                writer.set_compression(writer.CompressionFormat[self.compression.upper()])
            serialise = self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.storage == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if self.compression:
                mode = rosbag2.CompressionMode[self.compression.upper()]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
            serialise = self.store.serialize_cdr
        connections = {}
        with writer:
            for time, topic, message in sorted(self.messages, key=lambda each: each[0]):
                name = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, name, typestore=self.store)
                writer.write(connections[topic], time, serialise(message, name))
        return path


def nanoseconds(time):
    return START * 10**9 + round(time * 1e9)
