"""What LAS calls dimensions, and how they stand to a cloud's attributes."""

from collections.abc import Sequence
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import AXES, unused

NOTES_ID = "workbench"
EXTRA_BYTES = "LASF_Spec", 4
"""The IDs of the records that describe extra dimensions."""
FIRST_NEW_FORMAT = 6
"""The point formats from this one on came with LAS 1.4."""
FILLER_VALUES = {"return_number": 1, "number_of_returns": 1}
"""What a standard dimension holds if the source has no such field, where that is not 0."""

_UNDESCRIBED = "ExtraBytes"


def attribute_names(point_format: Any) -> dict[str, str]:
    """The attribute for each dimension but the coordinates, whose names an extra one may have."""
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
