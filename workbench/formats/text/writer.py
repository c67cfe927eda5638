"""Writes a cloud as a table of text."""

from typing import BinaryIO

from workbench.core.cloud import PointCloud
from workbench.core.frame import Frame
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats.common.fields import AXES, split_components
from workbench.formats.common.results import all_fields
from workbench.formats.common.rows.dialect import quote
from workbench.formats.common.rows.writer import write_rows
from workbench.formats.common.units import DEGREE, symbol_of
from workbench.formats.options import WriteOptions


def write(
    file: BinaryIO,
    cloud: PointCloud,
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
    delimiter: str,
) -> None:
    columns = split_components(all_fields(cloud, painted))
    names = [*_axis_titles(cloud.source.frame), *list(columns)[3:]]
    header = delimiter.join(quote(name, delimiter) for name in names)
    # Programs that read blank-separated text expect nothing but numbers and comments.
    file.write(f"{'# ' * (delimiter == ' ')}{header}\n".encode(errors="backslashreplace"))
    write_rows(file, list(columns.values()), delimiter, work)


def _axis_titles(frame: Frame) -> list[str]:
    """Where x, y and z have not the same unit, a reader must know, or the shapes are wrong."""
    across, height = symbol_of(frame.horizontal), symbol_of(frame.vertical)
    if frame.origin and frame.horizontal == DEGREE.size and height:
        return ["longitude", "latitude", f"z ({height})"]
    if not frame.origin and across and height and across != height:
        return [f"x ({across})", f"y ({across})", f"z ({height})"]
    return list(AXES)
