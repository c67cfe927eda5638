"""Finds the messages in the three kinds of bag file: ROS 1, MCAP and SQLite.

`rosbags` decodes and decompresses. The index is made here, because its readers only stream: they
cannot go to the nth message, list an MCAP's times without unpacking it, or open a cut-off file.
Any thread may read a message.
"""

import io
import os
import sqlite3
import struct
import threading
import weakref
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work

Data = bytes | memoryview
ENTRY = np.dtype([(name, np.int64) for name in ("channel", "time", "chunk", "offset")])
"""A message's channel, the nanosecond at which it was recorded, and its place in the file."""


class Channel(NamedTuple):
    topic: str
    type: str
    """Such as sensor_msgs/msg/PointCloud2."""
    encoding: str
    """Either "ros1" or "cdr", if ROS wrote it."""


class BagFile(ABC):
    format: str
    entries: AnyArray
    """Of the type `ENTRY`."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.channels: dict[int, Channel] = {}
        self.is_cut_off = self.is_compressed = False

    @abstractmethod
    def message(self, chunk: int, offset: int, limit: int | None = None) -> Data:
        """A serialised message, or only its first `limit` bytes."""


def open_bag_file(path: Path, work: Work) -> BagFile:
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(Ros1File.magic):
        return Ros1File(path, work)
    if head.startswith(McapFile.magic):
        return McapFile(path, work)
    if head == b"SQLite format 3\0":
        return SqliteFile(path, work)
    if head.startswith(b"#ROS"):
        raise WorkbenchError("it is a ROS 1 bag of a version before 2.0; update it with rosbag fix")
    raise WorkbenchError("it does not begin as a ROS bag does" if head else "the file is empty")


class _Chunk(NamedTuple):
    start: int
    size: int
    compression: str = ""
    unpacked_size: int = 0
    checksum: int = 0


class _BrokenRecordError(Exception):
    """The file ends within a record, or what follows is no record."""


class ChunkedFile(BagFile):
    """A run of records. Messages lie in chunks, each of which is followed by its index."""

    magic: bytes
    index_row: np.dtype[np.void]

    def __init__(self, path: Path, work: Work) -> None:
        super().__init__(path)
        self._size, self._work = path.stat().st_size, work
        self._chunks = [_Chunk(0, self._size)]  # The first stands for what is outside any chunk.
        self._indexes, self._index_rows = array("q"), bytearray()
        self._seen = array("q")
        self._is_finished = False
        self._unpacked = lru_cache(maxsize=1)(partial(_unpack, self.path))
        with path.open("rb") as file:
            file.seek(len(self.magic))
            self.is_cut_off = not (self._walk(file, 0, self._size, 0) and self._is_finished)
        self.is_compressed = any(each.compression for each in self._chunks)

        entries = self._indexed_entries()
        unindexed = set(range(1, len(self._chunks))) - set(np.unique(entries["chunk"]).tolist())
        if self.is_cut_off and len(self._chunks) > 1:  # The last index may be incomplete.
            unindexed.add(len(self._chunks) - 1)
            entries = entries[entries["chunk"] != len(self._chunks) - 1]
        for chunk in sorted(unindexed):
            self._look_into(chunk)
        self.entries = np.concatenate([entries, np.frombuffer(self._seen.tobytes(), ENTRY)])

        # A cut-off file lacks its list of channels, but each is declared before its first message.
        used, firsts = np.unique(self.entries["channel"], return_index=True)
        likely = sorted({1, *self.entries["chunk"][firsts].tolist()} - {0})
        for chunk in [*likely, *range(2, len(self._chunks))]:
            if self.channels.keys() >= set(used.tolist()) or chunk >= len(self._chunks):
                break
            self._look_into(chunk)
        del self._indexes, self._index_rows, self._seen, self._work

    @abstractmethod
    def _visit(self, file: BinaryIO, end: int, chunk: int, offset: int) -> int:
        """Take note of the record at the file's position, and return where the next begins."""

    @abstractmethod
    def _enter_message(self, file: BinaryIO) -> int:
        """Go from a message's record to its data, and return the data's size."""

    def message(self, chunk: int, offset: int, limit: int | None = None) -> Data:
        with self._opened(chunk) as (file, start, end):
            file.seek(start + offset)
            size = self._enter_message(file)
            if not 0 <= size <= end - file.tell():
                raise WorkbenchError("its index is damaged")
            size = size if limit is None else min(size, limit)
            if isinstance(file, io.BytesIO):  # Neither call copies the chunk.
                return memoryview(file.getvalue())[file.tell() : file.tell() + size]
            return file.read(size)

    def _walk(self, file: BinaryIO, start: int, end: int, chunk: int) -> bool:
        """Visit the records up to `end`. False if the last one is broken."""
        try:
            while (position := file.tell()) < end:
                self._work.check() if chunk else self._work.report(position / end)
                file.seek(self._visit(file, end, chunk, position - start))
        except (_BrokenRecordError, struct.error):
            return False
        return True

    def _look_into(self, chunk: int) -> None:
        with self._opened(chunk) as (file, start, end):
            file.seek(start)
            self._walk(file, start, end, chunk)

    @contextmanager
    def _opened(self, number: int) -> Iterator[tuple[BinaryIO, int, int]]:
        """A stream, and where the chunk's records begin and end in it."""
        if (chunk := self._chunks[number]).compression:
            yield io.BytesIO(records := self._unpacked(chunk)), 0, len(records)
        else:
            with self.path.open("rb") as file:
                yield file, chunk.start, chunk.start + chunk.size

    def _add_chunk(self, chunk: _Chunk) -> None:
        if chunk.start + chunk.size <= self._size:
            self._chunks.append(chunk)
            return
        if not chunk.compression:  # The whole messages of a cut-off chunk can still be read.
            self._chunks.append(chunk._replace(size=self._size - chunk.start))
        raise _BrokenRecordError

    def _add_index(self, channel: int, rows: bytes) -> None:
        count = len(rows) // self.index_row.itemsize
        self._indexes.extend((channel, len(self._chunks) - 1, count))
        self._index_rows += rows[: count * self.index_row.itemsize]

    def _indexed_entries(self) -> AnyArray:
        channels, chunks, counts = np.array(self._indexes, np.int64).reshape(-1, 3).T
        rows = np.frombuffer(self._index_rows, self.index_row)
        entries = np.empty(len(rows), ENTRY)
        entries["channel"], entries["chunk"] = channels.repeat(counts), chunks.repeat(counts)
        entries["time"], entries["offset"] = rows["nanoseconds"], rows["offset"]
        if "seconds" in (self.index_row.names or ()):
            entries["time"] += rows["seconds"].astype(np.int64) * 10**9
        return entries


