"""Calls lazrs so that it neither freezes the window nor trusts a damaged file.

lazrs allocates whatever a file asks for, and ends the whole process if it cannot.
"""

import struct
import threading
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import lazrs
import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.work import CORES
from workbench.formats.common.builder import require_records
from workbench.formats.las.header import all_records, point_count_error

USER_ID = "laszip encoded"
CHUNK = 50_000
"""The points that writers usually compress together."""

_LARGEST_CHUNK = 100 * CHUNK
_BYTES_WITHOUT_A_STALL = 2_100_000
_CHEAP_TO_DECOMPRESS = 2000
_POINTWISE, _LAYERED = 1, 3  # LASzip's compressors; lazrs lacks the first.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format, and one for each extra byte.


class Batching(NamedTuple):
    in_parallel: bool
    points_per_call: int


def batching(point_size: int) -> Batching:
    """lazrs holds the GIL, and in parallel it takes no less than a whole chunk for each core.

    Long calls keep the cores busiest, but from a worker thread they would stall the main one.
    """
    if threading.current_thread() is threading.main_thread():
        return Batching(True, 5 * CHUNK * CORES)
    if point_size * CHUNK <= _BYTES_WITHOUT_A_STALL:
        return Batching(True, CHUNK * CORES)
    return Batching(False, _BYTES_WITHOUT_A_STALL // 4 // point_size)


def open_decompressor(file: BinaryIO, size: int, header: Any) -> Any:
    description, chunks = _checked_chunks(file, size, header)
    _require_no_more(file, header, description, chunks)
    file.seek(header.offset_to_point_data)
    # The parallel one unpacks whole chunks, however large.
    in_parallel = batching(header.point_format.size).in_parallel
    if in_parallel and max(points for points, _ in chunks) <= 10 * CHUNK:
        return lazrs.ParLasZipDecompressor(file, description)
    return lazrs.LasZipDecompressor(file, description)


def load_records(file: BinaryIO, size: int, header: Any, rows: range) -> AnyArray:
    """Unpacks the chunks that hold these rows. lazrs's own seek is wrong in COPC's chunks."""
    description, chunks = _checked_chunks(file, size, header)
    if rows.stop == header.point_count:
        _require_no_more(file, header, description, chunks)
    row_at, byte_at = np.cumsum([(0, 0), *chunks], axis=0).T
    row_at = np.minimum(row_at, header.point_count)  # The table claims a full last chunk.
    if np.diff(row_at).max() > _LARGEST_CHUNK:
        raise WorkbenchError("its compressed chunks are too large to tile; compress it again")
    first = row_at.searchsorted(rows.start, "right") - 1
    last = row_at.searchsorted(rows.stop)
    file.seek(header.offset_to_point_data + 8 + byte_at[first])
    packed = file.read(byte_at[last] - byte_at[first])
    records = np.empty(row_at[last] - row_at[first], header.point_format.dtype())
    counts, lengths = (np.diff(each[first : last + 1]).tolist() for each in (row_at, byte_at))
    table = list(zip(counts, lengths, strict=True))
    lazrs.decompress_points_with_chunk_table(packed, description, records.view(np.uint8), table)
    return records[rows.start - row_at[first] :][: len(rows)]


def _checked_chunks(file: BinaryIO, size: int, header: Any) -> tuple[bytes, list[tuple[int, int]]]:
    """How the points are compressed, and the table of their chunks."""
    description = all_records(header, USER_ID)[0].record_data
    if description[0] == _POINTWISE:
        raise WorkbenchError("it is compressed by LASzip 1; convert it with a newer laszip")
    vlr, start = lazrs.LazVlr(description), header.offset_to_point_data
    if vlr.item_size() != header.point_format.size:
        raise WorkbenchError("its header is damaged: it gives two sizes for a point")
    chunks = _chunk_table(file, size, start, vlr)
    require_records(sum(length for _, length in chunks), 1, size, "compressed bytes")
    require_records(header.point_count, 1, sum(points for points, _ in chunks))
    if description[0] == _LAYERED:
        _check_layers(file, start + 8, chunks, header.point_format)
    return description, chunks


def _require_no_more(
    file: BinaryIO, header: Any, description: bytes, chunks: list[tuple[int, int]]
) -> None:
    """Refuse a header that counts fewer points than were compressed."""
    count, width = header.point_count, header.point_format.size
    *earlier, (room, length) = [each for each in chunks if each[0] and each[1] > width]
    in_last = count - sum(points for points, _ in earlier)
    file.seek(header.offset_to_point_data + 8 + sum(size for _, size in earlier))
    if in_last <= 0 or (lazrs.LazVlr(description).uses_variable_size_chunks() and in_last < room):
        raise point_count_error(count)
    if description[0] == _LAYERED:
        if in_last < int.from_bytes(file.read(width + 4)[width:], "little") <= room:
            raise point_count_error(count)
    elif in_last < _CHEAP_TO_DECOMPRESS or header.number_of_points_by_return.sum() > count:
        # Such a chunk states no count, but its points need all its bytes, except for padding.
        packed, records = file.read(length)[:-8], np.empty(in_last * width, np.uint8)
        with suppress(lazrs.LazrsError):
            table = [(in_last, len(packed))]
            lazrs.decompress_points_with_chunk_table(packed, description, records, table)
            raise point_count_error(count)


def _chunk_table(file: BinaryIO, size: int, start: int, vlr: Any) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    file.seek(start)
    (position,) = struct.unpack("<q", file.read(8))
    if position == -1:  # Written to a stream: the position is in the last bytes.
        file.seek(size - 8)
        (position,) = struct.unpack("<q", file.read(8))
    require_records(position + 8, 1, size, "bytes")
    file.seek(max(position, 0) + 4)
    if position < start or int.from_bytes(file.read(4), "little") > size // 8:
        raise WorkbenchError("its table of compressed chunks is missing or damaged")
    file.seek(start)
    return list(lazrs.read_chunk_table(file, vlr))


def _check_layers(
    file: BinaryIO, position: int, chunks: list[tuple[int, int]], point_format: Any
) -> None:
    """A chunk begins with its first point, its number of points, and the sizes of its layers."""
    sizes = struct.Struct(f"<{_LAYERS[point_format.id] + point_format.num_extra_bytes}I")
    for points, length in chunks:
        file.seek(position + point_format.size + 4)
        if points and length and sum(sizes.unpack(file.read(sizes.size))) > length:
            raise WorkbenchError("its compressed points are damaged")
        position += length
