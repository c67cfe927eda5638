"""Reads and checks a LAS header, its variable-length records (VLRs) and its extra bytes.

laspy rewrites the VLRs that it knows. For example, it recounts a padded GeoKey directory, after
which PDAL finds no CRS. So VLRs are copied from the input to the output as plain bytes.
"""

import struct
from collections.abc import Sequence
from io import BytesIO
from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct
from laspy.vlrs.vlrlist import VLRList

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.common.builder import require_records
from workbench.formats.common.fields import AXES, unused

_SHORTEST_HEADER = 227
# The user ID, the record ID, the length and the description, of plain records and of extended ones.
_VLR, _EVLR = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
# The header's size, the offset of the points, and the number of variable-length records.
_EXTENTS, _EXTENTS_AT = struct.Struct("<HII"), 94
# The number of points and of each of five returns, where LAS before 1.4 has them.
_LEGACY_COUNTS, _LEGACY_COUNTS_AT = struct.Struct("<6I"), 107

METADATA_USER_ID = "workbench"
EXTRA_BYTES = "LASF_Spec", 4
"""The IDs of the records that describe extra dimensions."""
FIRST_NEW_FORMAT = 6
"""The point formats from this one on came with LAS 1.4."""
FILLER_VALUES = {"return_number": 1, "number_of_returns": 1}
"""What a standard dimension holds if the source has no such field, where that is not 0."""

_UNDESCRIBED = "ExtraBytes"


class RawVlrList(VLRList):  # type: ignore[misc]
    """laspy's own list drops the last character of IDs and descriptions of the maximum length."""

    def write_to(self, stream: BinaryIO, as_extended: bool = False, **_: object) -> None:
        for each in self:
            data = each.record_data_bytes()
            user, description = each.user_id.encode("latin-1"), each.description.encode("latin-1")
            layout = _EVLR if as_extended else _VLR
            stream.write(layout.pack(user, each.record_id, len(data), description))
            stream.write(data)


def read_header(file: BinaryIO, size: int) -> Any:
    """laspy trusts the counts in a header and allocates for them, so they are checked first."""
    head = bytearray(file.read(_SHORTEST_HEADER))
    if not head.startswith(b"LASF"):
        raise WorkbenchError('it is not a LAS or LAZ file: it does not begin with "LASF"')
    require_records(_SHORTEST_HEADER, 1, size, "bytes of header")
    header_size, offset, claimed = _EXTENTS.unpack_from(head, _EXTENTS_AT)
    require_records(offset, 1, size, "bytes of header")
    head += file.read(max(offset - len(head), 0))
    _EXTENTS.pack_into(head, _EXTENTS_AT, header_size, offset, 0)
    header = laspy.LasHeader.read_from(BytesIO(head))
    # Some writers miscount the variable-length records; only those before the points are real.
    rest, header._vlrs = BytesIO(header.extra_vlr_bytes), RawVlrList()
    while len(header.vlrs) < claimed and (room := offset - header_size - rest.tell()) >= _VLR.size:
        header.vlrs.append(_read_record(rest, _VLR, room))
    header.extra_vlr_bytes, header.evlrs = rest.read(), RawVlrList()
    if header.start_of_first_evlr >= offset:
        file.seek(min(header.start_of_first_evlr, size))
        for _ in range(header.number_of_evlrs):
            require_records(file.tell() + _EVLR.size, 1, size, "bytes")
            header.evlrs.append(_read_record(file, _EVLR, size - file.tell()))
    if not np.isfinite([*header.scales, *header.offsets]).all():
        raise WorkbenchError("its header is damaged: a scale or an offset is not a number")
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
        raise point_count_error(count, f"{count + more:,}")


def point_count_error(count: int, held: str = "more") -> WorkbenchError:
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


def attribute_names(point_format: Any) -> dict[str, str]:
    """The attribute name of each dimension after X, Y and Z. An extra one named x is renamed."""
    names = list(point_format.dimension_names)[3:]
    return {name: unused(name, AXES) for name in names}


def bit_fields(point_format: Any) -> dict[str, list[tuple[str, int, int]]]:
    """For each byte that several dimensions share: their names, masks and lowest bits."""
    return {
        byte: [(part.name, part.mask, part.mask & -part.mask) for part in parts]
        for byte, parts in laspy.point.dims.COMPOSED_FIELDS[point_format.id].items()
    }


def with_extra_bytes(undescribed: Any, records: Sequence[bytes]) -> Any:
    """The point format with the dimensions that its Extra Bytes records describe.

    laspy reads only the first record, and takes the size of an untyped field for flags.
    """
    point_format, room = laspy.PointFormat(undescribed.id), undescribed.num_extra_bytes
    taken = {*point_format.dimension_names, *point_format.dtype().names}
    for each in _descriptions(records, room) if room else ():
        name = unused(each.name.decode(errors="ignore") or _UNDESCRIBED, taken)
        taken.add(name)
        point_format.add_extra_dimension(_dimension(name, each))
    if rest := room - point_format.num_extra_bytes:
        extra = laspy.ExtraBytesParams(unused(_UNDESCRIBED, taken), _bytes(rest))
        point_format.add_extra_dimension(extra)
    return point_format


def _descriptions(records: Sequence[bytes], room: int) -> list[Any]:
    """A program that adds fields may add a record for them, or one that repeats the earlier."""
    size = ExtraBytesStruct.size()
    each_record = [
        [ExtraBytesStruct.from_buffer_copy(data, n * size) for n in range(len(data) // size)]
        for data in records
    ]
    in_turn = [each for record in each_record for each in record]
    once: list[Any] = []
    for record in each_record:
        earlier = {each.name for each in once}
        once += [each for each in record if each.name not in earlier]
    for reading in (in_turn, once, *reversed(each_record)):
        spare = room - sum(each.dtype().itemsize for each in reading)
        if spare == 0 or (spare > 0 and reading is once):
            return [each for each in reading if each.data_type or each.options]
    raise WorkbenchError("its header is damaged: it describes more bytes than a point has")


def _dimension(name: str, described: Any) -> Any:
    text = described.description.decode(errors="ignore")
    if not described.data_type:
        return laspy.ExtraBytesParams(name, _bytes(described.options), text)
    count, scales, offsets = described.num_elements(), described.scale, described.offset
    if scales or offsets:
        scales, offsets = scales or [1.0] * count, offsets or [0.0] * count
    with np.errstate(over="ignore", invalid="ignore"):
        no_data: AnyArray | None = described.no_data
    return laspy.ExtraBytesParams(name, described.dtype(), text, offsets, scales, no_data)


def _bytes(count: int) -> np.dtype[Any]:
    return np.dtype((np.uint8, (count,) if count > 1 else ()))
