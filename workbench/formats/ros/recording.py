"""A bag's files as topics of decoded messages, in the order of time."""

import re
import struct
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.arrays import Keys
from workbench.core.errors import WorkbenchError
from workbench.core.work import Share, Work
from workbench.formats.common.files import library_errors
from workbench.formats.ros.paths import METADATA, files_of
from workbench.formats.ros.storage import BagFile, Channel, Data, open_bag_file

TRANSFORMS = "tf2_msgs/msg/TFMessage"
DAMAGED = "it is damaged"

_ZSTD = b"\x28\xb5\x2f\xfd"
_ENCODINGS = ("ros1", "cdr")
_RENAMED = {"tf/msg/tfMessage": TRANSFORMS}


class Recording:
    def __init__(self, path: Path, work: Work) -> None:
        self.path = path
        paths = files_of(path)
        metadata = path / METADATA
        listing = metadata.read_text("utf-8", "replace") if metadata.is_file() else ""
        listed = [each for each in paths if each.name.removesuffix(".zstd") in listing]
        paths = listed or paths
        if not listed and len({re.sub(r"\d+", "", each.name) for each in paths}) > 1:
            raise WorkbenchError(f"it holds several recordings; open one, such as {paths[0].name}")
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._is_cut_off = False
        self.files: list[BagFile] = []
        for index, each in enumerate(paths):
            share = Share(work, index, len(paths))
            with library_errors(DAMAGED):
                # A recorder that is killed as it starts a new file leaves that file empty.
                if len(paths) > 1 and self.files and not each.stat().st_size:
                    self._is_cut_off = True
                else:
                    self.files.append(open_bag_file(self._unpacked(each, share), share))
        names = set(re.findall(r"[^\s/\"']+\.(?:db3|mcap)\b", listing))
        self.missing_files = max(len(names) - len(paths), 0)

        self.counts: Counter[Channel] = Counter()
        """The number of messages of each topic that has any."""
        for file in self.files:
            keys, counts = np.unique(file.entries["channel"], return_counts=True)
            for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
                if key in file.channels:
                    self.counts[file.channels[key]] += count

    @property
    def is_cut_off(self) -> bool:
        return self._is_cut_off or any(each.is_cut_off for each in self.files)

    def topics(self, message_type: str) -> Mapping[str, "Topic"]:
        return {
            each.topic: Topic(self, each)
            for each in sorted(self.counts)
            if _RENAMED.get(each.type, each.type) == message_type and each.encoding in _ENCODINGS
        }

    def _unpacked(self, path: Path, work: Work) -> Path:
        """A file that was compressed as a whole has no random access, so a copy is unpacked."""
        with path.open("rb") as packed:
            if packed.read(4) != _ZSTD:
                return path
            packed.seek(0)
            self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="workbench-")
            copy, size = Path(self._scratch.name, path.stem), path.stat().st_size
            with _zstd().open(packed) as source, copy.open("wb") as target:
                try:
                    while block := source.read1(1 << 20):
                        target.write(block)
                        work.report(packed.tell() / size)
                except EOFError:
                    self._is_cut_off = True
        return copy


class Topic:
    """The messages of one topic. Only their places are kept, and each is read when asked for."""

    def __init__(self, recording: Recording, channel: Channel) -> None:
        self._recording, self.channel = recording, channel
        parts = [
            file.entries[np.isin(file.entries["channel"], _keys_of(channel, file))]
            for file in recording.files
        ]
        entries = np.concatenate(parts)
        order = np.argsort(entries["time"], kind="stable")
        files = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
        self._places = np.column_stack([files, entries["chunk"], entries["offset"]])[order]
        self.times: Keys = entries["time"][order]
        """The nanosecond at which each message was recorded."""

    def __len__(self) -> int:
        return len(self.times)

    def message(self, index: int) -> Any:
        encoding, name = self.channel.encoding, _RENAMED.get(self.channel.type, self.channel.type)
        store = _typestore(encoding)
        decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
        with library_errors(DAMAGED):
            data = self._serialised(index)
            return decode(_zstd().decompress(data) if self._is_packed(data) else data, name)

    @property
    def is_compressed(self) -> bool:
        with library_errors(DAMAGED):
            files = self._recording.files
            return any(f.is_compressed for f in files) or self._is_packed(self._serialised(0, 4))

    def stamp(self, index: int) -> int:
        """The nanosecond in a message's header, at which it was measured."""
        with library_errors(DAMAGED):
            head = self._serialised(index, 12)
            if self._is_packed(head):
                head = _zstd().decompress(self._serialised(index))
            # Before the stamp, ROS 1 has a counter and ROS 2 has the byte order.
            order = ">" if self.channel.encoding == "cdr" and not head[1] & 1 else "<"
            seconds, nanoseconds = struct.unpack_from(f"{order}II", head, 4)
        return int(seconds * 10**9 + nanoseconds)

    def _serialised(self, index: int, limit: int | None = None) -> Data:
        file, chunk, offset = self._places[index].tolist()
        return self._recording.files[int(file)].message(chunk, offset, limit)

    def _is_packed(self, data: Data) -> bool:
        return self.channel.encoding == "cdr" and data[:4] == _ZSTD


def _keys_of(channel: Channel, file: BagFile) -> list[int]:
    """Each publisher of a topic may have a channel of its own."""
    return [key for key, each in file.channels.items() if each == channel]


def _zstd() -> Any:
    """Python has the module from 3.14, and `rosbags` brings it for earlier versions."""
    from rosbags.rosbag2 import storage_mcap

    return vars(storage_mcap)["zstd"]


@cache
def _typestore(encoding: str) -> Any:
    """The messages that are read here are the same in every release of ROS 1, and of ROS 2."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    if encoding == "cdr":
        return get_typestore(Stores.ROS2_HUMBLE)
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return store
