"""The units that a table states: in its titles, in a row below them, or in a line above."""

import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame, frame_on_the_earth, sample_step
from workbench.formats.common.columns import are_geographic, unit_in, unit_named
from workbench.formats.common.units import DEGREE, length_named, with_units
from workbench.formats.text.layout import Layout

_STATEMENT = re.compile(
    r"\W*(?:(?:linear|length|distance|coordinate) )?units?\W*[:=,;\t]\W*([^,;\t]*)\W*",
    re.IGNORECASE,
)


def with_stated_units(
    cloud: PointCloud, layout: Layout, axes: list[int], titles: Sequence[str]
) -> PointCloud:
    """`titles` are those of the columns `axes`."""
    below = _in_row(layout, axes)
    x, y, z = [*(unit_in(title) or unit for title, unit in zip(titles, below, strict=True)), ""][:3]
    if x and y and x != y:
        raise WorkbenchError(f"it gives x in {x} but y in {y}; give one unit with --unit")
    statements = (_STATEMENT.fullmatch(line[:100]) for line in layout.preamble)
    general = next((unit_named(match[1]) for match in statements if match), "")
    height = length_named(z or general)
    if "deg" in (x, y) or (are_geographic(titles) and not (x or y)):
        return replace(cloud, source=with_units(cloud.source, cloud.xyz, DEGREE, height))
    if not (x or y) and height:
        found = frame_on_the_earth(Frame(), "", "", cloud.xyz[:: sample_step(len(cloud))])
        if found.origin and not found.is_geocentric:  # The unit is only that of the heights.
            frame = replace(found, vertical=height.size)
            return replace(cloud, source=replace(cloud.source, unit="m", frame=frame))
    across = length_named(x or y or general or z)
    return replace(cloud, source=with_units(cloud.source, cloud.xyz, across, height))


def _in_row(layout: Layout, axes: list[int]) -> list[str]:
    """The unit of each axis in the row of units. Between blanks, it lacks its empty cells."""
    units = [unit_named(cell) for cell in layout.units]
    if layout.dialect.delimiter == " " and len(units) < len(layout.header):
        lengths = list(filter(None, units))
        if len(lengths) == len(axes) or len(set(lengths)) == 1:
            return [lengths[min(sorted(axes).index(index), len(lengths) - 1)] for index in axes]
    return [units[index] if index < len(units) else "" for index in axes]