def _unpack(path: Path, chunk: _Chunk) -> bytes:
    with path.open("rb") as file:
        file.seek(chunk.start)
        packed = file.read(chunk.size)
    if chunk.compression == "bz2":
        from rosbags.rosbag1.reader import decompressors

        return decompressors["bz2"](packed)
    from rosbags.rosbag2.storage_mcap import decompress

    return decompress(packed, chunk.compression, chunk.unpacked_size, chunk.checksum)


def _sized(file: BinaryIO, end: int) -> bytes:
    """Read bytes that follow their count."""
    (size,) = struct.unpack("<I", file.read(4))
    if size > end - file.tell():
        raise _BrokenRecordError
    return file.read(size)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


class Ros1File(ChunkedFile):
    """See wiki.ros.org/Bags/Format/2.0."""

    format, magic = "ROS 1 bag", b"#ROSBAG V2.0\n"
    index_row = np.dtype([("seconds", "<u4"), ("nanoseconds", "<u4"), ("offset", "<u4")])
    _MESSAGE, _HEADER, _INDEX, _CHUNK, _CONNECTION = b"\2", b"\3", b"\4", b"\5", b"\7"

    def _visit(self, file: BinaryIO, end: int, chunk: int, offset: int) -> int:
        fields, size = self._record(file, end)
        kind, start = fields.get(b"op"), file.tell()

        def number(name: bytes) -> int:
            return int.from_bytes(fields.get(name, b""), "little")

        if kind == self._CHUNK and not chunk:
            compression = _text(fields.get(b"compression", b"")).replace("none", "")
            # The recorder writes a chunk's size only when the chunk is complete.
            is_open = not size and not self._is_finished
            self._add_chunk(_Chunk(start, end if is_open else size, compression, number(b"size")))
        elif kind is None or start + size > end:
            raise _BrokenRecordError
        elif kind == self._INDEX:
            self._add_index(number(b"conn"), file.read(size))
        elif kind == self._MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields.get(b"time", b""))
            self._seen.extend((number(b"conn"), seconds * 10**9 + nanoseconds, chunk, offset))
        elif kind == self._CONNECTION:
            type_name = _text(self._fields(file.read(size)).get(b"type", b""))
            channel = _text(fields.get(b"topic", b"")), type_name.replace("/", "/msg/"), "ros1"
            self.channels[number(b"conn")] = Channel(*channel)
        elif kind == self._HEADER:
            if fields.get(b"encryptor", b"rosbag/NoEncryptor") not in (b"", b"rosbag/NoEncryptor"):
                raise WorkbenchError("it is encrypted; decrypt it with rosbag decrypt")
            self._is_finished = 0 < number(b"index_pos") <= end
        return start + size

    def _enter_message(self, file: BinaryIO) -> int:
        while True:  # An index may point at the connection that precedes its first message.
            fields, size = self._record(file, 1 << 62)
            if fields.get(b"op") != self._CONNECTION:
                return size if fields.get(b"op") == self._MESSAGE else -1
            file.seek(size, os.SEEK_CUR)

    def _record(self, file: BinaryIO, end: int) -> tuple[dict[bytes, bytes], int]:
        """Read a record's header and the size of its data. No real header has a megabyte."""
        fields = self._fields(_sized(file, min(end, file.tell() + (1 << 20))))
        return fields, struct.unpack("<I", file.read(4))[0]

    @staticmethod
    def _fields(data: bytes) -> dict[bytes, bytes]:
        fields, start = {}, 0
        while start < len(data):
            stop = start + 4 + struct.unpack_from("<I", data, start)[0]
            name, _, fields[name] = data[start + 4 : stop].partition(b"=")
            start = stop
        return fields


