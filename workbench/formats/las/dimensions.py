"""What LAS calls dimensions, and how they stand to a cloud's attributes."""

from typing import Any

import laspy
import numpy as np

from workbench.core.arrays import AnyArray
from workbench.formats.common.fields import AXES, unused

NOTES_ID = "workbench"
FILLER_VALUES = {"return_number": 1, "number_of_returns": 1}
"""What a standard dimension holds if the source has no such field, where that is not 0."""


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


def no_data_values(header: Any) -> dict[str, AnyArray]:
    """By extra dimension. laspy parses them but does not pass them on."""
    described = [
        each for vlr in header.vlrs.get("ExtraBytesVlr") for each in vlr.extra_bytes_structs
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        values = {each.format_name(): each.no_data for each in described if each.data_type}
    return {name: value for name, value in values.items() if value is not None}
