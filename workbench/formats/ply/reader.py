"""Reads the vertices of a PLY file, whole or a part at a time."""

from pathlib import Path
from typing import BinaryIO

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import Fields
from workbench.formats.common.limits import cut_off, miscounted, require_records
from workbench.formats.common.notes import Notes, restore
from workbench.formats.common.records import load_records, read_records, require_end, surplus
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.meshes import check_vertex_count
from workbench.formats.common.rows.reader import Table, as_declared, read_rows
from workbench.formats.common.stream import Stream
from workbench.formats.options import ReadOptions
from workbench.formats.ply.header import Header, read_header
from workbench.formats.ply.lists import EvenRows, gather, skip_binary, walk_ascii, walk_binary


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        header = read_header(file)
        vertices, source = header.vertices, Source(path, header.format)
        if header.encoding == "ascii":
            with Lines(file, "utf-8", header.line_count + 1) as lines:
                cloud = build(_read_ascii(lines, header, work), source, work)
        elif vertices.has_lists:
            _skip_to_vertices(path, file, header, work)
            cloud = build(gather(walk_binary(file, vertices, work), vertices), source, work)
            if not header.later:
                require_end(file, vertices.count)
        else:
            offset = _locate_records(path, file, header, work)
            cloud = read_records(path, offset, vertices.record, vertices.count, source, work)
    return restore(cloud, Notes.from_comments(header.comments), work)


def stream(path: Path) -> Stream:
    with path.open("rb") as file:
        header = read_header(file)
        vertices = header.vertices
        if header.encoding == "ascii" or vertices.has_lists:
            raise WorkbenchError("only binary PLY without lists can be tiled; convert it first")
        offset = _locate_records(path, file, header, Work())
        record = vertices.record

    def columns(rows: range) -> Fields:
        records = load_records(path, offset, record, rows.start, rows.stop)
        return {name: records[name] for name in vertices.properties}

    def cloud(stored: Fields, work: Work) -> PointCloud:
        plain = build(stored, Source(path, header.format), work)
        return restore(plain, Notes.from_comments(header.comments), work)

    return Stream(vertices.count, columns, cloud)


def _skip_to_vertices(path: Path, file: BinaryIO, header: Header, work: Work) -> None:
    for element in header.earlier:
        skip_binary(path, file, element, work)


def _locate_records(path: Path, file: BinaryIO, header: Header, work: Work) -> int:
    """The offset of binary vertices without lists, if there are as many as the header says."""
    _skip_to_vertices(path, file, header, work)
    offset = file.tell()
    count = header.vertices.count
    size = header.vertices.record.itemsize
    require_records(count, size, path.stat().st_size - offset)
    if not header.later:
        file.seek(offset + count * size)
        require_end(file, count)
    elif len(header.later) == 1 and (faces := header.later[0]).has_lists and size:
        # A wrong count shows where the file ends in triangles that begin after another vertex.
        triangles = EvenRows(faces, [3] * len(faces.properties))
        start = path.stat().st_size - triangles.size
        room, rest = divmod(start - offset, size)
        if 0 <= room != count and not rest and triangles.are_at(path, start, work):
            raise miscounted(count, room)
    return offset


def _read_ascii(lines: Lines, header: Header, work: Work) -> Fields:
    for element in header.earlier:
        for index in range(element.count):
            work.check()
            if not lines.take_words():
                raise cut_off(element.count, index, f"{element.name!r} elements")
    vertices = header.vertices
    if vertices.has_lists:
        fields = gather(walk_ascii(lines, vertices, work), vertices)
    else:
        columns = read_rows(lines, Table(max(len(vertices.properties), 1)), work, vertices.count)
        if header.later:
            later = sum(each.count for each in header.later if each.has_data)
            check_vertex_count(lines, columns, later, work)
        fields = {
            name: as_declared(name, values, each.dtype)
            for (name, each), values in zip(vertices.properties.items(), columns, strict=False)
        }
    if not header.later and lines.peek_words():
        raise surplus(vertices.count)
    return fields
