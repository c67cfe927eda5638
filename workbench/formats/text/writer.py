"""Writes a cloud as a table of text."""

from typing import BinaryIO

from workbench.core.cloud import PointCloud, Source
from workbench.core.frame import Frame
from workbench.core.work import Work
from workbench.formats.common.fields import AXES, split_components
from workbench.formats.common.legends import Legends
from workbench.formats.common.notes import Notes
from workbench.formats.common.results import all_fields
from workbench.formats.common.rows.dialect import quote
from workbench.formats.common.rows.writer import write_rows
from workbench.formats.common.units import DEGREE, symbol_of
from workbench.formats.options import WriteOptions
from workbench.formats.text.annotations import with_text_cells
from workbench.segmentation.model import Segmentation


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
    delimiter: str,
) -> None:
    legends: Legends = {}
    fields = all_fields(cloud, clusters, legends)
    if delimiter != " ":
        fields = with_text_cells(fields, legends)
    elif legends:
        file.write(Notes(legends=legends).comment_lines())
    columns = split_components(fields)
    names = [*_axis_titles(cloud.source), *list(columns)[3:]]
    header = delimiter.join(quote(name, delimiter) for name in names)
    # Programs that read blank-separated text expect nothing but numbers and comments.
    file.write(f"{'# ' * (delimiter == ' ')}{header}\n".encode(errors="backslashreplace"))
    write_rows(file, list(columns.values()), delimiter, work)


def _axis_titles(source: Source) -> list[str]:
    """They state any unit but the metre, which a reader assumes."""
    frame = source.frame
    across, height = symbol_of(frame.horizontal), symbol_of(frame.vertical)
    if frame == Frame():
        across = height = source.unit
    elif frame.description == "degrees":
        angles = ["latitude", "longitude"] if frame.latitude_first else ["longitude", "latitude"]
        return [*angles, f"z ({height})"] if frame.horizontal == DEGREE.size and height else [*AXES]
    if across and height and (across, height) != ("m", "m"):
        return [f"x ({across})", f"y ({across})", f"z ({height})"]
    return list(AXES)