class McapFile(ChunkedFile):
    """See mcap.dev/spec."""

    format, magic = "ROS 2 bag (MCAP)", b"\x89MCAP0\r\n"
    index_row = np.dtype([("nanoseconds", "<i8"), ("offset", "<i8")])
    _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _INDEX = range(2, 8)
    _MESSAGE_HEAD = struct.Struct("<HIqQ")

    def __init__(self, path: Path, work: Work) -> None:
        self._schemas: dict[int, str] = {0: ""}
        super().__init__(path, work)

    def _visit(self, file: BinaryIO, end: int, chunk: int, offset: int) -> int:
        kind, size = struct.unpack("<BQ", file.read(9))
        stop = file.tell() + size
        if kind == self._CHUNK and not chunk:
            _, _, unpacked_size, checksum = struct.unpack("<QQQI", file.read(28))
            compression = _text(_sized(file, end))
            (size,) = struct.unpack("<Q", file.read(8))
            self._add_chunk(_Chunk(file.tell(), size, compression, unpacked_size, checksum))
        if not kind or stop > end:
            raise _BrokenRecordError
        if kind == self._INDEX:
            self._add_index(struct.unpack("<H", file.read(2))[0], _sized(file, stop))
        elif kind == self._MESSAGE:
            channel, _, time, _ = self._MESSAGE_HEAD.unpack(file.read(self._MESSAGE_HEAD.size))
            self._seen.extend((channel, time, chunk, offset))
        elif kind == self._SCHEMA:
            (schema,) = struct.unpack("<H", file.read(2))
            name = _text(_sized(file, stop))
            self._schemas[schema] = name if "/msg/" in name else name.replace("/", "/msg/")
        elif kind == self._CHANNEL:
            channel, schema = struct.unpack("<HH", file.read(4))
            topic, encoding = _text(_sized(file, stop)), _text(_sized(file, stop))
            if schema in self._schemas:
                self.channels[channel] = Channel(topic, self._schemas[schema], encoding)
        elif kind == self._FOOTER:
            self._is_finished = True
            return end
        return int(stop)

    def _enter_message(self, file: BinaryIO) -> int:
        kind, size = struct.unpack_from("<BQ", file.read(9 + self._MESSAGE_HEAD.size))
        return int(size) - self._MESSAGE_HEAD.size if kind == self._MESSAGE else -1


class SqliteFile(BagFile):
    """An entry's offset is its row in the table of messages."""

    format = "ROS 2 bag (SQLite)"

    def __init__(self, path: Path, work: Work) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            page_size, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\0"))
        page_size = 1 << 16 if page_size == 1 else page_size
        # A recorder that was killed leaves its last messages in a write-ahead log.
        has_log = os.path.exists(log := f"{path}-wal") and Path(log).stat().st_size > 0
        uri = f"{self.path.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        self._database = database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, database.close)
        self.is_cut_off = not has_log and path.stat().st_size < pages * page_size
        if self.is_cut_off:  # Otherwise SQLite refuses a file that is shorter than it declares.
            database.execute("PRAGMA writable_schema = ON")
        found = array("q")
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if not tables >= {"topics", "messages"}:
            raise WorkbenchError("it is an SQLite database, but no ROS bag")
        query = "SELECT id, name, type, serialization_format FROM topics"
        self.channels = {key: Channel(*rest) for key, *rest in database.execute(query)}
        rows = database.execute("SELECT topic_id, timestamp, 0, id FROM messages ORDER BY id")
        try:
            for row in rows:
                work.check()
                found.extend(array("q", row))
        except (sqlite3.DatabaseError, TypeError):
            self.is_cut_off = True
        self.entries = np.frombuffer(found, ENTRY)
        if self.is_cut_off:
            self._drop_broken_messages()

    def message(self, chunk: int, offset: int, limit: int | None = None) -> Data:
        with self._lock, self._database.blobopen("messages", "data", offset, readonly=True) as blob:
            return blob.read(-1 if limit is None else limit)

    def _drop_broken_messages(self) -> None:
        """SQLite fills a cut-off page with zeros, so the last message that it gives goes too."""
        for count in reversed(range(len(self.entries))):
            self.entries, last = self.entries[:count], self.entries[count]
            with suppress(sqlite3.DatabaseError):
                self.message(0, int(last["offset"]))
                return
