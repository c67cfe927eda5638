"""Reads a LAS header without trusting it, and keeps its variable-length records as they are.

laspy rewrites the records that it knows: it recounts a padded GeoKey directory, after which PDAL
finds no CRS. So here they stay bytes, from the file that is read to the one that is written.
"""

import struct
from io import BytesIO
from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from workbench.core.errors import WorkbenchError
from workbench.formats.common.limits import require_records
from workbench.formats.las.dimensions import EXTRA_BYTES, FIRST_NEW_FORMAT, with_extra_bytes

_SHORTEST_HEADER = 227
# The user ID, the record ID, the length and the description, of plain records and of extended ones.
_VLR, _EVLR = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
# The header's size, the offset of the points, and the number of variable-length records.
_EXTENTS, _EXTENTS_AT = struct.Struct("<HII"), 94
# The number of points and of each of five returns, where LAS before 1.4 has them.
_LEGACY_COUNTS, _LEGACY_COUNTS_AT = struct.Struct("<6I"), 107


class Records(VLRList):  # type: ignore[misc]
    """laspy's own list cuts the last letter off IDs and descriptions that fill their place."""

    def write_to(self, stream: BinaryIO, as_extended: bool = False, **_: object) -> None:
        for each in self:
            data = each.record_data_bytes()
            user, description = each.user_id.encode("latin-1"), each.description.encode("latin-1")
            layout = _EVLR if as_extended else _VLR
            stream.write(layout.pack(user, each.record_id, len(data), description))
            stream.write(data)


def read_header(file: BinaryIO, size: int) -> Any:
    """laspy loops and allocates for whatever a header claims, so the claims are checked first."""
    head = bytearray(file.read(_SHORTEST_HEADER))
    if not head.startswith(b"LASF"):
        raise WorkbenchError('it is no LAS or LAZ file: it does not begin with "LASF"')
    require_records(_SHORTEST_HEADER, 1, size, "bytes of header")
    header_size, offset, claimed = _EXTENTS.unpack_from(head, _EXTENTS_AT)
    require_records(offset, 1, size, "bytes of header")
    head += file.read(max(offset - len(head), 0))
    _EXTENTS.pack_into(head, _EXTENTS_AT, header_size, offset, 0)
    header = laspy.LasHeader.read_from(BytesIO(head))
    # Some writers miscount the variable-length records; only those before the points are real.
    rest, header._vlrs = BytesIO(header.extra_vlr_bytes), Records()
    while len(header.vlrs) < claimed and (room := offset - header_size - rest.tell()) >= _VLR.size:
        header.vlrs.append(_read_record(rest, _VLR, room))
    header.extra_vlr_bytes, header.evlrs = rest.read(), Records()
    if header.start_of_first_evlr >= offset:
        file.seek(min(header.start_of_first_evlr, size))
        for _ in range(header.number_of_evlrs):
            require_records(file.tell() + _EVLR.size, 1, size, "bytes")
            header.evlrs.append(_read_record(file, _EVLR, size - file.tell()))
    if not np.isfinite([*header.scales, *header.offsets]).all():
        raise WorkbenchError("its header is damaged: a scale or an offset is no number")
    descriptions = [each.record_data for each in all_records(header, *EXTRA_BYTES)]
    header._point_format = with_extra_bytes(header.point_format, descriptions)
    # Some writers of LAS 1.4 fill only the old count.
    header.point_count = (
        header.point_count or _LEGACY_COUNTS.unpack_from(head, _LEGACY_COUNTS_AT)[0]
    )
    return header


def all_records(header: Any, user: str, number: int | None = None) -> list[Any]:
    """The plain and the extended records of this user ID, and perhaps only of one record ID."""
    records = (*header.vlrs, *(header.evlrs or ()))
    return [each for each in records if each.user_id == user and number in (None, each.record_id)]


def require_all_points(file: BinaryIO, size: int, header: Any) -> None:
    """Refuse uncompressed points that are fewer or more than the header counts."""
    start, count, width = header.offset_to_point_data, header.point_count, header.point_format.size
    require_records(count, width, size - start)
    last = start + count * width
    later = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    more, rest = divmod(min([size, *(each for each in later if each >= last)]) - last, width)
    file.seek(last)
    after = file.read(max(width, _EVLR.size))
    user = after[2:18].partition(b"\0")[0]
    is_record = len(user) > 3 and user.isascii() and user.decode().isprintable()
    if not more or not any(after[:width]) or (is_record and after[:2] in (b"\0\0", b"\xbb\xaa")):
        return
    place = np.frombuffer(after, "<i4", 3) * header.scales + header.offsets
    if not rest or ((header.mins <= place) & (place <= header.maxs)).all():
        raise undercounted(count, f"{count + more:,}")


def undercounted(count: int, held: str = "more") -> WorkbenchError:
    return WorkbenchError(f"its header counts {count:,} points, but the file holds {held}")


def write_legacy_counts(file: BinaryIO, header: Any) -> None:
    """Readers from before LAS 1.4 need them, and laspy leaves them 0."""
    if header.point_format.id < FIRST_NEW_FORMAT and header.point_count < 2**32:
        file.seek(_LEGACY_COUNTS_AT)
        file.write(_LEGACY_COUNTS.pack(header.point_count, *header.number_of_points_by_return[:5]))


def _read_record(file: BinaryIO, layout: struct.Struct, room: int) -> Any:
    user, number, length, description = layout.unpack(file.read(layout.size))
    require_records(length, 1, room - layout.size, "bytes in a record of its header")
    user, description = (each.partition(b"\0")[0].decode("latin-1") for each in (user, description))
    return laspy.VLR(user, number, description, file.read(length))
