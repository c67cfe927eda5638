"""Reads a LAS header without trusting it."""

import struct
from io import BytesIO
from typing import Any, BinaryIO

import laspy
import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.formats.common.limits import require_records

_SHORTEST_HEADER = 227
# The headers of variable-length records, plain and extended, and where both give the length.
_VLR_HEADER, _EVLR_HEADER, _LENGTH_AT = 54, 60, 20
# The header's size, the offset of the points, and the number of variable-length records.
_EXTENTS, _EXTENTS_AT = struct.Struct("<HII"), 94


def read_header(file: BinaryIO, size: int) -> Any:
    """laspy loops and allocates for whatever a header claims, so the claims are checked first."""
    head = bytearray(file.read(_SHORTEST_HEADER))
    if not head.startswith(b"LASF"):
        raise WorkbenchError('it is no LAS or LAZ file: it does not begin with "LASF"')
    require_records(_SHORTEST_HEADER, 1, size, "bytes of header")
    position, offset, claimed = _EXTENTS.unpack_from(head, _EXTENTS_AT)
    require_records(offset, 1, size, "bytes of header")
    head += file.read(max(offset - len(head), 0))
    # Some writers miscount the variable-length records; only those before the points are real.
    header_size, count = position, 0
    while count < claimed and position + _VLR_HEADER <= offset:
        position += _VLR_HEADER + struct.unpack_from("<H", head, position + _LENGTH_AT)[0]
        count += 1
    _EXTENTS.pack_into(head, _EXTENTS_AT, header_size, offset, count)
    header = laspy.LasHeader.read_from(BytesIO(head))
    if (position := header.start_of_first_evlr) >= offset:
        for _ in range(header.number_of_evlrs):
            file.seek(min(position + _LENGTH_AT, size))
            position += _EVLR_HEADER + int.from_bytes(file.read(8), "little")
            require_records(position, 1, size, "bytes")
        header.read_evlrs(file)
    if not np.isfinite([*header.scales, *header.offsets]).all():
        raise WorkbenchError("its header is damaged: a scale or an offset is no number")
    return header
